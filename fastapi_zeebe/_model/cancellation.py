"""When a run may be interrupted: while its dependencies open and its handler runs, and never after."""

import asyncio
from enum import Enum


class Cause(Enum):
    TIMED_OUT = "it passed max_runtime"
    GONE = "the engine no longer has the job"
    SHUTDOWN = "the worker is shutting down"


class JobInterrupted(Exception):
    """Takes the place of a cancellation or an exit, so that `except Exception` in a dependency rolls back."""


class Cancellation:
    """One run's state of cancellation. The worker calls `request`; the run's own task calls the rest."""

    __slots__ = ("_settled", "_task", "cause")

    def __init__(self) -> None:
        self.cause: Cause | None = None
        self._task: asyncio.Task[object] | None = None
        self._settled = False

    def request(self, cause: Cause) -> None:
        if self._settled or self.cause is not None:
            return
        self.cause = cause
        if self._task is not None:
            self._task.cancel()

    def allow(self) -> None:
        """From here on, a request cancels the current task."""
        self._settled = False
        self.check()
        self._task = asyncio.current_task()

    def defer(self) -> bool:
        """From here on a request is only noted, as a thread cannot be cancelled. Says whether one was allowed."""
        task, self._task = self._task, None
        return task is not None

    def settle(self) -> None:
        """From here on a request is ignored, and one that came has no more hold on the task."""
        self._settled = True
        task, self._task = self._task, None
        while task is not None and task.cancelling():
            task.uncancel()

    def check(self) -> None:
        if self.cause is not None:
            raise JobInterrupted(f"the run was cancelled: {self.cause.value}")
