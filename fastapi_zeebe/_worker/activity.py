"""How a job type has fared lately: its rates in the last minute, and its last failure."""

from collections import deque
from dataclasses import dataclass
from datetime import datetime

from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe._model.events import RunRecord
from fastapi_zeebe._model.outcomes import Fail
from fastapi_zeebe._model.tracebacks import place_of

_WINDOW = 60
_SUCCESSES = frozenset({"completed", "bpmn_error", "deferred"})


@dataclass(frozen=True, kw_only=True)
class RecentRuns:
    """The runs of a job type that ended in the last minute. A run that was handed back counts as neither kind.

    Attributes:
        succeeded: Runs that completed or deferred their job, or threw a BPMN error.
        failed: Runs that failed, with or without retries left.
        successes_in_a_row: Successes since the last failure, however long ago.
        failures_in_a_row: Failures since the last success, however long ago.
    """

    succeeded: int
    failed: int
    successes_in_a_row: int
    failures_in_a_row: int


@dataclass(frozen=True, kw_only=True)
class LastFailure:
    """The latest failed run of a job type. It has no exception text, since that may hold a variable's value.

    Attributes:
        error_type: The name of the exception's class.
        place: Where it passed through the app's code, such as `jobs.py:12 in charge`. A timeout has no place.
    """

    error_type: str
    place: str | None
    time: datetime
    retries_left: int


@dataclass(slots=True)
class _Second:
    began: float
    succeeded: int = 0
    failed: int = 0


class Activity:
    """A `RunObserver` that counts one job type's runs second by second."""

    def __init__(self, clock: Clock) -> None:
        self.last_failure: LastFailure | None = None
        self._clock = clock
        self._second = _Second(clock.now())
        self._seconds = deque([self._second], maxlen=_WINDOW)
        self._successes_in_a_row = self._failures_in_a_row = 0

    def started(self, run: RunRecord) -> None:
        pass

    def ended(self, run: RunRecord) -> None:
        second = self._second
        if run.ended_at - second.began >= 1:
            second = self._second = _Second(run.ended_at)
            self._seconds.append(second)
        if run.status in _SUCCESSES:
            second.succeeded += 1
            self._successes_in_a_row += 1
            self._failures_in_a_row = 0
        elif isinstance(failure := run.outcome, Fail):
            second.failed += 1
            self._failures_in_a_row += 1
            self._successes_in_a_row = 0
            self.last_failure = LastFailure(
                error_type=type(run.error).__name__ if isinstance(run.error, Exception) else failure.error_type or "",
                place=None if run.error is None else place_of(run.error),
                time=self._clock.utcnow(),
                retries_left=failure.retries,
            )

    def recent(self) -> RecentRuns:
        since = self._clock.now() - _WINDOW
        # A metrics exporter calls this from its own thread, so take a copy first.
        seconds = [second for second in self._seconds.copy() if second.began > since]
        return RecentRuns(
            succeeded=sum(second.succeeded for second in seconds),
            failed=sum(second.failed for second in seconds),
            successes_in_a_row=self._successes_in_a_row,
            failures_in_a_row=self._failures_in_a_row,
        )
