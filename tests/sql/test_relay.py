"""The relay under the harness's clock: order, retries, parking, upkeep and telemetry."""

import asyncio
import random
from collections import Counter, defaultdict
from datetime import timedelta

import pytest
from fastapi import Depends, Header, HTTPException
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sqlalchemy import event as sql_event
from sqlalchemy import text

from fastapi_zeebe import Backoff
from fastapi_zeebe.sql import Undeliverable
from tests.sql.shop import Note, emit
from tests.support.bpmn import process, service_task, user_task
from tests.support.running import running, until

pytestmark = pytest.mark.anyio

EMBEDDED = {"rest_address": "embedded"}


def refuse(shop, error, numbers):
    """Gives the numbers that were tried."""
    tried = []

    async def on_publish(event):
        tried.append(event.data["n"])
        if event.data["n"] in numbers:
            raise error

    shop.on_publish = on_publish
    return tried


async def test_failed_event_backs_off_and_holds_up_its_own_aggregate_only(open_shop, variant, caplog):
    shop, failing = open_shop(variant, backoff=Backoff(initial=10, factor=10)), {2}
    tried = refuse(shop, ConnectionError("amqp://user:secret@broker"), failing)
    async with shop.harness() as h:
        await shop.commit(lambda outbox: [emit(outbox, 1), emit(outbox, 2), emit(outbox, 3), emit(outbox, 4, "b")])
        await shop.commit(lambda outbox: emit(outbox, 5))
        assert sorted(shop.numbers) == [1, 4]
        await h.advance(7)
        assert tried.count(2) == 1
        await h.advance(13)
        assert tried.count(2) == 2
        assert shop.sql("SELECT error FROM zeebe_outbox WHERE error IS NOT NULL") == ["ConnectionError"]
        failing.clear()
        await h.advance(200)
    assert shop.numbers[2:] == [2, 3, 5]
    assert not [each for each in caplog.records if each.name == "fastapi_zeebe" and "secret" in each.getMessage()]


async def test_same_aggregate_of_another_tenant_is_not_held_up(open_shop):
    shop = open_shop()
    refuse(shop, Undeliverable(), {1})
    async with shop.harness():
        await shop.commit(lambda outbox: [emit(outbox, 1), emit(outbox.for_tenant("other"), 2)])
    assert shop.numbers == [2]


async def test_refused_start_is_parked_until_it_is_retried(open_shop, variant):
    shop = open_shop(variant, backoff=Backoff(initial=200, factor=1, max=200))
    async with shop.harness() as h:
        await shop.commit(lambda outbox: [outbox.start_process("new", business_id="a"), emit(outbox, 1)])
        await h.advance(timedelta(days=30))
        (row,) = await shop.store.parked()
        assert (row.kind, row.name, row.aggregate, row.in_doubt, shop.numbers) == ("start", "new", "a", False, [])
        assert row.error.startswith("NotFound")
        assert row.created_at == h.now - timedelta(days=30) <= row.parked_at - timedelta(minutes=5)
        await h.deploy({"new.bpmn": process("new", user_task("wait"))})
        assert await shop.store.retry(row.id)
        await h.settle()
        assert (len(h.instances("new")), shop.numbers, await shop.store.parked()) == (1, [1], [])
        assert not await shop.store.retry(row.id)
        assert not await shop.store.discard(row.id)


async def test_start_waits_for_a_process_that_is_still_being_deployed(open_shop):
    script, shop = open_shop(), open_shop()
    await script.commit(lambda outbox: outbox.start_process("new"))
    shop.sql("UPDATE zeebe_outbox SET created_at = '2020-01-01 00:00:00.000000'")  # Held up by an outage.
    async with shop.harness() as h:
        await h.advance(timedelta(minutes=4))
        assert await shop.store.parked() == []
        await h.deploy({"new.bpmn": process("new", user_task("wait"))})
        await h.advance(timedelta(minutes=2))
        assert len(h.instances("new")) == 1


