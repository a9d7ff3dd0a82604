"""Whether a job type may poll, for how many jobs, and whether one that came may start."""

import asyncio
import inspect
from collections.abc import Sequence
from typing import NamedTuple

from fastapi_zeebe._model.clock import Alarm
from fastapi_zeebe._model.options import JobOptions, RateLimit
from fastapi_zeebe._model.outcomes import Complete, Defer, Fail, Outcome, ThrowError
from fastapi_zeebe._telemetry.logs import app_log
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.limits.breaker import Breaker
from fastapi_zeebe._worker.run import Run

_ASK_AGAIN = 1
_PREDICATE_TIMEOUT = 5


class Allowance(NamedTuple):
    """`changes_in` is when the answer may differ though nothing else has happened."""

    jobs: int
    tenants: Sequence[str] = ()
    changes_in: float | None = None


class Limits:
    def __init__(
        self, job_type: str, options: JobOptions, breaker: Breaker | None, alarm: Alarm, context: WorkerContext
    ) -> None:
        self._type = job_type
        self._options = options
        self._coordinator = context.coordinator
        self._alarm = alarm
        self._admitted: set[Run] = set()
        self._reserved: set[str] = set()
        self._predicate_failed = False
        self.breaker = breaker
        self.enabled = options.enabled is not False
        self.admits_each = breaker is not None or options.rate_limit is not None

    @property
    def paused(self) -> bool:
        return self._coordinator.is_paused(self._type)

    @property
    def admitted(self) -> int:
        return len(self._admitted)

    @property
    def problem(self) -> str | None:
        if self._predicate_failed:
            return "its enabled predicate fails"
        return "Redis is away" if self._cut_off else None

    @property
    def _cut_off(self) -> bool:
        return not self._coordinator.available and bool(self._options.rate_limit or self._options.serialize_by)

    def reserve(self, name: str) -> None:
        """Keep a slot for a job that only has to get its lock, so that polls do not fetch another for that slot."""
        self._reserved.add(name)

    def unreserve(self, name: str) -> None:
        if name in self._reserved:
            self._reserved.remove(name)
            self._alarm.wake()

    async def is_open(self) -> bool:
        predicate = self._options.enabled
        if callable(predicate) and not self.paused:
            try:
                async with asyncio.timeout(_PREDICATE_TIMEOUT):
                    answer = predicate()
                    self.enabled = bool(await answer if inspect.isawaitable(answer) else answer)
                self._predicate_failed = False
            except Exception:
                if not self._predicate_failed:
                    app_log.exception("job type %r takes no jobs while its enabled predicate fails", self._type)
                self.enabled, self._predicate_failed = False, True
        return self.enabled and not self.paused and not self._cut_off

    async def allowance(self, wanted: int, unadmitted: int) -> Allowance:
        if not await self.is_open():
            return Allowance(0, changes_in=_ASK_AGAIN if callable(self._options.enabled) else None)
        wanted, unadmitted = wanted - len(self._reserved), unadmitted + len(self._reserved)
        if wanted <= 0:
            return Allowance(0)
        if self.breaker is not None:
            wanted, opens_in = self.breaker.room(wanted)
            if not wanted:
                return Allowance(0, changes_in=opens_in)
        tenants, limit = self._options.tenants, self._options.rate_limit
        if limit is None:
            return Allowance(wanted, tenants)
        rooms = {name: await self._coordinator.room(name, limit) for name in {self._window(limit, t) for t in tenants}}
        changes_in = min((max(wait, 0.005) for room, wait in rooms.values() if not room), default=None)
        # One poll serves every tenant that has room, and all of its jobs might be the fullest one's.
        room = min((room for room, _ in rooms.values() if room), default=0)
        if room and room <= unadmitted:
            return Allowance(0, changes_in=_ASK_AGAIN)
        with_room = [tenant for tenant in tenants if rooms[self._window(limit, tenant)][0]]
        return Allowance(max(min(wanted, room - unadmitted), 0), with_room, changes_in)

    async def admit(self, run: Run) -> bool:
        """Another replica or type may have used the room since the poll asked."""
        limit = self._options.rate_limit
        admitted = self.breaker is None or self.breaker.admit(run)
        if admitted and limit is not None:
            admitted = await self._coordinator.take(self._window(limit, run.job.tenant_id), limit)
            self._alarm.wake()
        self._admitted.add(run)
        return admitted

    def record(self, run: Run, outcome: Outcome | None) -> None:
        if not self.admits_each:
            return
        self._admitted.discard(run)
        if self.breaker is not None:
            failed = isinstance(outcome, Fail) and not outcome.is_about_the_job
            worked = isinstance(outcome, Complete | ThrowError | Defer)
            self.breaker.record(run, worked if worked or failed else None)

    def _window(self, limit: RateLimit, tenant: str) -> str:
        return f"{self._type}/{tenant}" if limit.per_tenant else self._type
