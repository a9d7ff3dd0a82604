"""`once`: a marker, the result, and the writes of the handler and its dependencies, in one transaction."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import Connection
from sqlalchemy.exc import InvalidRequestError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import Session, scoped_session
from sqlalchemy.util import ThreadLocalRegistry

from fastapi_zeebe._model.around import Call, Solve
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.options import suggestion
from fastapi_zeebe._model.outcomes import Complete, Defer, Incident, Outcome
from fastapi_zeebe.sql import _stored
from fastapi_zeebe.sql._availability import Availability
from fastapi_zeebe.sql._database import AnySession, blocking, engine_of, run, unwrap
from fastapi_zeebe.sql._errors import StoreError
from fastapi_zeebe.sql._hand_backs import HandBacks
from fastapi_zeebe.sql._inbox import Inbox, Marker
from fastapi_zeebe.sql._job_transaction import COMMITTED, JobTransaction, follow_engine, has_pending_changes
from fastapi_zeebe.sql._markers import Key, marker_row, stored_outcome
from fastapi_zeebe.sql._watchdog import Watchdog

_T = TypeVar("_T")

# By event loop and database, the lock for which SQLite's jobs queue.
_sqlite_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[object, asyncio.Lock]] = WeakKeyDictionary()


class Once:
    """The `AroundCall` of one handler under `store.once`.

    Args:
        availability: Gives the database that the store is bound to. Raises `ConfigurationError` if there is none.
    """

    def __init__(
        self, inbox: Inbox, dependency: Callable[..., Any], key: Key, availability: Callable[[], Availability]
    ) -> None:
        self.dependency = dependency
        self.inbox = inbox
        self.key = key
        self.resource = availability
        self._hand_backs = HandBacks()

    def check(self, parameters: Collection[str]) -> None:
        if (engine := self.resource().database.engine) is not None:
            follow_engine(engine)
        if isinstance(key := self.key, str) and key not in parameters:
            raise ConfigurationError(f"once(key={key!r}) is none of its parameters{suggestion(key, list(parameters))}")

    async def __call__(self, call: Call, solve: Solve) -> Outcome:
        first = _Pass(self, call)
        try:
            try:
                return await first.run(solve)
            except Exception as error:
                if first.dependencies_opened or call.job.cancelled:
                    raise
                # The dependency may be objecting to just what an earlier delivery has committed.
                return await _Pass(self, call).recall(solve, error)
        except Exception as error:
            if call.job.cancelled:
                raise
            instead = await self._hand_backs.judge(call.job, error, self.resource(), handler_ran=first.handler_ran)
            if instead is None:
                raise
            raise instead from None


class _Pass:
    """One pass through a job's dependencies: from their opening, through the handler, to the commit."""

    def __init__(self, once: Once, call: Call) -> None:
        self._once = once
        self._call = call
        self._watchdog = Watchdog(call, once.resource(), self._end_turn)
        self._transaction = JobTransaction(call, self._watchdog)
        self._session: AnySession | None = None
        self._turn: asyncio.Lock | None = None
        self._stored: Outcome | None = None
        self.dependencies_opened = self.handler_ran = False

    async def run(self, solve: Solve) -> Outcome:
        """Run the handler and commit, or give the result of an earlier run."""
        return await self._within_transaction(partial(solve, self._mark_and_run, self._opened))

    async def recall(self, solve: Solve, error: Exception) -> Outcome:
        """Open the session alone, and give the result of this job's earlier run. Raises `error` if there is none."""

        async def look(resource: Any) -> Outcome:
            await self._adopt(resource)
            row = await marker_row(self._call, self._once.key)
            earlier = await self._in_session(partial(self._find, row["id"]))
            if earlier is None or earlier.job_key != self._call.job.key:  # It may refuse another job with this key.
                raise error
            return self._repeat(earlier, row)

        return await self._within_transaction(partial(solve, look, self._opened, alone=True))

    async def _within_transaction(self, solve: Callable[[], Awaitable[Outcome]]) -> Outcome:
        try:
            with self._transaction.following():
                try:
                    outcome = await solve()
                    if self._stored is None:
                        await self._in_session(self._transaction.commit)
                    return outcome
                except Exception:
                    if self._stored is None:
                        raise
                    return self._stored  # At a repeat, what a dependency writes as it closes may clash with itself.
                finally:
                    await self._abort()
        finally:
            self._end_turn()
            await self._watchdog.aclose()

    async def _opened(self, resource: Any) -> None:
        if self._session is None:
            await self._adopt(resource)

    async def _adopt(self, resource: Any) -> Session:
        session = _session_of(resource)
        if session is not self._session:
            self._session = session
            if self._transaction.is_connected(blocking(session)):
                await self._in_session(self._transaction.adopt)
            else:
                self._transaction.adopt(blocking(session))
        return blocking(session)

    async def _mark_and_run(self, resource: Any) -> Outcome:
        self.dependencies_opened = True
        try:
            with self._call.job.cancellation.interruptible():
                session, row = await self._adopt(resource), await marker_row(self._call, self._once.key)
                await self._take_turn(session)
                earlier = await self._in_session(partial(self._mark, row))
            if earlier is not None:
                return self._repeat(earlier, row)
            outcome = await self._run_handler()
            store_result = partial(
                self._once.inbox.store_result, marker_id=row["id"], result=_stored.dump_result(outcome)
            )
            self._transaction.end_handler(session, store_result)
            if has_pending_changes(session):  # Now, so that the dependencies see its error.
                await self._in_session(self._transaction.flush)
            return outcome
        except BaseException:
            await self._abort()  # Whatever a dependency does next, there is nothing left for it to commit.
            raise

    async def _run_handler(self) -> Complete | Defer:
        self.handler_ran = True
        try:
            outcome = await self._call.proceed()
        except InvalidRequestError as error:
            if "already begun" in str(error):  # `with session.begin():`, which would commit.
                raise Incident(COMMITTED) from None
            raise
        assert isinstance(outcome, Complete | Defer)  # A handler raises every other outcome.
        return outcome

    def _mark(self, row: dict[str, Any], session: Session) -> Marker | None:
        """Write the marker, or give the one that an earlier run has committed."""
        connection = self._connect(session)
        with self._watchdog.expecting_answer(connection.connection.driver_connection):
            found = self._once.inbox.mark(connection, row, self._watchdog.idle_timeout)
        if isinstance(found, Marker):
            return found
        self._watchdog.backend_pid = found
        self._transaction.begin_handler(session)
        return None

    def _find(self, marker_id: str, session: Session) -> Marker | None:
        connection = self._connect(session)
        with self._watchdog.expecting_answer(connection.connection.driver_connection):
            return self._once.inbox.find(connection, marker_id)

    def _connect(self, session: Session) -> Connection:
        try:
            return self._transaction.connect(session)
        except ConfigurationError as error:
            raise Incident(str(error)) from None

    def _repeat(self, earlier: Marker, row: dict[str, Any]) -> Outcome:
        self._stored = stored_outcome(earlier, row, self._call.job)
        self._transaction.begin_repeat()
        return self._stored

    async def _abort(self) -> None:
        # If the event loop is ending under a hung thread, that thread still uses the session.
        if self._session is not None and self._transaction.has_work_to_end and not self._call.thread_is_running:
            with suppress(Exception):  # The connection is lost, and the transaction with it.
                await self._in_session(self._transaction.abort)
        self._end_turn()

    async def _take_turn(self, session: Session) -> None:
        """SQLite has one writer, and those who wait for it poll, hold a connection each and time out. So jobs queue."""
        engine = engine_of(session).engine
        # A session that has a connection already may hold what the job in front of it needs.
        if engine.dialect.name != "sqlite" or self._transaction.is_connected(session):
            return
        turn = _sqlite_turns.setdefault(asyncio.get_running_loop(), {}).setdefault(engine.url, asyncio.Lock())
        options = self._call.options
        try:
            async with asyncio.timeout(min(options.lease, options.max_runtime) / 2):
                await turn.acquire()
        except TimeoutError:
            raise StoreError("waiting for SQLite's one writer", PoolTimeout()) from None
        self._turn = turn

    def _end_turn(self) -> None:
        if self._turn is not None:
            self._turn.release()
            self._turn = None

    def _in_session(self, work: Callable[[Session], _T]) -> Awaitable[_T]:
        assert self._session is not None
        return run(self._session, work, self._call.in_thread)


def _session_of(resource: object) -> AnySession:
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
