"""A small app with a store, over any driver, and an independent view of its database."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated

from fastapi import Depends, FastAPI
from sqlalchemy import create_engine, text
from sqlalchemy import event as sql_event
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker

from fastapi_zeebe import Zeebe
from fastapi_zeebe.sql import SqlStore
from fastapi_zeebe.testing import AsyncHarness
from tests.support.bpmn import catch_event, message, process, user_task

MODELS = {
    "order.bpmn": process("order", user_task("wait")),
    "payment.bpmn": process("payment", catch_event("paid", message("paid", "=orderId"))),
}


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "note"

    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]


def with_driver(url, driver):
    return url.replace("+psycopg", f"+{driver}") if "+psycopg" in url else url.replace("sqlite", f"sqlite+{driver}", 1)


def session_class(flavour):
    if flavour == "sqlmodel":
        from sqlmodel import Session as ModelSession

        return ModelSession
    if flavour == "sqlmodel-async":
        from sqlmodel.ext.asyncio.session import AsyncSession as AsyncModelSession

        return AsyncModelSession
    return AsyncSession if flavour.endswith("async") else Session


def allow_reads_at_any_time(sqlite_engine):
    """Without a harness, a test reads while the app writes. Waiting for its lock would block the loop that frees it."""
    with sqlite_engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")


class Shop:
    """One replica. `events` is what its publisher has taken, and `on_publish` runs first."""

    def __init__(self, url, flavour="async", *, create=True, engine=None, zeebe=None, relay=True, **options):
        self.is_async = flavour.endswith("async")
        self.events, self.on_publish = [], None
        self.viewer = create_engine(url)
        if self.is_async:
            driver = "aiosqlite" if url.startswith("sqlite") else "psycopg" if "psycopg" in flavour else "asyncpg"
            self.engine = create_async_engine(with_driver(url, driver), **engine or {})
            self.sessions = async_sessionmaker(self.engine, class_=session_class(flavour))
        else:
            self.engine = create_engine(url, **engine or {})
            self.sessions = sessionmaker(self.engine, class_=session_class(flavour))
        self.connections_in_use = 0
        for name, change in ("checkout", +1), ("checkin", -1):
            sql_event.listen(
                getattr(self.engine, "sync_engine", self.engine), name, partial(self._count_in_use, change)
            )
        self.get_session = self._async_session if self.is_async else self._session
        self.Session = Annotated[session_class(flavour), Depends(self.get_session)]
        self.zeebe = Zeebe(**zeebe or {})
        self.store = SqlStore(session=self.get_session, **{"publisher": self._publish} | options)
        self.store.bind(self.zeebe, self.sessions, relay=relay)
        self.app = FastAPI()
        self.app.include_router(self.zeebe.router)
        if url.startswith("sqlite") and "rest_address" in (zeebe or {}):
            allow_reads_at_any_time(self.viewer)
        if create:
            Base.metadata.create_all(self.viewer)
            self.store.metadata.create_all(self.viewer)

    def _count_in_use(self, change, *_):
        self.connections_in_use += change

    async def _async_session(self):
        async with self.sessions() as session:
            yield session

    def _session(self):
        with self.sessions() as session:
            yield session

    async def _publish(self, event):
        if self.on_publish:
            await self.on_publish(event)
        self.events.append(event)

    @asynccontextmanager
    async def harness(self, models=MODELS, **settings):
        async with AsyncHarness(self.app, deploy=models, timeout=60, **settings) as self.h:
            yield self.h

    async def do(self, session, work):
        """Run `work` on the blocking face of either kind of session."""
        return await (session.run_sync(work) if self.is_async else asyncio.to_thread(work, session))

    async def transaction(self, work):
        """`work` gets a blocking session and its outbox, and must commit by itself."""
        session = self.sessions()
        try:
            return await self.do(session, lambda blocking: work(blocking, self.store.outbox(session)))
        finally:
            await self.do(session, Session.close)

    async def commit(self, write):
        """Commit what `write` adds to an outbox, and wait for the harness, if there is one."""
        written = await self.transaction(lambda session, outbox: (write(outbox), session.commit())[0])
        if hasattr(self, "h"):
            await self.h.settle()
        return written

    def sql(self, statement, **values):
        with self.viewer.begin() as connection:
            result = connection.execute(text(statement), values)
            return [row[0] if len(row) == 1 else tuple(row) for row in result] if result.returns_rows else None

    def count(self, rows):
        return self.sql(f"SELECT count(*) FROM {rows}")[0]

    @property
    def notes(self):
        return self.sql("SELECT text FROM note ORDER BY id")

    @property
    def numbers(self):
        return [event.data["n"] for event in self.events]

    async def aclose(self):
        self.viewer.dispose()
        await self.engine.dispose() if self.is_async else self.engine.dispose()


def emit(outbox, number, aggregate="a"):
    return outbox.emit({"n": number}, type="counted", aggregate=aggregate)
