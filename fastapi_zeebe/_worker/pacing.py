"""Keeping handlers that hold the event loop or the GIL from starving reports, renewals and routes.

Only the time that our own handlers take counts. A loop that is slow because of routes does not hold jobs back.
"""

import asyncio
import inspect
import math
import sys
import time
import types
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from typing import Any, TypeVar

from fastapi_zeebe._model.clock import Alarm, Clock
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.outcomes import Outcome
from fastapi_zeebe._model.protocols import Handler
from fastapi_zeebe._telemetry.logs import log

_T = TypeVar("_T")

# All in seconds. A step is what a handler does between two `await`s that suspend it.
_NOTICEABLE_STEP = 0.001
_BREAK_AFTER = 0.05
_LONGEST_BREAK = 1
_HEAVY_RUN = 0.02  # A type that holds the loop or the GIL for longer than this starts its jobs one by one.
_SHORTEST_GAP = 0.002  # Between two such starts: long enough to see what the first one does.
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
    """Measures one job type's handler, and spaces its starts by what a run costs. This base class does neither."""

    @property
    def queued(self) -> int:
        """How many jobs wait for their turn. No more are fetched meanwhile."""
        return 0

    @property
    def must_wait(self) -> bool:
        return False

    async def wait_for_turn(self) -> None:
        """Return when a job may start, which is at once unless `must_wait` is true."""

    def run(self, job: Job, coroutine: Coroutine[Any, Any, Outcome]) -> Awaitable[Outcome]:
        return coroutine


