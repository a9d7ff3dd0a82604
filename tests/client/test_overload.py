"""Backpressure, and fencing tokens."""

import asyncio

import pytest

from fastapi_zeebe import ConfigurationError, Conflict, Defer, EngineUnavailable, Job, Zeebe, ZeebeClient
from tests.client.engines import WORK, checked_engine
from tests.support.gateway import REFUSALS, answer, answer_after
from tests.support.running import app_with, running, until

pytestmark = pytest.mark.anyio

# Too long a wait for the caller, so that each use is one refusal.
PUSH_BACK = answer(503, {"title": "RESOURCE_EXHAUSTED"}, "application/problem+json", "retry-after: 60")


@pytest.fixture
async def door():
    async with checked_engine() as door:
        yield door


@pytest.fixture
def settings(door, transport):
    return {"rest_address": door.address, "transport": transport, "poll_wait": 0.1}


@pytest.fixture
async def client(settings):
    async with ZeebeClient(**settings) as client:
        await client.deploy({"order.bpmn": WORK})
        yield client


class Narrow:
    """An engine that works on so many calls at once, and pushes the others back."""

    def __init__(self, places):
        self.places, self.taken, self.peak, self.refused = places, 0, 0, 0

    async def __call__(self, request):
        if self.taken >= self.places:
            self.refused += 1
            return await REFUSALS["backpressure"](request)
        self.taken += 1
        self.peak = max(self.peak, self.taken)
        try:
            await asyncio.sleep(0.02)
            return await request.apply()
        finally:
            self.taken -= 1


async def push_back(door, client):
    door.inject("publication", PUSH_BACK, times=1)
    with pytest.raises(EngineUnavailable):
        await client.publish_message("any")


async def test_a_burst_is_fitted_to_what_the_engine_takes(door, client):
    door.inject("process-instances", engine := Narrow(8))
    await asyncio.gather(*(client.start_process("order") for _ in range(200)))
    assert len(door.engine.instances) == 200
    assert engine.refused < 300  # Four attempts of each, with no limit, would be refused about 700 times.


async def test_a_burst_does_not_take_a_connection_for_each_call(door, client):
    door.inject("broadcast", answer_after(release := asyncio.Event()))
    calls = asyncio.gather(*(client.broadcast_signal("go") for _ in range(400)))
    await until(lambda: len(door.seen("broadcast")) >= 256, within=15)
    await asyncio.sleep(0.1)
    at_once = len(door.seen("broadcast"))
    release.set()
    await calls
    assert (at_once, len(door.seen("broadcast"))) == (256, 400)


async def test_the_limit_grows_again(door, client):
    await push_back(door, client)
    door.inject("process-instances", engine := Narrow(1000))
    await asyncio.gather(*(client.start_process("order") for _ in range(60)))
    assert 3 < engine.peak < 15


async def test_every_job_is_worked_once_under_backpressure(door, settings):
    zeebe, runs = Zeebe(**settings), []

    @zeebe.job("work", concurrency=64)
    async def work(job: Job):
        runs.append(job.key)

    jobs = [door.engine.create_job("work") for _ in range(150)]
    door.inject("completion", engine := Narrow(8))
    async with running(app_with(zeebe)):
        await until(lambda: all(job.state == "COMPLETED" for job in jobs), within=60)
    assert sorted(runs) == sorted(str(job.key) for job in jobs)
    assert 0 < engine.refused < 200
    assert not door.seen("failure")


