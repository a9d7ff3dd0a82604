"""Writing rows: what commits is sent, what does not is not, and what cannot be sent is refused at once."""

import json
import uuid
from contextlib import nullcontext, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import ClassVar

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from sqlalchemy import event
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from fastapi_zeebe import ConfigurationError, InvalidVariables, Job, JobRouter
from fastapi_zeebe.sql import StoreError
from tests.sql.shop import MODELS, Note, emit

pytestmark = pytest.mark.anyio


class Order(BaseModel):
    order_id: str
    amount: Decimal
    due_on: date


class OrderPlaced(Order):
    event_type: ClassVar[str] = "com.example.order.placed"
    schema_version: ClassVar[int] = 3


ORDER = {"order_id": "A1", "amount": "9.90", "due_on": "2030-01-31"}


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize("flavour", ["sync", "async", "sqlmodel", "sqlmodel-async"])
async def test_route_that_commits_starts_a_process_and_one_that_does_not_starts_none(open_shop, database, flavour):
    shop = open_shop(f"{database} {flavour}")

    def place(order: Order, keep: bool, session: shop.Session):
        session.add(Note(text=order.order_id))
        start_id = shop.store.outbox(session).start_process("order", order, business_id=order.order_id, tags=["web"])
        return start_id, session.commit() if keep else None

    async def place_async(order: Order, keep: bool, session: shop.Session):
        start_id, committing = place(order, keep, session)
        return start_id, committing and await committing

    shop.app.post("/orders")(place_async if shop.is_async else place)
    async with shop.harness() as h:
        await h.http.post("/orders?keep=false", json=ORDER | {"order_id": "A0"})
        start_id, _ = (await h.http.post("/orders?keep=true", json=ORDER)).json()
        (instance,) = h.instances("order")
        assert instance.variables == {"orderId": "A1", "amount": 9.9, "dueOn": "2030-01-31"}
        assert instance.business_id == "A1"
        assert await h.client.find_process(start_id) == instance.key
    assert shop.notes == ["A1"]


async def test_message_follows_the_start_of_its_aggregate(open_shop, database):
    def write(outbox):
        outbox.start_process("payment", {"orderId": "A1"}, business_id="A1")
        outbox.publish_message("paid", "A1", {"paidWith": "card"}, time_to_live=0)

    shop = open_shop(database)
    async with shop.harness() as h:
        await shop.commit(write)
        h.instances("payment")[0].assert_completed().assert_variables(paidWith="card")


async def test_handles_go_where_names_go(open_shop):
    router, order = JobRouter(), Order(**ORDER)
    payments, paid = router.process("payment", input=Order), router.message("paid", Order)

    def write(outbox):
        outbox.start_process(payments, order, business_id="A1")
        outbox.publish_message(paid, "A1", order.model_copy(update={"amount": Decimal(5)}))
        with pytest.raises(InvalidVariables, match="takes Order"):
            outbox.start_process(payments, {"orderId": "A2"})

    shop = open_shop("sqlite async")
    async with shop.harness() as h:
        await shop.commit(write)
        (instance,) = h.instances("payment")
        instance.assert_completed().assert_variables(amount=5, dueOn="2030-01-31")


async def test_rollback_close_and_a_failed_commit_drop_the_rows(open_shop, variant):
    def work(session, outbox):
        emit(outbox, 1)
        session.rollback()
        emit(outbox, 2)
        session.close()
        emit(outbox, 3)
        session.add(Note(text=None))
        with pytest.raises(IntegrityError):
            session.commit()
        session.rollback()
        emit(outbox, 4)
        session.commit()
        session.commit()

    shop = open_shop(variant)
    async with shop.harness() as h:
        await shop.transaction(work)
        await h.settle()
    assert shop.numbers == [4]


STEPS = ["write", "write", "savepoint", "release", "undo", "commit", "rollback", "commit outermost", "undo outermost"]


@pytest.mark.parametrize("variant", ["postgres sync", "sqlite sync"])
async def test_rows_share_the_fate_of_the_session_s_own_writes(open_shop, variant):
    shop = open_shop(variant)

    @settings(max_examples=150, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.sampled_from(STEPS), max_size=14))
    def check(steps):
        shop.sql("DELETE FROM note")
        shop.sql("DELETE FROM zeebe_outbox")
        with shop.sessions() as session:
            for number, step in enumerate([*steps, "commit"]):
                innermost = outermost = session.get_nested_transaction()
                while outermost and outermost.parent.nested:
                    outermost = outermost.parent
                if step == "write":
                    emit(shop.store.outbox(session), 0, aggregate=number)
                    session.add(Note(text=str(number)))
                elif step == "savepoint":
                    session.begin_nested()
                elif step in ("commit", "rollback"):
                    getattr(session, step)()
                elif step == "commit outermost" and session.in_transaction():
                    (outermost if outermost and number % 2 else session.get_transaction()).commit()
                elif innermost:
                    {"release": innermost.commit, "undo": innermost.rollback}.get(step, outermost.rollback)()
        assert shop.sql("SELECT aggregate FROM zeebe_outbox ORDER BY id") == shop.notes

    check()


