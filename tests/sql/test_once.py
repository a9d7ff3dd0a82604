import asyncio
import inspect
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from uuid import UUID, uuid4

import pytest
from fastapi import Depends
from pydantic import BaseModel, Field
from sqlalchemy import create_engine, event, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from fastapi_zeebe import BpmnError, ConfigurationError, Defer, Job, UserTaskResult, Zeebe
from fastapi_zeebe.sql import SqlStore
from fastapi_zeebe.testing import AsyncHarness
from tests.sql.shop import Note, emit
from tests.support.bpmn import multi_instance, process, service_task
from tests.support.gateway import serving
from tests.support.running import app_with, running, until

pytestmark = pytest.mark.anyio


class Reservation(BaseModel):
    reservation_no: int
    price: Decimal = Decimal("9.90")
    held_until: datetime = datetime(2030, 1, 1, tzinfo=UTC)


def reserving(shop, key=None, type="reserve"):
    """Gives the list of runs. The handler is a `def` one where the session is a blocking one."""
    runs = []

    def reserve(order_id: str, session: shop.Session, quantity: int = 1) -> Reservation:
        runs.append(order_id)
        session.add(Note(text=order_id))
        emit(shop.store.outbox(session), len(runs))
        return Reservation(reservation_no=len(runs))

    async def reserve_async(order_id: str, session: shop.Session, quantity: int = 1) -> Reservation:
        return reserve(order_id, session, quantity)

    shop.zeebe.job(type)(shop.store.once(key=key)(reserve_async if shop.is_async else reserve))
    return runs


def handling(shop, work, key=None, **options):
    """A handler that writes a note and an event, and then does `work` with its blocking session."""

    @shop.zeebe.job("work", **options)
    @shop.store.once(key=key)
    async def handler(session: shop.Session):
        session.add(Note(text="written"))
        emit(shop.store.outbox(session), 1)
        await shop.do(session, Session.flush)
        return await shop.do(session, work)


def assert_nothing_is_left(shop):
    assert (shop.notes, shop.count("zeebe_inbox"), shop.count("zeebe_outbox"), shop.events) == ([], 0, 0, [])


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize("flavour", ["sync", "async", "sqlmodel", "sqlmodel-async"])
async def test_redelivery_gets_the_stored_result_and_does_not_run(open_shop, database, flavour):
    shop = open_shop(f"{database} {flavour}")
    runs = reserving(shop)
    async with shop.harness() as h:
        first = await h.run_job("reserve", {"orderId": "A"})
        again = await h.redeliver("reserve")
    assert first.completed
    assert again.completed
    expected = {"reservationNo": 1, "price": 9.9, "heldUntil": "2030-01-01T00:00:00+00:00"}
    assert again.variables == first.variables == expected
    assert (runs, shop.notes, shop.numbers) == (["A"], ["A"], [1])


@pytest.mark.parametrize(("key", "expected"), [(None, 3), ("order_id", 1), (lambda job: job.business_id, 1)])
async def test_loop_runs_it_again_unless_it_has_a_key(open_shop, key, expected):
    shop = open_shop()
    runs = reserving(shop, key)
    model = process("p", service_task("reserve", loop=multi_instance("=[1, 2, 3]", sequential=True)))
    async with shop.harness({"p.bpmn": model}) as h:
        h.instance(await h.client.start_process("p", {"orderId": "A"}, business_id="A")).assert_completed()
    assert len(runs) == len(shop.notes) == expected


async def test_key_holds_across_instances_within_a_tenant_and_a_type(open_shop, database):
    shop = open_shop(database, zeebe={"tenants": ["red", "blue"]})
    runs, other_runs = reserving(shop, "order_id"), reserving(shop, "order_id", "other")
    async with shop.harness() as h:
        asked = [("A", "red"), ("A", "red"), ("B", "red"), ("A", "blue"), ("A", "red")]
        outcomes = [await h.run_job("reserve", {"orderId": id}, tenant=tenant) for id, tenant in asked]
        await h.run_job("other", {"orderId": "A"}, tenant="red")
    assert [each.variables["reservationNo"] for each in outcomes] == [1, 1, 2, 3, 1]
    assert (runs, other_runs) == (["A", "B", "A"], ["A"])


