"""Follows the user's transaction, to write outbox rows as it commits and to keep a `once` handler from committing.

Rows are inserted last, after the session's own changes. Two transactions that change one record are then already in
line for its lock, so their rows get their ids in the order of their commits.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, Protocol
from weakref import WeakKeyDictionary, WeakSet

from sqlalchemy import Connection, Insert, event
from sqlalchemy.orm import Session, SessionTransaction, SessionTransactionOrigin

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe.sql._database import engine_of, ensure_begun, transactional
from fastapi_zeebe.sql._errors import own_sql


class Destination(Protocol):
    insert: Insert

    def committed(self) -> None: ...


@dataclass(slots=True)
class _State:
    rows: list[tuple[Destination, dict[str, Any]]] = field(default_factory=list)
    written: int = 0
    # For each open savepoint, how many rows there were and how many were written when it began.
    marks: dict[int, tuple[int, int]] = field(default_factory=dict)
    ending_savepoint: int | None = None
    released_savepoint: int | None = None
    committing: bool = False
    has_written: bool = False


_WRITE = re.compile(r"\s*(INSERT|UPDATE|DELETE|MERGE)\b", re.IGNORECASE)

_states: WeakKeyDictionary[Session, _State] = WeakKeyDictionary()
_vetoes: WeakKeyDictionary[Session, Callable[[], None]] = WeakKeyDictionary()
_joined: WeakKeyDictionary[Connection, dict[int, _State]] = WeakKeyDictionary()
_used: ContextVar[WeakSet[Session] | None] = ContextVar("fastapi_zeebe.sessions", default=None)


def add_row(session: Session, destination: Destination, row: dict[str, Any]) -> None:
    bind = engine_of(session)
    ensure_begun(session)  # As `Session.add` does. Otherwise `rollback` would do nothing.
    state = _state(session)
    state.rows.append((destination, row))
    if isinstance(bind, Connection):
        _follow(bind, state)
    if state.committing:  # From a hook of the app's that runs after ours.
        _write(session.connection(), state)


def veto_commits(session: Session, veto: Callable[[], None] | None) -> None:
    """`veto` is called in place of each commit from now on, and raises. `None` lifts it."""
    if veto is None:
        _vetoes.pop(session, None)
    else:
        _vetoes[session] = veto


@contextmanager
def sessions_used() -> Iterator[WeakSet[Session]]:
    """Collects the sessions that begin a transaction, or flush, inside the block."""
    used: WeakSet[Session] = WeakSet()
    token = _used.set(used)
    try:
        yield used
    finally:
        _used.reset(token)


def has_uncommitted_writes(session: Session) -> bool:
    """Of a session that `sessions_used` has collected."""
    state = _states.get(session)
    return bool((state and (state.rows or state.has_written)) or session.new or session.deleted or session.dirty)


def _state(session: Session) -> _State:
    return _states.get(session) or _states.setdefault(session, _State())


def _follow(connection: Connection, state: _State) -> None:
    """A connection that the app has given to the session can commit without it."""
    if not event.contains(connection, "commit", _before_outer_commit):
        event.listen(connection, "commit", _before_outer_commit)
        event.listen(connection, "rollback", _before_outer_rollback)
    _joined.setdefault(connection, {})[id(state)] = state


def _before_outer_commit(connection: Connection) -> None:
    """Neither writing nor dropping the rows is safe: which of the session's changes were flushed is not known."""
    if any(len(state.rows) > state.written for state in _joined.pop(connection, {}).values()):
        connection.connection.rollback()  # SQLAlchemy would return the connection to its pool as it is.
        raise ConfigurationError(
            "the connection was about to commit without its session's outbox rows, and was rolled back: "
            "call session.commit() first, which writes them and leaves the connection's transaction open"
        )


def _before_outer_rollback(connection: Connection) -> None:
    _joined.pop(connection, None)


def _outlives(session: Session, connection: Connection) -> bool:
    """Whether what a closed session has flushed is still there, for the connection to commit."""
    mode = session.join_transaction_mode
    shares = mode == "rollback_only" or (mode == "conditional_savepoint" and not connection.in_nested_transaction())
    return shares and connection.in_transaction()


def _writes_early(session: Session, state: _State) -> bool:
    """sqlite3 sends no BEGIN before a first SAVEPOINT, whose release then commits. So rows go in on their own side."""
    return len(state.rows) > state.written and session.get_bind().dialect.name == "sqlite"


def _write(connection: Connection, state: _State) -> None:
    for destination, pairs in groupby(state.rows[state.written :], itemgetter(0)):
        rows = [row for _, row in pairs]
        with own_sql("writing to the outbox"):
            transactional(connection).execute(destination.insert, rows)
        state.written += len(rows)


@event.listens_for(Session, "before_commit")
def _before_commit(session: Session) -> None:
    state, savepoint = _state(session), session.get_nested_transaction()
    # The event does not say what commits. An open savepoint hears it twice if it ends with an outer transaction.
    if savepoint is not None and state.ending_savepoint != id(savepoint):
        state.ending_savepoint = id(savepoint)
        if _writes_early(session, state):
            _write(session.connection(), state)
        return
    if veto := _vetoes.get(session):
        veto()
    if len(state.rows) > state.written:
        session.flush()
        _write(session.connection(), state)
    state.committing = savepoint is None


@event.listens_for(Session, "after_commit")
def _after_commit(session: Session) -> None:
    state = _state(session)
    if (savepoint := session.get_nested_transaction()) is not None:
        state.released_savepoint = id(savepoint)
        return
    for destination in {destination for destination, _ in state.rows}:
        destination.committed()


@event.listens_for(Session, "after_rollback")
def _after_rollback(session: Session) -> None:
    if not session.in_nested_transaction() and (state := _states.get(session)):
        state.rows.clear()  # A connection that the session has joined may yet commit.


@event.listens_for(Session, "after_transaction_create")
def _after_begin(session: Session, transaction: SessionTransaction) -> None:
    if (used := _used.get()) is not None:
        used.add(session)
        _state(session).has_written |= transaction.origin is SessionTransactionOrigin.SUBTRANSACTION
    if transaction.nested and (state := _states.get(session)):
        if transaction.parent is not None and _writes_early(session, state):
            _write(transaction.parent.connection(None), state)  # The SAVEPOINT is not sent yet.
        state.marks[id(transaction)] = len(state.rows), state.written


@event.listens_for(Session, "after_begin")
def _after_connect(session: Session, transaction: SessionTransaction, connection: Connection) -> None:
    if _used.get() is not None and not transaction.nested:
        state = _state(session)

        @event.listens_for(connection, "before_cursor_execute")
        def note_write(connection: Connection, cursor: object, statement: str, *_: object) -> None:
            state.has_written |= bool(_WRITE.match(statement))


@event.listens_for(Session, "after_transaction_end")
def _after_end(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None:
        state = _states.pop(session, None)
        if state and state.rows and isinstance(bind := engine_of(session), Connection) and not _outlives(session, bind):
            state.rows.clear()
    elif transaction.nested and (state := _states.get(session)):
        count, written = state.marks.pop(id(transaction), (0, 0))
        if state.released_savepoint != id(transaction):
            del state.rows[count:]
            state.written = written
        state.ending_savepoint = state.released_savepoint = None
