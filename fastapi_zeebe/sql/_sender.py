"""Sends claimed rows, and decides what each failure means for its row."""

import asyncio
import inspect
import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Row

from fastapi_zeebe._app.extension import ServiceContext
from fastapi_zeebe._model.errors import (
    EngineRejected,
    EngineUnavailable,
    InvalidVariables,
    NoCounterpart,
    NotFound,
    Unauthorized,
)
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._telemetry.logs import app_log, log
from fastapi_zeebe._telemetry.tracing import carrier, continued
from fastapi_zeebe.sql import _stored
from fastapi_zeebe.sql._events import CloudEvent, Publisher, Undeliverable
from fastapi_zeebe.sql._queue import Chain, Setback
from fastapi_zeebe.sql._schema import EVENT, MESSAGE, START, aware

# Shares of the lease. A send begins early enough to have its time, and is cut off before another relay may begin it.
_BEGIN_WITHIN = 0.25
_END_WITHIN = 0.9
_LOG_EVERY = 30
_LONGEST_ERROR = 1000
_UNSENDABLE = (Undeliverable, InvalidVariables, NoCounterpart)


@dataclass(frozen=True, slots=True, kw_only=True)
class Sending:
    publisher: Publisher | None
    lease: float
    settle: float
    backoff: Backoff
    poll_interval: float


class _Unsettled(Exception):
    """An earlier start may have been applied, and the search may not show it yet."""


@dataclass(slots=True)
class _Attempt:
    row: Row[Any]
    in_doubt_until: datetime | None
    payload: Any = None
    start_is_out: bool = False


class Sender:
    def __init__(self, context: ServiceContext, options: Sending) -> None:
        self._context = context
        self._clock = context.clock
        self._options = options
        self._logged_at: dict[tuple[str, type], float] = {}
        self.stopping = False

    async def send(self, chain: Chain) -> None:
        """Send the rows in order, up to the first that fails. Cancelling it fails the one that is under way."""
        clock, lease, task = self._clock, self._options.lease, asyncio.current_task()
        assert task is not None
        deadline = clock.call_later(chain.claimed_at + lease * _END_WITHIN - clock.now(), task.cancel)
        try:
            for row in chain.rows:
                if self.stopping or clock.now() > chain.claimed_at + lease * _BEGIN_WITHIN:
                    return
                attempt = _Attempt(row, row.in_doubt_until and aware(row.in_doubt_until))
                try:
                    await self._send(attempt)
                except (Exception, asyncio.CancelledError) as error:
                    chain.setback = self._setback(attempt, error if isinstance(error, Exception) else TimeoutError())
                    return
                chain.sent += 1
        finally:
            deadline.cancel()

    async def _send(self, attempt: _Attempt) -> None:
        row = attempt.row
        try:
            attempt.payload = payload = _stored.load(row.payload)
            trace = payload["trace"]
        except (ValueError, LookupError, TypeError, ArithmeticError):
            raise Undeliverable("the row's payload cannot be read") from None
        with continued(trace):
            if row.kind == START:
                await self._start(attempt)
            elif row.kind == MESSAGE:
                await self._context.client.for_tenant(row.tenant_id).publish_message(
                    row.name,
                    payload["correlation_key"],
                    payload["variables"],
                    time_to_live=payload["time_to_live"],
                    message_id=payload["message_id"] or row.uuid,
                )
            else:
                await self._publish(row, payload)

    async def _start(self, attempt: _Attempt) -> None:
        row, payload = attempt.row, attempt.payload
        client = self._context.client.for_tenant(row.tenant_id)
        if attempt.in_doubt_until is not None:
            asked_at = self._clock.utcnow()
            if await client.find_process(row.uuid) is not None:
                return
            if asked_at < attempt.in_doubt_until:
                raise _Unsettled
            attempt.in_doubt_until = None
        attempt.start_is_out = True
        await client.start_process(
            row.name,
            payload["variables"],
            business_id=payload["business_id"],
            version=payload["version"],
            tags=payload["tags"],
            start_id=row.uuid,
        )

    async def _publish(self, row: Row[Any], payload: dict[str, Any]) -> None:
        assert self._options.publisher is not None  # A relay without one claims no events.
        with self._context.connection.tracing.call("emit", row.name, sends=True):
            trace = carrier()
            event = CloudEvent(
                id=row.uuid,
                type=row.name,
                source=payload["source"],
                time=aware(row.created_at),
                data=payload["data"],
                aggregate=row.aggregate,
                schema_version=payload["schema_version"],
                tenant_id=row.tenant_id,
                process_instance_key=payload["process_instance_key"],
                job_key=payload["job_key"],
                correlation_id=payload["correlation_id"],
                causation_id=payload["causation_id"],
                traceparent=trace.get("traceparent"),
                tracestate=trace.get("tracestate"),
            )
            if inspect.isawaitable(publishing := self._options.publisher(event)):  # A test's may be `events.append`.
                await publishing

    def _setback(self, attempt: _Attempt, error: Exception) -> Setback:
        row, now, in_doubt_until = attempt.row, self._clock.utcnow(), attempt.in_doubt_until
        due_at = now + timedelta(seconds=self._options.backoff.delay(row.failures))
        if attempt.start_is_out and not isinstance(error, (EngineUnavailable, EngineRejected, *_UNSENDABLE)):
            in_doubt_until = now + timedelta(seconds=self._options.settle)
        if in_doubt_until is not None and now < in_doubt_until:
            due_at = min(due_at, in_doubt_until)
        if isinstance(error, _Unsettled):
            return Setback(error=row.error or "OutcomeUnknown", due_at=due_at, in_doubt_until=in_doubt_until)
        for_good = _is_for_good(attempt, error, now)
        self._log(row, error, for_good)
        return Setback(error=_describe(error), due_at=None if for_good else due_at, in_doubt_until=in_doubt_until)

    def _log(self, row: Row[Any], error: Exception, for_good: bool) -> None:
        what = row.id, row.kind, row.name, type(error).__name__
        if for_good:
            log.error("outbox row %s (%s %r) is parked, until it is retried or discarded: %s", *what)
        elif self._clock.now() - self._logged_at.get((row.kind, type(error)), -math.inf) > _LOG_EVERY:
            self._logged_at[row.kind, type(error)] = self._clock.now()
            log.warning("outbox row %s (%s %r) was not sent, and is tried again: %s", *what)
            if row.kind == EVENT and error.__traceback__ is not None:
                app_log.error("the publisher failed", exc_info=error)


def _is_for_good(attempt: _Attempt, error: Exception, now: datetime) -> bool:
    row = attempt.row
    if isinstance(error, _UNSENDABLE):
        return True
    # Credentials get repaired, and a search that is refused says nothing of the start.
    if row.kind == EVENT or isinstance(error, Unauthorized) or (row.kind == START and not attempt.start_is_out):
        return False
    if row.kind == MESSAGE and isinstance(error, NotFound):  # The engine keeps no messages, so the outbox does.
        return bool((now - aware(row.created_at)).total_seconds() >= attempt.payload["time_to_live"])
    return isinstance(error, EngineRejected)


def _describe(error: Exception) -> str:
    """For the row, where the values are anyway. A driver's or a broker's text may hold credentials too."""
    text = type(error).__name__
    if isinstance(error, (EngineRejected, *_UNSENDABLE)) and str(error):
        text += f": {error}"
    return text[:_LONGEST_ERROR].replace("\0", "").encode(errors="replace").decode()