async def test_key_with_other_inputs_is_an_incident_that_names_them_without_values(open_shop, variant):
    shop = open_shop(variant)
    runs = reserving(shop, "order_id")
    async with shop.harness() as h:
        await h.run_job("reserve", {"orderId": "secret-A", "quantity": 2})
        assert (await h.run_job("reserve", {"orderId": "secret-A", "quantity": 2.0})).completed
        other = await h.run_job("reserve", {"orderId": "secret-A", "quantity": 31337})
    assert other.retries == 0
    assert other.message.endswith("with other inputs: quantity")
    assert "secret" not in other.message
    assert len(runs) == 1


async def test_same_job_is_replayed_though_another_branch_changed_its_variables(open_shop):
    runs = []
    async with serving() as door:
        shop = open_shop(zeebe={"rest_address": door.address, "poll_wait": 0.2})

        @shop.zeebe.job("work")
        @shop.store.once()
        async def work(amount: int):
            runs.append(amount)
            return Defer(60)

        async with running(shop.app):
            await shop.zeebe.client.deploy({"p.bpmn": process("p", service_task("work"))})
            instance = await shop.zeebe.client.start_process("p", {"amount": 1})
            await until(lambda: door.seen("renewal"))
            await shop.zeebe.client.set_variables(instance.key, {"amount": 2})
            door.engine.expire_job(next(iter(door.engine.jobs)))
            await until(lambda: len(door.seen("renewal")) == 2)
    assert (runs, door.engine.incidents) == ([1], {})


async def test_empty_key_is_an_incident(open_shop):
    shop = open_shop()
    handling(shop, lambda session: None, key=lambda job: job.business_id)
    async with shop.harness() as h:
        outcome = await h.run_job("work")
    assert (outcome.retries, "is empty" in outcome.message) == (0, True)
    assert_nothing_is_left(shop)


def fail(error):
    def work(session):
        raise error

    return work


def swallow_commit(session):
    with suppress(Exception):
        session.commit()


def commit_with_a_savepoint_open(session):
    session.begin_nested()
    session.get_transaction().commit()


def roll_back_and_go_on(session):
    session.rollback()
    session.add(Note(text="without a marker"))


async def test_run_that_goes_wrong_leaves_no_marker_and_no_write(open_shop, variant):
    shop, works = open_shop(variant), []
    handling(shop, lambda session: works[-1](session))
    async with shop.harness() as h:
        for work, retries, words in [
            (fail(RuntimeError()), 2, "RuntimeError"),
            (lambda session: {"total": float("nan")}, 0, "NaN"),
            (Session.commit, 0, "commits for it"),
            (swallow_commit, 0, "commits for it"),
            (commit_with_a_savepoint_open, 0, "commits for it"),
            (roll_back_and_go_on, 0, "ended the transaction"),
            (lambda session: session.add(Note(text=None)), 2, "IntegrityError"),
        ]:
            works.append(work)
            outcome = await h.run_job("work")
            assert outcome.retries == retries
            assert words in outcome.message
            assert_nothing_is_left(shop)
        works.append(fail(BpmnError("OUT_OF_STOCK")))
        assert (await h.run_job("work")).error_code == "OUT_OF_STOCK"
        assert_nothing_is_left(shop)


async def test_handler_that_rolled_back_still_cannot_commit(open_shop):
    shop = open_shop()
    handling(shop, lambda session: (roll_back_and_go_on(session), session.commit()))
    async with shop.harness() as h:
        assert (await h.run_job("work")).retries == 0
    assert_nothing_is_left(shop)


async def test_savepoint_inside_the_handler_is_allowed(open_shop, variant):
    def work(session):
        with suppress(IntegrityError), session.begin_nested():
            session.add(Note(text=None))
        with session.begin_nested():
            session.add(Note(text="kept"))

    shop = open_shop(variant)
    handling(shop, work)
    async with shop.harness() as h:
        assert (await h.run_job("work")).completed
    assert (shop.notes, shop.numbers) == (["written", "kept"], [1])


async def test_dependency_that_always_commits_cannot_keep_a_failed_run(open_shop):
    shop = open_shop()
    handling(shop, fail(RuntimeError()))

    async def always_commits():
        async with shop.sessions() as session:
            try:
                yield session
            finally:
                await session.commit()

    shop.app.dependency_overrides[shop.get_session] = always_commits
    async with shop.harness() as h:
        assert "RuntimeError" in (await h.run_job("work")).message
    assert_nothing_is_left(shop)