async def test_reports_go_before_starts_and_polls(door, settings):
    zeebe, release = Zeebe(**settings), asyncio.Event()
    jobs = [door.engine.create_job("elsewhere") for _ in range(3)]
    async with running(app_with(zeebe)):
        client = zeebe.client
        await client.deploy({"order.bpmn": WORK})
        door.inject("completion", answer(429, b"slow down", "text/plain"))  # A proxy's limit holds for reports too.
        with pytest.raises(EngineUnavailable):
            await client.complete_job(jobs[0].key)
        door.requests.clear()
        door.inject("completion", answer_after(release), times=1)
        calls = [asyncio.ensure_future(client.complete_job(jobs[0].key))]
        await until(lambda: door.seen("completion"))
        door.requests.clear()
        calls += [asyncio.ensure_future(client.start_process("order")) for _ in range(5)]
        calls += [asyncio.ensure_future(client.complete_job(job.key)) for job in jobs[1:]]
        await asyncio.sleep(0)

        @zeebe.job("other")
        async def other():
            pass

        await asyncio.sleep(0.1)
        assert not door.requests
        release.set()
        await asyncio.gather(*calls)
        await until(lambda: door.seen("activation"))
    # The starts were waiting first. Later calls are on several connections, and arrive in any order.
    assert next(request.kind for request in door.requests if request.kind != "activation") == "completion"


async def test_a_slow_call_holds_up_neither_polls_nor_reports(door, settings):
    zeebe, release = Zeebe(**settings), asyncio.Event()

    @zeebe.job("work")
    async def work():
        pass

    async with running(app_with(zeebe)):
        await push_back(door, zeebe.client)
        door.inject("broadcast", answer_after(release))
        slow = asyncio.ensure_future(zeebe.client.broadcast_signal("go"))
        await until(lambda: door.seen("broadcast"))
        door.requests.clear()
        await until(lambda: door.seen("activation"), within=3)
        job = door.engine.create_job("work")
        await until(lambda: job.state == "COMPLETED", within=3)
        release.set()
        await slow


async def test_cancelled_callers_leave_no_place_taken(door, client):
    await push_back(door, client)
    door.inject("broadcast", answer_after(asyncio.Event()))
    calls = [asyncio.ensure_future(client.broadcast_signal("go")) for _ in range(10)]
    await until(lambda: door.seen("broadcast"))
    for call in calls:
        call.cancel()
    await asyncio.wait(calls)
    await asyncio.wait_for(client.start_process("order"), 3)
    assert len(door.seen("broadcast")) == 1


async def test_with_fencing_only_the_latest_holder_can_report(door, settings):
    zeebe, held = Zeebe(**settings, fencing=True), []

    @zeebe.job("work")
    async def work(job: Job):
        held.append(job)
        return Defer(60 if held[1:] else 0.05)

    async with running(app_with(zeebe)):
        job = door.engine.create_job("work")
        await until(lambda: len(door.seen("renewal")) == 2)
        stale, latest = (each.lease_token for each in held)
        for token in (stale, None):
            with pytest.raises(Conflict):
                await zeebe.client.fail_job(job.key, retries=0, lease_token=token)
        await zeebe.client.update_job(job.key, lease=30, lease_token=latest)
        await zeebe.client.complete_job(job.key, lease_token=latest)
    assert job.state == "COMPLETED"


async def test_a_job_that_was_fenced_is_not_given_to_a_worker_without_fencing(door, settings):
    deliveries = []

    def app(fencing):
        zeebe = Zeebe(**settings, fencing=fencing)

        @zeebe.job("work")
        async def work():
            deliveries.append(fencing)
            return Defer(60)

        return app_with(zeebe)

    door.engine.create_job("work")
    async with running(app(True)):
        await until(lambda: door.seen("renewal"))
    door.engine.advance(61_000)
    door.requests.clear()
    async with running(app(False)):
        await until(lambda: len(door.seen("activation")) > 1)
    async with running(app(True)):
        await until(lambda: deliveries[1:])
    assert deliveries == [True, True]


async def test_fencing_on_an_older_gateway_fails_start_up():
    async with checked_engine("8.9.1") as door:
        with pytest.raises(ConfigurationError, match=r"fencing needs Camunda 8\.10"):
            async with running(app_with(Zeebe(rest_address=door.address, fencing=True))):
                pass
