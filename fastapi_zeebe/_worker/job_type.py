"""The worker of one job type: its gate, its slots and the sources of its jobs."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from fastapi_zeebe._model.protocols import Handler
from fastapi_zeebe._telemetry.metrics import JobMetrics
from fastapi_zeebe._worker.activity import LastFailure, RecentRuns
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.intake.polling import Poller
from fastapi_zeebe._worker.intake.source import JobSource
from fastapi_zeebe._worker.intake.streaming import Streamer
from fastapi_zeebe._worker.limits.breaker import Breaker
from fastapi_zeebe._worker.limits.gate import Gate
from fastapi_zeebe._worker.limits.shared import SharedSlots
from fastapi_zeebe._worker.slots import Slots


@dataclass(frozen=True, kw_only=True)
class JobTypeState:
    """The live state of one job type in this process, as `Zeebe.job_types()` gives it.

    Attributes:
        running: Jobs whose handler is running, abandoned ones included.
        waiting: Jobs that were fetched and have not started. Those that wait in the engine are not counted.
        abandoned: Runs that were failed because they never ended, and that still hold a slot.
        enabled: The latest answer of the type's `enabled` option.
        breaker: The state of its circuit breaker, if it has one.
        poll_backoff: The pause in seconds after the latest poll, if that poll failed.
        counts: How many jobs were activated, completed, failed and so on, since start-up.
        recent: How many runs succeeded and failed in the last minute.
    """

    type: str
    concurrency: int
    running: int
    waiting: int
    abandoned: int
    paused: bool
    enabled: bool
    breaker: Literal["closed", "open", "half_open"] | None
    poll_backoff: float
    counts: dict[str, int]
    recent: RecentRuns
    last_failure: LastFailure | None


class JobTypeWorker:
    """Joins the parts that work one job type, and starts and stops them."""

    def __init__(self, handler: Handler, breaker: Breaker | None, worker: WorkerContext) -> None:
        self.type = handler.type
        self.tenants = handler.options.tenants
        self.metrics = JobMetrics(worker.metrics, handler.type)
        self._options = handler.options
        self._worker = worker
        resource = handler.resource
        self._gate = Gate(handler.type, handler.options, breaker, resource, worker.coordinator, self._wake_sources)
        shared = None
        if resource and resource.capacity and "concurrency" not in handler.options.model_fields_set:
            shared = worker.shared_slots.setdefault(resource.key, SharedSlots(resource.capacity))
        self.slots = Slots(handler, self._gate, self.metrics, worker, self._wake_sources, shared)
        self._poller = Poller(handler, self.slots, worker)
        self._sources: list[JobSource] = [self._poller]
        if handler.options.streaming and (streams := worker.streams_for(handler.type)):
            self._sources.append(Streamer(handler, self.slots, self._gate, streams, self._poller, worker))
        self._tasks: dict[JobSource, asyncio.Task[None]] = {}

    def start(self) -> None:
        """Begin to fetch jobs. A second call does nothing."""
        for source in self._sources:
            if source not in self._tasks:
                self._tasks[source] = self._worker.spawn(source.run(), f"zeebe poll {self.type}")

    def limits_changed(self) -> None:
        """A pause, a breaker or the coordinator has changed."""
        if self._gate.paused:
            self.slots.hand_back_waiting()
        self._wake_sources()

    def stop(self) -> None:
        self.slots.stop()
        self._wake_sources()

    async def drained(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values())
        await self.slots.emptied()

    def busy(self) -> int:
        """How many polls, runs and reports are under way."""
        fetching = sum(source.busy and not task.done() for source, task in self._tasks.items())
        return fetching + self.slots.running + self.slots.reporting

    def fatal_problem(self) -> str | None:
        """What only a restart can mend."""
        if not self.slots.stopping and any(task.done() for task in self._tasks.values()):
            return f"the poller of {self.type!r} has died"
        if self.slots.abandoned >= self._options.concurrency:
            return f"abandoned runs fill the slots of {self.type!r}"
        if self.slots.abandoned and self._options.serialize_by:
            return f"an abandoned run of {self.type!r} blocks its value of serialize_by"
        return None

    def passing_problem(self) -> str | None:
        """What keeps jobs away for now."""
        problems = self._gate.problem, self.slots.problem, *(source.problem for source in self._sources)
        problem = next(filter(None, problems), None)
        return problem and f"job type {self.type!r}: {problem}"

    def state(self) -> JobTypeState:
        return JobTypeState(
            type=self.type,
            concurrency=self.slots.size,
            running=self.slots.in_handler,
            waiting=self.slots.waiting,
            abandoned=self.slots.abandoned,
            paused=self._gate.paused,
            enabled=self._gate.enabled,
            breaker=self._gate.breaker.state if self._gate.breaker else None,
            poll_backoff=self._poller.backoff,
            counts=dict(self.metrics.counts),
            recent=self.slots.activity.recent(),
            last_failure=self.slots.activity.last_failure,
        )

    def _wake_sources(self) -> None:
        for source in self._sources:
            source.wake()
