"""Follows the app's transactions, to insert their outbox rows as they commit.

Rows are inserted last, after the session's own changes. Two transactions that change one record have then already
queued for its lock, so their rows get their ids in the order of their commits.
"""

from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Insert, event
from sqlalchemy.orm import Session, SessionTransaction

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe.sql._database import engine_of, ensure_begun, transactional
from fastapi_zeebe.sql._errors import own_sql


class Destination(Protocol):
    """Where rows go: the statement that inserts them, and whom to tell once they are committed."""

    insert: Insert

    def committed(self) -> None: ...


@dataclass(slots=True)
class _State:
    """The outbox rows of one session's transaction. The first `written` of them are inserted."""

    rows: list[tuple[Destination, dict[str, Any]]] = field(default_factory=list)
    written: int = 0
    # For each open savepoint, how many rows there were and how many were written when it began.
    marks: dict[int, tuple[int, int]] = field(default_factory=dict)
    ending_savepoint: int | None = None
    released_savepoint: int | None = None
    committing: bool = False


_states: WeakKeyDictionary[Session, _State] = WeakKeyDictionary()
_joined: WeakKeyDictionary[Connection, dict[int, _State]] = WeakKeyDictionary()


def add_row(session: Session, destination: Destination, row: dict[str, Any]) -> None:
    """Have the row inserted when the session commits."""
    bind = engine_of(session)
    ensure_begun(session)  # As `Session.add` does. Otherwise `rollback` would do nothing.
    state = _state(session)
    state.rows.append((destination, row))
    if isinstance(bind, Connection):
        _follow(bind, state)
    if state.committing:  # From a hook of the app's that runs after ours.
        _write(session.connection(), state)


def has_outbox_rows(session: Session) -> bool:
    """Whether rows were added to the session's open transaction."""
    return bool((state := _states.get(session)) and state.rows)


def insert_outbox_rows(session: Session) -> None:
    """Insert the rows that were added so far, without waiting for the commit."""
    _write(session.connection(), _state(session))


def _state(session: Session) -> _State:
    return _states.get(session) or _states.setdefault(session, _State())


def _follow(connection: Connection, state: _State) -> None:
    """Watch a connection that the app has bound the session to, since it can commit without the session."""
    if not event.contains(connection, "commit", _before_outer_commit):
        event.listen(connection, "commit", _before_outer_commit)
        event.listen(connection, "rollback", _before_outer_rollback)
    _joined.setdefault(connection, {})[id(state)] = state


def _before_outer_commit(connection: Connection) -> None:
    """Refuse to commit without the rows. Inserting them is not safe either: their changes may not be flushed."""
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
    """Whether rows must be inserted at a savepoint's edge, and not only at the commit.

    sqlite3 sends no BEGIN before a first SAVEPOINT, so releasing that savepoint commits what was written inside it.
    """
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
    # The event does not say which transaction commits. If a savepoint is open when the outer transaction commits,
    # it fires twice: first for the savepoint.
    if savepoint is not None and state.ending_savepoint != id(savepoint):
        state.ending_savepoint = id(savepoint)
        if _writes_early(session, state):
            _write(session.connection(), state)
        return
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
    if transaction.nested and (state := _states.get(session)):
        if transaction.parent is not None and _writes_early(session, state):
            _write(transaction.parent.connection(None), state)  # The SAVEPOINT is not sent yet.
        state.marks[id(transaction)] = len(state.rows), state.written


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
