"""When a run may be interrupted.

The worker asks with `cancel`. The request takes effect only inside `with cancellation.interruptible():`, which
surrounds the opening of each dependency and the handler itself. So a commit, the closing of a dependency and the
report are never cut short.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Self


class Cause(Enum):
    """Why the worker cancels a run."""

    TIMED_OUT = "it passed max_runtime"
    GONE = "the engine no longer has the job"
    LOCK_LOST = "its serialize_by lock could not be renewed"
    SHUTDOWN = "the worker is shutting down"


class JobInterrupted(Exception):
    """Takes the place of a cancellation or an exit, so that `except Exception` in a dependency rolls back."""


class Cancellation:
    """The cancellation state of one run.

    Attributes:
        cause: Set once the run has been interrupted. Its result is then dropped.
    """

    __slots__ = ("_is_interruptible", "_requested", "_task", "cause")

    def __init__(self) -> None:
        self.cause: Cause | None = None
        self._requested: Cause | None = None
        self._is_interruptible = False
        self._task: asyncio.Task[object] | None = None

    def cancel(self, cause: Cause) -> None:
        """Interrupt the run now if it is interruptible, or else when it next is. Only the first request counts."""
        if self._requested is not None:
            return
        self._requested = cause
        if self._is_interruptible:
            self.cause = cause
            if self._task is not None:
                self._task.cancel()

    def interruptible(self) -> Self:
        """A block in which `cancel` cancels the current task. If that happened, the block always ends in an error.

        The end of an inner block ends the outer one too. Middleware can therefore be interrupted before the handler,
        but not after it, when its work may be committed.
        """
        return self

    @contextmanager
    def shielded(self) -> Iterator[None]:
        """A block in which the task is not cancelled, for example because it waits for a thread.

        Inside an interruptible block `cause` is still set, so a thread can see it and stop early.
        """
        task, self._task = self._task, None
        try:
            yield
        finally:
            self._task = task

    def __enter__(self) -> None:
        if self._requested is not None:
            self.cause = self._requested
            raise _interrupted(self.cause)
        self._is_interruptible = True
        self._task = asyncio.current_task()

    def __exit__(self, error_type: object, *_: object) -> None:
        task, self._task, self._is_interruptible = self._task, None, False
        while task is not None and task.cancelling():
            task.uncancel()
        if self.cause is not None and error_type is None:
            raise _interrupted(self.cause)


def _interrupted(cause: Cause) -> JobInterrupted:
    return JobInterrupted(f"the run was cancelled: {cause.value}")


def as_exception(error: BaseException) -> Exception:
    """An ordinary exception that stands for this one, and that can travel through `yield` dependencies."""
    if isinstance(error, BaseExceptionGroup):
        first, *others = _members(error)
        if all(_kind(other) == _kind(first) for other in others):
            error = first  # As with `gather`. A task group wraps even a lone BpmnError.
    if isinstance(error, Exception) and not isinstance(error, StopIteration | StopAsyncIteration):
        return error
    what = "was cancelled" if isinstance(error, asyncio.CancelledError) else f"raised {type(error).__name__}"
    interrupted = JobInterrupted(f"the handler {what}")
    interrupted.__cause__ = error
    return interrupted


def _members(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _members(member)
    else:
        yield error


def _kind(error: BaseException) -> tuple[object, ...]:
    """What decides an exception's outcome: its class, and a BPMN error's code or an HTTP error's status."""
    return type(error), getattr(error, "code", None), getattr(error, "status_code", None)


def original_error(error: BaseException) -> BaseException:
    """What the app raised, before `as_exception` replaced it."""
    return error.__cause__ if isinstance(error, JobInterrupted) and error.__cause__ else error
