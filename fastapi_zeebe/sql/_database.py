"""Sync and async sessions behind one call, so that each piece of SQL is written once, as blocking code."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Any, TypeAlias, TypeVar

from sqlalchemy import Connection, Engine, SingletonThreadPool, StaticPool
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, async_scoped_session
from sqlalchemy.orm import Session, scoped_session

from fastapi_zeebe._handlers.executors.threads import Threads
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe.sql._errors import StoreError

_T = TypeVar("_T")

AnySession: TypeAlias = Session | AsyncSession
SessionFactory: TypeAlias = Callable[[], AnySession] | Engine | AsyncEngine
InThread: TypeAlias = Callable[[Callable[[], Any]], Awaitable[Any]]

# Without a timeout, a connection whose other end has vanished would block the relay until TCP gives up.
_TIMEOUT = 30


def unwrap(session: object) -> AnySession:
    """The session itself, or the current one of a scoped session. Raises `ConfigurationError` for anything else."""
    session = session() if isinstance(session, scoped_session | async_scoped_session) else session
    if not isinstance(session, Session | AsyncSession):
        raise ConfigurationError(f"the store needs a Session or an AsyncSession, not {type(session).__name__}")
    return session


def blocking(session: AnySession) -> Session:
    """The blocking session that an async one wraps."""
    return session.sync_session if isinstance(session, AsyncSession) else session


def run(session: AnySession, work: Callable[[Session], _T], in_thread: InThread) -> Awaitable[_T]:
    """Call `work` with the blocking session, without blocking the event loop."""
    return session.run_sync(work) if isinstance(session, AsyncSession) else in_thread(partial(work, session))


def engine_of(session: Session) -> Engine | Connection:
    if not session.bind and type(session).get_bind is Session.get_bind:
        raise ConfigurationError("the store's sessions have no engine: give them `bind=engine`")
    return session.get_bind()


def ensure_begun(session: Session) -> None:
    """Begin a transaction if none is open, as a session with `autobegin=False` needs. It does no I/O."""
    if not session.in_transaction():
        session.begin()


def transactional(connection: Connection) -> Connection:
    """The same connection. Raises `ConfigurationError` if it is in AUTOCOMMIT."""
    if connection._is_autocommit_isolation():  # No public call tells it without a round trip.
        raise ConfigurationError("the session is in AUTOCOMMIT, where nothing commits together: remove that setting")
    return connection


class Database:
    """Runs the store's own transactions, each in a new session of the app's factory."""

    def __init__(self, factory: SessionFactory) -> None:
        if isinstance(factory, Engine | AsyncEngine):
            factory = partial(Session, factory) if isinstance(factory, Engine) else partial(AsyncSession, factory)
        if not callable(factory):
            raise ConfigurationError("bind needs a sessionmaker, an async_sessionmaker or an engine")
        # A scoped session is shared with whatever else runs in its scope.
        self._factory: Callable[[], object] = getattr(factory, "session_factory", factory)
        self._threads = Threads()

    @cached_property
    def engine(self) -> Engine | None:
        """The engine of the factory's sessions. `None` for a factory that cannot work, which start-up then names."""
        try:
            return engine_of(blocking(unwrap(self._factory()))).engine
        except Exception:
            return None

    async def transact(self, doing: str, work: Callable[[Connection], _T], *, timeout: float = _TIMEOUT) -> _T:
        """Run `work` and commit. Raises `StoreError`, or `ConfigurationError` where trying again cannot help."""
        try:
            session = unwrap(self._factory())
            async with asyncio.timeout(timeout):
                return await run(session, partial(_transact, work), self.in_thread)
        except ConfigurationError:
            raise
        except Exception as error:  # While they connect, drivers raise errors that SQLAlchemy does not wrap.
            raise StoreError(doing, error) from None

    def close(self) -> None:
        self._threads.close()
        self._threads = Threads()

    async def in_thread(self, function: Callable[[], _T]) -> _T:
        """Run blocking code on a thread that neither jobs nor routes can keep busy."""
        result, error = await self._threads.run(function)
        if error is not None:
            raise error
        return result


def _transact(work: Callable[[Connection], _T], session: Session) -> _T:
    with session, session.begin():
        return work(transactional(session.connection(execution_options=_options(session))))


def _options(session: Session) -> dict[str, Any] | None:
    engine = engine_of(session)
    if not isinstance(engine, Engine) or isinstance(engine.pool, StaticPool | SingletonThreadPool):
        raise ConfigurationError(
            "the relay needs a connection of its own, or its commits would be the app's too: bind the store to an "
            "engine with a pool, and keep a SQLite database in a file rather than in memory"
        )
    if engine.dialect.name not in ("postgresql", "sqlite"):
        raise ConfigurationError(f"the store works with PostgreSQL and SQLite, not with {engine.dialect.name}")
    # Whatever the app's level is, a statement must see what was committed while it waited for the relays' lock.
    return {"isolation_level": "READ COMMITTED"} if engine.dialect.name == "postgresql" else None
