"""The one transaction of a `once` run, from the opening of its session until every dependency has closed.

The app's dependencies commit and close the session as they do in a route. To keep all that they write in the marker's
transaction, those calls are put off until the run's end. SQLAlchemy has no event that can put off a commit or a close,
so they are replaced on the session object for the length of the run.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from enum import Enum, auto
from functools import partial
from typing import Any, NoReturn

from sqlalchemy import Connection, Engine, event
from sqlalchemy.orm import Session, SessionTransaction

from fastapi_zeebe._model.around import Call
from fastapi_zeebe._model.outcomes import Incident
from fastapi_zeebe.sql._database import engine_of, ensure_begun, transactional
from fastapi_zeebe.sql._errors import StoreError, hiding_values, own_connection
from fastapi_zeebe.sql._transaction import has_outbox_rows, insert_outbox_rows
from fastapi_zeebe.sql._watchdog import Watchdog

COMMITTED = (
    "the handler is under store.once, which commits for it: call session.flush() in place of commit(), and no begin()"
)
_OTHER_SESSION = (
    "the handler or a dependency left writes in another session than that of store.once: "
    "get its session from the very dependency that SqlStore(session=...) names"
)
_ROLLED_BACK = (
    "the handler or a dependency ended the transaction of store.once: "
    "raise to undo the run, or undo a part with session.begin_nested()"
)
_NEVER_COMMITTED = (
    "the session of store.once has joined a connection's transaction, and that was never committed: "
    "commit the connection after the dependency's yield, or open it with engine.begin()"
)

_COMMENTS = r"(?:\s|--[^\n]*\n|/\*.*?\*/)*+"
_CHANGE = r"INSERT|UPDATE|DELETE|MERGE|REPLACE|TRUNCATE"
_WRITE = re.compile(rf"{_COMMENTS}(?:{_CHANGE}|WITH\b.*[()]\s*(?:{_CHANGE})(?=\s))\b", re.IGNORECASE | re.DOTALL)
_COMMIT = re.compile(rf"{_COMMENTS}(?:COMMIT|END)\b", re.IGNORECASE | re.DOTALL)


class _Phase(Enum):
    OPENING = auto()  # The dependencies open.
    RUNNING = auto()  # The marker is ours, and the handler runs.
    CLOSING = auto()  # The handler has returned, and the dependencies close.
    REPEATING = auto()  # The marker was there already. The dependencies close, and nothing may commit.
    COMMITTING = auto()
    ENDED = auto()  # The session is the app's again.


class JobTransaction:
    """Sees to it that a run's writes commit together with its marker, or not at all.

    Its methods block, so they are called in the session's thread or greenlet. They raise `Incident` for a use of the
    session that the marker could not cover.
    """

    def __init__(self, call: Call, watchdog: Watchdog) -> None:
        self._call = call
        self._watchdog = watchdog
        self._phase = _Phase.OPENING
        self._replaced: dict[tuple[object, str], object] = {}  # With what the object itself held there, if anything.
        self._session: Session | None = None
        self._joined: Connection | None = None  # The connection that the app has bound the session to, if any.
        # The transaction that must last until the run's end, as it holds the marker or a commit that was put off.
        self._kept: SessionTransaction | None = None
        self._is_marking = False
        self._store_result: Callable[[Connection], None] | None = None
        # Every session that the run has begun, with its connection, and the connections that have uncommitted writes.
        self._sessions: dict[Session, Connection | None] = {}
        self._writers: set[Connection] = set()
        self._wrote_since_commit = False
        self._refusal: Incident | None = None
        self._has_committed = self._close_is_due = False

    @contextmanager
    def following(self) -> Iterator[None]:
        """Follow the sessions and connections that are used inside the block."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            self._release()

    @property
    def has_work_to_end(self) -> bool:
        return self._phase is not _Phase.ENDED or self._close_is_due

    def is_connected(self, session: Session) -> bool:
        return self._sessions.get(session) is not None

    def adopt(self, session: Session) -> None:
        """Make this the run's session. It does I/O only if the session `is_connected`."""
        self._restore()
        self._session, bind = session, engine_of(session)
        follow_engine(bind.engine)
        self._replace(session, "begin", self._begin)
        self._replace(session, "close", self._close)
        self._replace(session, "rollback", self._roll_back)
        if isinstance(bind, Connection):
            self._joined = bind
            self._replace(bind, "close", self._close_connection)
        if (transaction := session.get_transaction()) is not None:
            self._replace(transaction, "commit", self._commit)
        if (connection := self._sessions.get(session)) is not None:
            self._watchdog.watch(connection, is_marking=False)

    def connect(self, session: Session) -> Connection:
        """The connection on which the marker is about to be written."""
        if self._kept not in (None, session.get_transaction()):
            raise Incident(_ROLLED_BACK)
        self._is_marking = True
        with own_connection():
            ensure_begun(session)
            self._sessions[session] = connection = transactional(session.connection())
        self._watchdog.watch(connection, is_marking=True)
        return connection

    def begin_handler(self, session: Session) -> None:
        self._phase, self._kept = _Phase.RUNNING, session.get_transaction()

    def begin_repeat(self) -> None:
        self._phase = _Phase.REPEATING

    def end_handler(self, session: Session, store_result: Callable[[Connection], None]) -> None:
        """Check what the handler has left, with no I/O. `store_result` is called just before the commit."""
        self._check(session)
        self._phase, self._store_result = _Phase.CLOSING, store_result
        self._wrote_since_commit = False

    def flush(self, session: Session) -> None:
        with hiding_values():
            session.flush()
        if self._joined is not None and has_outbox_rows(session):  # The connection may commit without the session.
            insert_outbox_rows(session)
        self._wrote_since_commit = False

    def commit(self, session: Session) -> None:
        """Commit for real, once the dependencies have closed."""
        if self._phase is _Phase.CLOSING:
            self._commit_session(session)
        if not self._has_committed:
            raise self._refusal or Incident(_NEVER_COMMITTED)
        self._end(session)

    def abort(self, session: Session) -> None:
        """Roll back, and give the session back to the app."""
        try:
            if self._phase is not _Phase.ENDED:
                self._watchdog.before_end()
                self._release()
                session.rollback()
        finally:
            self._end(session)

    def _end(self, session: Session) -> None:
        self._release()
        if self._close_is_due:
            self._close_is_due = False
            session.close()

    def _release(self) -> None:
        self._phase = _Phase.ENDED
        self._restore()

    def _commit_session(self, session: Session) -> None:
        self._check(session)
        assert self._store_result is not None
        with hiding_values():
            session.flush()
            self._store_result(session.connection())
            self._phase = _Phase.COMMITTING
            session.commit()

    def _check(self, session: Session) -> None:
        connection = self._sessions.get(session)
        if self._refusal is not None:  # The app has swallowed it.
            raise self._refusal
        if self._watchdog.has_cut or (connection is not None and connection.invalidated):
            raise StoreError("keeping the transaction of store.once", ConnectionError())
        if session.get_transaction() is not self._kept or not session.is_active or connection is None:
            raise Incident(_ROLLED_BACK)
        others = (other for other in list(self._sessions) if other is not session and has_pending_changes(other))
        writers = filter(Connection.in_transaction, self._writers)  # The rollback of a lost connection is not reported.
        if any(map(self._is_beside_ours, (*writers, *(other.bind for other in others)))):
            raise Incident(_OTHER_SESSION)

    @property
    def _is_kept_from_dependencies(self) -> bool:
        """Whether the transaction is open only for the run's sake: in a route, it would have been committed by now."""
        return self._kept is not None and self._phase in (_Phase.OPENING, _Phase.CLOSING)

    def _is_ours(self, connection: Connection) -> bool:
        return self._session is not None and connection in (self._joined, self._sessions.get(self._session))

    def _is_beside_ours(self, bind: Engine | Connection | None) -> bool:
        """Whether it is another connection to the same database."""
        if bind is None or self._session is None or (isinstance(bind, Connection) and self._is_ours(bind)):
            return False
        return bind.engine.pool is engine_of(self._session).engine.pool

    def _refuse(self, message: str) -> NoReturn:
        self._refusal = self._refusal or Incident(message)
        raise self._refusal

    # The replacements of the app's calls. Each is given the original.

    def _replace(self, target: Any, name: str, replacement: Callable[..., object]) -> None:
        if (target, name) not in self._replaced:
            self._replaced[target, name] = vars(target).get(name)
            setattr(target, name, partial(replacement, getattr(target, name)))

    def _restore(self) -> None:
        while self._replaced:
            (target, name), earlier = self._replaced.popitem()
            if earlier is None:
                delattr(target, name)
            else:
                setattr(target, name, earlier)

    def _begin(self, begin: Callable[[bool], SessionTransaction], nested: bool = False) -> SessionTransaction:
        """A dependency's `with session.begin():` joins the transaction that is kept, and its commit is put off."""
        if not nested and self._is_kept_from_dependencies and self._kept is not None and self._kept.is_active:
            return self._kept
        return begin(nested)

    def _commit(self, commit: Callable[..., None], **options: Any) -> None:
        session = self._session
        assert session is not None
        if self._phase is _Phase.RUNNING:
            self._refuse(COMMITTED)
        if self._phase is not _Phase.COMMITTING:
            self.flush(session)
        has_writes = self._sessions.get(session) in self._writers or has_outbox_rows(session)
        if self._phase is _Phase.COMMITTING or (self._phase is _Phase.OPENING and not has_writes):
            commit(**options)
        elif self._kept is None:
            self._kept = session.get_transaction()

    def _roll_back(self, roll_back: Callable[[], None]) -> None:
        """In `finally: session.rollback()`, a dependency that has written nothing does not mean to undo the run."""
        session = self._session
        assert session is not None
        is_harmless = not (self._wrote_since_commit or session.new or session.dirty or session.deleted)
        if not (self._is_kept_from_dependencies and is_harmless and session.is_active):
            roll_back()

    def _close(self, close: Callable[[], None]) -> None:
        if self._is_kept_from_dependencies and self._joined is None:
            self._close_is_due = True
        else:
            self._close_connection(close)

    def _close_connection(self, close: Callable[[], None]) -> None:
        """A connection of the app's closes with its dependency, so the session cannot wait for the run's end."""
        try:
            self._commit_joined_session()
        finally:
            close()

    def _commit_joined_session(self) -> None:
        if self._phase is _Phase.CLOSING and self._session is not None and not self._call.has_failed:
            self._commit_session(self._session)

    # What SQLAlchemy reports.

    def connection_over(self, pooled: object) -> Connection | None:
        """The run's own or writing connection that holds this connection of the pool."""
        own = None if self._session is None else self._sessions.get(self._session)
        for connection in own, self._joined, *self._writers:
            if connection and not (connection.closed or connection.invalidated) and connection.connection is pooled:
                return connection
        return None

    def on_transaction(self, session: Session, transaction: SessionTransaction) -> None:
        if transaction.parent is None:
            self._sessions[session] = None
            if session is self._session:
                self._replace(transaction, "commit", self._commit)

    def on_connect(self, session: Session, transaction: SessionTransaction, connection: Connection) -> None:
        if self._sessions.get(session) is None and (session is not self._session or _is_main(session, connection)):
            self._sessions[session] = connection
            if session is self._session and not self._is_marking:
                self._watchdog.watch(connection, is_marking=False)

    def on_ping(self, driver: Any) -> AbstractContextManager[None]:
        return self._watchdog.expecting_answer(driver)

    def on_statement(self, connection: Connection, statement: str, is_streamed: bool) -> None:
        is_ours = self._is_ours(connection)
        if _WRITE.match(statement):
            if self._phase is _Phase.CLOSING and self._is_beside_ours(connection):
                self._refuse(_OTHER_SESSION)  # A repeat would write it again.
            self._writers.add(connection)
            self._wrote_since_commit |= is_ours
        elif is_ours and is_streamed:
            self._watchdog.before_streaming(connection)
        elif is_ours and _COMMIT.match(statement):
            self._refuse(COMMITTED)
        elif is_ours and statement.startswith("SAVEPOINT") and connection.dialect.name == "sqlite":
            _begin_on_sqlite(connection)

    def on_commit(self, connection: Connection) -> None:
        if self._is_ours(connection):
            self._watchdog.before_end()
            try:
                self._admit_commit(connection)
            except Exception:
                connection.connection.rollback()  # SQLAlchemy would return the connection to its pool as it is.
                raise
        self._writers.discard(connection)

    def _admit_commit(self, connection: Connection) -> None:
        if connection is self._joined:
            self._commit_joined_session()
        if self._phase is _Phase.COMMITTING:
            self._has_committed = True
        elif self._phase is _Phase.REPEATING or self._call.has_failed:
            connection.connection.rollback()
        elif self._phase is not _Phase.OPENING or connection in self._writers:
            self._refuse(COMMITTED)

    def on_rollback(self, connection: Connection) -> None:
        if self._is_ours(connection):
            self._watchdog.before_end()
        self._writers.discard(connection)


