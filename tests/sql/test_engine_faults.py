"""The relay against an engine on real sockets that loses answers, refuses, and searches late."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import pytest

from fastapi_zeebe import Backoff
from tests.sql.cluster import NOTHING_FOUND, SEARCH, START
from tests.sql.shop import MODELS, emit
from tests.support.gateway import REFUSALS, answer, lose_answer, never_answer, reset, serving
from tests.support.running import running, until

pytestmark = pytest.mark.anyio

SETTLE = 0.2


@pytest.fixture
def connected(open_shop):
    @asynccontextmanager
    async def connect(database="sqlite async", **options):
        async with serving() as door:
            options = {"settle": SETTLE, "poll_interval": 0.02, "backoff": Backoff(initial=0.02, factor=1)} | options
            shop = open_shop(database, zeebe={"rest_address": door.address}, **options)
            async with running(shop.app):
                await shop.zeebe.client.deploy(MODELS)
                yield door, shop

    return connect


async def all_sent(shop):
    await until(lambda: shop.count("zeebe_outbox WHERE sent_at IS NULL") == 0, within=30)


def orders_started(door):
    return [request for request in door.seen(START) if request.body["processDefinitionId"] == "order"]


def start(outbox):
    return outbox.start_process("order", business_id="a")


async def test_attempt_is_committed_before_the_start_is_sent(connected, database):
    async with connected(database) as (door, shop):
        seen = []

        async def look(request):
            seen.append(shop.count("zeebe_outbox WHERE in_doubt_until IS NOT NULL"))
            return await request.apply()

        door.inject(START, look)
        await shop.commit(start)
        await all_sent(shop)
    assert seen == [1]


async def test_start_whose_answer_is_lost_is_found_and_not_sent_again_though_the_search_lags(connected, database):
    async with connected(database, settle=60) as (door, shop):
        door.inject(START, lose_answer)
        door.inject(SEARCH, NOTHING_FOUND, times=5)
        await shop.commit(lambda outbox: [start(outbox), emit(outbox, 1)])
        await all_sent(shop)
    assert (len(door.seen(START)), len(door.seen(SEARCH)), len(door.engine.instances), shop.numbers) == (1, 6, 1, [1])


@pytest.mark.parametrize("fault", [reset, REFUSALS["500"]], ids=["reset", "500"])
async def test_start_that_never_arrived_is_sent_again_once_a_settled_search_finds_nothing(connected, fault):
    async with connected() as (door, shop):
        door.inject(START, fault, times=1)
        await shop.commit(start)
        await all_sent(shop)
    first, second = orders_started(door)
    assert first.at + SETTLE <= door.seen(SEARCH)[-1].at <= second.at
    assert [instance.process_id for instance in door.engine.instances.values()].count("order") == 1


@pytest.mark.parametrize("status", [400, 403, 404, 429])
async def test_search_that_fails_proves_nothing(connected, status):
    async with connected(settle=0.05) as (door, shop):
        door.inject(START, lose_answer)
        door.inject(SEARCH, answer(status, {"title": "NO"}), times=8)
        await shop.commit(start)
        await all_sent(shop)
    assert len(door.engine.instances) == 1


async def test_start_that_hangs_is_cut_off_and_in_doubt(connected):
    async with connected(lease=1) as (door, shop):
        door.inject(START, never_answer, times=1)
        await shop.commit(start)
        await all_sent(shop)
    first, second = orders_started(door)
    assert second.at - first.at >= SETTLE
    assert door.seen(SEARCH)


@pytest.mark.parametrize(
    "fault", [REFUSALS["backpressure"], answer(401, {"title": "UNAUTHORIZED"})], ids=["503", "401"]
)
async def test_start_that_was_surely_not_applied_needs_no_search_and_is_not_parked(connected, fault):
    async with connected(settle=60) as (door, shop):
        door.inject(START, fault, times=5)
        await shop.commit(start)
        await all_sent(shop)
    assert (len(door.engine.instances), door.seen(SEARCH)) == (1, [])


@pytest.mark.parametrize(
    "fault",
    [answer(405, b"<h1>Not Allowed</h1>", "text/html"), answer(400, {"detail": "blocked"}, "application/json")],
    ids=["html", "json"],
)
async def test_refusal_of_a_proxy_parks_nothing_and_shows_in_health_while_it_lasts(connected, fault):
    async with connected() as (door, shop):
        door.inject(START, fault)
        door.inject("publication", fault)
        await shop.commit(lambda outbox: [start(outbox), outbox.publish_message("paid", "A")])
        await until(lambda: "keeps failing to send" in (shop.zeebe.health().reason or ""), within=30)
        assert await shop.store.parked() == []
        door.heal()
        await all_sent(shop)
        await until(lambda: shop.zeebe.health().status == "ok")


async def test_rows_wait_while_the_engine_is_away(connected):
    async with connected() as (door, shop):
        await door.shut()
        await shop.commit(start)
        await until(lambda: shop.count("zeebe_outbox WHERE failures > 0"))
        await door.open()
        await all_sent(shop)
    assert len(door.engine.instances) == 1


async def test_message_is_sent_again_with_the_same_id(connected):
    async with connected() as (door, shop):
        door.inject("publication", lose_answer, times=5)
        message_id = await shop.commit(lambda outbox: outbox.publish_message("paid", "A"))
        await all_sent(shop)
        first, second = [await shop.zeebe.client.start_process("payment", {"orderId": "A"}) for _ in range(2)]
    assert [json.loads(each.content)["messageId"] for each in door.seen("publication")] == [message_id] * 6
    assert [door.engine.instances[int(each.key)].state for each in (first, second)] == ["COMPLETED", "ACTIVE"]


async def test_engine_that_keeps_no_messages_gets_one_again_until_its_time_is_over(connected):
    nobody_waits = answer(404, {"title": "NOT_FOUND"})
    async with connected() as (door, shop):
        door.inject("publication", nobody_waits, times=3)
        await shop.commit(lambda outbox: outbox.publish_message("paid", "A"))
        await all_sent(shop)
        door.inject("publication", nobody_waits)
        began = time.monotonic()
        await shop.commit(lambda outbox: outbox.publish_message("paid", "B", time_to_live=0.3))
        await until(lambda: shop.count("zeebe_outbox WHERE parked_at IS NOT NULL"))
        assert time.monotonic() - began >= 0.3
        assert [row.aggregate for row in await shop.store.parked()] == ["B"]


@pytest.mark.parametrize("flavour", ["async", "sync"])
async def test_relay_waits_for_its_database_and_loses_and_repeats_nothing(open_shop, postgres, flavour, caplog):
    options = {"zeebe": {"rest_address": "embedded"}, "poll_interval": 0.05}
    shop, late = open_shop(f"postgres {flavour}", **options), open_shop(f"postgres {flavour}", **options)
    sending, gone = asyncio.Event(), asyncio.Event()

    async def until_it_is_gone(event):
        sending.set()
        await gone.wait()

    shop.on_publish = until_it_is_gone
    async with running(shop.app) as http:
        await shop.commit(lambda outbox: [emit(outbox, number) for number in range(150)])
        await sending.wait()
        try:
            await asyncio.to_thread(postgres.stop)
            gone.set()
            await until(lambda: shop.zeebe.health().status == "degraded")
            assert (await http.get("/health/ready")).status_code == 200
            async with running(late.app):
                assert late.zeebe.health().reason == "the outbox's database cannot be used"
        finally:
            await asyncio.to_thread(postgres.start)
        shop.viewer.dispose()
        await all_sent(shop)
        await until(lambda: shop.zeebe.health().status == "ok")
    assert shop.numbers == list(range(150))
    assert str(postgres.port) not in "".join(each.getMessage() for each in caplog.records if "zeebe" in each.name)
