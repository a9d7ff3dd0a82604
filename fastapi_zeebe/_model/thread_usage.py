"""How much CPU a job type's `def` handler and dependencies use. Pacing needs it to tell computing from waiting."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from fastapi_zeebe._model.job import Job

_T = TypeVar("_T")

# Only some systems, Linux among them, let one thread read the CPU clock of another.
_cpu_clock_of: Callable[[int], int] | None = getattr(time, "pthread_getcpuclockid", None)


class ThreadUsage:
    """The CPU time of one job type's threads, by job.

    Attributes:
        in_use: The handler is a `def`, or one of its dependencies has run on a thread.
    """

    def __init__(self) -> None:
        self.in_use = False
        self._clocks: dict[Job, int] = {}
        self._used: dict[Job, float] = {}

    def measure(self, job: Job, function: Callable[[], _T]) -> _T:
        """Call the function on the current thread, and count its CPU time for the job."""
        self.in_use = True
        if _cpu_clock_of is not None:
            self._clocks[job] = _cpu_clock_of(threading.get_ident())
        began = time.thread_time()
        try:
            return function()
        finally:
            self._clocks.pop(job, None)
            self._used[job] = self._used.get(job, 0) + time.thread_time() - began

    def pop(self, job: Job) -> float:
        """The CPU seconds of a job that has ended."""
        return self._used.pop(job, 0)

    def readings(self) -> dict[Job, float]:
        """The CPU clock of each thread that is at work, unless its job was cancelled: that one may never end."""
        readings = {}
        for job, clock in self._clocks.copy().items():
            if not job.cancelled:
                with suppress(OSError):  # The thread has just ended.
                    readings[job] = time.clock_gettime(clock)
        return readings
