"""Handlers that hold the event loop or the GIL."""

import asyncio
import itertools
import threading
import time

import anyio
import pytest
from fastapi import Depends

from fastapi_zeebe import Job, Zeebe
from tests.support.network import behind, in_virtual_time, no_fault
from tests.support.running import until
from tests.support.stage import Stage, all_completed
from tests.support.virtual_time import block
from tests.support.working import completed


async def over_a_network(request):
    await asyncio.sleep(0.002)
    reply = await request.apply()
    await asyncio.sleep(0.002)
    return reply


async def at_once():
    block(2.2)


async def after_an_await():
    await asyncio.sleep(0.1)
    block(2.2)


async def after_an_await_with_a_timeout():
    async with asyncio.timeout(5):
        await asyncio.sleep(0.1)
    block(2.2)


async def in_a_subtask():
    await asyncio.gather(at_once())


async def in_a_subtask_after_an_await():
    async with asyncio.TaskGroup() as group:
        group.create_task(after_an_await())


async def in_a_later_subtask():
    await asyncio.sleep(0.1)
    await asyncio.wait_for(at_once(), 5)


async def in_a_subtask_of_a_subtask():
    async with anyio.create_task_group() as group:
        group.start_soon(in_a_subtask_after_an_await)


BLOCKING = [
    at_once,
    after_an_await,
    after_an_await_with_a_timeout,
    in_a_subtask,
    in_a_subtask_after_an_await,
    in_a_later_subtask,
    in_a_subtask_of_a_subtask,
]


async def longest_stall(work):
    """The longest time for which a route would have had to wait, while `work` was awaited."""
    ticks = []

    async def tick():
        while True:
            ticks.append(time.monotonic())
            await asyncio.sleep(0.01)

    ticker = asyncio.create_task(tick())
    await work
    ticker.cancel()
    return max(later - earlier for earlier, later in itertools.pairwise(ticks))


@pytest.mark.parametrize("blocking", BLOCKING)
@in_virtual_time
async def test_blocking_handlers_neither_lose_leases_nor_hold_up_routes(blocking, caplog):
    zeebe, runs = Zeebe(), []

    @zeebe.job("work")
    async def calls_requests(job: Job):
        runs.append(job.key)
        await blocking()

    engine, app = behind(over_a_network, zeebe)
    jobs = [engine.create_job("work") for _ in range(64)]
    async with app:
        stall = await longest_stall(completed(*jobs, within=64 * 2.2 * 1.2))
        assert zeebe.job_types()[0].counts["leases_lost"] == 0
    assert stall < 2.3
    assert len(runs) == len(jobs)
    assert {job.retries for job in jobs} == {3}
    [warning] = [record.getMessage() for record in caplog.records if "blocked the event loop" in record.getMessage()]
    assert "calls_requests" in warning


@pytest.mark.parametrize("place", ["opening", "closing", "middleware", "exception handler"])
@in_virtual_time
async def test_code_around_the_handler_is_paced_too(place):
    zeebe = Zeebe()

    def block_in(here):
        block(2.2 if here == place else 0)

    async def dependency():
        await asyncio.sleep(0.1)
        block_in("opening")
        try:
            yield
        finally:
            block_in("closing")

    @zeebe.middleware
    async def middleware(job, call_next):
        block_in("middleware")
        return await call_next(job)

    @zeebe.exception_handler(KeyError)
    def notify(job, error):
        block_in("exception handler")
        return {}

    @zeebe.job("work", dependencies=[Depends(dependency)])
    async def work():
        raise KeyError

    engine, app = behind(over_a_network, zeebe)
    jobs = [engine.create_job("work") for _ in range(40)]
    async with app:
        assert await longest_stall(completed(*jobs, within=150)) < 2.3
    assert {job.deliveries for job in jobs} == {1}


@in_virtual_time
async def test_a_handler_that_begins_to_block_is_paced_from_then_on():
    zeebe = Zeebe()

    @zeebe.job("work")
    async def work(seconds: float):
        block(seconds)

    engine, app = behind(over_a_network, zeebe)
    async with app:
        await completed(*(engine.create_job("work", {"seconds": 0}) for _ in range(100)))
        slow = [engine.create_job("work", {"seconds": 2}) for _ in range(20)]
        assert await longest_stall(completed(*slow, within=60)) < 2.1
        await completed(*(engine.create_job("work", {"seconds": 0}) for _ in range(500)), within=1)


@in_virtual_time
async def test_a_timeout_that_is_really_over_still_fires_after_a_break():
    zeebe, timed_out = Zeebe(), []

    @zeebe.job("work")
    async def work():
        try:
            async with asyncio.timeout(3):
                await asyncio.sleep(0.1)
                block(2)
                await asyncio.sleep(1000)
        except TimeoutError:
            timed_out.append(True)

    engine, app = behind(no_fault, zeebe)
    async with app:
        await completed(*(engine.create_job("work") for _ in range(5)), within=20)
    assert len(timed_out) == 5


