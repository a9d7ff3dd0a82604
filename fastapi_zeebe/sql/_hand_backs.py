"""Decides whether a failed `once` run was the database's fault, so that its job goes back with its retries intact."""

import traceback
from collections.abc import Iterator

from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._model.outcomes import BpmnError, Incident, Retry, Snooze
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe.sql._availability import Availability
from fastapi_zeebe.sql._errors import StoreError, code_of, is_outage

# The delay grows, so that jobs which wait for a marker leave the slots to others.
_DELAY = Backoff(initial=0.1, factor=3, max=15)
# A handler that loses its connection this often while the database is well is itself the cause.
_MOST_EXCUSES = 5
_JOBS_REMEMBERED = 10_000


class HandBacks:
    """Judges the failures of one job type, and remembers how often each job has gone back."""

    def __init__(self) -> None:
        self._hand_backs: dict[str, int] = {}
        self._excuses: dict[str, int] = {}

    async def judge(
        self, job: Job, error: Exception, availability: Availability, *, handler_ran: bool
    ) -> Snooze | Retry | None:
        """What to raise in place of `error`, or `None` if it stands."""
        if isinstance(error, BpmnError | Incident | Snooze):
            return None
        causes = list(_causes(error))
        may_be_away = any(map(availability.may_have_caused, causes))
        is_contention = isinstance(error, StoreError) and error.is_contention
        is_away = may_be_away and not is_contention and not await availability.check()
        is_excused = any(map(_is_passing_trouble, causes))
        if is_excused and handler_ran and not is_away:
            is_excused = _count(self._excuses, job) <= _MOST_EXCUSES
        if not (is_away or is_excused):
            return Retry(str(error)) if isinstance(error, StoreError) else None
        reason = error if isinstance(error, StoreError) else type(error).__name__
        log.warning("job %s goes back with its retries intact, as its database is busy or away: %s", job.key, reason)
        return Snooze(_DELAY.delay(_count(self._hand_backs, job) - 1))


def _is_passing_trouble(error: BaseException) -> bool:
    """A lock, a full pool, or a connection that was lost."""
    if isinstance(error, StoreError):
        return error.is_contention or error.is_outage
    if isinstance(error, DBAPIError):
        return is_outage(error) or code_of(error).startswith("SQLITE_BUSY")
    return isinstance(error, PoolTimeout) or (is_outage(error) and _came_from_a_driver(error))


def _came_from_a_driver(error: BaseException) -> bool:
    """SQLAlchemy does not wrap asyncpg's errors in connecting, and by its class an `OSError` could be anyone's."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.startswith(("sqlalchemy.pool", "sqlalchemy.dialects")) for module in modules)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those that led to it, since an app may wrap the database's errors in its own."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _count(counts: dict[str, int], job: Job) -> int:
    counts[job.key] = count = counts.pop(job.key, 0) + 1
    if len(counts) > _JOBS_REMEMBERED:
        del counts[next(iter(counts))]
    return count