async def test_dependency_may_open_the_transaction_and_write_in_it(open_shop, database):
    shop = open_shop(database)

    async def in_transaction():
        async with shop.sessions.begin() as session:
            yield session

    async def audit(session: shop.Session):
        session.add(Note(text="audit"))
        await session.flush()

    shop.app.dependency_overrides[shop.get_session] = in_transaction
    handling(shop, lambda session: None, dependencies=[Depends(audit)])
    async with shop.harness() as h:
        assert (await h.run_job("work")).completed
        assert (await h.redeliver("work")).completed
    assert shop.notes == ["audit", "written"]


@pytest.mark.parametrize("how", ["add", "flush", "statement"])
async def test_writes_that_are_left_in_another_session_are_an_incident(open_shop, how):
    shop = open_shop("postgres async")

    async def other_session():
        async with shop.sessions() as session:
            yield session

    @shop.zeebe.job("work")
    @shop.store.once()
    async def work(writes: bool, session=Depends(other_session)):
        await session.get(Note, 1)
        if writes and how == "statement":
            await session.execute(text("insert into note (text) values ('written')"))
        elif writes:
            session.add(Note(text="written"))
        if how == "flush":
            await session.flush()

    async with shop.harness() as h:
        outcome = await h.run_job("work", {"writes": True})
        assert (outcome.retries, "another session" in outcome.message) == (0, True)
        assert_nothing_is_left(shop)
        assert (await h.run_job("work", {"writes": False})).completed


@pytest.mark.skipif("scope" not in inspect.signature(Depends).parameters, reason="this FastAPI has no scopes")
@pytest.mark.parametrize("nested", [False, True])
async def test_it_shares_a_session_whose_dependency_has_a_scope(open_shop, nested):
    shop = open_shop()
    scoped = Depends(shop.get_session, scope="function")

    async def repository(session=scoped):
        return session

    @shop.zeebe.job("work")
    @shop.store.once()
    async def work(session=Depends(repository) if nested else scoped):
        session.add(Note(text="written"))

    async with shop.harness() as h:
        assert (await h.run_job("work")).completed
    assert shop.notes == ["written"]


async def test_job_that_gets_no_connection_spends_no_retry(open_shop):
    shop = open_shop("postgres async", engine={"pool_size": 2, "max_overflow": 0, "pool_timeout": 1})
    handling(shop, lambda session: None)
    async with shop.harness() as h, shop.engine.connect(), shop.engine.connect():
        outcome = await h.run_job("work")
    assert (outcome.status, outcome.retries) == ("handed_back", 3)


async def test_run_that_is_cancelled_leaves_nothing(open_shop, database):
    async with serving() as door:
        shop = open_shop(database, zeebe={"rest_address": door.address, "poll_wait": 0.2})

        @shop.zeebe.job("work", max_runtime=0.5)
        @shop.store.once()
        async def work(session: shop.Session):
            session.add(Note(text="written"))
            await session.flush()
            await asyncio.Event().wait()

        async with running(shop.app):
            door.engine.create_job("work")
            (failure,) = await until(lambda: door.seen("failure"))
    assert "max_runtime" in failure.body["errorMessage"]
    assert_nothing_is_left(shop)


async def test_listener_s_answer_is_replayed(open_shop):
    shop, runs = open_shop(), []

    @shop.zeebe.task_listener("assign")
    @shop.store.once()
    async def assign():
        runs.append(1)
        return UserTaskResult.correct(assignee="kim", due_date=datetime(2030, 1, 1, tzinfo=UTC))

    async with shop.harness() as h:
        first = await h.run_job("assign", event="assigning")
        assert first.completed
        assert await h.redeliver("assign") == first
    assert runs == [1]


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "SERIALIZABLE"])
@pytest.mark.parametrize("first_fails", [False, True])
async def test_of_two_replicas_at_the_same_moment_one_takes_effect(open_shop, isolation, first_fails):
    runs, go_on = [], asyncio.Event()

    def replica(door):
        settings = {"rest_address": door.address, "poll_wait": 0.2, "concurrency": 1}
        shop = open_shop("postgres async", zeebe=settings, engine={"isolation_level": isolation})

        @shop.zeebe.job("reserve")
        @shop.store.once(key="order_id")
        async def reserve(order_id: str, session: shop.Session, job: Job):
            runs.append(job.key)
            session.add(Note(text=job.key))
            await go_on.wait()
            if first_fails and job.key == runs[0]:
                raise BpmnError("NO")
            return {"by": job.key}

        return shop

    async with serving() as one, serving() as two:
        first, second = replica(one), replica(two)
        async with running(first.app), running(second.app):
            one.engine.create_job("reserve", {"orderId": "A"})
            await until(lambda: runs)
            rival = two.engine.create_job("reserve", {"orderId": "A"})
            await until(lambda: first.count("pg_locks WHERE NOT granted"))
            go_on.set()
            (completion,) = await until(lambda: two.seen("completion"))
    assert len(runs) == 1 + first_fails
    assert first.notes == [runs[-1]] == [completion.body["variables"]["by"]]
    assert rival.retries == 3


