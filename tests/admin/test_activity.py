"""The recent rates and the last failure that `Zeebe.job_types()` gives."""

from fastapi_zeebe import RecentRuns, Snooze, Zeebe
from fastapi_zeebe.testing import Harness
from tests.support.running import app_with


def test_rates_cover_the_last_minute_and_the_last_failure_stays():
    zeebe = Zeebe()

    @zeebe.job("divide")
    async def divide(by: int) -> None:
        if by < 0:
            raise Snooze(3600)
        assert 1 / by

    with Harness(app_with(zeebe)) as h:
        h.run_job("divide", {"by": 1})
        h.advance(40)
        h.run_job("divide", {"by": 0}, retries=1)
        failed_at = h.now
        h.run_job("divide", {"by": -1})
        [state] = zeebe.job_types()
        assert state.recent == RecentRuns(succeeded=1, failed=1, successes_in_a_row=0, failures_in_a_row=1)
        h.advance(30)
        assert (zeebe.job_types()[0].recent.succeeded, zeebe.job_types()[0].recent.failed) == (0, 1)
        h.advance(31)
        h.run_job("divide", {"by": 1})
        [state] = zeebe.job_types()
    assert state.recent == RecentRuns(succeeded=1, failed=0, successes_in_a_row=1, failures_in_a_row=0)
    failure = state.last_failure
    assert (failure.error_type, failure.time, failure.retries_left) == ("ZeroDivisionError", failed_at, 0)
    assert failure.place == "test_activity.py:15 in divide"
