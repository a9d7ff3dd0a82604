"""Long runs, second deliveries, hung handlers and replicas that are cut off."""

import asyncio
import threading
import time
from typing import Annotated

import pytest
from fastapi import Depends

from fastapi_zeebe import Backoff, BpmnError, Job, Retry
from tests.support.gateway import answer_after, serving
from tests.support.running import running, until
from tests.support.working import app_with_route, completed, counted, in_state, probes, record_runs

pytestmark = pytest.mark.anyio


def transaction(events):
    async def session():
        try:
            yield
        except Exception:
            events.append("rollback")
            raise
        events.append("commit")

    return Annotated[None, Depends(session)]


async def test_handler_outlasts_three_leases_beside_a_second_worker(door, make_zeebe):
    first, second, gate = make_zeebe(lease=3), make_zeebe(lease=3), asyncio.Event()
    runs, others = record_runs(first, gate=gate), record_runs(second)
    job = door.engine.create_job("work")
    async with running(app_with_route(first)):
        await until(lambda: runs)
        async with running(app_with_route(second)):
            await asyncio.sleep(9.1)
            gate.set()
            await completed(job)
    assert (runs, others, job.deliveries) == ([job.key], [], 1)


@pytest.mark.parametrize("fencing", [False, True])
async def test_running_job_that_is_delivered_again_does_not_run_twice(door, make_zeebe, fencing):
    zeebe, gate = make_zeebe(fencing=fencing), asyncio.Event()
    runs, job = record_runs(zeebe, gate=gate), door.engine.create_job("work")
    async with running(app_with_route(zeebe)):
        await until(lambda: runs)
        door.engine.expire_job(job.key)
        await counted(zeebe, "activated", 2)
        gate.set()
        await completed(job)
    assert runs == [job.key]


async def test_completion_with_a_token_that_was_replaced_on_its_way_goes_again(door, make_zeebe):
    async def after_a_second_delivery(request):
        door.engine.expire_job(job.key)
        await counted(zeebe, "activated", 2)
        return await request.apply()

    zeebe = make_zeebe(fencing=True)
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("completion", after_a_second_delivery, times=1)
    async with running(app_with_route(zeebe)):
        await completed(job)
    assert runs == [job.key]


async def test_delivery_that_crosses_a_late_completion_starts_no_run(door, make_zeebe):
    zeebe, gate, crossed = make_zeebe(lease=1.5), asyncio.Event(), asyncio.Event()
    runs, job = record_runs(zeebe, gate=gate), door.engine.create_job("work")

    async def hold_the_job_back(request):
        reply = await request.apply()
        if b"jobKey" in reply[2]:
            await crossed.wait()
        return reply

    door.inject("renewal", answer_after(crossed))
    async with running(app_with_route(zeebe)):
        await until(lambda: runs)
        door.inject("activation", hold_the_job_back)
        await until(lambda: job.deliveries == 2)
        gate.set()
        await counted(zeebe, "completed")
        crossed.set()
        await counted(zeebe, "activated", 2)
    assert runs == [job.key]


@pytest.mark.parametrize("ending", ["fails", "returns"])
async def test_replica_that_was_cut_off_does_not_harm_the_next_holder(door, make_zeebe, ending):
    async with serving(door.gateway) as other_door:
        cut_off, other = make_zeebe(lease=1, concurrency=1), make_zeebe(rest_address=other_door.address)
        gate, other_gate, runs = asyncio.Event(), asyncio.Event(), []
        other_runs = record_runs(other, gate=other_gate, concurrency=1)

        @cut_off.job("work")
        async def work(job: Job):
            runs.append(int(job.key))
            await gate.wait()
            if ending == "fails" and len(runs) == 1:
                raise Retry("too late")

        job = door.engine.create_job("work")
        async with running(app_with_route(cut_off)) as http:
            await until(lambda: runs)
            await door.shut()
            async with running(app_with_route(other)):
                await until(lambda: other_runs, 30)
                assert (await http.get("/ping")).status_code == 200
                await door.open()
                gate.set()
                await counted(cut_off, "leases_lost" if ending == "fails" else "completed")
                assert job.state == ("ACTIVATED" if ending == "fails" else "COMPLETED")
                await completed(later := door.engine.create_job("work"))
                other_gate.set()
                await completed(job)
    assert (runs, other_runs, job.retries) == ([job.key, later.key], [job.key], 3)
    assert not door.seen("failure")


async def test_async_handler_of_a_job_that_is_gone_is_cancelled(door, make_zeebe):
    zeebe, events = make_zeebe(lease=3), []

    @zeebe.job("work")
    async def work(_: transaction(events)):
        events.append("start")
        await asyncio.Event().wait()

    job = door.engine.create_job("work")
    async with running(app_with_route(zeebe)):
        await until(lambda: events)
        door.engine.cancel_instance(job.instance.key)
        await counted(zeebe, "leases_lost")
    assert events == ["start", "rollback"]
    assert not door.seen("failure") + door.seen("completion")


