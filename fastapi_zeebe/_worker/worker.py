"""The worker as a service: every job type's poller, and their state."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from fastapi_zeebe._model.clock import Alarm
from fastapi_zeebe._model.options import CircuitBreaker
from fastapi_zeebe._model.protocols import Handler, ServiceState
from fastapi_zeebe._telemetry.metrics import Reading
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.intake.polling import Poller
from fastapi_zeebe._worker.lease import RENEWAL
from fastapi_zeebe._worker.limits.breaker import Breaker
from fastapi_zeebe._worker.limits.gate import Limits
from fastapi_zeebe._worker.slots import Runner

_GAUGES = {
    "zeebe.jobs.in_flight": ("{job}", "Handlers that are running"),
    "zeebe.jobs.capacity": ("{job}", "Handlers that may run at once"),
    "zeebe.poll.backoff": ("s", "The pause after the latest poll, if it failed"),
    "zeebe.breaker.state": ("", "0 closed, 1 half open, 2 open"),
    "zeebe.jobs.paused": ("", "1 while the type is paused"),
}
_BREAKER_LEVELS = {None: 0, "closed": 0, "half_open": 1, "open": 2}


@dataclass(frozen=True, kw_only=True)
class JobTypeState:
    """One job type in this process, now. `counts` are since start-up."""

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


class Worker:
    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._pollers: dict[str, Poller] = {}
        self._retiring: set[Poller] = set()
        self._breakers: dict[CircuitBreaker, Breaker] = {}
        self._started = self._stopped = False

    def add(self, handler: Handler) -> None:
        context, breaker = self._context, handler.options.breaker
        if breaker is not None and breaker not in self._breakers:
            self._breakers[breaker] = Breaker(breaker, context.clock, self._reconsider)
        alarm = Alarm(context.clock)
        limits = Limits(handler.type, handler.options, self._breakers[breaker] if breaker else None, alarm, context)
        poller = self._pollers[handler.type] = Poller(Runner(handler, limits, alarm, context), alarm)
        if self._started:
            self._start(poller)

    def remove(self, job_type: str) -> None:
        """Its running jobs finish, and the others go back."""
        poller = self._pollers.pop(job_type)
        poller.stop()
        self._retiring.add(poller)
        self._context.spawn(self._retire(poller), f"zeebe removal {job_type}")

    async def prepare(self) -> None:
        await self._context.coordinator.open(self._reconsider)
        self._context.metrics.observe(_GAUGES, self._readings)

    def start(self) -> None:
        self._started = True
        for poller in self._pollers.values():
            self._start(poller)

    def stop(self) -> None:
        self._stopped = True
        for poller in self._pollers.values():
            poller.stop()

    async def drained(self) -> None:
        for poller in self._all():
            await poller.drained()

    def interrupt(self) -> None:
        for poller in self._all():
            poller.runner.interrupt()

    async def aclose(self) -> None:
        self.stop()
        self._context.closed = True
        tasks = {*self._context.tasks, *(task for poller in self._all() for task in poller.runner.close())}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._context.coordinator.aclose()

    def busy(self) -> int:
        renewals = sum(task.get_name() == RENEWAL and not task.done() for task in self._context.tasks)
        under_way = sum(each.busy + len(each.runner.running) + each.runner.reporting for each in self._all())
        return renewals + under_way - sum(alarm.sleeping for alarm in self._context.paused_reports)

    def state(self) -> ServiceState:
        state = ServiceState(degraded=None if self._context.coordinator.available else "Redis is away")
        if self._context.paused_reports:
            state.degraded = "reports fail, and are sent again"
        for job_type, poller in list(self._pollers.items()):
            runner = poller.runner
            if poller.died:
                state.dead = f"the poller of {job_type!r} has died"
            elif runner.abandoned >= runner.options.concurrency:
                state.dead = f"abandoned runs fill the slots of {job_type!r}"
            elif runner.abandoned and runner.options.serialize_by:
                state.dead = f"an abandoned run of {job_type!r} blocks its value of serialize_by"
            elif problem := runner.limits.problem or (poller.backing_off and "its polls fail"):
                state.degraded = f"job type {job_type!r}: {problem}"
        return state

    def job_types(self) -> list[JobTypeState]:
        return [_describe(poller) for poller in list(self._pollers.values())]

    def _start(self, poller: Poller) -> None:
        job_type = poller.runner.handler.type
        # A removed handler's jobs must end first, or concurrency and serialize_by would not hold across a swap.
        replaced = any(each.runner.handler.type == job_type and each.runner.running for each in self._retiring)
        if self._context.settings.workers_enabled and not (self._stopped or replaced or poller.task):
            poller.start()

    async def _retire(self, poller: Poller) -> None:
        await poller.runner.emptied()
        poller.runner.running.clear()  # An abandoned run is not waited for.
        if self._started and (successor := self._pollers.get(poller.runner.handler.type)):
            self._start(successor)
        await poller.drained()
        self._retiring.discard(poller)

    def _all(self) -> list[Poller]:
        return [*self._pollers.values(), *self._retiring]

    def _reconsider(self) -> None:
        for poller in self._pollers.values():
            poller.reconsider()

    def _readings(self) -> list[Reading]:
        readings: list[Reading] = []
        for poller in list(self._pollers.values()) if self._context.settings.workers_enabled else ():
            state = _describe(poller)
            values = (
                state.running,
                state.concurrency,
                state.poll_backoff,
                _BREAKER_LEVELS[state.breaker],
                state.paused,
            )
            labels = poller.runner.metrics.labels
            readings += ((name, float(value), labels) for name, value in zip(_GAUGES, values, strict=True))
        return readings


def _describe(poller: Poller) -> JobTypeState:
    runner, limits = poller.runner, poller.runner.limits
    return JobTypeState(
        type=runner.handler.type,
        concurrency=runner.options.concurrency,
        running=len(runner.running),
        waiting=runner.waiting,
        abandoned=runner.abandoned,
        paused=limits.paused,
        enabled=limits.enabled,
        breaker=limits.breaker.state if limits.breaker else None,
        poll_backoff=poller.backing_off,
        counts=dict(runner.metrics.counts),
    )
