"""The live state of a `CircuitBreaker`."""

from collections.abc import Callable
from typing import Literal

from fastapi_zeebe._model.clock import Clock, seconds
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.options import CircuitBreaker
from fastapi_zeebe._telemetry.logs import log


class Breaker:
    """Counts failures in a row, opens when there are too many, and later lets one trial job through."""

    def __init__(self, settings: CircuitBreaker, clock: Clock, on_change: Callable[[], None]) -> None:
        self._threshold = settings.failures
        self._reset_after = seconds(settings.reset_after, "reset_after")
        self._clock = clock
        self._on_change = on_change
        self._failures = 0
        self._open_until: float | None = None
        self._trial: Job | None = None

    @property
    def state(self) -> Literal["closed", "open", "half_open"]:
        if self._open_until is None:
            return "closed"
        return "open" if self.seconds_until_trial() > 0 else "half_open"

    def seconds_until_trial(self) -> float:
        return (self._open_until or 0) - self._clock.now()

    def room(self, wanted: int) -> tuple[int, float | None]:
        """How many jobs may start and, while it is open, in how many seconds that changes."""
        if self._open_until is None:
            return wanted, None
        # From one reading of the clock: with two, it could be too early for a trial, and too late for a timer.
        wait = self.seconds_until_trial()
        return (0, max(wait, 0.001)) if wait > 0 else (int(self._trial is None), None)

    def admit(self, job: Job) -> bool:
        if not self.room(1)[0]:
            return False
        if self._open_until is not None:
            self._trial = job
        return True

    def record(self, job: Job, healthy: bool | None) -> None:
        """Count a run. `healthy` is `None` if its outcome says nothing of the service, as with invalid variables."""
        if self._open_until is not None:
            if job is not self._trial:
                return  # It began before the breaker opened.
            self._trial = None
            self._on_change()
        if healthy:
            if self._open_until is not None:
                log.info("a circuit breaker closed")
            self._failures, self._open_until = 0, None
        elif healthy is not None:
            self._failures += 1
            if self._failures >= self._threshold:
                self._open_until = self._clock.now() + self._reset_after
                log.warning("a circuit breaker opened for %g s, after %d failures", self._reset_after, self._failures)
                self._on_change()
