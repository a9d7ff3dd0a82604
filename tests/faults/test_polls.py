"""Polling survives whatever the engine, or something in front of it, does."""

import asyncio
import json
from itertools import pairwise

import pytest

from fastapi_zeebe import EngineUnavailable, OutcomeUnknown, Zeebe
from tests.support.gateway import REFUSALS, answer, answer_late, lose_answer, never_answer
from tests.support.network import Network, in_virtual_time
from tests.support.running import app_with, running, until
from tests.support.stage import running_against
from tests.support.working import app_with_route, completed, in_state, probes, record_runs

pytestmark = pytest.mark.anyio

BAD_ANSWERS = REFUSALS | {
    "empty-body": answer(200),
    "wrong-shape": answer(200, [1, 2], "application/json"),
    "jobs-not-a-list": answer(200, {"jobs": 7}, "application/json"),
    "not-utf8": answer(500, b"\xff\xfe\x00", "text/plain"),
    "400": answer(400, {"title": "INVALID_ARGUMENT"}),
    "401": answer(401, {"title": "UNAUTHORIZED"}),
}


@pytest.mark.parametrize("name", BAD_ANSWERS)
async def test_work_resumes_after_bad_answers(door, make_zeebe, name):
    zeebe = make_zeebe()
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("activation", BAD_ANSWERS[name])
    async with running(app_with_route(zeebe)) as http:
        await until(lambda: len(door.seen("activation")) >= 2)
        assert await probes(http) == (200, 200, "degraded")
        assert (await http.get("/ping")).json() == "pong"
        door.heal()
        await completed(job)
        await in_state(zeebe, "ok")
    assert (runs, job.retries) == ([job.key], 3)


async def test_engine_goes_away_in_mid_poll(door, make_zeebe):
    zeebe, gate = make_zeebe(), asyncio.Event()
    runs, held = record_runs(zeebe, gate=gate), door.engine.create_job("work")
    async with running(app_with_route(zeebe)) as http:
        await until(lambda: runs and door.gateway.parked_polls)
        await door.shut()
        door.gateway.release_polls()
        gate.set()
        waiting = door.engine.create_job("work")
        await stays_degraded(zeebe, http, seconds=1)
        await door.open()
        await completed(held, waiting)
        await in_state(zeebe, "ok")
    assert (runs, held.retries, waiting.retries) == ([held.key, waiting.key], 3, 3)


@in_virtual_time
async def test_engine_goes_away_for_a_minute_with_default_times():
    zeebe, gate, away = Zeebe(), asyncio.Event(), False

    async def outage(request):
        if away:
            raise EngineUnavailable("the connection was refused")
        reply = await request.apply()
        if away:
            raise OutcomeUnknown("the connection was reset")
        return reply

    network, app = Network(outage), app_with(zeebe)

    @app.get("/ping")
    async def ping():  # Virtual time does not wait for a thread.
        return "pong"

    runs, held = record_runs(zeebe, gate=gate), network.engine.create_job("work")
    async with running_against(network, app) as http:
        await until(lambda: runs and network.gateway.parked_polls)
        away = True
        network.release_polls()
        gate.set()
        waiting = network.engine.create_job("work")
        await stays_degraded(zeebe, http, seconds=61)
        away = False
        await completed(held, waiting)
        await in_state(zeebe, "ok")
    assert (runs, held.retries, waiting.retries) == ([held.key, waiting.key], 3, 3)


async def stays_degraded(zeebe, http, seconds):
    await in_state(zeebe, "degraded")
    for _ in range(seconds * 2):
        assert await probes(http) == (200, 200, "degraded")
        assert (await http.get("/ping")).status_code == 200
        await asyncio.sleep(0.5)


async def test_poll_that_is_never_answered(door, make_zeebe):
    zeebe = make_zeebe(request_timeout=1)
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("activation", never_answer, times=1)
    async with running(app_with_route(zeebe)) as http:
        await until(lambda: door.seen("activation"))
        assert (await http.get("/ping")).status_code == 200
        await completed(job)
    assert runs == [job.key]


async def test_poll_answered_seconds_late_keeps_its_jobs(door, make_zeebe):
    zeebe = make_zeebe()
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("activation", answer_late(2), times=1)
    async with running(app_with_route(zeebe)):
        await completed(job)
    assert (runs, job.deliveries) == ([job.key], 1)


