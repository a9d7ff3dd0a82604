"""Starts each row's process exactly once, though the engine cannot tell a repeat from a new start."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Row

from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe._model.errors import Conflict, EngineRejected, NotFound, ZeebeError
from fastapi_zeebe.sql._schema import CLEARED, aware
from fastapi_zeebe.sql._search_progress import SearchProgress

# How long a process may be missing before its starts are parked. A rolling update deploys it well within this.
_DEPLOYMENT_GRACE = timedelta(minutes=5)

# Shares of `settle`: the time between two looks for evidence, and how long a row waits for it before it is parked.
_STEP = 0.1
_PATIENCE = 0.25


class TooEarly(Exception):
    """An earlier attempt may have been applied, and it is too early to tell. `look_again_at` is the next chance."""

    def __init__(self, look_again_at: datetime) -> None:
        self.look_again_at = look_again_at


class InDoubt(Exception):
    """An earlier attempt may have been applied, and there is no way to tell for now. The message says why."""


@dataclass(slots=True)
class Attempt:
    """One attempt to send a row.

    Attributes:
        in_doubt_until: As the row's column of that name.
        start_is_out: The request that starts the process may have left.
    """

    row: Row[Any]
    in_doubt_until: datetime | None
    payload: Any = None
    start_is_out: bool = False


class Starts:
    """Sends starts. After an attempt whose outcome is unknown, it first finds out whether that one was applied.

    Args:
        search_lags: The engine's search runs behind the engine. Otherwise, waiting for `settle` is evidence enough.
    """

    def __init__(self, client: ZeebeClient, clock: Clock, settle: float, *, search_lags: bool) -> None:
        self._client = client
        self._clock = clock
        self._step = timedelta(seconds=settle * _STEP)
        self._patience = timedelta(seconds=settle * _PATIENCE)
        self._search_lags = search_lags
        self._progress: dict[str, SearchProgress] = {}
        self._missing_since: dict[tuple[str, str, int | None], datetime] = {}

    async def send(self, attempt: Attempt) -> None:
        """Return once the row has its instance. Raises `TooEarly`, `InDoubt`, or the client's error."""
        row, payload = attempt.row, attempt.payload
        client = self._client.for_tenant(row.tenant_id)
        if attempt.in_doubt_until is not None and attempt.in_doubt_until != CLEARED:
            if await self._was_applied(client, row, attempt.in_doubt_until):
                return
            attempt.in_doubt_until = CLEARED
        attempt.start_is_out, sent_at = True, self._clock.utcnow()
        try:
            instance = await client.start_process(
                row.name,
                payload["variables"],
                business_id=payload["business_id"],
                version=payload["version"],
                tags=payload["tags"],
                start_id=row.uuid,
            )
        except NotFound:
            self._missing_since.setdefault(_process_of(attempt), sent_at)
            raise
        except Conflict as error:
            # The cluster keeps business ids unique, and so tells us that the attempt in doubt was applied.
            if attempt.in_doubt_until is None or payload["business_id"] is None or error.title != "ALREADY_EXISTS":
                raise
        else:
            self._missing_since.pop(_process_of(attempt), None)
            if progress := self._progress_of(client):
                progress.add_witness(row.name, row.uuid, instance.key, sent_at)

    def may_yet_be_deployed(self, attempt: Attempt) -> bool:
        """Whether a start that got `NotFound` is within its grace period.

        That begins when the row was written, or when this relay first missed the process, whichever is later: the rows
        that an outage has held up meet an engine that may not have its models yet.
        """
        since = max(aware(attempt.row.created_at), self._missing_since[_process_of(attempt)])
        return self._clock.utcnow() < since + _DEPLOYMENT_GRACE

    async def _was_applied(self, client: ZeebeClient, row: Row[Any], in_doubt_until: datetime) -> bool:
        progress, asked_at = self._progress_of(client), self._clock.utcnow()
        is_conclusive = asked_at >= in_doubt_until and (progress is None or progress.has_passed(in_doubt_until))
        try:
            is_hidden = is_conclusive and progress is not None and await progress.hides(row.name)
            found = await client.find_process(row.uuid) is not None
            if is_hidden and not found:
                raise InDoubt(f"the search hides instances of {row.name!r}: the client needs READ_PROCESS_INSTANCE")
            if found or is_conclusive:
                return found
            if progress is None or asked_at < in_doubt_until:
                raise TooEarly(in_doubt_until)
            has_evidence = await progress.seek(in_doubt_until)
        except ZeebeError as error:
            if asked_at < in_doubt_until + self._patience:
                raise TooEarly(max(in_doubt_until, asked_at + self._step)) from None
            if not isinstance(error, EngineRejected):
                await client.topology()  # If the whole engine is away, the row waits as all others do.
            raise InDoubt(f"the engine's search fails ({type(error).__name__})") from None
        if has_evidence or asked_at < max(in_doubt_until, progress.seeking_since or asked_at) + self._patience:
            raise TooEarly(self._clock.utcnow() + self._step)
        raise InDoubt(progress.trouble)

    def _progress_of(self, client: ZeebeClient) -> SearchProgress | None:
        if self._search_lags and client.tenant_id not in self._progress:
            self._progress[client.tenant_id] = SearchProgress(client, self._clock, self._step)
        return self._progress.get(client.tenant_id)


def _process_of(attempt: Attempt) -> tuple[str, str, int | None]:
    return attempt.row.tenant_id, attempt.row.name, attempt.payload["version"]
