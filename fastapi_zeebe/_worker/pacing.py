"""Keeping handlers that hold the event loop or the GIL from starving reports, renewals and routes.

Only the time that our own handlers take counts. A loop that is slow because of routes does not hold jobs back.
"""

import asyncio
import math
import sys
import time
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any

from fastapi_zeebe._model.clock import Alarm, Clock
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.outcomes import Outcome
from fastapi_zeebe._model.protocols import Handler
from fastapi_zeebe._telemetry.logs import log

# All in seconds. A step is what a handler does between two `await`s that suspend it.
_NOTICEABLE_STEP = 0.001
_BREAK_AFTER = 0.05
_LONGEST_BREAK = 1
_HEAVY_RUN = 0.02  # A type that holds the loop or the GIL for longer than this starts its jobs one by one.
_SHORTEST_GAP = 0.002  # Between two such starts: long enough to see what the first one does.
_SAMPLE_EVERY = 1
_GIL_PROBE = 0.0002
_GIL_EVIDENCE_LASTS = 10
_WARN_AFTER = 0.5


class LoopBreaks:
    """Gives the event loop a break from blocking handlers, a tenth as long as they have held it. Types share one."""

    def __init__(self) -> None:
        self.on_break = False
        self._held = 0.0
        self._over = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def note(self, held: float) -> None:
        self._held += held
        if self._held >= _BREAK_AFTER:
            self.on_break = True
            self._over.clear()
            if self._timer is not None:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(min(self._held / 10, _LONGEST_BREAK), self._end)

    async def wait(self) -> None:
        while self.on_break:  # The first task that wakes may block, and so begin the next break.
            await self._over.wait()

    def _end(self) -> None:
        self.on_break, self._held = False, 0
        self._over.set()


class Pace:
    """Measures one job type's handler, and spaces its starts by what a run costs. This base class does neither.

    Attributes:
        queued: How many jobs wait for their turn. No more are fetched meanwhile.
    """

    queued = 0

    @property
    def must_wait(self) -> bool:
        return False

    async def wait_for_turn(self) -> None:
        """Return when a job may start, which is at once unless `must_wait` is true."""

    def run(self, job: Job, handler: Coroutine[Any, Any, Outcome]) -> Awaitable[Outcome]:
        return handler


