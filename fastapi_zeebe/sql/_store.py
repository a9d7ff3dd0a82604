"""`SqlStore`, which joins the inbox, the outbox and the relay to a `Zeebe`."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from fastapi import APIRouter, params
from sqlalchemy import Connection, MetaData, Table, insert

from fastapi_zeebe._app.assembly import ServiceContext
from fastapi_zeebe._app.extension import Zeebe
from fastapi_zeebe._model.around import AROUND_CALL
from fastapi_zeebe._model.clock import Clock, Duration, seconds
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._variables.encoding import Encoder
from fastapi_zeebe.sql._admin import admin_router
from fastapi_zeebe.sql._availability import Availability
from fastapi_zeebe.sql._database import AnySession, Database, SessionFactory, blocking, unwrap
from fastapi_zeebe.sql._events import Publisher
from fastapi_zeebe.sql._inbox import Inbox
from fastapi_zeebe.sql._markers import Key
from fastapi_zeebe.sql._once import Once
from fastapi_zeebe.sql._outbox import Outbox, RowSettings
from fastapi_zeebe.sql._queue import Queue
from fastapi_zeebe.sql._relay import Relay
from fastapi_zeebe.sql._rows import Backlog, ParkedRow
from fastapi_zeebe.sql._schema import Tables
from fastapi_zeebe.sql._sender import RelayOptions
from fastapi_zeebe.sql._upkeep import Retention

_T = TypeVar("_T")
_Handler = TypeVar("_Handler", bound=Callable[..., Any])

_PREFIX = re.compile(r"[a-z_][a-z0-9_]{0,39}")
_BACKOFF = Backoff(initial=1, factor=2, max=30)
_CENTURY = timedelta(days=36500).total_seconds()


@dataclass(slots=True)
class _Binding:
    """What `bind` was given for one `Zeebe`."""

    database: Database
    availability: Availability
    sends: bool


@dataclass(frozen=True, slots=True)
class RelayFactory:
    """Makes the relay of each lifespan. It has a class so that `doctor` can tell that an app has an outbox."""

    make: Callable[[ServiceContext], Relay]

    def __call__(self, context: ServiceContext) -> Relay:
        return self.make(context)


class _Destination:
    """Where committed rows go: the table, and the relays of this process."""

    def __init__(self, table: Table) -> None:
        self.insert = insert(table).inline()
        self.relays: list[Relay] = []

    def committed(self) -> None:
        for relay in self.relays[:]:
            relay.notify()


class SqlStore:
    """An inbox and an outbox in the app's own database: PostgreSQL or SQLite, with sync or async sessions.

    ```python
    from fastapi import Depends
    from sqlalchemy import create_engine
    from sqlalchemy.orm import Session

    from fastapi_zeebe import Zeebe
    from fastapi_zeebe.sql import SqlStore

    engine = create_engine("sqlite:///shop.db")


    def get_session():
        with Session(engine) as session:
            yield session


    zeebe = Zeebe()
    store = SqlStore(session=get_session)
    store.bind(zeebe, engine)


    @zeebe.job("announce")
    def announce(order_id: str, session: Session = Depends(get_session)) -> None:
        store.outbox(session).publish_message("confirmed", order_id)
        session.commit()
    ```

    Args:
        session: The app's own session dependency. `once` uses the session that it gives to the handler.
        publisher: Gets each event of `emit`, and returns once the broker has it.
        event_source: The `source` of those events, which names this service.
        metadata: Where the tables are defined. By default the store has its own, as `store.metadata`.
        table_prefix: Services that share a schema need one each.
        settle: The longest that a start may be on its way to the engine. One whose answer is lost waits this long.
        lease: How long a relay holds the rows that it has claimed. A crash delays them by this long.
            A send gets at least 65% of it.
        backoff: The delay before a row is tried again.
        poll_interval: How often the relay looks for retries and for rows that other processes left.
            A commit in its own process wakes it at once.
        outbox_retention: How long sent rows are kept. `None` is for ever.
        inbox_retention: How long the markers of `once()` are kept.
        key_retention: How long the markers of `once(key=...)` are kept.

    Raises:
        ConfigurationError: An argument is not valid.
    """

    def __init__(
        self,
        *,
        session: Callable[..., Any],
        publisher: Publisher | None = None,
        event_source: str = "fastapi-zeebe",
        metadata: MetaData | None = None,
        table_prefix: str = "zeebe_",
        settle: Duration = 60,
        lease: Duration = 30,
        backoff: Backoff = _BACKOFF,
        poll_interval: Duration = 1,
        outbox_retention: Duration | None = timedelta(days=7),
        inbox_retention: Duration | None = timedelta(days=30),
        key_retention: Duration | None = None,
    ) -> None:
        if not callable(session):
            raise ConfigurationError("session must be the app's dependency itself: SqlStore(session=get_session)")
        if publisher is not None and not callable(publisher):
            raise ConfigurationError("publisher must be an async function of one CloudEvent")
        if not isinstance(backoff, Backoff):
            raise ConfigurationError("backoff must be a Backoff, such as Backoff(initial=1, factor=2, max=30)")
        if not _PREFIX.fullmatch(table_prefix):
            raise ConfigurationError(f"table_prefix must match {_PREFIX.pattern}")
        if not re.fullmatch(r"[!-~]+", event_source):
            raise ConfigurationError("event_source must be a URI reference, such as '/shop/orders'")
        self._relay_options = RelayOptions(
            publisher=publisher,
            lease=_period(lease, "lease"),
            settle=_period(settle, "settle"),
            backoff=backoff,
            poll_interval=_period(poll_interval, "poll_interval"),
        )
        self._retention = Retention(
            outbox=None if outbox_retention is None else _period(outbox_retention, "outbox_retention"),
            inbox=None if inbox_retention is None else _period(inbox_retention, "inbox_retention"),
            keys=None if key_retention is None else _period(key_retention, "key_retention"),
        )
        self.metadata = MetaData() if metadata is None else metadata
        self._tables = Tables(self.metadata, table_prefix)
        self._dependency = session
        self._event_source = event_source if publisher else None
        self._destination = _Destination(self._tables.outbox)
        self._inbox = Inbox(self._tables.inbox, self._now)
        self._bindings: WeakKeyDictionary[Zeebe, _Binding] = WeakKeyDictionary()
        self._latest: Zeebe | None = None
        self._row_settings: RowSettings | None = None

    def bind(self, zeebe: Zeebe, session_factory: SessionFactory, *, relay: bool = True) -> None:
        """Check the tables, relay and prune in each lifespan of `zeebe`. Binding it again replaces the factory.

        Args:
            zeebe: Whose engine the rows go to.
            session_factory: A `sessionmaker`, an `async_sessionmaker` or an engine, of the same database.
            relay: With `False`, this process writes rows and leaves the sending to others.

        Raises:
            ConfigurationError: The factory is none of these, or the app has started. Start-up raises it too, if the
                tables are missing or the database can never be used.
        """
        database = Database(session_factory)
        binding = _Binding(database, Availability(database, self._tables.inbox), relay)
        if zeebe not in self._bindings:
            zeebe.add_service(RelayFactory(partial(self._make_relay, zeebe)))
        self._bindings[zeebe] = binding
        self._latest, self._row_settings = zeebe, None

    def once(self, *, key: Key = None) -> Callable[[_Handler], _Handler]:
        """Commit a handler's writes, its result and a marker together. A repeat gets the result and does not run.

        ```python
        from fastapi import Depends
        from sqlalchemy import create_engine, text
        from sqlalchemy.orm import Session

        from fastapi_zeebe import Zeebe
        from fastapi_zeebe.sql import SqlStore

        engine = create_engine("sqlite:///shop.db")


        def get_session():
            with Session(engine) as session:
                yield session


        zeebe = Zeebe()
        store = SqlStore(session=get_session)
        store.bind(zeebe, engine)


        @zeebe.job("reserve-stock")
        @store.once(key="order_id")
        def reserve(order_id: str, session: Session = Depends(get_session)) -> None:
            session.execute(text("INSERT INTO reservations VALUES (:id)"), {"id": order_id})
        ```

        Without `key`, the handler runs once for each job. With a parameter's name or a function of the job, it runs
        once for each value, within a tenant and job type.

        **The transaction** commits after every dependency has closed.

        - If the handler or a dependency raises, `BpmnError` included, no marker and no write remain. The same holds if
          the run is cancelled or its result is invalid.
        - What a dependency writes, before or after its `yield`, commits with the marker.
        - If a dependency calls `session.commit()` or `close()`, the session flushes, and the call takes effect at the
          end of the run. Its `with session.begin():` blocks join the run's transaction.
        - If the last flush fails, exception handlers get SQLAlchemy's error, without the row's values in its text.
        - A handler that returns `Defer` commits, and a repeat is deferred again without a run.

        **These raise an incident**, and nothing is committed:

        - The handler calls `commit()` or `rollback()`, or anything commits `session.connection()`. `begin_nested()` is
          allowed.
        - Another session or connection of the same engine has uncommitted writes when the handler returns, or writes
          after that.
        - The session has joined a connection that is never committed.

        **On a repeat**, dependencies open too, and their writes are rolled back. If one raises, as it may for a row
        that the first run deleted, the job still gets its stored result. The repeat's inputs are compared with the
        first run's: the variables and task headers that the handler and its dependencies declare.

        - A `key` that comes again with other inputs raises an incident, which names the parameters that differ. An
          empty key raises one too.
        - The same job with other inputs gets the stored result, if this library started the instance. Otherwise it
          raises an incident, since it may be another job of a rebuilt cluster.

        Raises:
            ConfigurationError: `key` is neither a name nor a function, or the handler is under `once` already.
        """
        if not (key is None or isinstance(key, str) or callable(key)):
            raise ConfigurationError("once's key is a parameter's name, or a function of the job")

        def decorate(handler: _Handler) -> _Handler:
            if getattr(getattr(handler, AROUND_CALL, None), "inbox", None) is self._inbox:
                raise ConfigurationError("a handler can be under one store.once only")
            if inspect.ismethod(handler):  # It takes no attributes, and shares its function with other objects.
                handler = cast(_Handler, partial(handler))
            setattr(handler, AROUND_CALL, Once(self._inbox, self._dependency, key, self._availability))
            return handler

        return decorate

    def outbox(self, session: AnySession) -> Outbox:
        """The outbox of this session's transaction. It also works in a script, where no relay runs.

        Raises:
            ConfigurationError: The store is not bound, or this is not a session.
        """
        if self._row_settings is None:
            settings = self._zeebe().settings
            self._row_settings = self._make_row_settings(Encoder(camel=settings.variable_case == "camel"), settings)
        return Outbox(blocking(unwrap(session)), self._destination, self._row_settings)

    async def backlog(self) -> Backlog:
        """How many rows are not sent yet, and since when. Raises `StoreError` if the database fails."""
        return await self._operate("measuring the outbox", Queue.backlog)

    async def parked(self, *, after: int = 0, limit: int = 100) -> list[ParkedRow]:
        """The rows that were refused or are in doubt, oldest first. Raises `StoreError` if the database fails.

        `after` is the last id of the page before.
        """
        return await self._operate("listing parked rows", lambda queue, db: queue.parked(after, limit, db))

    async def retry(self, row_id: int) -> bool:
        """Send a parked row again, and say whether there was one. Raises `StoreError` if the database fails.

        A start that is in doubt is sent too, so check first that it has no instance.
        """
        now = self._now()
        return await self._operate("retrying a row", lambda queue, db: queue.retry(row_id, now, db), wakes=True)

    async def retry_all(self) -> int:
        """Send every refused row again, and give their number. Raises `StoreError` if the database fails.

        Starts that are in doubt are skipped.
        """
        return await self._operate("retrying rows", Queue.retry_refused, wakes=True)

    async def discard(self, row_id: int) -> bool:
        """Delete a parked row, and say whether there was one. Raises `StoreError` if the database fails.

        The later rows of its aggregate are then sent.
        """
        return await self._operate("discarding a row", lambda queue, db: queue.discard(row_id, db), wakes=True)

    def admin_router(self, *, dependencies: Sequence[params.Depends], prefix: str = "/outbox") -> APIRouter:
        """A router for operators, guarded by `dependencies`.

        | Route | Calls |
        |---|---|
        | `GET /outbox` | `backlog` |
        | `GET /outbox/parked?after=&limit=` | `parked`, which gives each row's reason and not its payload |
        | `PUT /outbox/parked/{id}/retry` | `retry` |
        | `PUT /outbox/parked/retry` | `retry_all` |
        | `DELETE /outbox/parked/{id}` | `discard` |
        """
        return admin_router(self, dependencies, prefix)

    def _zeebe(self) -> Zeebe:
        if self._latest is None:
            raise ConfigurationError("the SqlStore is not bound: call store.bind(zeebe, session_factory)")
        return self._latest

    def _availability(self) -> Availability:
        return self._bindings[self._zeebe()].availability

    def _now(self) -> datetime:
        return (self._row_settings.clock if self._row_settings else Clock()).utcnow()

    def _make_row_settings(self, encoder: Encoder, settings: ZeebeSettings, clock: Clock | None = None) -> RowSettings:
        return RowSettings(
            encoder=encoder,
            clock=clock or Clock(),
            tenant_id=settings.tenant_id,
            has_tags=settings.has_tags,
            event_source=self._event_source,
        )

    def _make_relay(self, zeebe: Zeebe, context: ServiceContext) -> Relay:
        binding, connection, relays = self._bindings[zeebe], context.connection, self._destination.relays
        if not relays:
            self._latest = zeebe
            self._row_settings = self._make_row_settings(connection.encoder, connection.settings, context.clock)
        return Relay(
            context, binding.database, self._tables, self._relay_options, self._retention, relays, sends=binding.sends
        )

    async def _operate(self, doing: str, work: Callable[[Queue, Connection], _T], *, wakes: bool = False) -> _T:
        database, table = self._bindings[self._zeebe()].database, self._tables.outbox
        result = await database.transact(doing, lambda db: work(Queue(table, db.dialect.name), db))
        if wakes:
            for relay in self._destination.relays[:]:
                relay.notify()
                relay.recount()
        return result


def _period(duration: Duration, name: str) -> float:
    if not 0 < (value := seconds(duration, name)) <= _CENTURY:
        raise ConfigurationError(f"{name} must be more than zero, and at most a century")
    return value
