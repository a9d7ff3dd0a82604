"""Sends claimed rows, and decides what each failure means for its row."""

import asyncio
import inspect
import math
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import Row

from fastapi_zeebe._app.assembly import ServiceContext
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
from fastapi_zeebe.sql._rows import Chain, Failure, Verdict
from fastapi_zeebe.sql._schema import EVENT, MESSAGE, START, aware
from fastapi_zeebe.sql._starts import Attempt, InDoubt, Starts, TooEarly

# Shares of the lease. A send begins early enough to have its time, and is cut off before another relay may begin it.
_BEGIN_WITHIN = 0.25
_END_WITHIN = 0.9
_LOG_EVERY = 30
# A row that has failed this often shows in health. With the default back-off, that is after about two minutes.
_MANY_FAILURES = 8
_LONGEST_ERROR = 1000
_UNSENDABLE = (Undeliverable, InvalidVariables, NoCounterpart)
_SURELY_NOT_APPLIED = (EngineUnavailable, EngineRejected, *_UNSENDABLE)


@dataclass(frozen=True, slots=True, kw_only=True)
class RelayOptions:
    """The arguments of `SqlStore` that govern sending. Durations are seconds."""

    publisher: Publisher | None
    lease: float
    settle: float
    backoff: Backoff
    poll_interval: float


class _Stuck(NamedTuple):
    """A row that keeps failing. Another replica may send it, so the note expires unless it fails here again."""

    row_id: int
    reason: str
    expires_at: float


class Sender:
    """Sends the chains that a relay has claimed, and writes into each what became of its rows."""

    def __init__(self, context: ServiceContext, options: RelayOptions) -> None:
        self._context = context
        self._clock = context.clock
        self._options = options
        search_lags = context.connection.settings.api != "camunda7"
        self._starts = Starts(context.client, context.clock, options.settle, search_lags=search_lags)
        self._logged_at: dict[tuple[str, type], float] = {}
        self._stuck: _Stuck | None = None
        self.stopping = False

    @property
    def trouble(self) -> str | None:
        """For health: why a row keeps failing, if one does."""
        stuck = self._stuck
        return stuck.reason if stuck is not None and self._clock.now() < stuck.expires_at else None

    async def send(self, chain: Chain) -> None:
        """Send the rows in order, up to the first that fails. Cancelling it fails the one that is under way."""
        clock, lease, task = self._clock, self._options.lease, asyncio.current_task()
        assert task is not None
        deadline = clock.call_later(chain.claimed_at + lease * _END_WITHIN - clock.now(), task.cancel)
        try:
            for row in chain.rows:
                if self.stopping or clock.now() > chain.claimed_at + lease * _BEGIN_WITHIN:
                    return
                attempt = Attempt(row, row.in_doubt_until and aware(row.in_doubt_until))
                try:
                    await self._send(attempt, chain.large_payloads.get(row.id, row.payload))
                except (Exception, asyncio.CancelledError) as error:
                    chain.failure = self._failure(attempt, error if isinstance(error, Exception) else TimeoutError())
                    return
                chain.sent += 1
                if self._stuck is not None and self._stuck.row_id == row.id:
                    self._stuck = None
        finally:
            deadline.cancel()

    async def _send(self, attempt: Attempt, stored: str) -> None:
        row = attempt.row
        try:
            attempt.payload = payload = _stored.load(stored)
            trace = payload["trace"]
        except (ValueError, LookupError, TypeError, ArithmeticError):
            raise Undeliverable("the row's payload cannot be read") from None
        with continued(trace):
            if row.kind == START:
                await self._starts.send(attempt)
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

    def _failure(self, attempt: Attempt, error: Exception) -> Failure:
        row, now, in_doubt_until = attempt.row, self._clock.utcnow(), attempt.in_doubt_until
        delay = self._options.backoff.delay(row.failures)
        due_at, verdict = now + timedelta(seconds=delay), self._verdict(attempt, error)
        if attempt.start_is_out and not isinstance(error, _SURELY_NOT_APPLIED):
            in_doubt_until = now + timedelta(seconds=self._options.settle)
            due_at = min(due_at, in_doubt_until)
        if isinstance(error, TooEarly):
            due_at, text = min(due_at, error.look_again_at), row.error or "OutcomeUnknown"
        else:
            text = _describe(error)
            self._report(row, error, verdict, delay)
        return Failure(verdict=verdict, error=text, due_at=due_at, in_doubt_until=in_doubt_until)

    def _verdict(self, attempt: Attempt, error: Exception) -> Verdict:
        row = attempt.row
        if row.parked_at is not None and not attempt.start_is_out:
            return Verdict.STILL_IN_DOUBT
        if isinstance(error, InDoubt):
            return Verdict.IN_DOUBT
        return Verdict.REFUSED if self._is_refused(attempt, error) else Verdict.TRY_AGAIN

    def _is_refused(self, attempt: Attempt, error: Exception) -> bool:
        """Whether sending the row again would fail in the same way."""
        row = attempt.row
        if isinstance(error, _UNSENDABLE):
            return True
        # A refusal without a title is a proxy's. That gets repaired, and so do credentials.
        if not isinstance(error, EngineRejected) or not error.title or isinstance(error, Unauthorized):
            return False
        # An error of the publisher's own calls, or of a search, says nothing about the row.
        if row.kind == EVENT or (row.kind == START and not attempt.start_is_out):
            return False
        if not isinstance(error, NotFound):
            return True
        if row.kind == START:
            return not self._starts.may_yet_be_deployed(attempt)
        age = self._clock.utcnow() - aware(row.created_at)  # Camunda 7 keeps no messages, so the outbox does.
        return bool(age.total_seconds() >= attempt.payload["time_to_live"])

    def _report(self, row: Row[Any], error: Exception, verdict: Verdict, delay: float) -> None:
        now, cause = self._clock.now(), type(error).__name__
        which = row.id, row.kind, row.name
        if verdict is Verdict.REFUSED:
            log.error("outbox row %s (%s %r) is parked, until it is retried or discarded: %s", *which, cause)
        elif verdict is Verdict.IN_DOUBT:
            log.error("outbox row %s (%s %r) may or may not have been sent, and is parked: %s", *which, error)
        elif verdict is Verdict.TRY_AGAIN:
            if row.failures >= _MANY_FAILURES and not (row.kind == MESSAGE and isinstance(error, NotFound)):
                expires_at = now + 2 * delay + self._options.lease
                self._stuck = _Stuck(row.id, f"the outbox keeps failing to send a row: {cause}", expires_at)
            if now - self._logged_at.get((row.kind, type(error)), -math.inf) > _LOG_EVERY:
                self._logged_at[row.kind, type(error)] = now
                log.warning("outbox row %s (%s %r) was not sent, and is tried again: %s", *which, cause)
                if row.kind == EVENT and error.__traceback__ is not None:
                    app_log.error("the publisher failed", exc_info=error)


def _describe(error: Exception) -> str:
    """The text for the row's `error`. A driver's or a broker's message is left out, as it may hold credentials."""
    text = type(error).__name__
    if isinstance(error, (EngineRejected, InDoubt, *_UNSENDABLE)) and str(error):
        text += f": {error}"
    return text[:_LONGEST_ERROR].replace("\0", "").encode(errors="replace").decode()
