"""`once`: a marker, the result and the handler's own writes, in one transaction."""

from __future__ import annotations

import asyncio
import inspect
import json
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from datetime import datetime
from functools import partial
from typing import Any, NoReturn, TypeAlias
from weakref import WeakKeyDictionary

from sqlalchemy import Row, Table, bindparam, select, update
from sqlalchemy.exc import InvalidRequestError, SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import Session, scoped_session
from sqlalchemy.util import ThreadLocalRegistry

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.job import START_ID, Job
from fastapi_zeebe._model.options import suggestion
from fastapi_zeebe._model.outcomes import Complete, Defer, Incident, Outcome, Retry, Snooze
from fastapi_zeebe._model.protocols import Call
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe.sql import _stored
from fastapi_zeebe.sql._database import (
    AnySession,
    blocking,
    engine_of,
    ensure_begun,
    run,
    transactional,
    unwrap,
)
from fastapi_zeebe.sql._errors import StoreError, own_sql
from fastapi_zeebe.sql._schema import insert_if_absent
from fastapi_zeebe.sql._transaction import has_uncommitted_writes, sessions_used, veto_commits

Key: TypeAlias = str | Callable[[Job], Any] | None

_AFTER_CONTENTION = 0.1
_COMMITTED = (
    "the handler is under store.once, which commits for it: call session.flush() in place of commit(), and no begin()"
)
_OTHER_SESSION = (
    "the handler left writes in another session than that of store.once: "
    "get its session from the very dependency that SqlStore(session=...) names"
)
_ROLLED_BACK = (
    "the handler ended the transaction of store.once: raise to undo the run, or undo a part with session.begin_nested()"
)


class Inbox:
    """The statements on the markers. A first run makes two of them."""

    def __init__(self, table: Table, now: Callable[[], datetime]) -> None:
        self.now = now
        self._insert = {name: insert_if_absent(table, name).returning(table.c.id) for name in ("postgresql", "sqlite")}
        self._find = select(table.c.inputs, table.c.result, table.c.job_key).where(table.c.id == bindparam("marker"))
        self._finish = update(table).where(table.c.id == bindparam("marker"))
        self._writers: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()

    def mark(self, marker: dict[str, Any], session: Session) -> Row[Any, Any, Any] | None:
        """`None` if the marker is ours. A rival's insert waits here until we commit or roll back."""
        with own_sql("writing the marker of store.once"):
            try:
                ensure_begun(session)
                connection = transactional(session.connection())  # SQLModel warns of `Session.execute`.
            except ConfigurationError as error:
                raise Incident(str(error)) from None
            while connection.execute(self._insert[connection.dialect.name], marker).first() is None:
                if earlier := connection.execute(self._find, {"marker": marker["id"]}).first():
                    return earlier  # Unless it was pruned between the two statements.
        return None

    def find(self, marker_id: str, session: Session) -> Row[Any, Any, Any] | None:
        with own_sql("reading the marker of store.once"):
            ensure_begun(session)
            return session.connection().execute(self._find, {"marker": marker_id}).first()

    def finish(self, marker_id: str, result: str, session: Session) -> None:
        session.flush()  # An error of the handler's own writes stays the app's, for its exception handlers.
        with own_sql("storing the result of store.once"):
            session.connection().execute(self._finish, {"marker": marker_id, "result": result})
        veto_commits(session, None)
        session.commit()

    def turn(self, session: Session) -> AbstractAsyncContextManager[object]:
        """SQLite has one writer, and those who wait for it poll, hold a connection each and time out. So jobs queue."""
        # A session that has a connection already may hold what the job in front of it needs.
        if session.in_transaction() or session.get_bind().dialect.name != "sqlite":
            return nullcontext()
        return self._writers.setdefault(asyncio.get_running_loop(), asyncio.Lock())