class MeasuredPace(Pace):
    """The `Pace` of production. It reads the real clock, and acts in two ways.

    A type whose runs are heavy starts its jobs one by one. And a handler that is known to block waits for the end of a
    break before each of its steps.
    """

    def __init__(self, handler: Handler, breaks: LoopBreaks, on_queue_empty: Callable[[], None]) -> None:
        self._on_queue_empty = on_queue_empty
        self._name = handler.name
        self._threads = handler.thread_usage
        self._breaks = breaks
        self._loop = asyncio.get_running_loop()
        self._queue: deque[asyncio.Event] = deque()  # One for each job that waits for its turn.
        self._run_ended = Alarm(Clock())
        self._held: dict[Job, float] = {}  # How long each running job has held the loop, its subtasks included.
        self._blocking_subtasks: set[str] = set()  # The names of their functions.
        self._started_at = self._gil_was_held_at = -math.inf
        self._cpu_readings: dict[Job, float] = {}
        self._has_warned = False
        # What a run costs, in seconds. Threads cannot be made to take a break, so they count as heavy until measured.
        self._loop_time = 0.0
        self._thread_time: float | None = None if self._threads.in_use else 0
        self._is_heavy = self._thread_time is None

    @property
    def queued(self) -> int:
        return len(self._queue)

    @property
    def must_wait(self) -> bool:
        return self._is_heavy or self._must_take_break

    @property
    def _must_take_break(self) -> bool:
        return self._breaks.on_break and self._loop_time > _NOTICEABLE_STEP

    async def wait_for_turn(self) -> None:
        if not self.must_wait:
            return
        self._queue.append(turn := asyncio.Event())
        try:
            while True:
                if self._is_heavy and turn is not self._queue[0]:
                    turn.clear()
                    await turn.wait()
                elif self._is_heavy and self._held and (delay := self._time_until_next_start()) > 0:
                    await self._run_ended.sleep(delay)
                elif self._must_take_break:
                    await self._breaks.wait()
                else:
                    self._started_at = time.monotonic()
                    return
        finally:
            self._queue.remove(turn)
            if self._queue:
                self._queue[0].set()
            else:
                self._on_queue_empty()

    @types.coroutine
    def run(self, job: Job, coroutine: Coroutine[Any, Any, _T], subtask: str | None = None) -> Generator[Any, Any, _T]:
        """Await a handler one step at a time, so as to time each step and to put breaks between blocking ones.

        A task that it creates, as with `gather`, is awaited in the same way. `subtask` is then its function's name.
        """
        if subtask is None:
            self._held[job] = 0
        loop = self._loop
        resume: Any = coroutine.send
        value: Any = None
        try:
            while True:
                postponed = None
                if self._breaks.on_break and self._is_blocking(job, subtask) and not isinstance(value, GeneratorExit):
                    postponed = yield from self._take_break(job).__await__()
                    if postponed and job.cancelled:
                        resume, value, postponed = coroutine.throw, postponed, None
                # Ours is the loop's task factory only during this step, so the tasks of routes never meet it.
                app_factory = loop.get_task_factory()
                our_factory = partial(self._create_subtask, job, app_factory)
                if app_factory is None or not _is_eager(app_factory):
                    loop.set_task_factory(our_factory)
                began = time.monotonic()
                try:
                    awaited = resume(value)
                except StopIteration as end:
                    result: _T = end.value
                    return result
                finally:
                    if loop.get_task_factory() is our_factory:  # Unless the step has set one of its own.
                        loop.set_task_factory(app_factory)
                    if (took := time.monotonic() - began) > _NOTICEABLE_STEP and job in self._held:
                        self._note_step(job, subtask, took)
                if postponed:
                    _repeat_cancellation(postponed)
                try:
                    resume, value = coroutine.send, (yield awaited)
                except BaseException as error:
                    resume, value = coroutine.throw, error
        finally:
            value = postponed = None  # An exception's traceback refers to this frame.
            if subtask is None:
                held = self._held.pop(job)
                if self._loop_time or self._threads.in_use:
                    self._note_end(job, held)

    def _create_subtask(self, job: Job, app_factory: Any, loop: Any, coroutine: Any, **options: Any) -> Any:
        """The task factory during a handler's step."""

        async def paced() -> Any:
            return await self.run(job, coroutine, coroutine.__qualname__)

        wrapper: Any = coroutine
        if inspect.iscoroutine(coroutine):
            wrapper = paced()
            wrapper.__qualname__ = coroutine.__qualname__  # For the task's repr.
        task = app_factory(loop, wrapper, **options) if app_factory else asyncio.Task(wrapper, loop=loop, **options)
        task.add_done_callback(lambda _: coroutine.close())  # It is never awaited if the task is cancelled at once.
        return task

    def _is_blocking(self, job: Job, subtask: str | None) -> bool:
        """Other subtasks, such as one that opens a connection, go on during a break, or they would time out."""
        if job.cancelled or job not in self._held or self._loop_time <= _NOTICEABLE_STEP:
            return False
        return subtask is None or subtask in self._blocking_subtasks

    async def _take_break(self, job: Job) -> asyncio.CancelledError | None:
        """Gives the cancellation that came meanwhile, if any. Only one by the worker ends the wait.

        What the handler awaited has come in time, so a timeout of its own must not fail it because we made it wait.
        """
        cancellation = None
        while self._breaks.on_break and not job.cancelled:
            try:
                await self._breaks.wait()
            except asyncio.CancelledError as error:
                cancellation = error
        return cancellation

    def _note_step(self, job: Job, subtask: str | None, took: float) -> None:
        self._held[job] += took
        self._loop_time = max(self._loop_time, self._held[job])
        if subtask is not None and took > _HEAVY_RUN:
            self._blocking_subtasks.add(subtask)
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
        self._run_ended.wake()

    def _reclassify(self) -> None:
        was_heavy = self._is_heavy
        self._is_heavy = self._thread_time is None or max(self._loop_time, self._thread_time) > _HEAVY_RUN
        if was_heavy and not self._is_heavy:
            # All at once. One by one, each start would take a turn of the loop, and busy routes make those long.
            for turn in self._queue:
                turn.set()

    @property
    def _gil_is_scarce(self) -> bool:
        """Threads that compute without the GIL, as numpy's do, may all run at once."""
        return time.monotonic() - self._gil_was_held_at < _GIL_EVIDENCE_LASTS

    def _time_until_next_start(self) -> float:
        if self._threads_hold_the_gil():
            self._gil_was_held_at = time.monotonic()
            return _BREAK_AFTER
        thread_time = (self._thread_time or 0) if self._gil_is_scarce else 0
        gap = max(_SHORTEST_GAP, self._loop_time, thread_time)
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


def _is_eager(task_factory: object) -> bool:
    """Anyio looks for asyncio's eager factory in order to avoid it, so that one must not be hidden behind ours."""
    return getattr(task_factory, "__module__", None) == "asyncio.tasks"


def _repeat_cancellation(cancellation: asyncio.CancelledError) -> None:
    """Deliver a cancellation that came during a break at the handler's next `await`, unless it has been withdrawn."""
    task = asyncio.current_task()
    if task is not None and task.cancelling():
        task.uncancel()
        task.cancel(*cancellation.args[:1])  # Anyio knows its own cancellations by their message.