async def test_large_rows_are_claimed_a_few_at_a_time_and_in_order(open_shop, database):
    shop, held = open_shop(database), []

    async def on_publish(event):
        held.append(await asyncio.to_thread(shop.count, "zeebe_outbox WHERE claim IS NOT NULL"))

    def write(outbox):
        for number in range(8):
            outbox.emit({"n": number, "pdf": "x" * 3_000_000}, type="scanned", aggregate=number % 2)

    shop.on_publish = on_publish
    async with shop.harness():
        await shop.commit(write)
    assert max(held) == 3
    assert sorted(shop.numbers, key=lambda number: number % 2) == [0, 2, 4, 6, 1, 3, 5, 7]
    assert {len(event.data["pdf"]) for event in shop.events} == {3_000_000}


async def test_operator_s_routes(open_shop, database):
    def operator(authorization: str = Header("")):
        if authorization != "yes":
            raise HTTPException(401)

    shop, failing = open_shop(database), {1, 3, 4}
    refuse(shop, Undeliverable("too large"), failing)
    shop.app.include_router(shop.store.admin_router(dependencies=[Depends(operator)]))
    async with shop.harness() as h:
        await shop.commit(lambda outbox: [emit(outbox, 1), emit(outbox, 2), emit(outbox, 3, "b"), emit(outbox, 4, "c")])
        assert (await h.http.get("/outbox/parked")).status_code == 401
        h.http.headers["authorization"] = "yes"
        assert (await h.http.get("/outbox")).json().items() >= {"unsent": 4, "parked": 3}.items()
        (first,) = (await h.http.get("/outbox/parked?limit=1")).json()
        assert first["error"] == "Undeliverable: too large"
        second, _ = (await h.http.get(f"/outbox/parked?after={first['id']}")).json()
        failing.clear()
        assert (await h.http.delete(f"/outbox/parked/{first['id']}")).status_code == 204
        assert (await h.http.delete(f"/outbox/parked/{first['id']}")).status_code == 404
        assert (await h.http.put(f"/outbox/parked/{second['id']}/retry")).status_code == 204
        assert (await h.http.put("/outbox/parked/retry")).json() == {"retried": 1}
        assert (await h.http.get("/outbox")).json() == {"unsent": 0, "parked": 0, "oldest": None}
    assert shop.numbers == [2, 3, 4]


async def test_row_that_cannot_be_read_is_parked_and_the_relay_goes_on(open_shop):
    script, shop = open_shop(), open_shop()
    await script.commit(lambda outbox: [emit(outbox, 1), emit(outbox, 2, "b")])
    shop.sql("UPDATE zeebe_outbox SET payload = '{' WHERE aggregate = 'a'")
    async with shop.harness():
        assert ["cannot be read" in row.error for row in await shop.store.parked()] == [True]
    assert shop.numbers == [2]


async def test_long_queue_behind_a_parked_row_costs_nothing_and_then_leaves_in_order(open_shop, database):
    shop, failing, statements = open_shop(database), {0}, []
    refuse(shop, Undeliverable(), failing)
    async with shop.harness() as h:
        await shop.commit(lambda outbox: [emit(outbox, number) for number in range(1000)])
        assert shop.count("zeebe_outbox WHERE due_at IS NOT NULL") == 0
        failing.clear()
        sql_event.listen(shop.engine.sync_engine, "commit", statements.append)
        await shop.store.retry_all()
        await h.settle()
    assert shop.numbers == list(range(1000))
    assert len(statements) < 30


async def test_order_is_that_of_the_commits_where_both_change_one_record(open_shop):
    script, shop = open_shop("postgres async"), open_shop("postgres async")
    shop.sql("INSERT INTO note VALUES (1, 'new')")
    async with script.sessions() as first, script.sessions() as second:
        await first.execute(text("UPDATE note SET text = 'first'"))
        emit(script.store.outbox(second), 2)
        (await second.get(Note, 1)).text = "second"
        committing = asyncio.create_task(second.commit())
        await until(lambda: shop.count("pg_locks WHERE NOT granted"))
        emit(script.store.outbox(first), 1)
        await first.commit()
        await committing
    async with shop.harness():
        assert shop.numbers == [1, 2]