async def test_many_jobs_share_sqlite_s_one_writer_without_a_failure(open_shop):
    shop = open_shop(engine={"connect_args": {"timeout": 0.05}}, relay=False)

    @shop.zeebe.job("work")
    @shop.store.once()
    async def work(session: shop.Session):
        session.add(Note(text="written"))
        await asyncio.sleep(0.01)

    model = process("p", service_task("work", loop=multi_instance("=for i in 1..40 return i")))
    async with shop.harness({"p.bpmn": model}) as h:
        h.instance(await h.client.start_process("p")).assert_completed()
    assert len(shop.notes) == 40


async def test_it_adds_two_statements(open_shop, database):
    shop, statements = open_shop(database), []

    @shop.zeebe.job("work")
    @shop.store.once()
    async def work():
        return {"done": True}

    async with shop.harness() as h:
        event.listen(shop.engine.sync_engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
        await h.run_job("work")
        assert [statement.split()[0] for statement in statements] == ["INSERT", "UPDATE"]


async def test_error_of_our_own_sql_gives_only_its_class(open_shop, caplog):
    shop = open_shop("postgres async")
    handling(shop, lambda session: {"card": "4111-secret"})
    shop.sql("ALTER TABLE zeebe_inbox ADD CHECK (result IS NULL)")
    async with shop.harness(error_details=True) as h:
        outcome = await h.run_job("work")
    assert (outcome.retries, outcome.message) == (2, "storing the result of store.once failed: IntegrityError")
    assert "secret" not in caplog.text
    assert_nothing_is_left(shop)


async def test_session_in_autocommit_is_refused(open_shop, variant):
    shop = open_shop(variant)
    careless = open_shop(variant, engine={"isolation_level": "AUTOCOMMIT"})
    shop.app.dependency_overrides[shop.get_session] = careless.get_session
    handling(shop, lambda session: None)
    async with shop.harness() as h:
        outcome = await h.run_job("work")
    assert (outcome.retries, "AUTOCOMMIT" in outcome.message) == (0, True)
    assert_nothing_is_left(shop)


async def test_markers_of_jobs_are_pruned_and_those_of_keys_are_kept(open_shop, database):
    shop = open_shop(database)
    reserving(shop)
    keyed_runs = reserving(shop, "order_id", "keyed")
    async with shop.harness() as h:
        await h.run_job("reserve", {"orderId": "A"})
        await h.run_job("keyed", {"orderId": "A"})
        await h.advance(timedelta(days=29))
        assert shop.count("zeebe_inbox") == 2
        await h.advance(timedelta(days=2))
        assert shop.sql("SELECT job_type FROM zeebe_inbox") == ["keyed"]
        await h.run_job("keyed", {"orderId": "A"})
    assert keyed_runs == ["A"]


async def test_mistakes_are_named_at_start_up(open_shop):
    shop = open_shop()
    reserving(shop, "orderid")
    with pytest.raises(ConfigurationError, match=r"once\(key='orderid'\) is none of its parameters.*order_id"):
        async with shop.harness():
            pass
    zeebe, unbound = Zeebe(), SqlStore(session=shop.get_session)
    zeebe.job("work")(unbound.once()(lambda: None))
    with pytest.raises(ConfigurationError, match=r"store\.bind"):
        async with AsyncHarness(app_with(zeebe)):
            pass


@pytest.mark.parametrize("form", ["partial", "object", "method", "bound later"])
async def test_it_holds_for_every_form_of_handler(open_shop, form):
    shop = open_shop("sqlite sync")

    def write(session: shop.Session, note: str = "written"):
        session.add(Note(text=note))

    class Service:
        @shop.store.once()
        def __call__(self, session: shop.Session):
            write(session)

        def plain(self, session: shop.Session):
            write(session)

    handlers = {
        "partial": lambda: partial(shop.store.once()(write), note="written"),
        "object": Service,
        "method": lambda: Service().__call__,
        "bound later": lambda: shop.store.once()(Service().plain),
    }
    shop.zeebe.job("work")(handlers[form]())
    async with shop.harness() as h:
        assert (await h.redeliver(await h.run_job("work"))).completed
    assert shop.notes == ["written"]


async def test_it_is_refused_on_a_dependency(open_shop):
    shop = open_shop("sqlite sync")
    shop.zeebe.job("work", dependencies=[Depends(shop.store.once()(lambda: None))])(lambda: None)
    with pytest.raises(ConfigurationError, match="put it on the handler"):
        await shop.harness().__aenter__()


async def test_middleware_sees_the_same_result_at_a_repeat(open_shop):
    class Voucher(BaseModel):
        the_code: UUID = Field(default_factory=uuid4)

    shop = open_shop("sqlite async")

    @shop.zeebe.job("issue")
    @shop.store.once()
    async def issue() -> Voucher:
        return {}

    @shop.zeebe.middleware
    async def stamp(job, call_next):
        return {**await call_next(job), "workedBy": "shop"}

    async with shop.harness() as h:
        first = await h.run_job("issue")
        assert first.variables.keys() == {"theCode", "workedBy"}
        assert (await h.redeliver(first)).variables == first.variables


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda engine: Session(engine, autobegin=False), None),
        (lambda engine: Session(binds={Note: engine}), "give them `bind=engine`"),
        (lambda engine: scoped_session(sessionmaker(engine)), "a scoped_session goes by the thread"),
    ],
)
async def test_unusual_session_works_or_is_refused_by_name(tmp_path, make, problem):
    engine, zeebe = create_engine(f"sqlite:///{tmp_path}/db"), Zeebe()
    store = SqlStore(session=lambda: make(engine))
    store.metadata.create_all(engine)
    store.bind(zeebe, engine)
    zeebe.job("work")(store.once()(lambda: None))
    async with AsyncHarness(app_with(zeebe)) as h:
        outcome = await h.run_job("work")
    engine.dispose()
    assert outcome.completed if problem is None else (outcome.retries == 0 and problem in outcome.message)


