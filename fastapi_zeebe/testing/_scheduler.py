"""Waits until the app has nothing left to do, and moves time from one such idle point to the next."""

import asyncio
import itertools
import math
import time
import warnings
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar

from fastapi_zeebe._app.lifespan import Lifespan
from fastapi_zeebe._model.job import running_job
from fastapi_zeebe.testing._clock import MovableClock
from fastapi_zeebe.testing._errors import ModelWarning, NeverIdle
from fastapi_zeebe.testing._gateway import HarnessGateway
from fastapi_zeebe.testing._runs import Runs
from fastapi_zeebe.testing._stacks import handler_threads, stack_of

__tracebackhide__ = True

_T = TypeVar("_T")

# Between an event and the task that it wakes, nothing counts as busy. No such chain is longer than this.
_IDLE_TURNS = 6
# After this many turns of the loop with no request, what is busy waits for a thread or a socket.
_EAGER_TURNS = 20
_BUSY_SLEEP = 0.0005
_CHECK_INTERVAL = 0.05
_RUNS_SHOWN = 3


class Scheduler:
    """The part of the harness that decides when a call is over, and when the clock moves."""

    def __init__(
        self,
        clock: MovableClock,
        gateway: HarnessGateway,
        runs: Runs,
        timeout: float | None,
        max_runtime: Callable[[str], float],
    ) -> None:
        self.lifespans: Sequence[Lifespan] = ()
        self._failures: list[BaseException] = []
        self._clock = clock
        self._gateway = gateway
        self._engine = gateway.engine
        self._runs = runs
        self._timeout = math.inf if timeout is None else timeout
        self._max_runtime = max_runtime
        self._pauses: dict[asyncio.Event, str | None] = {}  # The key of the job that pauses, if one does.
        self._doubts_shown = 0
        self._idle_lock = asyncio.Lock()

    def fail_test(self, error: BaseException) -> None:
        """Have the harness's current call raise this, once all is idle."""
        self._failures.append(error)

    async def perform(self, work: Awaitable[_T]) -> _T:
        """Make a call of the test's, and wait for all that follows from it, even if it raises."""
        deadline = self._deadline()
        call = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([call], timeout=_CHECK_INTERVAL))[0]:
                self._check_deadline(deadline, "the call has not returned", call)
                self._time_out_runs()
                # It waits for a process or a listener, which waits for a timer or a back-off.
                await self._advance_to(math.inf, deadline, while_=lambda: None in self._gateway.waiters.values())
        finally:
            call.cancel()
        error = call.exception()
        await self.settle(deadline)
        if error is not None:
            raise error
        return call.result()

    async def settle(self, deadline: float | None = None) -> None:
        deadline = deadline or self._deadline()
        async with self._idle_lock:  # Many calls that watched at once would take the loop's time from the work.
            await self._until_idle(deadline)
        if self._failures:
            failure, self._failures = self._failures[0], []
            raise failure
        for doubt in self._engine.doubts[self._doubts_shown :]:
            self._doubts_shown += 1
            warnings.warn(doubt, ModelWarning, stacklevel=1)

    async def advance(self, milliseconds: int) -> None:
        deadline = self._deadline()
        await self.settle(deadline)
        target = self._engine.now() + milliseconds
        await self._advance_to(target, deadline, while_=lambda: True)
        # The worker sets its timers a millisecond late, for event loops that round.
        self._clock.move_to(target, early=1 if milliseconds else 0)
        await self.settle(deadline)

    async def pause(self, seconds: float) -> None:
        """A client's wait for the search to catch up. The clock moves to its end once all else is idle."""
        job, over = running_job.get(), asyncio.Event()
        self._pauses[over] = job.key if job else None
        timer = self._clock.call_later(seconds, over.set)
        try:
            if job is None:  # A job's pause is seen by the call that waits for that job.
                async with self._idle_lock:
                    await self._until_idle(self._deadline())
            await over.wait()
        finally:
            timer.cancel()
            del self._pauses[over]

    async def _until_idle(self, deadline: float) -> None:
        idle_turns = turns_without_request = 0
        while idle_turns < _IDLE_TURNS:
            requests = self._gateway.requests
            if turns_without_request > _EAGER_TURNS and not idle_turns:
                self._time_out_runs()
                await asyncio.sleep(_BUSY_SLEEP)
            else:
                await asyncio.sleep(0)
            turns_without_request = turns_without_request + 1 if requests == self._gateway.requests else 0
            idle_turns = idle_turns + 1 if turns_without_request and self._is_idle() else 0
            if not idle_turns:
                self._check_deadline(deadline, "the app has not become idle")

    async def _advance_to(self, target: float, deadline: float, while_: Callable[[], bool]) -> None:
        clock = self._clock
        if not while_():
            return
        await self.settle(deadline)
        clock.begin_advance(target)
        try:
            while while_() and (due := clock.next_due()) is not None and due <= target:
                self._check_deadline(deadline, f"the clock has only got to {clock.utcnow():%Y-%m-%d %H:%M:%S}")
                requests, engine_was_due = self._gateway.requests, due == self._engine.next_due()
                fired = clock.move_to(due)
                await self.settle(deadline)
                clock.note_effect(
                    fired, had_no_effect=requests == self._gateway.requests, engine_was_due=engine_was_due
                )
        finally:
            clock.end_advance()

    def _is_idle(self) -> bool:
        if (due := self._clock.next_due()) is not None and due <= self._engine.now():
            self._engine.tick()
            self._clock.move_to(due)
            return False
        if not all(
            lifespan.working or lifespan.health().status in ("draining", "failed") for lifespan in self.lifespans
        ):
            return False
        busy = sum(service.busy() for lifespan in self.lifespans for service in lifespan.services)
        pauses = [job_key for over, job_key in self._pauses.items() if not over.is_set()]
        waiting_runs = len({*self._gateway.waiters.values(), *pauses} - {None})
        if busy > self._gateway.parked_polls + self._runs.parked + waiting_runs:
            return False
        if pauses and due is not None:
            self._clock.move_to(due)
        return not pauses

    def _time_out_runs(self) -> None:
        """The clock stands still, but a handler that really takes longer than its `max_runtime` must be cancelled."""
        for run in self._runs.working:
            limit = self._max_runtime(run.job.type)
            if not run.job.cancelled and time.monotonic() - run.began > limit:
                if (due := self._clock.next_due()) is not None:
                    self._clock.move_to(due)
                return

    def _deadline(self) -> float:
        return time.monotonic() + self._timeout

    def _check_deadline(self, deadline: float, problem: str, call: asyncio.Task[Any] | None = None) -> None:
        if time.monotonic() > deadline:
            lines = [f"After {self._timeout:g} s, {problem}.", *self._describe_busy()]
            if call is not None:
                lines += ["The call is at:", *stack_of(call.get_coro())]
            lines.append("To keep a job running, use hold(type). If the work only needs longer, raise `timeout`.")
            raise NeverIdle("\n".join(lines))

    def _describe_busy(self) -> Iterator[str]:
        for run in itertools.islice(self._runs.working, _RUNS_SHOWN):
            yield f"Job {run.job.type!r} at {run.job.element_id!r} has run for {time.monotonic() - run.began:.1f} s:"
            yield from stack_of(run.coroutine) or handler_threads()
        deliveries: Counter[str] = Counter()
        for job in self._engine.jobs.values():
            deliveries[job.type] += job.deliveries
        if most := [f"{job_type!r} {count}" for job_type, count in deliveries.most_common(_RUNS_SHOWN) if count]:
            yield f"Deliveries so far: {', '.join(most)}."
        for lifespan in self.lifespans:
            yield from (f"{type(service).__name__} is busy." for service in lifespan.services[1:] if service.busy())
