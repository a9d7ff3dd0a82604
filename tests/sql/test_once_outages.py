"""`once` while its database is away, its node dies, or its handler hangs. Time is real here, as for PostgreSQL."""

import asyncio
import threading
import zlib
from uuid import uuid4

import asyncpg
import pytest
from fastapi import Depends
from sqlalchemy import NullPool, event, text
from sqlalchemy.orm import Session

from fastapi_zeebe import Backoff
from tests.sql.pgbouncer import running_pgbouncer
from tests.sql.shop import Note
from tests.sql.wire import wire_to
from tests.support.gateway import serving
from tests.support.running import running, until
from tests.support.stage import all_completed

pytestmark = pytest.mark.anyio

POSTGRES = ["postgres async", "postgres sync", "postgres psycopg-async"]
OPEN_TRANSACTIONS = "pg_stat_activity WHERE state = 'idle in transaction'"


@pytest.fixture
async def door():
    async with serving() as door:
        yield door


@pytest.fixture
def replica(open_shop, door):
    def make(variant, lease=60, **options):
        return open_shop(variant, zeebe={"rest_address": door.address, "poll_wait": 0.2, "lease": lease}, **options)

    return make


def noting(shop, meanwhile=None, key=None, **options):
    """A handler that writes a note, and then awaits `meanwhile`. Gives the list of its runs."""
    runs = []

    @shop.zeebe.job("work", **options)
    @shop.store.once(key=key)
    async def work(session: shop.Session, note: str = "written"):
        runs.append(note)
        session.add(Note(text=note))
        await shop.do(session, Session.flush)
        if meanwhile:
            await meanwhile(session)

    return runs


def through(port, postgres, url):
    return url.replace(f":{postgres.port}/", f":{port}/")


@pytest.mark.parametrize("variant", POSTGRES)
async def test_jobs_wait_out_an_outage_with_their_retries_intact(replica, door, postgres, variant):
    shop, is_down = replica(variant), asyncio.Event()

    async def connecting(session: shop.Session):
        await shop.do(session, lambda blocking: blocking.execute(text("SELECT 1")))

    runs = noting(shop, lambda session: is_down.wait())
    shop.zeebe.job("load", dependencies=[Depends(connecting)])(shop.store.once()(lambda: None))
    async with running(shop.app) as http:
        jobs = [door.engine.create_job("work")]
        await until(lambda: runs and shop.count(OPEN_TRANSACTIONS))
        try:
            await asyncio.to_thread(postgres.stop)
            is_down.set()
            jobs += [door.engine.create_job(job_type) for job_type in ("work", "load") * 10]
            await until(lambda: shop.zeebe.health().status == "degraded")
            assert (await http.get("/health/ready")).status_code == 200
            await until(lambda: len(door.seen("failure")) >= 3)
            await asyncio.sleep(0.3)  # The polls that were open have ended.
            polls = len(door.seen("activation"))
            await asyncio.sleep(0.3)
            assert len(door.seen("activation")) == polls
        finally:
            await asyncio.to_thread(postgres.start)
        await all_completed(jobs)
    shop.viewer.dispose()
    assert ({job.retries for job in jobs}, len(shop.notes)) == ({3}, 11)


async def test_handler_that_keeps_losing_its_own_connection_spends_its_retries_in_the_end(open_shop):
    shop = open_shop("postgres async")
    noting(shop, lambda session: session.execute(text("SELECT pg_terminate_backend(pg_backend_pid())")))
    async with shop.harness() as h:
        outcomes = [await h.run_job("work")]
        while outcomes[-1].status == "handed_back" and len(outcomes) < 10:
            outcomes.append(await h.redeliver("work"))
    assert [outcome.retries for outcome in outcomes] == [3] * 5 + [2]


@pytest.mark.parametrize("error", [ConnectionRefusedError(), asyncpg.CannotConnectNowError("starting up")], ids=repr)
async def test_outage_that_ends_just_after_a_dependency_met_it_spends_no_retry(open_shop, error):
    shop, errors = open_shop("postgres async", engine={"poolclass": NullPool}, relay=False), []

    @event.listens_for(shop.engine.sync_engine, "do_connect")
    def refuse(*_):
        if errors:
            raise errors.pop()

    async def load(session: shop.Session):
        errors.append(error)
        await session.get(Note, 1)

    noting(shop, dependencies=[Depends(load)])
    async with shop.harness() as h:
        outcome = await h.run_job("work")
    assert (outcome.status, outcome.retries) == ("handed_back", 3)


async def test_commit_that_a_reader_of_sqlite_holds_up_spends_no_retry(open_shop):
    shop = open_shop(engine={"connect_args": {"timeout": 0.05}}, relay=False)
    noting(shop)
    async with shop.harness() as h:
        with shop.viewer.connect() as reader:
            reader.exec_driver_sql("BEGIN")
            reader.execute(text("SELECT * FROM note")).all()
            outcome = await h.run_job("work")
        assert (outcome.status, outcome.retries, shop.notes) == ("handed_back", 3, [])
        assert (await h.redeliver(outcome)).completed
    assert shop.notes == ["written"]


