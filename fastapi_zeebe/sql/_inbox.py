"""The inbox table: one marker for each run of a `once` handler that has committed."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Integer, Table, Text, bindparam, func, literal_column, null, select, update

from fastapi_zeebe.sql._errors import own_sql
from fastapi_zeebe.sql._schema import insert_if_absent

# How long a job waits for the transaction that holds its marker, before it goes back to the engine.
_MARKER_WAIT = "500ms"
# Where the app's own `lock_timeout` is kept while the marker is written.
_SAVED_TIMEOUT = "fastapi_zeebe.lock_timeout"


class Marker(NamedTuple):
    """A committed marker. Its `result` is `None` if the handler found a way to commit by itself."""

    inputs: str
    result: str | None
    job_key: str


class Inbox:
    """The statements on the markers. A first run makes two of them."""

    def __init__(self, table: Table, now: Callable[[], datetime]) -> None:
        self._now = now
        self._inserts = {"sqlite": insert_if_absent(table, "sqlite").returning(null()), "postgresql": _insert(table)}
        self._find = select(*(table.c[name] for name in Marker._fields)).where(table.c.id == bindparam("marker"))
        self._finish = update(table).where(table.c.id == bindparam("marker"))

    def mark(self, connection: Connection, row: dict[str, Any], idle_timeout: int) -> Marker | int | None:
        """Insert a marker, or give the one that is there. If it is ours, give PostgreSQL's process id, or `None`.

        While another transaction holds the marker, this waits briefly and then raises `StoreError`.
        """
        dialect, values = connection.dialect.name, row | {"created_at": self._now()}
        if dialect == "postgresql":
            values["idle_timeout"] = str(min(idle_timeout, 2**31 - 1))
        with own_sql("writing the marker of store.once"):
            while (inserted := connection.execute(self._inserts[dialect], values).first()) is None:
                if earlier := self.find(connection, row["id"]):
                    return earlier  # Unless it was pruned between the two statements.
        backend_pid: int | None = inserted[0]
        return backend_pid

    def find(self, connection: Connection, marker_id: str) -> Marker | None:
        with own_sql("reading the marker of store.once"):
            row = connection.execute(self._find, {"marker": marker_id}).first()
        return None if row is None else Marker(*row)

    def store_result(self, connection: Connection, marker_id: str, result: str) -> None:
        with own_sql("storing the result of store.once"):
            connection.execute(self._finish, {"marker": marker_id, "result": result})


def _insert(table: Table) -> Any:
    """PostgreSQL's insert. It also sets the transaction's timeouts, which would else cost two more round trips.

    The settings are made while the (null) result is computed, so before the insert can wait. `RETURNING` restores the
    app's `lock_timeout`.
    """
    settings = func.concat(
        literal_column(f"set_config('{_SAVED_TIMEOUT}', current_setting('lock_timeout'), true)"),
        literal_column(f"set_config('lock_timeout', '{_MARKER_WAIT}', true)"),
        func.set_config(
            literal_column("'idle_in_transaction_session_timeout'"),
            bindparam("idle_timeout", type_=Text),
            literal_column("true"),
        ),
    )
    no_result = func.nullif(func.left(settings, literal_column("0")), literal_column("''"))
    restore = literal_column(f"set_config('lock_timeout', current_setting('{_SAVED_TIMEOUT}'), true)", Text)
    backend_pid = func.pg_backend_pid(type_=Integer)
    return insert_if_absent(table, "postgresql").values(result=no_result).returning(backend_pid, restore)