async def test_job_whose_lease_passed_on_the_way_is_not_started(door, make_zeebe):
    zeebe = make_zeebe(lease=1)
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("activation", answer_late(1.2), times=1)
    async with running(app_with_route(zeebe)):
        await completed(job)
    assert runs == [job.key]
    assert job.deliveries >= 2
    assert not door.seen("failure")


async def test_jobs_of_a_lost_answer_come_again(door, make_zeebe):
    zeebe = make_zeebe(lease=1)
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("activation", lose_answer, times=1)
    async with running(app_with_route(zeebe)):
        await completed(job)
    assert (runs, job.retries) == ([job.key], 3)


@pytest.mark.parametrize(
    "fault", [answer(200, {"jobs": []}, "application/json"), REFUSALS["500"]], ids=["empty", "500"]
)
async def test_hasty_answers_make_no_busy_loop(door, make_zeebe, fault):
    zeebe = make_zeebe(poll_wait=5)
    record_runs(zeebe)
    door.inject("activation", fault)
    async with running(app_with_route(zeebe)):
        await until(lambda: len(door.seen("activation")) >= 4)
    gaps = [later.at - earlier.at for earlier, later in pairwise(door.seen("activation"))]
    assert min(gaps) > 0.03
    assert gaps[2] > 0.15


async def test_retry_after_is_kept(door, make_zeebe):
    zeebe = make_zeebe()
    record_runs(zeebe)
    door.inject("activation", answer(429, b"", "text/plain", "retry-after: 1"), times=1)
    async with running(app_with_route(zeebe)):
        await until(lambda: len(door.seen("activation")) >= 2)
    first, second, *_ = door.seen("activation")
    assert second.at - first.at > 0.95


@pytest.mark.parametrize("damage", [{"jobKey": None}, {"retries": "3"}, {"variables": []}, {"deadline": "x"}, None])
async def test_malformed_job_spoils_only_itself(door, make_zeebe, damage):
    async def spoil_the_second(request):
        status, content_type, body = await request.apply()
        batch = json.loads(body)
        batch["jobs"][1] = damage and batch["jobs"][1] | damage
        return status, content_type, json.dumps(batch).encode()

    zeebe = make_zeebe()
    runs, (first, spoilt, last) = record_runs(zeebe), [door.engine.create_job("work") for _ in range(3)]
    door.inject("activation", spoil_the_second, times=1)
    async with running(app_with_route(zeebe)):
        await completed(first, last)
        if spoilt.state == "ACTIVATED" and spoilt.key not in runs:
            door.engine.expire_job(spoilt.key)
        await completed(spoilt)
    assert sorted(runs) == [first.key, spoilt.key, last.key]


async def test_one_type_s_failing_polls_hold_up_no_other(door, make_zeebe):
    stuck = asyncio.Event()

    async def hang_one_type(request):
        if request.body["type"] == "stuck":
            await stuck.wait()
        return await request.apply()

    zeebe = make_zeebe()
    record_runs(zeebe, "stuck")
    record_runs(zeebe)
    door.inject("activation", hang_one_type)
    async with running(app_with_route(zeebe)):
        await completed(*(door.engine.create_job("work") for _ in range(100)))
        stuck.set()


async def test_open_polls_leave_connections_for_reports_and_routes(door, make_zeebe):
    zeebe = make_zeebe(poll_wait=60)
    for number in range(120):
        record_runs(zeebe, f"work-{number}")
    async with running(app_with_route(zeebe)):
        await until(lambda: door.gateway.parked_polls == 120, 30)
        await completed(door.engine.create_job("work-7"))
        assert (await zeebe.client.topology()).gateway_version
        door.gateway.close()


async def test_cancellation_that_leaks_from_the_app_does_not_end_polling(door, make_zeebe):
    asked = []

    async def enabled():
        asked.append(True)
        if len(asked) == 1:
            raise asyncio.CancelledError
        return True

    zeebe = make_zeebe()
    record_runs(zeebe, enabled=enabled)
    async with running(app_with_route(zeebe)):
        await completed(door.engine.create_job("work"))
        assert zeebe.health().live
