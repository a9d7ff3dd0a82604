"""What a release has stored opens whole in every later one. Never change format_1.sql: add a file for a new format."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from fastapi_zeebe import AdHocResult, Defer, UserTaskResult, current_job
from fastapi_zeebe._model.outcomes import Complete
from fastapi_zeebe.sql import _stored
from tests.sql.shop import MODELS

pytestmark = pytest.mark.anyio

WRITTEN_AT = datetime(2027, 1, 1, tzinfo=UTC)
VALUES = {"price": Decimal("9.90"), "at": WRITTEN_AT, "on": date(2027, 2, 1), "$odd": ["é", 1, 0.5, True, None]}
AS_SENT = {"price": 9.9, "at": "2027-01-01T00:00:00+00:00", "on": "2027-02-01", "$odd": ["é", 1, 0.5, True, None]}
INPUTS = {"orderId": "A1", "item": {"sku": "S", "price": 9.9, "labels": ["b", "a"], "at": "2027-01-01T01:00:00+01:00"}}


class Item(BaseModel):
    sku: SecretStr
    price: Decimal
    labels: set[str]
    at: datetime
    added_in_a_later_release: int = 0


@pytest.fixture
def old_shop(open_shop, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript((Path(__file__).parent / "format_1.sql").read_text())
    (tmp_path / "payment.bpmn").write_text(MODELS["payment.bpmn"])
    return open_shop(create=False, zeebe={"deploy": [tmp_path / "payment.bpmn"]})


async def test_rows_of_format_1_are_sent(old_shop):
    async with old_shop.harness(now=WRITTEN_AT) as h:
        (instance,) = h.instances("payment")
        assert instance.assert_completed().variables == {"orderId": "A1", "paid": True, **AS_SENT}
        assert instance.business_id == "A1"
        assert await h.client.find_process(old_shop.sql("SELECT uuid FROM zeebe_outbox WHERE id = 1")[0])
        assert [(row.name, row.aggregate) for row in await old_shop.store.parked()] == [("retired", "A2")]
    (event,) = old_shop.events
    assert repr(event.data) == repr(VALUES)
    assert (event.type, event.source, event.time, event.schema_version) == ("paid", "/shop", WRITTEN_AT, 2)
    assert (event.aggregate, event.correlation_id, event.causation_id) == ("A1", "request-7", "click")
    assert "-0af7651916cd43dd8448eb211c80319c-" in event.traceparent


async def test_new_row_queues_behind_a_parked_one_of_format_1(old_shop):
    async with old_shop.harness(now=WRITTEN_AT):
        await old_shop.commit(lambda outbox: outbox.emit({}, type="later", aggregate="A2"))
    assert [event.type for event in old_shop.events] == ["paid"]


async def test_marker_of_format_1_is_honoured(old_shop):
    @old_shop.zeebe.job("reserve")
    @old_shop.store.once(key="order_id")
    async def reserve(order_id: str, item: Item, added_in_a_later_release: int = 0):
        return {"ran": "again"}

    async with old_shop.harness(now=WRITTEN_AT) as h:
        assert (await h.run_job("reserve", INPUTS)).variables == AS_SENT
        other = await h.run_job("reserve", INPUTS | {"item": INPUTS["item"] | {"sku": "T"}})
        assert other.message.endswith("other inputs: item")


async def test_id_of_a_job_s_marker_is_derived_as_in_format_1(open_shop):
    shop, jobs = open_shop(), []
    shop.zeebe.job("work")(shop.store.once()(lambda: jobs.append(current_job())))
    async with shop.harness() as h:
        await h.run_job("work")
    (job,) = jobs
    identity = f'["<default>","work","job","{job.process_id}","{job.element_id}","{job.idempotency_key}"]'
    assert shop.sql("SELECT id FROM zeebe_inbox") == [sha256(identity.encode()).hexdigest()]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ('{"variables":{"file":{"$bytes":"/wA="}}}', Complete({"file": b"\xff\0"})),
        ('{"defer":0.5}', Defer(0.5)),
        (
            '{"variables":{},"user_task":{"denied_reason":"","corrections":{}}}',
            Complete({}, UserTaskResult.deny()),
        ),
        (
            '{"variables":{},"ad_hoc":{"activate":["a",["b",{"n":1}]],"completed":false,"cancel_remaining":true}}',
            Complete({}, AdHocResult(["a", ("b", {"n": 1})], cancel_remaining=True)),
        ),
    ],
)
def test_other_results_of_format_1(text, outcome):
    assert repr(_stored.load_result(text)) == repr(outcome)
    assert _stored.dump_result(outcome) == text


KEYS = st.sampled_from(["$", "$$", "$decimal", "$$date", "$bytes", "a$"]) | st.text(max_size=3)
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(st.characters()),
    KEYS,
    st.decimals(allow_nan=False, allow_infinity=False),
    st.dates(),
    st.datetimes(timezones=st.sampled_from([None, UTC])).map(lambda moment: moment.replace(fold=0)),
    st.binary(),
)


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12))
def test_any_encoded_value_comes_back_as_it_was(value):
    text = _stored.dump(value)
    assert text.isascii()
    assert repr(_stored.load(text)) == repr(value)
