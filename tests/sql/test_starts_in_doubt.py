"""A start whose answer is lost is sent again only with evidence that it was not applied."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from fastapi_zeebe import Backoff
from tests.sql.cluster import PROBE, SEARCH, START, Cluster
from tests.sql.shop import MODELS, emit
from tests.support.gateway import REFUSALS, answer, lose_answer, reset, serving
from tests.support.running import running, until

pytestmark = pytest.mark.anyio

SETTLE = 0.2
FORBIDDEN = answer(403, {"title": "FORBIDDEN"})
DUPLICATE = answer(409, {"title": "ALREADY_EXISTS"})


@pytest.fixture
def connected(open_shop):
    @asynccontextmanager
    async def connect(database="sqlite async", **settings):
        async with serving() as door:
            options = {"settle": SETTLE, "poll_interval": 0.02, "backoff": Backoff(initial=0.02, factor=1)}
            shop, cluster = (
                open_shop(database, zeebe={"rest_address": door.address, **settings}, **options),
                Cluster(door),
            )
            async with running(shop.app):
                await shop.zeebe.client.deploy(MODELS)
                yield door, cluster, shop

    return connect


def start(outbox):
    return outbox.start_process("order", business_id="a")


async def in_doubt(shop):
    await until(lambda: "in doubt" in (shop.zeebe.health().reason or ""), within=30)
    (row,) = await shop.store.parked()
    assert row.in_doubt
    return row


async def resolved(shop):
    await until(lambda: shop.count("zeebe_outbox WHERE sent_at IS NULL") == 0, within=30)
    await until(lambda: shop.zeebe.health().status == "ok")
    assert await shop.store.parked() == []


async def more_searches(door, count=10):
    enough = len(door.seen(SEARCH)) + count
    await until(lambda: len(door.seen(SEARCH)) >= enough, within=30)


async def test_on_a_quiet_cluster_rows_share_one_probe_for_each_partition(connected):
    async with connected() as (_, cluster, shop):
        cluster.faults += ["lose request"]
        await shop.commit(start)
        await resolved(shop)
    assert cluster.started == [PROBE] * 3 + ["order"]


async def test_one_partition_that_lags_keeps_the_start_in_doubt_until_it_shows(connected, database):
    async with connected(database) as (door, cluster, shop):
        cluster.stall(1)
        cluster.faults += ["lose answer"]
        await shop.commit(lambda outbox: [start(outbox), emit(outbox, 1)])
        assert "does not show later instances" in (await in_doubt(shop)).error
        assert (await shop.store.retry_all(), (await shop.store.backlog()).parked) == (0, 1)
        await more_searches(door)
        assert shop.numbers == []
        cluster.catch_up()
        await resolved(shop)
    assert (cluster.started.count("order"), shop.numbers) == (1, [1])


async def test_start_in_doubt_goes_out_unattended_once_the_search_has_caught_up(connected, database):
    async with connected(database) as (_, cluster, shop):
        cluster.stall(3)
        cluster.faults += ["lose request"]
        await shop.commit(start)
        await in_doubt(shop)
        assert "order" not in cluster.started
        cluster.catch_up()
        await resolved(shop)
    assert cluster.started.count("order") == 1


async def test_instances_from_before_the_attempt_are_no_evidence(connected):
    async with connected() as (_, cluster, shop):
        await shop.commit(lambda outbox: [outbox.start_process("payment", {"orderId": "A"}) for _ in range(3)])
        await resolved(shop)
        cluster.stall(1, 2, 3)
        cluster.faults += ["lose answer"]
        await shop.commit(start)
        await in_doubt(shop)
    assert cluster.started.count("order") == 1


@pytest.mark.parametrize("fault", ["lose answer", "lose request"])
async def test_probe_is_no_evidence_for_a_process_that_the_client_may_not_read(connected, fault):
    async with connected() as (_, cluster, shop):
        cluster.unreadable.add("order")
        await shop.commit(lambda outbox: outbox.start_process("order"))
        await resolved(shop)
        cluster.faults += [fault]
        await shop.commit(start)
        await until(lambda: shop.count("zeebe_outbox WHERE error LIKE '%READ_PROCESS_INSTANCE%'"), within=30)
        await in_doubt(shop)
        cluster.unreadable.clear()
        await resolved(shop)
    assert cluster.started.count("order") == 2


async def test_partition_that_is_down_gives_no_evidence(connected):
    async with connected() as (_, cluster, shop):
        cluster.down.add(2)
        cluster.faults += ["lose request"]
        await shop.commit(start)
        assert "partition 2" in (await in_doubt(shop)).error
        cluster.down.clear()
        await resolved(shop)
    assert cluster.started.count("order") == 1


async def test_without_the_right_to_deploy_the_relay_s_own_starts_are_the_evidence(connected):
    async with connected() as (door, cluster, shop):
        door.inject("deployments", FORBIDDEN)
        cluster.faults += ["lose request"]
        await shop.commit(start)
        assert "cannot be deployed" in (await in_doubt(shop)).error
        await shop.commit(lambda outbox: [outbox.start_process("payment", {"orderId": "A"}) for _ in range(3)])
        await resolved(shop)
    assert cluster.started == ["payment"] * 3 + ["order"]


@pytest.mark.parametrize("refusal", [FORBIDDEN, REFUSALS["500"]], ids=["403", "500"])
async def test_retry_sends_a_start_that_cannot_be_searched_for(connected, database, refusal):
    async with connected(database, request_timeout=1) as (door, cluster, shop):
        door.inject(SEARCH, refusal)
        cluster.faults += ["lose request"]
        await shop.commit(start)
        row = await in_doubt(shop)
        assert "search fails" in row.error
        assert await shop.store.retry(row.id)
        await resolved(shop)
    assert cluster.started == ["order"]


async def test_retry_holds_though_a_relay_is_searching_for_the_row_just_then(connected, database):
    searching, retried = asyncio.Event(), asyncio.Event()

    async def refuse_after_the_retry(request):
        searching.set()
        await retried.wait()
        return await FORBIDDEN(request)

    async with connected(database) as (door, cluster, shop):
        door.inject(SEARCH, FORBIDDEN)
        cluster.faults += ["lose request"]
        await shop.commit(start)
        row = await in_doubt(shop)
        door.inject(SEARCH, refuse_after_the_retry)
        await searching.wait()
        assert await shop.store.retry(row.id)
        assert shop.count("zeebe_outbox WHERE claim IS NOT NULL") == 1
        retried.set()
        await resolved(shop)
    assert cluster.started == ["order"]


async def test_discarded_start_leaves_health_and_its_aggregate_goes_on(connected):
    async with connected() as (door, cluster, shop):
        door.inject(SEARCH, FORBIDDEN)
        cluster.faults += ["lose request"]
        await shop.commit(lambda outbox: [start(outbox), emit(outbox, 1)])
        assert await shop.store.discard((await in_doubt(shop)).id)
        await resolved(shop)
    assert (cluster.started, shop.numbers) == ([], [1])


async def test_conflict_for_its_business_id_means_that_a_start_in_doubt_was_applied(connected):
    async with connected() as (door, _, shop):
        door.inject(SEARCH, FORBIDDEN)
        door.inject(START, lose_answer)
        await shop.commit(start)
        row = await in_doubt(shop)
        door.inject(START, DUPLICATE)
        await shop.store.retry(row.id)
        await resolved(shop)
        await shop.commit(start)  # This one was never in doubt, so another instance has its business id.
        await until(lambda: shop.count("zeebe_outbox WHERE parked_at IS NOT NULL"))
        assert [row.in_doubt for row in await shop.store.parked()] == [False]


async def test_start_is_not_parked_while_the_whole_engine_is_away(connected):
    async with connected(request_timeout=0.2) as (door, _, shop):
        for call in START, SEARCH, "topology":
            door.inject(call, reset)
        await shop.commit(start)
        await until(lambda: shop.count("zeebe_outbox WHERE error = 'OutcomeUnknown' AND failures > 1"), within=30)
        asked = len(door.seen("topology"))
        await until(lambda: len(door.seen("topology")) > asked, within=30)
        failures = shop.sql("SELECT failures FROM zeebe_outbox")
        await until(lambda: shop.sql("SELECT failures FROM zeebe_outbox") > failures, within=30)
        assert await shop.store.parked() == []
        door.heal()
        await resolved(shop)