_current: ContextVar[JobTransaction | None] = ContextVar("fastapi_zeebe.job_transaction", default=None)


def follow_engine(engine: Engine) -> None:
    """Have the runs hear of this engine's statements, commits and pings. Outside a run, the hooks return at once.

    They are on the dialect, because one listener on an engine slows every connection and statement of the app. A
    dialect has events only for statements, so its other methods are wrapped.
    """
    dialect: Any = engine.dialect
    if not event.contains(dialect, "do_execute", _on_statement):
        for name in "do_execute", "do_executemany", "do_execute_no_params":
            event.listen(dialect, name, _on_statement, insert=True)
        dialect.do_commit = partial(_end_transaction, JobTransaction.on_commit, dialect.do_commit)
        dialect.do_rollback = partial(_end_transaction, JobTransaction.on_rollback, dialect.do_rollback)
        dialect.do_ping = partial(_ping, dialect.do_ping)  # `pool_pre_ping` has no timeout of its own.


def _followed() -> JobTransaction | None:
    """A task that a handler has started inherits its context, and may outlive the run."""
    transaction = _current.get()
    return None if transaction is None or transaction._phase is _Phase.ENDED else transaction


def _is_main(session: Session, connection: Connection) -> bool:
    """A session with `binds` may have connections to other databases too."""
    return connection.engine is engine_of(session).engine