async def test_thread_of_a_job_that_is_gone_keeps_its_slot_and_dependencies(door, make_zeebe):
    zeebe, events, jobs, release = make_zeebe(lease=3), [], [], threading.Event()

    @zeebe.job("work")
    def work(job: Job, _: transaction(events)):
        jobs.append(job)
        release.wait(60)
        return {"dropped": True}

    job = door.engine.create_job("work")
    async with running(app_with_route(zeebe)):
        await until(lambda: jobs)
        door.engine.cancel_instance(job.instance.key)
        await until(lambda: jobs[0].cancelled)
        assert (events, zeebe.job_types()[0].running) == ([], 1)
        release.set()
        await counted(zeebe, "leases_lost")
    assert events == ["rollback"]
    assert not door.seen("completion")


async def test_hung_thread_is_abandoned_and_the_job_runs_again(door, make_zeebe):
    zeebe, events, release = make_zeebe(lease=3, max_runtime=1, backoff=Backoff(0)), [], threading.Event()

    @zeebe.job("work")
    def work(job: Job, _: transaction(events)):
        if not job.failures:
            release.wait(60)
        return {"failures": job.failures}

    job = door.engine.create_job("work")
    async with running(app_with_route(zeebe)) as http:
        await completed(job)
        assert (job.retries, job.report.variables) == (2, {"failures": 1})
        assert "abandoned" in door.seen("failure")[0].body["errorMessage"]
        assert (events, zeebe.job_types()[0].abandoned) == (["commit"], 1)
        assert await probes(http) == (200, 200, "ok")
        release.set()
        await until(lambda: zeebe.job_types()[0].abandoned == 0)
    assert (events, len(door.seen("completion")), len(door.seen("failure"))) == (["commit", "rollback"], 1, 1)


async def test_abandoned_runs_that_fill_the_slots_fail_liveness(door, make_zeebe):
    zeebe, release = make_zeebe(lease=1, max_runtime=0.1, concurrency=2), threading.Event()

    @zeebe.job("work")
    def work():
        release.wait(60)

    for _ in range(2):
        door.engine.create_job("work")
    async with running(app_with_route(zeebe)) as http:
        await in_state(zeebe, "failed")
        assert await probes(http) == (503, 503, "failed")
        assert (await http.get("/ping")).status_code == 200
        release.set()
        await in_state(zeebe, "ok")


class Unreadable(BpmnError):
    def __init__(self):
        Exception.__init__(self)


@pytest.mark.parametrize("raised", [asyncio.CancelledError, SystemExit, KeyboardInterrupt, GeneratorExit, Unreadable])
@pytest.mark.parametrize("kind", ["async", "def"])
async def test_handler_that_raises_no_ordinary_exception_only_fails_its_job(door, make_zeebe, raised, kind):
    zeebe, events = make_zeebe(backoff=Backoff(0)), []

    def blocking(job: Job, _: transaction(events)):
        if not job.failures:
            raise raised

    async def awaiting(job: Job, _: transaction(events)):
        blocking(job, None)

    zeebe.job("work")(blocking if kind == "def" else awaiting)
    job = door.engine.create_job("work")
    async with running(app_with_route(zeebe)) as http:
        await completed(job)
        assert await probes(http) == (200, 200, "ok")
    assert (events, job.retries) == (["rollback", "commit"], 2)


async def test_abandoned_run_takes_no_room_of_a_rate_limit(door, make_zeebe):
    zeebe, release = make_zeebe(lease=0.3, max_runtime=0.1), threading.Event()

    @zeebe.job("work", rate_limit="1/second")
    def work(hangs: bool = False):
        release.wait(60 * hangs)

    door.engine.create_job("work", {"hangs": True}, retries=1)
    async with running(app_with_route(zeebe)):
        try:
            await until(lambda: zeebe.job_types()[0].abandoned)
            await completed(door.engine.create_job("work"), within=10)
        finally:
            release.set()


async def test_abandoned_run_that_blocks_its_value_fails_liveness(door, make_zeebe):
    zeebe, release = make_zeebe(lease=0.3, max_runtime=0.1), threading.Event()

    @zeebe.job("work", serialize_by="account")
    def work(account: str):
        release.wait(60)

    door.engine.create_job("work", {"account": "a"}, retries=1)
    async with running(app_with_route(zeebe)):
        await in_state(zeebe, "failed")
        assert "blocks its value" in zeebe.health().reason
        release.set()
        await in_state(zeebe, "ok")


async def test_short_lease_works_though_the_engines_clock_is_behind(door, make_zeebe):
    zeebe = make_zeebe(lease=0.8, poll_wait=3)

    @zeebe.job("work")
    async def work():
        await asyncio.sleep(0.1)
        raise Retry(after=60)  # A failure is sent only while the lease holds.

    door.engine.runtime.clock.shift(-1000)
    async with running(app_with_route(zeebe)):
        await until(lambda: door.seen("activation"))
        await asyncio.sleep(1.2)
        job = door.engine.create_job("work")
        await until(lambda: job.report, within=10)
    assert job.retries == 2


async def test_max_runtime_counts_from_when_the_handler_begins(door, make_zeebe):
    zeebe = make_zeebe(max_runtime=1)

    @zeebe.job("work")
    async def work(blocks: bool):
        if blocks:
            time.sleep(1.2)  # noqa: ASYNC251
        else:
            await asyncio.sleep(0.05)

    _, second = (door.engine.create_job("work", {"blocks": each}) for each in (True, False))
    async with running(app_with_route(zeebe)):
        await until(lambda: second.report)
    assert second.state == "COMPLETED"