async def test_network_error_of_another_service_spends_a_retry(open_shop, database):
    async def call_partner(session):
        raise ConnectionRefusedError

    shop = open_shop(database)
    noting(shop, call_partner)
    async with shop.harness() as h:
        assert (await h.run_job("work")).retries == 2


@pytest.mark.parametrize("variant", POSTGRES)
async def test_wait_for_a_marker_is_short_and_free_and_the_app_s_own_locks_still_wait(replica, door, variant):
    shop, go_on, timeouts = replica(variant), asyncio.Event(), []

    async def hold(session):
        timeouts.append(await shop.do(session, lambda blocking: blocking.scalar(text("SHOW lock_timeout"))))
        await go_on.wait()

    async def set_timeout(session: shop.Session):
        await shop.do(session, lambda blocking: blocking.execute(text("SET LOCAL lock_timeout = '7s'")))

    runs = noting(shop, hold, key="note", dependencies=[Depends(set_timeout)])
    async with running(shop.app):
        jobs = [door.engine.create_job("work", {"note": "A"}) for _ in range(2)]
        await until(lambda: len(door.seen("failure")) >= 2)
        hand_back, second = door.seen("failure")[:2]
        go_on.set()
        await all_completed(jobs)
    assert (hand_back.body["retries"], runs, shop.notes, timeouts) == (3, ["A"], ["A"], ["7s"])
    assert second.body["retryBackOff"] > 1.5 * hand_back.body["retryBackOff"]  # So that healthy jobs get the slots.


@pytest.fixture
def bouncer_port(postgres):
    with running_pgbouncer(postgres.port) as port:
        yield port


def without_prepared_statements(variant):
    """What an app needs behind a pgbouncer in transaction mode."""
    if variant != "postgres async":
        return {"connect_args": {"prepare_threshold": None}}
    unique_names = {"prepared_statement_name_func": lambda: uuid4().hex}
    return {"connect_args": {"statement_cache_size": 0, "prepared_statement_cache_size": 0, **unique_names}}


async def side_by_side(scenario, variants=POSTGRES):
    """These scenarios mostly wait for the server's timeouts, so the drivers go through them at the same time."""
    async with asyncio.TaskGroup() as group:
        for variant in variants:
            group.create_task(scenario(variant))


@pytest.mark.parametrize("is_pooled", [False, True], ids=["direct", "pgbouncer"])
async def test_live_run_commits_however_long_it_is_idle(open_shop, postgres, postgres_url, is_pooled, request):
    port = request.getfixturevalue("bouncer_port") if is_pooled else postgres.port
    url = through(port, postgres, postgres_url)

    async def scenario(variant):
        async with serving() as door:
            settings = {"rest_address": door.address, "poll_wait": 0.2, "lease": 3}
            shop = open_shop(variant, zeebe=settings, url=url, engine=without_prepared_statements(variant))
            runs = noting(shop, lambda session: asyncio.sleep(3.5))
            async with running(shop.app):
                await all_completed([door.engine.create_job("work", {"note": variant})])
        assert runs == [variant]

    await side_by_side(scenario)
    assert sorted(open_shop("postgres sync").notes) == sorted(POSTGRES)


async def test_heartbeats_disturb_neither_statements_nor_streams(open_shop, monkeypatch):
    monkeypatch.setattr("fastapi_zeebe.sql._watchdog._TICKS_PER_LEASE", 20_000)  # One every 3 ms.

    async def scenario(variant):
        async def keep_busy(session):
            for _ in range(150):
                await shop.do(session, lambda blocking: blocking.execute(text("SELECT pg_sleep(0.002)")))
            await shop.do(session, lambda blocking: blocking.execute(text("SELECT pg_sleep(0.3)")))
            if shop.is_async:
                async for _ in (await session.stream(text("SELECT generate_series(1, 15000)"))).partitions(50):
                    await asyncio.sleep(0.001)

        shop = open_shop(variant)
        noting(shop, keep_busy)
        async with shop.harness() as h:
            assert (await h.run_job("work")).completed

    for variant in POSTGRES:
        await scenario(variant)


async def test_when_a_node_is_cut_off_the_server_ends_its_transactions_and_its_jobs_go_back(
    open_shop, postgres, postgres_url
):
    observer = open_shop("postgres sync")
    waiting, is_cut = [], asyncio.Event()

    async def scenario(variant):
        async def query_after_the_cut(session):
            waiting.append(session)
            await is_cut.wait()
            await shop.do(session, lambda blocking: blocking.execute(text("SELECT 1")))

        async with serving() as door:
            settings = {"rest_address": door.address, "poll_wait": 0.2, "lease": 2}
            url = through(wire.port, postgres, postgres_url)
            shop = open_shop(variant, zeebe=settings, url=url, relay=False, create=False)
            noting(shop, query_after_the_cut)
            async with running(shop.app):
                job = door.engine.create_job("work", {"note": variant})
                await all_completed([job], within=40)
        assert job.retries == 3

    with wire_to(postgres.port) as wire:
        scenarios = asyncio.ensure_future(side_by_side(scenario))
        await until(lambda: len(waiting) == len(POSTGRES) or scenarios.done())
        wire.cut()
        is_cut.set()
        await scenarios
    assert sorted(observer.notes) == sorted(POSTGRES)