@pytest.mark.parametrize("flavour", ["sync", "async"])
@pytest.mark.parametrize("row_before", [False, True])
async def test_row_stays_with_its_record_where_sqlite_commits_a_first_savepoint(open_shop, flavour, row_before):
    def work(session, outbox):
        if row_before:
            emit(outbox, 0)
        with session.begin_nested():
            session.add(Note(text="x"))
            emit(outbox, 1)
        session.rollback()

    shop = open_shop(f"sqlite {flavour}")
    await shop.transaction(work)
    assert shop.count("zeebe_outbox") == len(shop.notes)


@pytest.mark.parametrize("hook", ["before_commit", "before_flush", "after_flush"])
async def test_row_from_a_hook_of_the_session_is_not_lost(open_shop, variant, hook):
    def work(session, outbox):
        event.listen(session, hook, lambda *_: emit(outbox, 1), once=True)
        session.add(Note(text="x"))
        session.commit()

    shop = open_shop(variant)
    async with shop.harness() as h:
        await shop.transaction(work)
        await h.settle()
    assert shop.numbers == [1]


async def test_values_keep_their_types(open_shop, database):
    data = {
        "price": Decimal("9.90"),
        "at": datetime(2030, 1, 1, 12, tzinfo=UTC),
        "on": date(2030, 1, 1),
        "text": "a\0b 🎉 '; DROP TABLE note; --",
        "lookalike": {"$decimal": "1"},
        "list": [1, 1.0, True, None, {"$": "$$"}],
    }
    shop = open_shop(database)
    async with shop.harness():
        await shop.commit(lambda outbox: outbox.emit(data, type="t"))
    assert repr(shop.events[0].data) == repr(data)


class Process(str, Enum):  # noqa: UP042 - the kind whose str() is its name
    ORDER = "order"


async def test_ids_may_be_numbers_uuids_and_enum_members(open_shop):
    shop, id = open_shop(), uuid.uuid4()
    async with shop.harness() as h:
        await shop.commit(lambda outbox: [outbox.start_process(Process.ORDER, business_id=each) for each in (0, id)])
        assert {each.business_id for each in h.instances("order")} == {"0", str(id)}


@pytest.mark.parametrize(
    ("write", "error", "words"),
    [
        (lambda o: o.start_process("order", {"total": float("nan")}), InvalidVariables, "'total'"),
        (lambda o: o.start_process("order", [1]), InvalidVariables, "mapping"),
        (lambda o: o.start_process("order", {"blob": "x" * 5_000_000}), InvalidVariables, "4 MiB"),
        (lambda o: o.start_process(" "), ValueError, "process_id"),
        (lambda o: o.start_process("order", business_id="x" * 257), ValueError, "business_id"),
        (lambda o: o.start_process("order", business_id="a\0"), ValueError, "business_id"),
        (lambda o: o.start_process("order", version=0), ValueError, "version"),
        (lambda o: o.start_process("order", tags=["no spaces"]), ValueError, "tags"),
        (lambda o: o.publish_message("paid", None), TypeError, "correlation_key"),
        (lambda o: o.publish_message("paid", "A", {"n": 2**64}), InvalidVariables, "'n'"),
        (lambda o: o.publish_message("paid", "A", time_to_live=-1), ValueError, "time_to_live"),
        (lambda o: o.emit({"n": 1}), ValueError, "type="),
        (lambda o: o.emit({"n": object()}, type="t"), InvalidVariables, "'n'"),
        (lambda o: o.emit({}, type="t", aggregate=1.5), TypeError, "aggregate"),
        (lambda o: o.for_tenant(""), ValueError, "tenant_id"),
    ],
)
async def test_what_cannot_be_sent_is_refused_when_it_is_written(open_shop, write, error, words):
    shop = open_shop("sqlite sync")
    with shop.sessions() as session:
        with pytest.raises(error, match=words):
            write(shop.store.outbox(session))
        session.commit()
    assert shop.count("zeebe_outbox") == 0


async def test_emit_needs_a_publisher(open_shop):
    shop = open_shop(publisher=None)
    with pytest.raises(ConfigurationError, match="publisher"):
        await shop.commit(lambda outbox: emit(outbox, 1))


