"""Leases, sharing work, and the drain."""

import asyncio
import time
from collections import Counter

import pytest

from fastapi_zeebe import Backoff, Job, JobRouter
from tests.support.bpmn import parallel, service_task
from tests.support.running import until

pytestmark = pytest.mark.anyio


async def test_a_lease_is_renewed_while_the_handler_runs(site):
    runs = []

    @site.jobs.job("work", lease=1.5)
    async def work(job: Job):
        runs.append(job.key)
        await asyncio.sleep(3.2)

    await site.deploy()
    async with site.replica() as one, site.replica() as other:
        await site.ended(await site.start())
        activations = [zeebe.job_types()[0].counts.get("activated", 0) for zeebe in (one, other)]
    assert (len(runs), sum(activations)) == (1, 1)


async def test_a_result_that_comes_after_its_lease_still_counts(site):
    started, taken_over, cancelled = asyncio.Event(), asyncio.Event(), asyncio.Event()
    others = JobRouter()

    @site.jobs.job("work", lease=0.3, concurrency=1)
    async def stall():
        time.sleep(0.5)  # noqa: ASYNC251 - a stalled process renews nothing
        started.set()
        await taken_over.wait()
        return {"by": "first"}

    @others.job("work", lease=1.5)
    async def take_over():
        taken_over.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    await site.deploy()
    async with site.replica():
        key = await site.start()
        await started.wait()
        async with site.replica(others):
            await site.ended(key)
            await asyncio.wait_for(cancelled.wait(), 10)
    assert (await site.variables(key))["by"] == "first"


async def test_a_failure_that_comes_after_its_lease_does_not_hit_the_next_holder(site):
    started, taken_over = asyncio.Event(), asyncio.Event()
    others, runs = JobRouter(), []

    @site.jobs.job("work", lease=0.3, concurrency=1, backoff=Backoff(initial=0))
    async def stall():
        time.sleep(0.5)  # noqa: ASYNC251 - a stalled process renews nothing
        started.set()
        await taken_over.wait()
        raise RuntimeError

    @others.job("work")
    async def take_over(job: Job):
        runs.append(job.retries)
        taken_over.set()
        await until(lambda: first.job_types()[0].counts.get("leases_lost"))

    await site.deploy()
    async with site.replica() as first:
        key = await site.start()
        await started.wait()
        async with site.replica(others):
            await site.ended(key)
    assert runs == [3]


async def test_the_handler_of_a_cancelled_instance_is_cancelled(site):
    started, cancelled = asyncio.Event(), asyncio.Event()

    @site.jobs.job("work", lease=1)
    async def work():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    await site.deploy()
    async with site.replica():
        key = await site.start()
        await started.wait()
        await site.client.cancel_process(key)
        await asyncio.wait_for(cancelled.wait(), 10)


async def test_a_run_past_max_runtime_fails(site):
    @site.jobs.job("work", max_runtime=0.05, backoff=Backoff(initial=0))
    async def work():
        await asyncio.Event().wait()

    assert "max_runtime" in (await site.run_to_incident()).error_message


async def test_replicas_run_each_job_once_within_their_concurrency(site):
    runs, running, most = Counter(), 0, 0

    @site.jobs.job("work", concurrency=3)
    async def work(job: Job):
        nonlocal running, most
        runs[job.key] += 1
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.02)
        running -= 1
        return {"last": job.element_id}

    await site.deploy(parallel("all", *(service_task(f"b{n}", "work") for n in range(5))))
    keys = [await site.start() for _ in range(12)]
    async with site.replica(), site.replica():
        for key in keys:
            await site.ended(key)
    assert list(runs.values()) == [1] * 60
    assert 3 <= most <= 6


async def test_a_busy_type_does_not_hold_up_another(site):
    done = []

    @site.jobs.job("work", concurrency=1)
    async def work():
        await asyncio.sleep(0.2)
        done.append("work")

    @site.jobs.job("rare")
    async def rare():
        pass

    await site.deploy(parallel("all", *(service_task(f"b{n}", "work") for n in range(50))))
    await site.deploy(service_task("rare"), id="q")
    await site.start()
    async with site.replica():
        for _ in range(3):
            await site.client.start_process_and_wait("q")
        assert len(done) < 25


async def test_a_paused_type_takes_nothing_until_it_is_resumed(site):
    runs = []
    site.jobs.job("work")(lambda: runs.append(1))
    await site.deploy()
    async with site.replica() as zeebe:
        zeebe.pause("work")
        key = await site.start()
        await asyncio.sleep(0.5)
        assert not runs
        zeebe.resume("work")
        await site.ended(key)


async def test_a_drain_finishes_what_it_can_and_hands_back_the_rest(site):
    started, successors = [], JobRouter()

    @site.jobs.job("work")
    async def work(seconds: float):
        started.append(seconds)
        await asyncio.sleep(seconds)
        return {"by": "first"}

    @successors.job("work")
    async def finish(job: Job):
        return {"by": ["second", job.retries, job.failures]}

    await site.deploy()
    quick, slow = await site.start({"seconds": 0.3}), await site.start({"seconds": 600})
    async with site.replica(drain_timeout=1):
        await until(lambda: len(started) == 2)
    async with site.replica(successors):
        await site.ended(slow)  # Long before the lease of 60 s would end.
    assert (await site.variables(quick))["by"] == "first"
    assert (await site.variables(slow))["by"] == ["second", 3, 0]


async def test_jobs_that_open_polls_bring_during_a_drain_go_back(site):
    runs, keys = [], []
    for name in ("a", "b", "c"):
        site.jobs.job(name)(lambda: runs.append(1))

    async def start_while_draining(zeebe):
        await until(lambda: zeebe.health().status == "draining")
        keys.append(await site.start())

    await site.deploy(parallel("all", service_task("a"), service_task("b"), service_task("c")))
    async with site.replica(poll_wait=3) as zeebe:
        await asyncio.sleep(0.3)
        starting = asyncio.create_task(start_while_draining(zeebe))
    await starting
    assert not runs
    async with site.replica():
        await site.ended(keys[0])
    assert len(runs) == 3
