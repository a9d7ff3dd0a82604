"""Together, `once` jobs leave more than half of the app's pool to routes and to their own second sessions."""

import asyncio

import pytest
from sqlalchemy import NullPool, text

from tests.support.bpmn import multi_instance, process, service_task
from tests.support.gateway import serving
from tests.support.running import running, until
from tests.support.stage import all_completed
from tests.support.streams import serving_grpc

pytestmark = pytest.mark.anyio


def declare(shop, *job_types, **options):
    for job_type in job_types:
        shop.zeebe.job(job_type, **options)(shop.store.once()(lambda: None))


def many(job_type, count=40):
    return process(f"many-{job_type}", service_task(job_type, loop=multi_instance(f"=for i in 1..{count} return i")))


def activated(shop):
    return [state.counts.get("activated", 0) for state in shop.zeebe.job_types()]


@pytest.mark.parametrize(
    ("engine", "settings", "options", "expected"),
    [
        ({}, {}, {}, 7),
        ({"pool_size": 4, "max_overflow": 0}, {}, {}, 1),
        ({"pool_size": 1, "max_overflow": 0}, {}, {}, 1),
        ({"max_overflow": -1}, {}, {}, 32),
        ({"pool_size": 0}, {}, {}, 32),
        ({"poolclass": NullPool}, {}, {}, 32),
        ({}, {}, {"concurrency": 32}, 32),
        ({}, {"concurrency": 12}, {}, 12),
    ],
    ids=str,
)
async def test_no_more_jobs_are_activated_than_the_pool_has_room_for(open_shop, engine, settings, options, expected):
    shop = open_shop("sqlite sync", engine=engine, zeebe=settings)
    declare(shop, "a", **options)
    async with shop.harness({"a.bpmn": many("a")}) as h:
        held = h.hold("a")
        await h.client.start_process("many-a")
        assert [len(held.jobs)] == activated(shop) == [shop.zeebe.job_types()[0].concurrency] == [expected]


async def test_types_share_the_room_and_idle_ones_keep_none_of_it(open_shop):
    shop, idle = open_shop("sqlite sync"), [f"idle-{number}" for number in range(10)]
    declare(shop, *idle, "a", "b")
    async with shop.harness({"a.bpmn": many("a"), "b.bpmn": many("b")}) as h:
        assert (await h.run_job("idle-9")).completed
        held_a, held_b = h.hold("a"), h.hold("b")
        first = await h.client.start_process("many-a")
        assert len(held_a.jobs) == 7
        second = await h.client.start_process("many-b")
        assert (len(held_a.jobs), held_b.jobs) == (7, [])
        assert activated(shop)[-2:] == [7, 1]  # The poll of "b" was open, and its one job waits.
        for _ in range(7):
            await h.release(held_a.jobs[0])
            assert len(held_a.jobs) + len(held_b.jobs) == 7
        assert len(held_b.jobs) >= 3
        await h.release("a")
        await h.release("b")
        h.instance(first).assert_completed()
        h.instance(second).assert_completed()


async def test_jobs_that_read_through_a_second_session_do_not_deadlock(open_shop):
    shop, in_use = open_shop("postgres async", engine={"pool_timeout": 5}, relay=False), []

    async def work():
        await asyncio.sleep(0.01)
        async with shop.sessions() as other:
            await other.execute(text("SELECT 1"))
            in_use.append(shop.connections_in_use)

    handler = shop.store.once()(work)
    for job_type in "ab":
        shop.zeebe.job(job_type)(handler)
    async with shop.harness({"a.bpmn": many("a"), "b.bpmn": many("b")}) as h:
        instances = await asyncio.gather(h.client.start_process("many-a"), h.client.start_process("many-b"))
        for instance in instances:
            h.instance(instance).assert_completed()
    assert (len(in_use), max(in_use) <= 14) == (80, True)


async def test_streamed_jobs_share_the_room_too(open_shop):
    async with serving() as door, serving_grpc(door.gateway) as relay:
        settings = {"rest_address": door.address, "grpc_address": relay.address, "poll_wait": 0.2, "streaming": True}
        shop, go_on = open_shop("postgres async", zeebe=settings, relay=False), asyncio.Event()
        in_handler, at_once = [], []

        async def work():
            in_handler.append(None)
            at_once.append(len(in_handler))
            await go_on.wait()
            in_handler.pop()

        handler = shop.store.once()(work)
        for job_type in "ab":
            shop.zeebe.job(job_type)(handler)
        async with running(shop.app):
            await until(lambda: all(map(door.gateway.streams.of_type, "ab")), 30)
            jobs = [door.engine.create_job(job_type) for job_type in "ab" * 20]
            await until(lambda: len(in_handler) >= 7, 30)
            assert sum(activated(shop)) <= 7 + 4  # Each type's open poll and open read may bring one more.
            go_on.set()
            await all_completed(jobs)
    assert (max(at_once), len(at_once), {job.retries for job in jobs}) == (7, 40, {3})
