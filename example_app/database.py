"""Sessions, and the store that holds the outbox and the markers of `once`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, HTTPException
from sqlalchemy import AsyncAdaptedQueuePool, func, select
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from example_app.tables import Base, Order, Product
from fastapi_zeebe.sql import SqlStore

_SET_UP_LOCK = 0x5E7

sessions = async_sessionmaker(expire_on_commit=False)


async def get_session() -> AsyncIterator[AsyncSession]:
    """A job's outcome is reported only after this has closed, and what was not committed is rolled back."""
    async with sessions() as session:
        yield session


Session = Annotated[AsyncSession, Depends(get_session)]

store = SqlStore(session=get_session)


async def get_order(order_id: str, session: Session) -> Order:
    """`order_id` is a path parameter in a route, and the variable `orderId` in a job, where a 404 is an incident."""
    if (order := await session.get(Order, order_id)) is None:
        raise HTTPException(404, "There is no such order")
    return order


CurrentOrder = Annotated[Order, Depends(get_order)]


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[None]:
    if url.startswith("sqlite"):
        # SQLite takes one writer at a time. With one connection, writers queue and do not time out on its lock.
        engine = create_async_engine(url, poolclass=AsyncAdaptedQueuePool, pool_size=1, max_overflow=0)
    else:
        engine = create_async_engine(url, pool_pre_ping=True)
    sessions.configure(bind=engine)
    try:
        await _set_up()
        yield
    finally:
        await engine.dispose()


async def _set_up() -> None:
    """A real service has Alembic migrations here instead, made from the same two `MetaData`."""
    async with sessions.begin() as session:
        connection = await session.connection()
        if connection.dialect.name == "postgresql":  # Replicas start at the same time.
            await session.execute(select(func.pg_advisory_xact_lock(_SET_UP_LOCK)))
        await connection.run_sync(Base.metadata.create_all)
        await connection.run_sync(store.metadata.create_all)
        if not await session.scalar(select(func.count()).select_from(Product)):
            session.add(Product(sku="kettle", price_cents=3990, in_stock=100))
            session.add(Product(sku="teapot", price_cents=2450, in_stock=3))
