"""The gauge of each job type's backlog in the engine, which an autoscaler can follow."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from fastapi_zeebe._model.errors import ZeebeError
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._telemetry.metrics import Reading, labels_of
from fastapi_zeebe._telemetry.tracing import stay_quiet
from fastapi_zeebe._worker.context import WorkerContext

_NAME = "zeebe.jobs.backlog"
_GAUGES = {_NAME: ("{job}", "Open jobs in the engine that have retries left, running ones included")}


class BacklogGauge:
    """Counts each type's open jobs through the engine's search. It needs no polls, so it also works without workers.

    `tenants_by_type` gives the job types of the moment, each with the tenants that it works for.
    """

    def __init__(self, worker: WorkerContext, tenants_by_type: Callable[[], Mapping[str, Sequence[str]]]) -> None:
        self._worker = worker
        self._tenants_by_type = tenants_by_type
        self._counts: dict[str, int | None] = {}

    async def run(self, interval: float) -> None:
        stay_quiet()
        self._worker.metrics.observe(_GAUGES, self._readings)
        while True:
            # One type at a time, so that many types make no burst of searches.
            types = self._tenants_by_type()
            self._counts = {job_type: count for job_type, count in self._counts.items() if job_type in types}
            for job_type, tenants in types.items():
                self._counts[job_type] = await self._count(job_type, tenants)
            await asyncio.sleep(interval)

    async def _count(self, job_type: str, tenants: Sequence[str]) -> int | None:
        try:
            return await self._worker.backend.count_open_jobs(job_type, tenants)
        except ZeebeError as error:
            if self._counts.get(job_type, 0) is not None:
                log.warning("the backlog of %r cannot be counted, and its gauge is left out: %s", job_type, error)
            return None  # An old count or a zero would mislead an autoscaler.

    def _readings(self) -> list[Reading]:
        system = self._worker.metrics.system
        counts = list(self._counts.items())  # This runs on the exporter's thread.
        return [(_NAME, count, labels_of(system, job_type)) for job_type, count in counts if count is not None]