async def test_failed_insert_gives_only_its_class_and_commits_nothing(open_shop):
    def work(session, outbox):
        session.add(Note(text="x"))
        outbox.start_process("order", {"card": "4111-secret"})
        with pytest.raises(StoreError, match=r"^writing to the outbox failed: IntegrityError$") as raised:
            session.commit()
        assert raised.value.__suppress_context__
        with suppress(StoreError):
            session.commit()

    shop = open_shop("postgres async")
    shop.sql("ALTER TABLE zeebe_outbox ADD CHECK (id < 0)")
    await shop.transaction(work)
    assert shop.notes == []


async def test_script_writes_rows_that_the_app_sends_later(open_shop, variant, tmp_path):
    (model := tmp_path / "payment.bpmn").write_text(MODELS["payment.bpmn"])
    script, shop = open_shop(variant), open_shop(variant, zeebe={"deploy": [model]})
    await script.commit(lambda outbox: outbox.start_process("payment", Order(**ORDER)))
    async with shop.harness() as h:
        h.instances("payment")[0].assert_variables(orderId="A1")


async def test_event_of_a_job_is_filled_from_the_job(open_shop):
    shop, jobs = open_shop(event_source="/shop", zeebe={"tenants": ["red"]}), []

    @shop.zeebe.job("work")
    @shop.store.once()
    async def work(session: shop.Session, job: Job):
        jobs.append((job, shop.store.outbox(session).emit(OrderPlaced(**ORDER))))

    async with shop.harness(now=datetime(2030, 1, 1, tzinfo=UTC)) as h:
        await h.run_job("work", {"correlationId": "request-7"}, business_id="A1")
    ((job, event_id),) = jobs
    assert json.loads(shop.events[0].to_json()) == {
        "specversion": "1.0",
        "id": event_id,
        "type": "com.example.order.placed",
        "source": "/shop",
        "time": "2030-01-01T00:00:00Z",
        "datacontenttype": "application/json",
        "subject": "A1",
        "partitionkey": "A1",
        "schemaversion": 3,
        "tenantid": "red",
        "processinstancekey": job.process_instance_key,
        "jobkey": job.key,
        "correlationid": "request-7",
        "causationid": job.idempotency_key,
        "data": {"orderId": "A1", "amount": 9.9, "dueOn": "2030-01-31"},
    }


async def test_event_of_a_route_has_what_it_was_given(open_shop):
    shop = open_shop()
    async with shop.harness():
        await shop.commit(lambda outbox: outbox.for_tenant("blue").emit(Order(**ORDER), causation_id="click"))
    (sent,) = shop.events
    assert (sent.type, sent.schema_version, sent.tenant_id, sent.causation_id) == ("Order", 1, "blue", "click")
    assert not {"subject", "jobkey", "processinstancekey"} & sent.attributes().keys()
    assert "9.9" not in repr(sent)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize("flavour", ["sync", "async"])
@pytest.mark.parametrize(
    ("steps", "sent"),
    [
        ("outer begin, emit, flush, close, outer commit", None),
        ("outer begin, emit, flush, outer commit", None),
        ("emit, outer begin, flush, outer commit", None),
        ("outer begin, emit, commit, outer commit", 1),
        ("outer begin, emit, rollback, outer commit", 0),
        ("outer begin, emit, flush, close, outer rollback, outer begin, outer commit", 0),
        ("emit, close, outer begin, outer commit", 0),
        ("emit, commit", 1),
    ],
)
async def test_session_that_joins_a_connection_s_transaction(open_shop, database, flavour, steps, sent):
    shop = open_shop(f"{database} {flavour}")

    def work(own, _):
        with own.bind.connect() as connection:
            session = Session(connection)
            session.emit = lambda: (session.add(Note(text="order")), emit(shop.store.outbox(session), 1))
            for step in steps.split(", "):
                getattr(connection if "outer" in step else session, step.removeprefix("outer "))()

    async with shop.harness() as h:
        with pytest.raises(ConfigurationError, match=r"session.commit\(\) first") if sent is None else nullcontext():
            await shop.transaction(work)
        await h.advance(2)  # The relay's commits would keep what a pooled connection still held.
    assert len(shop.events) == len(shop.notes) == (sent or 0)


async def test_an_enum_is_its_value_as_it_is_for_the_client(open_shop):
    shop, shops = open_shop(), Enum("Shop", {"BERLIN": 7}, type=int)
    async with shop.harness() as h:
        await shop.commit(lambda outbox: outbox.start_process("order", business_id=shops.BERLIN))
        await h.settle()
        assert [each.business_id for each in h.instances("order")] == ["7"]