@pytest.mark.parametrize("where", ["ping", "dependency", "marker", "commit"])
async def test_connection_that_goes_silent_spends_no_retry(open_shop, postgres, postgres_url, where):
    observer = open_shop("postgres sync")

    async def scenario(variant, wire):
        def cut_after_the_last_statement(connection, cursor, statement, *_):
            if statement.startswith("UPDATE zeebe_inbox") and "zeebe_inbox.id" in statement and len(runs) == 1:
                wire.cut()

        async with serving() as door:
            settings = {"rest_address": door.address, "poll_wait": 0.2, "lease": 2}
            url, engine = through(wire.port, postgres, postgres_url), {"pool_pre_ping": where == "ping"}
            shop = open_shop(variant, zeebe=settings, url=url, engine=engine, relay=False, create=False)

            async def load(session: shop.Session):
                await shop.do(session, lambda blocking: blocking.execute(text("SELECT 1")))

            runs = noting(shop, max_runtime=12, dependencies=[Depends(load)] if where == "dependency" else [])
            async with running(shop.app):
                await asyncio.sleep(0.3)  # The first round of upkeep has left its connection in the pool.
                if where == "commit":
                    sync_engine = getattr(shop.engine, "sync_engine", shop.engine)
                    event.listen(sync_engine, "after_cursor_execute", cut_after_the_last_statement)
                else:
                    wire.cut()
                job = door.engine.create_job("work", {"note": variant})
                await all_completed([job], within=25)
        assert job.retries == 3

    async def on_its_own_wire(variant):
        with wire_to(postgres.port) as wire:
            await scenario(variant, wire)

    await side_by_side(on_its_own_wire)
    assert sorted(observer.notes) == sorted(POSTGRES)


@pytest.mark.parametrize("variant", ["postgres async", "postgres sync"])
@pytest.mark.parametrize(
    ("statement", "is_ended"),
    [
        ("UPDATE zeebe_inbox SET result = NULL", True),
        (f"SELECT pg_advisory_xact_lock({zlib.crc32(b'zeebe_outbox')})", True),
        ("UPDATE note SET text = ''", False),
    ],
    ids=["marker", "relay", "the app's own"],
)
async def test_store_s_transaction_that_died_halfway_through_a_statement_is_ended(
    open_shop, variant, postgres_url, statement, is_ended
):
    shop = open_shop(variant, lease=0.05)
    async with shop.harness() as h:
        dead = await asyncpg.connect(postgres_url.replace("+psycopg", ""))
        try:
            await dead.execute(f"BEGIN; {statement}")
            await dead.prepare("SELECT 1")  # No idle timeout runs from here until the statement is executed.
            await asyncio.sleep(0.06)
            await h.advance(10)
            if is_ended:
                await until(dead.is_closed)
            else:
                assert await dead.fetchval("SELECT 1")
        finally:
            dead.terminate()


async def test_timeout_is_a_lease_and_ends_with_the_transaction(open_shop):
    shop, timeouts = open_shop("postgres async", engine={"pool_size": 1, "max_overflow": 0}), []

    async def show_timeout(session):
        timeouts.append(await session.scalar(text("SHOW idle_in_transaction_session_timeout")))

    noting(shop, show_timeout, lease=45)
    async with shop.harness() as h:
        assert (await h.run_job("work")).completed
    async with shop.sessions() as session:
        await show_timeout(session)
    assert timeouts == ["45s", "0"]


async def test_transaction_that_a_dependency_has_begun_has_the_timeout_too(open_shop):
    shop, timeouts = open_shop("postgres async"), []

    async def load(session: shop.Session):
        await session.execute(text("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"))
        timeouts.append(await session.scalar(text("SHOW idle_in_transaction_session_timeout")))

    noting(shop, dependencies=[Depends(load)])
    async with shop.harness() as h:
        assert (await h.run_job("work")).completed
    assert timeouts == ["1min"]


@pytest.mark.parametrize("database", ["postgres", "sqlite"])
async def test_def_handler_that_hangs_loses_its_transaction_and_its_place_in_the_pool(replica, door, database):
    shop = replica(f"{database} sync", lease=0.9, engine={"pool_size": 1, "max_overflow": 0}, relay=False)
    wake_up, runs = threading.Event(), []

    @shop.zeebe.job("work", max_runtime=0.5, backoff=Backoff(initial=0.01))
    @shop.store.once()
    def work(session: shop.Session):
        runs.append(f"run {len(runs)}")
        session.add(Note(text=runs[-1]))
        session.flush()
        if len(runs) == 1:
            wake_up.wait(30)
            session.add(Note(text="after the hang"))
            session.flush()

    async with running(shop.app):
        job = door.engine.create_job("work", retries=10)
        try:
            await all_completed([job])
        finally:
            wake_up.set()
        await until(lambda: not shop.zeebe.job_types()[0].running)
    assert shop.notes == [runs[-1]]
