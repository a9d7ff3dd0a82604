"""Whether a job type may take jobs, how many, and whether one that has come may start."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fastapi_zeebe._model.around import SharedResource
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.options import JobOptions, RateLimit
from fastapi_zeebe._model.outcomes import Complete, Defer, Fail, Outcome, ThrowError
from fastapi_zeebe._model.protocols import Coordinator
from fastapi_zeebe._telemetry.logs import app_log
from fastapi_zeebe._worker.limits.breaker import Breaker

_ASK_AGAIN_AFTER = 1
_PREDICATE_TIMEOUT = 5


class Credit(NamedTuple):
    """How many jobs a source may fetch, and for which tenants.

    Attributes:
        changes_in: Seconds until the answer may differ without any event, as when a rate window moves on.
        at_once: The source must not wait for jobs, because other types wait for the slots that are kept for it.
    """

    jobs: int
    tenants: Sequence[str] = ()
    changes_in: float | None = None
    at_once: bool = False


class Gate:
    """Applies one job type's pause, `enabled` option, circuit breaker and rate limit, and waits for its resource.

    Attributes:
        enabled: The latest answer of the `enabled` option.
        checks_each_start: A job must pass `admit` before it runs.
    """

    def __init__(
        self,
        job_type: str,
        options: JobOptions,
        breaker: Breaker | None,
        resource: SharedResource | None,
        coordinator: Coordinator,
        on_change: Callable[[], None],
    ) -> None:
        self._type = job_type
        self._options = options
        self._resource = resource
        self._coordinator = coordinator
        self._on_change = on_change
        self._expected: set[Job] = set()
        self._predicate_failed = False
        self.breaker = breaker
        self.enabled = options.enabled is not False
        self.checks_each_start = breaker is not None or options.rate_limit is not None

    @property
    def paused(self) -> bool:
        return self._coordinator.is_paused(self._type)

    @property
    def problem(self) -> str | None:
        """Why the gate is closed, if a fault has closed it."""
        if self._predicate_failed:
            return "its enabled predicate fails"
        return "Redis is away" if self._lacks_coordinator else self._resource_problem

    @property
    def _resource_problem(self) -> str | None:
        return self._resource.problem if self._resource else None

    @property
    def _lacks_coordinator(self) -> bool:
        return not self._coordinator.available and bool(self._options.rate_limit or self._options.serialize_by)

    async def is_open(self) -> bool:
        """Whether the type may take jobs at all."""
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
        return self.enabled and not self.paused and not self._lacks_coordinator and not self._resource_problem

    async def credit(self, free_slots: int, reserved: int) -> Credit:
        """How many of the free slots may be filled. `reserved` of them are kept for jobs that are here already."""
        if self._resource and self._resource.problem and not await self._resource.check():
            return Credit(0, changes_in=_ASK_AGAIN_AFTER)
        if not await self.is_open():
            is_asked = callable(self._options.enabled) or self._resource_problem
            return Credit(0, changes_in=_ASK_AGAIN_AFTER if is_asked else None)
        wanted = free_slots - reserved
        if wanted <= 0:
            return Credit(0)
        if self.breaker is not None:
            wanted, trial_in = self.breaker.room(wanted)
            if not wanted:
                return Credit(0, changes_in=trial_in)
        if (limit := self._options.rate_limit) is None:
            return Credit(wanted, self._options.tenants)
        return await self._credit_within(limit, wanted, len(self._expected) + reserved)

    def expect(self, job: Job) -> None:
        """The job will ask to be admitted soon. Until then, its place in the rate window is kept for it."""
        if self.checks_each_start:
            self._expected.add(job)

    async def admit(self, job: Job) -> bool:
        """Count a job's start, or refuse it: another replica or type may have used the room since it was fetched."""
        limit = self._options.rate_limit
        admitted = self.breaker is None or self.breaker.admit(job)
        if admitted and limit is not None:
            admitted = await self._coordinator.take(self._window_name(limit, job.tenant_id), limit)
            self._on_change()
        self._expected.discard(job)
        return admitted

    def record(self, job: Job, outcome: Outcome | None) -> None:
        """Tell the breaker how a run ended. A permanent failure says nothing about the service behind the handler."""
        if not self.checks_each_start:
            return
        self._expected.discard(job)
        if self.breaker is not None:
            failed = isinstance(outcome, Fail) and not outcome.is_permanent
            worked = isinstance(outcome, Complete | ThrowError | Defer)
            self.breaker.record(job, worked if worked or failed else None)

    async def _credit_within(self, limit: RateLimit, wanted: int, about_to_start: int) -> Credit:
        windows = {tenant: self._window_name(limit, tenant) for tenant in self._options.tenants}
        rooms = {window: await self._coordinator.room(window, limit) for window in set(windows.values())}
        changes_in = min((max(wait, 0.005) for room, wait in rooms.values() if not room), default=None)
        # One poll serves every tenant that has room, and all of its jobs might be the fullest one's.
        room = min((room for room, _ in rooms.values() if room), default=0)
        tenants = [tenant for tenant, window in windows.items() if rooms[window][0]]
        return Credit(max(min(wanted, room - about_to_start), 0), tenants, changes_in)

    def _window_name(self, limit: RateLimit, tenant: str) -> str:
        return f"{self._type}/{tenant}" if limit.per_tenant else self._type
