"""The inbox and the outbox on PostgreSQL: `python -m benchmarks.sql [--sent ROWS] [--rows ROWS]`.

It starts a server of its own, whose commits wait for the disk, and measures twice: on empty tables, and with `--sent`
sent rows and as many markers in them. The publisher does nothing, and the engine is the embedded one, in this process.
"""

import argparse
import asyncio
import statistics
import time
from typing import Annotated

import pytest
from fastapi import Depends
from sqlalchemy import event, text
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from fastapi_zeebe import Zeebe
from fastapi_zeebe.sql import SqlStore
from tests.support.bpmn import multi_instance, process, service_task
from tests.support.postgres import running_postgres
from tests.support.running import app_with, running

COMMITS = 200
JOBS = 200
ORDER = {"orderId": "A-123456", "amount": 99.5, "items": [{"sku": "S-1", "quantity": 2}] * 3}
JOB_TYPES = ("plain", "once")
MODELS = {
    "order.bpmn": process("order"),
    **{
        f"{name}.bpmn": process(name, service_task("job", type=name, loop=multi_instance("=items", sequential=True)))
        for name in JOB_TYPES
    },
}
PAGES = """SELECT heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read
FROM pg_statio_user_tables WHERE relname = 'zeebe_outbox'"""
FILL = [
    """INSERT INTO zeebe_outbox (uuid, kind, name, tenant_id, aggregate, lane, payload, created_at, failures, sent_at)
    SELECT md5(n::text), 'event', 'old', '<default>', n / 4, lpad(to_hex(n / 4), 32, '8'), '{}', now(), 0, now()
    FROM generate_series(1, :rows) n""",
    """INSERT INTO zeebe_inbox (id, keyed, job_type, job_key, inputs, result, created_at)
    SELECT md5(n::text) AS id, false, 'old', n, '{}', '{}', now() FROM generate_series(1, :rows) n ORDER BY id""",
]


class Shop:
    def __init__(self, url):
        self.engine = create_async_engine(url.replace("+psycopg", "+asyncpg"))
        self.sessions = async_sessionmaker(self.engine)
        self.published = asyncio.Queue()
        self.zeebe = Zeebe(rest_address="embedded")
        self.store = SqlStore(session=self.get_session, publisher=self.publish)
        self.store.bind(self.zeebe, self.sessions)
        Session = Annotated[AsyncSession, Depends(self.get_session)]

        @self.zeebe.job("once")
        @self.store.once()
        async def write(session: Session):
            await session.execute(text("INSERT INTO work VALUES (1)"))
            return {"done": True}

        @self.zeebe.job("plain")
        async def write_and_commit(session: Session):
            result = await write(session)
            await session.commit()
            return result

    async def get_session(self):
        async with self.sessions() as session:
            yield session

    async def publish(self, cloud_event):
        self.published.put_nowait(time.perf_counter())

    async def rows_a_second(self, rows, write):
        """From the commit of a backlog until its last row is recorded as sent."""
        async with self.sessions.begin() as session:
            outbox = self.store.outbox(session)
            for number in range(rows):
                write(outbox, number)
        began = time.perf_counter()
        async with self.engine.connect() as connection:
            await connection.execution_options(isolation_level="AUTOCOMMIT")
            unsent = text("SELECT id FROM zeebe_outbox WHERE sent_at IS NULL ORDER BY lane LIMIT 1")
            while await connection.scalar(unsent):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        return rows / (time.perf_counter() - began)

    async def delays(self):
        """In milliseconds, from the return of a commit to the call of the publisher, with the relay asleep before."""
        self.published, delays = asyncio.Queue(), []
        for number in range(COMMITS):
            async with self.sessions() as session:
                self.store.outbox(session).emit(ORDER, type="placed", aggregate=number)
                await session.commit()
                committed_at = time.perf_counter()
            delays.append((await self.published.get() - committed_at) * 1000)
            await asyncio.sleep(0.01)
        return delays

    async def job_cost(self, job_type):
        """Statements and milliseconds for each job, one after another."""
        statements = []

        def count(connection, cursor, statement, *_):
            if "zeebe_outbox" not in statement:  # The relay's idle polls.
                statements.append(statement)

        event.listen(self.engine.sync_engine, "before_cursor_execute", count)
        began = time.perf_counter()
        await self.zeebe.client.start_process_and_wait(job_type, {"items": [0] * JOBS}, timeout=120)
        took = time.perf_counter() - began
        event.remove(self.engine.sync_engine, "before_cursor_execute", count)
        return len(statements) / JOBS, took / JOBS * 1000

    async def pages_touched(self):
        """In the outbox and its indexes, so far. Unlike a time, it does not depend on what else the machine does."""
        await self.engine.dispose()  # A backend reports its counts as it ends.
        await asyncio.sleep(0.3)
        async with self.engine.connect() as connection:
            return await connection.scalar(text(PAGES))

    async def measure(self, rows):
        pages = await self.pages_touched()
        backlogs = {
            "events, an aggregate each": lambda outbox, number: outbox.emit(ORDER, type="placed", aggregate=number),
            "events, one aggregate": lambda outbox, number: outbox.emit(ORDER, type="placed", aggregate="hot"),
            "starts": lambda outbox, number: outbox.start_process("order", ORDER, business_id=number),
        }
        figures = {f"rows/s: {name}": await self.rows_a_second(rows, write) for name, write in backlogs.items()}
        figures["pages touched for each row"] = (await self.pages_touched() - pages) / (rows * len(backlogs))
        cuts = statistics.quantiles(await self.delays(), n=100)
        figures |= {"ms from commit to send: median": cuts[49], "ms from commit to send: p99": cuts[98]}
        plain, once = [await self.job_cost(job_type) for job_type in JOB_TYPES]
        return figures | {"statements that once adds": once[0] - plain[0], "ms that once adds": once[1] - plain[1]}


async def compare(url, rows, sent):
    shop = Shop(url)
    async with shop.engine.begin() as connection:
        await connection.run_sync(shop.store.metadata.create_all)
        await connection.execute(text("CREATE TABLE work (n integer)"))
    async with running(app_with(shop.zeebe)):
        await shop.zeebe.client.deploy(MODELS)
        empty = await shop.measure(rows)
        async with shop.engine.connect() as connection:
            await connection.execution_options(isolation_level="AUTOCOMMIT")
            for statement in FILL:
                await connection.execute(text(statement), {"rows": sent})
            for statement in "VACUUM ANALYZE", "CHECKPOINT":  # As if the rows had come over a week.
                await connection.execute(text(statement))
        full = await shop.measure(rows)
    await shop.engine.dispose()
    print(f"{'':36}{'empty':>10}{f'{sent:,} sent':>18}")
    for name, figure in empty.items():
        print(f"{name:36}{figure:10,.1f}{full[name]:18,.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000, help="the size of each backlog")
    parser.add_argument("--sent", type=int, default=1_000_000, help="old rows in each table, for the second column")
    options = parser.parse_args()
    try:
        with running_postgres(durable=True) as server:
            asyncio.run(compare(server.create_database(), options.rows, options.sent))
    except pytest.skip.Exception as missing:
        print(f"skipped, as {missing}")


if __name__ == "__main__":
    main()