async def test_row_that_commits_after_a_later_one_was_sent_is_not_skipped(open_shop):
    shop = open_shop("postgres async")
    async with shop.harness() as h:
        shop.sql("SELECT setval('zeebe_outbox_id_seq', 100)")
        await shop.commit(lambda outbox: emit(outbox, 1))
        shop.sql("SELECT setval('zeebe_outbox_id_seq', 10)")
        await shop.commit(lambda outbox: emit(outbox, 2))
        await h.settle()
    assert shop.numbers == [1, 2]


@pytest.mark.parametrize("variant", ["postgres async", "postgres sync", "sqlite async"])
async def test_relays_share_the_work_in_order_and_never_send_an_aggregate_twice_at_once(open_shop, variant):
    options = {"zeebe": EMBEDDED, "poll_interval": 0.02, "backoff": Backoff(initial=0.001, factor=1)}
    shops, chance = [open_shop(variant, **options) for _ in range(3)], random.Random(7)
    under_way, overlaps, arrived = Counter(), [], defaultdict(list)

    async def on_publish(event):
        overlaps.extend([event] * under_way[event.aggregate])
        under_way[event.aggregate] += 1
        await asyncio.sleep(chance.random() / 1000)
        under_way[event.aggregate] -= 1
        if chance.random() < 0.05:
            raise ConnectionError
        arrived[event.aggregate].append(event.data["n"])

    written = defaultdict(list)

    def write(outbox):
        for _ in range(20):
            aggregate = str(int(chance.paretovariate(0.7)))
            written[aggregate].append(len(written[aggregate]))
            emit(outbox, written[aggregate][-1], aggregate)

    for shop in shops:
        shop.on_publish = on_publish
    async with running(shops[0].app), running(shops[1].app), running(shops[2].app):
        for turn in range(30):
            await shops[turn % 3].commit(write)
        await until(lambda: sum(len(shop.events) for shop in shops) >= 600, within=60)
    assert (arrived, overlaps) == (written, [])
    assert sum(bool(shop.events) for shop in shops) > 1
    assert shops[0].count("zeebe_outbox WHERE sent_at IS NULL") == 0


async def test_relay_that_was_overtaken_leaves_the_row_to_the_one_that_holds_it(open_shop, database):
    shop = open_shop(database)

    async def lose_the_claim(event):
        await asyncio.to_thread(shop.sql, "UPDATE zeebe_outbox SET claim = 'of another relay'")

    shop.on_publish = lose_the_claim
    async with shop.harness():
        await shop.commit(lambda outbox: emit(outbox, 1))
    assert shop.sql("SELECT claim FROM zeebe_outbox WHERE sent_at IS NULL") == ["of another relay"]


async def test_commit_wakes_the_relay(open_shop, variant):
    shop = open_shop(variant, zeebe=EMBEDDED, poll_interval=3600)
    async with running(shop.app):
        for number in range(1, 4):
            await shop.commit(lambda outbox: emit(outbox, 0))
            await until(lambda: len(shop.events) == number)  # noqa: B023


async def test_replica_without_a_relay_or_a_publisher_leaves_its_rows_to_others(open_shop):
    silent, engine_only, whole = open_shop(relay=False), open_shop(publisher=None), open_shop()
    async with silent.harness() as h:
        await silent.commit(lambda outbox: [emit(outbox, 1), outbox.start_process("order")])
        assert (h.instances("order"), silent.events) == ([], [])
    async with engine_only.harness():
        assert whole.sql("SELECT kind FROM zeebe_outbox WHERE failures = 0 AND sent_at IS NULL") == ["event"]
    async with whole.harness():
        assert whole.numbers == [1]


async def test_broker_that_hangs_holds_up_no_start_and_is_cut_off_within_the_lease(open_shop):
    shop, tried = open_shop(zeebe=EMBEDDED, lease=3, poll_interval=0.05, backoff=Backoff(initial=0.01)), set()

    async def hang_the_first_time(event):
        if event.id not in tried and len(tried) < 100:
            tried.add(event.id)
            await asyncio.Event().wait()

    shop.on_publish = hang_the_first_time
    async with running(shop.app):
        await shop.zeebe.client.deploy({"p.bpmn": process("p", user_task("wait"))})
        await shop.commit(lambda outbox: [emit(outbox, number, None) for number in range(150)])
        await shop.commit(lambda outbox: outbox.start_process("p"))
        await until(lambda: shop.count("zeebe_outbox WHERE sent_at IS NOT NULL"))
        assert shop.events == []
        await until(lambda: len(shop.events) == 150, within=30)


