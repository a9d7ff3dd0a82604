"""The worker: a service that works every job type of one `Zeebe`."""

import asyncio

from fastapi_zeebe._model.backend import Suspended
from fastapi_zeebe._model.options import CircuitBreaker
from fastapi_zeebe._model.protocols import Handler, ServiceState
from fastapi_zeebe._telemetry.metrics import Reading
from fastapi_zeebe._worker.backlog import BacklogGauge
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.job_type import JobTypeState, JobTypeWorker
from fastapi_zeebe._worker.lease import RENEWAL
from fastapi_zeebe._worker.limits.breaker import Breaker

_GAUGES = {
    "zeebe.jobs.in_flight": ("{job}", "Handlers that are running"),
    "zeebe.jobs.capacity": ("{job}", "Handlers that may run at once"),
    "zeebe.poll.backoff": ("s", "The pause after the latest poll, if it failed"),
    "zeebe.breaker.state": ("", "0 closed, 1 half open, 2 open"),
    "zeebe.jobs.paused": ("", "1 while the type is paused"),
}
_BREAKER_LEVELS = {None: 0, "closed": 0, "half_open": 1, "open": 2}


class Worker:
    """The `Service` that holds one `JobTypeWorker` for each handler."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._types: dict[str, JobTypeWorker] = {}
        self._retiring: set[JobTypeWorker] = set()  # Removed, but not yet drained.
        self._breakers: dict[CircuitBreaker, Breaker] = {}
        self._started = self._stopped = False

    def add(self, handler: Handler) -> None:
        breaker = None
        if (settings := handler.options.breaker) is not None:
            breaker = self._breakers.setdefault(settings, Breaker(settings, self._context.clock, self._limits_changed))
        self._types[handler.type] = JobTypeWorker(handler, breaker, self._context)
        self._start_if_allowed(handler.type)

    def remove(self, job_type: str) -> None:
        """Stop working a type. Its running jobs finish, and the others go back."""
        removed = self._types.pop(job_type)
        removed.stop()
        self._retiring.add(removed)
        self._context.spawn(self._retire(removed), f"zeebe removal {job_type}")

    async def prepare(self) -> None:
        await self._context.coordinator.open(self._limits_changed)
        self._context.metrics.observe(_GAUGES, self._readings)

    def start(self) -> None:
        self._started = True
        for job_type in self._types:
            self._start_if_allowed(job_type)
        if (interval := self._context.settings.backlog_interval) is not None:
            gauge = BacklogGauge(self._context, lambda: {name: worker.tenants for name, worker in self._types.items()})
            self._context.spawn(gauge.run(interval), "zeebe backlog")

    def stop(self) -> None:
        self._stopped = True
        self._context.suspects.mark_shutdown()
        for worker in self._types.values():
            worker.stop()

    async def drained(self) -> None:
        for worker in self._all():
            await worker.drained()

    def interrupt(self) -> None:
        for worker in self._all():
            worker.slots.interrupt()

    async def aclose(self) -> None:
        self.stop()
        self._context.closed = True
        self._context.suspects.close()
        tasks = {*self._context.tasks, *(task for worker in self._all() for task in worker.slots.close())}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._context.coordinator.aclose()

    def busy(self) -> int:
        renewals = sum(task.get_name() == RENEWAL and not task.done() for task in self._context.tasks)
        sleeping_reports = sum(alarm.sleeping for alarm in self._context.paused_reports)
        return renewals + sum(worker.busy() for worker in self._all()) - sleeping_reports

    def state(self) -> ServiceState:
        state = ServiceState(degraded=None if self._context.coordinator.available else "Redis is away")
        state.degraded = self._context.suspects.problem or state.degraded
        if errors := list(self._context.paused_reports.values()):
            only_suspended = all(isinstance(error, Suspended) for error in errors)
            state.degraded = (
                "results wait for a suspended instance" if only_suspended else "reports fail, and are sent again"
            )
        for worker in list(self._types.values()):
            state.dead = worker.fatal_problem() or state.dead
            state.degraded = worker.passing_problem() or state.degraded
        return state

    def job_types(self) -> list[JobTypeState]:
        return [worker.state() for worker in list(self._types.values())]

    def _start_if_allowed(self, job_type: str) -> None:
        if not self._started or self._stopped or not self._context.settings.workers_enabled:
            return
        # A removed handler's jobs must end first, or concurrency and serialize_by would not hold across a swap.
        if all(removed.slots.is_empty for removed in self._retiring if removed.type == job_type):
            self._types[job_type].start()

    async def _retire(self, removed: JobTypeWorker) -> None:
        for wait in (removed.slots.emptied, removed.drained):  # Its open poll need not hold up its successor.
            await wait()
            if removed.type in self._types:
                self._start_if_allowed(removed.type)
        self._retiring.discard(removed)

    def _all(self) -> list[JobTypeWorker]:
        return [*self._types.values(), *self._retiring]

    def _limits_changed(self) -> None:
        for worker in self._types.values():
            worker.limits_changed()

    def _readings(self) -> list[Reading]:
        readings: list[Reading] = []
        for worker in list(self._types.values()) if self._context.settings.workers_enabled else ():
            state = worker.state()
            breaker = _BREAKER_LEVELS[state.breaker]
            values = (state.running, state.concurrency, state.poll_backoff, breaker, state.paused)
            labels = worker.metrics.labels
            readings += ((name, float(value), labels) for name, value in zip(_GAUGES, values, strict=True))
        return readings