def _begin_on_sqlite(connection: Connection) -> None:
    """sqlite3 sends no BEGIN before a first SAVEPOINT, so releasing that savepoint would commit."""
    driver: Any = connection.connection.driver_connection
    if not driver.in_transaction:
        connection.exec_driver_sql("BEGIN")


def has_pending_changes(session: Session) -> bool:
    """Whether it has changes that are not flushed, or outbox rows."""
    return bool(session.new or session.deleted or session.dirty or has_outbox_rows(session))


def _ping(ping: Callable[[Any], bool], connection: Any) -> bool:
    run = _followed()
    with run.on_ping(getattr(connection, "driver_connection", connection)) if run else nullcontext():
        return ping(connection)


def _end_transaction(
    announce: Callable[[JobTransaction, Connection], None], end: Callable[[object], None], pooled: object
) -> None:
    if (run := _followed()) and (connection := run.connection_over(pooled)):
        announce(run, connection)
    end(pooled)


def _on_statement(cursor: object, statement: str, *values_and_context: Any) -> None:
    if (run := _followed()) and (context := values_and_context[-1]):  # Only a default's query has no context.
        run.on_statement(context.root_connection, statement, bool(context.execution_options.get("stream_results")))


@event.listens_for(Session, "after_transaction_create")
def _on_transaction(session: Session, transaction: SessionTransaction) -> None:
    if run := _followed():
        run.on_transaction(session, transaction)


@event.listens_for(Session, "after_begin")
def _on_connect(session: Session, transaction: SessionTransaction, connection: Connection) -> None:
    if run := _followed():
        run.on_connect(session, transaction, connection)