class Once:
    """The hook around one handler."""

    def __init__(self, inbox: Inbox, dependency: Callable[..., Any], key: Key, check_store: Callable[[], object]):
        self.dependency = dependency
        self.inbox = inbox
        self._key = key
        self._check_store = check_store

    def check(self, parameters: Collection[str]) -> None:
        self._check_store()
        if isinstance(key := self._key, str) and key not in parameters:
            raise ConfigurationError(f"once(key={key!r}) is none of its parameters{suggestion(key, list(parameters))}")

    async def __call__(self, call: Call, resource: Any, /) -> Outcome:
        session, marker = _own_session(resource), await self._marker(call)
        in_session = partial(run, session, in_thread=call.in_thread)
        async with self.inbox.turn(blocking(session)):
            try:
                if earlier := await in_session(partial(self.inbox.mark, marker)):
                    await in_session(Session.rollback)  # Its dependencies wrote what they had to the first time.
                    return self._replay(earlier, marker, call.job)
                outcome = await _guarded(call, blocking(session))
                await in_session(partial(self.inbox.finish, marker["id"], _stored.dump_result(outcome)))
                return outcome
            except Exception as error:
                call.job.cancellation.settle()
                with suppress(SQLAlchemyError):  # Whatever the dependency does next, there is nothing left to commit.
                    await in_session(Session.rollback)
                veto_commits(blocking(session), None)
                if not isinstance(error, StoreError):
                    raise
                raise _to_try_again(error) from None

    async def recall(self, call: Call, resource: Any, error: Exception, /) -> Outcome:
        if isinstance(error, PoolTimeout):
            raise _to_try_again(StoreError("opening a dependency", error))
        session, marker = _own_session(resource), await self._marker(call)
        try:
            earlier = await run(session, partial(self.inbox.find, marker["id"]), call.in_thread)
        except StoreError as unknown:
            raise _to_try_again(unknown) from None
        if earlier is None or earlier.job_key != call.job.key:  # A dependency may refuse another job with this key.
            raise error
        await run(session, Session.rollback, call.in_thread)
        return self._replay(earlier, marker, call.job)

    async def _marker(self, call: Call) -> dict[str, Any]:
        job, inputs = call.job, call.inputs
        if self._key is None:
            identity = ["job", job.process_id, job.element_id, job.idempotency_key]
        else:
            value = inputs[self._key] if isinstance(self._key, str) else self._key(job)
            value = await value if inspect.isawaitable(value) else value
            if value is None or value == "":
                raise Incident("the key of store.once is empty, so this job cannot be told from others")
            identity = ["key", str(value) if type(value) is int else value]
        return {
            "id": _stored.digest([job.tenant_id, job.type, *identity]),
            "keyed": self._key is not None,
            "job_type": job.type,
            "job_key": job.key,
            "inputs": json.dumps({name: _stored.digest(each)[:32] for name, each in inputs.items()}),
            "created_at": self.inbox.now(),
        }

    def _replay(self, earlier: Row[Any, Any, Any], marker: dict[str, Any], job: Job) -> Outcome:
        # A start id proves that this is the same job, whose variables another branch may have changed since.
        if self._key is not None or START_ID not in job.variables.raw:
            before, now = json.loads(earlier.inputs), json.loads(marker["inputs"])
            if changed := [name for name in now if before.get(name, now[name]) != now[name]]:
                raise Incident(
                    f"job {earlier.job_key} ran with the same key of store.once, but with other inputs: "
                    + ", ".join(sorted(changed))
                )
        if earlier.result is None:
            raise Incident(
                f"job {earlier.job_key} committed past store.once, so its writes may be incomplete: "
                f"check them, and delete the inbox row {marker['id']} to run it again"
            )
        return _stored.load_result(earlier.result)


def _to_try_again(error: StoreError) -> Retry | Snooze:
    if not error.is_contention:
        return Retry(str(error))
    log.warning("the job goes back with its retries intact, as the database is busy: %s", error)
    return Snooze(_AFTER_CONTENTION)


def _own_session(resource: object) -> AnySession:
    try:
        if isinstance(resource, scoped_session) and isinstance(resource.registry, ThreadLocalRegistry):
            raise ConfigurationError(
                "a scoped_session goes by the thread, and a job has none of its own: yield a session of a sessionmaker"
            )
        session = unwrap(resource)
        engine_of(blocking(session))
    except ConfigurationError as error:
        raise Incident(f"store.once cannot use this session: {error}") from None
    return session


async def _guarded(call: Call, session: Session) -> Complete | Defer:
    transaction, refusals = session.get_transaction(), []

    def refuse() -> NoReturn:
        refusals.append(Incident(_COMMITTED))
        raise refusals[-1]

    veto_commits(session, refuse)
    with sessions_used() as used:
        try:
            outcome = await call.proceed()
        except InvalidRequestError as error:
            if "already begun" in str(error):  # `with session.begin():`, which would commit.
                raise Incident(_COMMITTED) from None
            raise
    others = [each for each in used if each is not session and each.bind is session.bind]
    if any(map(has_uncommitted_writes, others)):  # The marker would vouch for writes that may never be made.
        raise Incident(_OTHER_SESSION)
    if refusals:  # The handler swallowed it.
        raise refusals[0]
    if session.get_transaction() is not transaction:
        raise Incident(_ROLLED_BACK)
    assert isinstance(outcome, Complete | Defer)  # A handler raises every other outcome.
    return outcome