async def test_shutdown_records_what_was_sent_and_frees_the_rest_at_once(open_shop, variant):
    first, second = open_shop(variant, zeebe=EMBEDDED), open_shop(variant)
    sending = asyncio.Event()

    async def until_the_drain(event):
        sending.set()
        await until(lambda: first.zeebe.health().status == "draining")

    first.on_publish = until_the_drain
    async with running(first.app):
        await first.commit(lambda outbox: [emit(outbox, number) for number in (1, 2, 3)])
        await sending.wait()
    async with second.harness():
        assert (first.numbers, second.numbers) == ([1], [2, 3])


async def test_drain_that_runs_out_gives_the_row_back(open_shop):
    first, second = open_shop(zeebe=EMBEDDED | {"drain_timeout": 0.05}), open_shop()
    sending = asyncio.Event()

    async def hang(event):
        sending.set()
        await asyncio.Event().wait()

    first.on_publish = hang
    async with running(first.app):
        await first.commit(lambda outbox: emit(outbox, 1))
        await sending.wait()
    async with second.harness() as h:
        await h.advance(3)
    assert second.numbers == [1]


async def test_sent_rows_are_pruned_in_batches_and_unsent_ones_never(open_shop, database):
    shop, deleted = open_shop(database, outbox_retention=timedelta(days=1)), []
    refuse(shop, Undeliverable(), {0})

    def count_deleted(connection, cursor, statement, *_):
        if statement.startswith("DELETE") and cursor.rowcount:
            deleted.append(cursor.rowcount)

    sql_event.listen(shop.engine.sync_engine, "after_cursor_execute", count_deleted)
    async with shop.harness() as h:
        await shop.commit(lambda outbox: [emit(outbox, number, None) for number in range(1201)])
        await h.advance(timedelta(hours=23))
        assert deleted == []
        await h.advance(timedelta(hours=2))
        assert (deleted, shop.count("zeebe_outbox"), len(await shop.store.parked())) == ([500, 500, 200], 1, 1)


async def test_backlog_and_age_are_metrics(open_shop, database):
    reader = InMemoryMetricReader()
    shop = open_shop(database, zeebe={"meter_provider": MeterProvider([reader], shutdown_on_exit=False)})
    refuse(shop, Undeliverable(), {1})

    def gauges():
        (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
        return {each.name: each.data.data_points[0].value for each in scope.metrics if "outbox" in each.name}

    async with shop.harness() as h:
        await shop.commit(lambda outbox: [emit(outbox, 1), emit(outbox, 2), emit(outbox, 3, "b")])
        await h.advance(42)
        assert gauges() == {"zeebe.outbox.backlog": 2, "zeebe.outbox.parked": 1, "zeebe.outbox.age": 42}
        await shop.store.discard((await shop.store.parked())[0].id)
        await h.advance(10)
        assert set(gauges().values()) == {0}


async def test_trace_of_the_request_continues_in_the_process_and_the_event(open_shop):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    shop = open_shop(zeebe={"tracer_provider": provider})
    shop.zeebe.job("work")(lambda: None)
    async with shop.harness({"p.bpmn": process("p", service_task("work"))}) as h:
        with provider.get_tracer("app").start_as_current_span("request") as request:
            await shop.commit(lambda outbox: [outbox.start_process("p"), emit(outbox, 1)])
        await shop.commit(lambda outbox: outbox.emit({}, type="untraced"))
        await h.advance(5)
    spans = {span.name: span for span in exporter.get_finished_spans()}
    assert spans["start_process p"].parent.span_id == spans["emit counted"].parent.span_id == request.context.span_id
    assert spans["process work"].parent.span_id == spans["start_process p"].context.span_id
    assert f"{request.context.trace_id:032x}-{spans['emit counted'].context.span_id:016x}" in shop.events[0].traceparent
    assert spans["emit untraced"].parent is None