@in_virtual_time
async def test_an_anyio_timeout_that_ends_during_a_break_costs_no_retry():
    zeebe = Zeebe()

    @zeebe.job("work")
    async def work():
        with anyio.move_on_after(3):
            await asyncio.sleep(0.1)
            block(2)
            await asyncio.sleep(1000)

    engine, app = behind(no_fault, zeebe)
    jobs = [engine.create_job("work") for _ in range(5)]
    async with app:
        while any(job.state != "COMPLETED" and job.retries == 3 for job in jobs):
            block(0.01)  # Anyio repeats a cancellation at every turn of the loop, so virtual time would stand still.
            await asyncio.sleep(0)
    assert {job.retries for job in jobs} == {3}


@in_virtual_time
async def test_subtasks_come_from_the_apps_task_factory_and_may_be_cancelled_before_they_start():
    zeebe, loop, made = Zeebe(), asyncio.get_running_loop(), []

    def factory(loop, coroutine, **options):
        made.append(asyncio.Task(coroutine, loop=loop, **options))
        return made[-1]

    @zeebe.job("work")
    async def work():
        task = asyncio.create_task(at_once())
        task.cancel()
        await asyncio.wait([task])
        return {"seen": [task in made, task.cancelled(), "at_once" in repr(task)]}

    loop.set_task_factory(factory)
    engine, app = behind(no_fault, zeebe)
    async with app:
        await completed(job := engine.create_job("work"), within=1)
        assert loop.get_task_factory() is factory
    assert job.report.variables == {"seen": [True, True, True]}


@in_virtual_time
async def test_several_types_that_block_take_turns():
    zeebe, order = Zeebe(), []

    async def work(job: Job):
        order.append(job.type)
        block(1)

    engine, app = behind(over_a_network, zeebe)
    for job_type in "abc":
        zeebe.job(job_type)(work)
    jobs = [engine.create_job(job_type) for job_type in "abc" for _ in range(40)]
    async with app:
        assert await longest_stall(completed(*jobs, within=150)) < 3.1
    assert len(order) == len(jobs)
    assert set(order[10:20]) == set("abc")


@in_virtual_time
async def test_jobs_that_wait_for_their_turn_go_back_at_a_shutdown():
    zeebe, runs = Zeebe(), []

    @zeebe.job("work")
    async def work():
        runs.append(block(2))

    engine, app = behind(no_fault, zeebe)
    jobs = [engine.create_job("work") for _ in range(32)]
    async with app:
        await until(lambda: len(runs) == 3, within=30)
    assert sorted(job.state for job in jobs) == ["ACTIVATABLE"] * 29 + ["COMPLETED"] * 3
    assert {job.retries for job in jobs} == {3}


@pytest.mark.parametrize("hiccup_every", [10_000, 100])
@in_virtual_time
async def test_routes_that_saturate_the_loop_do_not_starve_quick_jobs(hiccup_every):
    zeebe, turns, runs = Zeebe(), 0, itertools.count(1)

    @zeebe.job("work")
    async def work():
        if next(runs) % hiccup_every == 0:
            block(0.03)  # A garbage collection, or the process was descheduled.
        await asyncio.sleep(0)

    async def busy_route():
        nonlocal turns
        while True:
            turns += 1
            block(0.05)
            await asyncio.sleep(0)

    engine, app = behind(no_fault, zeebe)
    async with app:
        route = asyncio.create_task(busy_route())
        await completed(*(engine.create_job("work") for _ in range(3200)), within=1000)
        route.cancel()
    assert turns < 100 * 7  # Each of the hundred batches takes a few turns of the loop, and not one for each job.


@pytest.mark.anyio
async def test_def_handlers_that_compute_take_turns():
    zeebe, stage, computing, most = Zeebe(), Stage(), set(), []

    @zeebe.job("work")
    def compute(job: Job):
        computing.add(job.key)
        ends_at = time.thread_time() + 0.05
        while time.thread_time() < ends_at:
            most.append(len(computing))
        computing.remove(job.key)

    jobs = stage.jobs("work", 24)
    async with stage.replica(zeebe):
        await all_completed(jobs, within=100)
    stage.gateway.close()
    assert max(most) <= 6  # One, unless the machine is so busy that a thread gets no CPU for a while.


@pytest.mark.anyio
async def test_def_handlers_that_wait_all_run_at_once():
    zeebe, stage, everyone = Zeebe(), Stage(), threading.Barrier(32)

    @zeebe.job("work")
    def wait():
        everyone.wait(20)

    jobs = stage.jobs("work", 32)
    async with stage.replica(zeebe):
        await all_completed(jobs)
    stage.gateway.close()
    assert {job.retries for job in jobs} == {3}
