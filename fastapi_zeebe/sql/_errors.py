"""Sorts database errors into outages, contention and mistakes, without repeating their text, which may hold values."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import DBAPIError, OperationalError, SQLAlchemyError, StatementError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from fastapi_zeebe._model.errors import ZeebeError

# PostgreSQL's SQLSTATE codes, or the classes that they begin with, and SQLite's error names.
_CONTENTION = (
    "40001",  # serialization_failure
    "55P03",  # lock_not_available
    "SQLITE_BUSY",
)
_OUTAGE = (
    "08",  # connection_exception
    "25006",  # read_only_sql_transaction: a standby, during a failover
    "25P03",  # idle_in_transaction_session_timeout
    "53",  # insufficient_resources, such as too many connections or a full disk
    "57P",  # the server shuts down, or is starting
    "58",  # system_error
    "SQLITE_FULL",
    "SQLITE_IOERR",
)
# psycopg gives no SQLSTATE for a failure to connect, so its text is the only way to tell these from an outage.
_REFUSED_LOGIN = re.compile(r'authentication failed|no password supplied|(database|role) ".*" does not exist')


class StoreError(ZeebeError):
    """A statement on the inbox or the outbox failed.

    The message gives only the class of the cause, since a driver's own text may hold values.

    Attributes:
        is_contention: Other transactions held a lock, or all of the pool's connections.
        is_outage: The database could not be reached, or takes no writes for now.
        code: The SQLSTATE, or SQLite's name for the error. Empty if there is none.
    """

    def __init__(self, doing: str, cause: BaseException) -> None:
        self.is_contention = is_contention(cause)
        self.is_outage = is_outage(cause)
        self.code = code_of(cause)
        super().__init__(f"{doing} failed: {type(cause).__name__}")


@contextmanager
def own_sql(doing: str) -> Iterator[None]:
    """Raise `StoreError` in place of the error of a statement that the library itself makes."""
    try:
        yield
    except SQLAlchemyError as error:
        raise StoreError(doing, error) from None


@contextmanager
def own_connection() -> Iterator[None]:
    """As `own_sql`, around connecting. There, drivers raise errors that SQLAlchemy does not wrap."""
    try:
        yield
    except ZeebeError:
        raise
    except Exception as error:
        raise StoreError("connecting", error) from None


@contextmanager
def hiding_values() -> Iterator[None]:
    """For a flush or a commit that the library makes for the app. Its error keeps its class, but loses its text.

    The app's exception handlers can still catch it, and read `orig`. The text has the values of the failed row, both as
    the statement's parameters and in the driver's own message, and would go to the log.
    """
    try:
        yield
    except SQLAlchemyError as error:
        code = code_of(error)
        error.args = (f"the session's changes could not be written{code and f' ({code})'}; the values are hidden",)
        if isinstance(error, StatementError):
            error.hide_parameters = True
        raise error from None


def code_of(error: BaseException) -> str:
    """The SQLSTATE, or SQLite's name for the error. Empty if it has neither."""
    original = getattr(error, "orig", None) or error  # While it connects, asyncpg raises errors that are not wrapped.
    codes = (getattr(original, name, None) for name in ("sqlstate", "pgcode", "sqlite_errorname"))
    return next((code for code in codes if isinstance(code, str)), "")


def is_contention(error: BaseException) -> bool:
    return isinstance(error, PoolTimeout) or code_of(error).startswith(_CONTENTION)


def is_outage(error: BaseException) -> bool:
    """Whether the error is one that an outage causes. An `OSError` may as well come from another service."""
    if isinstance(error, OSError) or (isinstance(error, DBAPIError) and error.connection_invalidated):
        return True
    if code := code_of(error):
        return code.startswith(_OUTAGE)
    if isinstance(error, OperationalError):
        return not _REFUSED_LOGIN.search(str(error.orig))
    return type(error).__name__ == "TargetServerAttributeNotMatched"  # asyncpg: none of the hosts is the primary.