class MeasuredPace(Pace):
    """The `Pace` of production. It reads the real clock."""

    def __init__(self, handler: Handler, breaks: LoopBreaks, on_queue_empty: Callable[[], None]) -> None:
        self._on_queue_empty = on_queue_empty
        self._name = handler.name
        self._threads = handler.thread_usage
        self._breaks = breaks
        self._starting = asyncio.Lock()
        self._news = Alarm(Clock())
        self._running = 0
        self._started_at = self._sampled_at = self._gil_was_held_at = -math.inf
        self._cpu_readings: dict[Job, float] = {}
        self._has_warned = False
        # What a run costs, in seconds. `None` until it has been measured.
        self._loop_time = 0.0
        self._subtask_time: float | None = None
        self._thread_time: float | None = None if self._threads.in_use else 0
        self._is_heavy = True

    @property
    def must_wait(self) -> bool:
        return self._is_heavy or self._must_take_break

    @property
    def _must_take_break(self) -> bool:
        return self._breaks.on_break and self._loop_time > _NOTICEABLE_STEP

    async def wait_for_turn(self) -> None:
        if not self.must_wait:
            return
        self.queued += 1
        try:
            async with self._starting:
                while self._is_heavy and self._running and (delay := self._time_until_next_start()) > 0:
                    await self._news.sleep(delay)
                await self._breaks.wait()
                self._started_at = time.monotonic()
        finally:
            self.queued -= 1
            if not self.queued:
                self._on_queue_empty()

    @types.coroutine
    def run(self, job: Job, handler: Coroutine[Any, Any, Outcome]) -> Generator[Any, Any, Outcome]:
        """Await the handler one step at a time, so as to time each step and to put breaks between blocking ones."""
        self._running += 1
        held = 0.0
        resume: Any = handler.send
        value: Any = None
        owes_cancellation = False
        began = time.monotonic()
        is_sampled = self._is_heavy or began - self._sampled_at > _SAMPLE_EVERY
        try:
            while True:
                try:
                    awaited = self._step_and_sample(handler) if is_sampled else resume(value)
                except StopIteration as end:
                    outcome: Outcome = end.value
                    return outcome
                finally:
                    if (took := time.monotonic() - began) > _NOTICEABLE_STEP:
                        held += took
                        self._loop_time = max(self._loop_time, held)
                        self._note_hold(took)
                if owes_cancellation:
                    _repeat_cancellation()
                try:
                    resume, value = handler.send, (yield awaited)
                except BaseException as error:
                    resume, value = handler.throw, error
                is_sampled = owes_cancellation = False
                if self._must_take_break and not job.cancelled and not isinstance(value, GeneratorExit):
                    owes_cancellation = yield from self._take_break(job).__await__()
                    if job.cancelled:
                        resume, value, owes_cancellation = handler.throw, asyncio.CancelledError(), False
                began = time.monotonic()
        finally:
            value = None  # An exception's traceback refers to this frame.
            self._running -= 1
            if self._loop_time or self._threads.in_use or self._is_heavy:
                self._note_end(job, held)

    async def _take_break(self, job: Job) -> bool:
        """Says whether the task was cancelled meanwhile, other than by the worker.

        What the handler awaited has come in time, so a timeout of its own must not fail it because we made it wait.
        """
        was_cancelled = False
        while self._breaks.on_break and not job.cancelled:
            try:
                await self._breaks.wait()
            except asyncio.CancelledError:
                was_cancelled = True
        return was_cancelled

    def _step_and_sample(self, handler: Coroutine[Any, Any, Outcome]) -> Any:
        """Take the first step, and time the tasks that it creates, as with `gather`: they run between two callbacks."""
        loop, began = asyncio.get_running_loop(), []
        self._sampled_at = time.monotonic()
        loop.call_soon(lambda: began.append(time.monotonic()))
        try:
            return handler.send(None)
        finally:
            loop.call_soon(lambda: self._note_subtasks(time.monotonic() - began[0]))

    def _note_subtasks(self, took: float) -> None:
        self._subtask_time = took
        self._note_hold(took if took > _NOTICEABLE_STEP else 0)
        self._news.wake()

    def _note_hold(self, took: float) -> None:
        self._breaks.note(took)
        self._reclassify()
        if took > _WARN_AFTER:
            self._warn(f"blocked the event loop for {took:.1f} s", "make it a plain `def`, or use an async library")

    def _note_end(self, job: Job, held: float) -> None:
        self._loop_time = (self._loop_time + held) / 2 if self._loop_time > _NOTICEABLE_STEP else 0
        if self._threads.in_use:
            used = self._threads.pop(job)
            self._thread_time = used if self._thread_time is None else (self._thread_time + used) / 2
            if used > _WARN_AFTER / 5 and self._gil_is_scarce:
                self._warn(f"held the GIL for {used:.1f} s", 'give it executor="process"')
        self._reclassify()
        self._news.wake()

    def _reclassify(self) -> None:
        costs = self._loop_time, self._subtask_time, self._thread_time
        self._is_heavy = any(cost is None or cost > _HEAVY_RUN for cost in costs)

    @property
    def _gil_is_scarce(self) -> bool:
        """Threads that compute without the GIL, as numpy's do, may all run at once."""
        return time.monotonic() - self._gil_was_held_at < _GIL_EVIDENCE_LASTS

    def _time_until_next_start(self) -> float:
        if self._threads_hold_the_gil():
            self._gil_was_held_at = time.monotonic()
            return _BREAK_AFTER
        thread_time = (self._thread_time or 0) if self._gil_is_scarce else 0
        gap = max(_SHORTEST_GAP, self._loop_time + (self._subtask_time or 0), thread_time)
        return self._started_at + gap - time.monotonic()

    def _threads_hold_the_gil(self) -> bool:
        """They have computed since the last look, and the loop, having let go of the GIL, must wait to get it back."""
        earlier, self._cpu_readings = self._cpu_readings, self._threads.readings()
        # A thread that is seen for the first time may have a long past, so the test of the GIL decides alone.
        if sum(cpu - earlier.get(job, 0) for job, cpu in self._cpu_readings.items()) < _NOTICEABLE_STEP:
            return False
        began = time.monotonic()
        time.sleep(_GIL_PROBE)
        return time.monotonic() - began > sys.getswitchinterval() / 2

    def _warn(self, what: str, advice: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("%s %s, so its jobs are started one by one: %s", self._name, what, advice)


def _repeat_cancellation() -> None:
    """Deliver a cancellation that came during a break at the handler's next `await`, unless it has been withdrawn."""
    task = asyncio.current_task()
    if task is not None and task.cancelling():
        task.uncancel()
        task.cancel()