async def test_repeat_gets_its_result_though_a_dependency_now_objects(open_shop, variant):
    shop = open_shop(variant)

    def still_open():
        if shop.notes:
            raise BpmnError("CLOSED")

    @shop.zeebe.job("close", dependencies=[Depends(still_open)])
    @shop.store.once(key="order_id")
    async def close(order_id: str, session: shop.Session):
        session.add(Note(text=order_id))
        return {"closed": True}

    async with shop.harness() as h:
        again = await h.redeliver(await h.run_job("close", {"orderId": "A"}))
        assert (again.completed, again.variables) == (True, {"closed": True})
        assert [(await h.run_job("close", {"orderId": each})).error_code for each in "AB"] == ["CLOSED"] * 2
    assert shop.notes == ["A"]


async def test_dependency_that_gets_no_connection_spends_no_retry(open_shop):
    def load():
        raise PoolTimeout

    shop = open_shop()
    shop.zeebe.job("work", dependencies=[Depends(load)])(shop.store.once()(lambda: None))
    async with shop.harness() as h:
        outcome = await h.run_job("work", retries=3)
    assert (outcome.completed, outcome.retries) == (False, 3)


async def test_begin_inside_the_handler_is_an_incident(open_shop):
    shop = open_shop()
    handling(shop, Session.begin)
    async with shop.harness() as h:
        outcome = await h.run_job("work")
    assert (outcome.retries, "no begin()" in outcome.message) == (0, True)
    assert_nothing_is_left(shop)


async def test_error_of_the_apps_own_sql_is_placed_in_the_apps_code(open_shop):
    shop = open_shop("sqlite sync")

    @shop.zeebe.job("work")
    def insert_nothing(session: shop.Session):
        session.add(Note(text=None))
        session.commit()

    async with shop.harness() as h:
        assert "IntegrityError at test_once.py" in (await h.run_job("work")).message
