"""Rules that take minutes with the default settings, and throughput over a slow network: both in virtual time."""

import asyncio
import time

import pytest

from fastapi_zeebe import Defer, Job, Retry, Zeebe
from fastapi_zeebe._model.errors import OutcomeUnknown
from tests.support.gateway import REFUSALS
from tests.support.network import behind, in_virtual_time
from tests.support.running import until
from tests.support.working import completed, record_runs


@in_virtual_time
async def test_result_that_is_cut_off_at_every_attempt_ends_in_an_incident():
    async def cut_completions(request):
        if request.kind == "completion":
            raise OutcomeUnknown("the call got no answer (WriteError)")
        return await request.apply()

    zeebe = Zeebe()
    runs = record_runs(zeebe)
    engine, app = behind(cut_completions, zeebe)
    job = engine.create_job("work")
    async with app:
        await asyncio.sleep(590)
        assert (job.state, zeebe.health().status) == ("ACTIVATED", "degraded")
        await asyncio.sleep(30)
    assert (runs, job.state) == ([job.key], "FAILED")
    assert "WriteError" in job.report.message


@pytest.mark.parametrize("lease", [60, 7200])
@pytest.mark.parametrize("name", ["500", "html", "no-leader"])
@in_virtual_time
async def test_result_outlasts_an_outage_of_an_hour(name, lease):
    back_at = time.monotonic() + 3600

    async def outage(request):
        away = runs and time.monotonic() < back_at
        return await (REFUSALS[name](request) if away else request.apply())

    zeebe = Zeebe(lease=lease)
    runs = record_runs(zeebe)
    engine, app = behind(outage, zeebe)
    job = engine.create_job("work")
    async with app:
        await asyncio.sleep(3000)
        assert zeebe._live.worker.busy() == 0  # The poller and the report both wait for the clock.
        await asyncio.sleep(630)
    assert (runs, job.state, job.retries) == ([job.key], "COMPLETED", 3)


@in_virtual_time
async def test_failure_after_a_second_delivery_gives_back_no_retry_that_another_holder_spent():
    async def busy_until_the_second_delivery(request):
        if request.kind == "failure" and job.deliveries == 1:
            engine.fail_job(job.key, retries=2)
            return await REFUSALS["backpressure"](request)
        return await request.apply()

    zeebe = Zeebe()

    @zeebe.job("work")
    async def work():
        raise Retry("no", after=3600)

    engine, app = behind(busy_until_the_second_delivery, zeebe)
    job = engine.create_job("work", retries=3)
    async with app:
        await asyncio.sleep(10)
    assert (job.state, job.retries) == ("BACKING_OFF", 1)


@in_virtual_time
async def test_deferral_is_not_sent_again_once_it_may_have_run_out():
    sent = []

    async def lose_deferrals(request):
        reply = await request.apply() if request.kind != "renewal" or not sent else None
        if request.kind == "renewal":
            sent.append(request.at)
            raise OutcomeUnknown("no answer")
        return reply

    zeebe = Zeebe(concurrency=1)

    @zeebe.job("work")
    async def work():
        zeebe.pause("work")
        return Defer(10)

    engine, app = behind(lose_deferrals, zeebe)
    engine.create_job("work")
    async with app:
        await asyncio.sleep(60)
    assert len(sent) > 1
    assert sent[-1] - sent[0] < 10


async def with_a_round_trip_of_20_ms(request):
    await asyncio.sleep(0.01)
    reply = await request.apply()
    await asyncio.sleep(0.01)
    return reply


@in_virtual_time
async def test_fetching_ahead_hides_the_round_trip():
    zeebe = Zeebe(concurrency=8)

    @zeebe.job("work")
    async def work():
        await asyncio.sleep(0.05)

    engine, app = behind(with_a_round_trip_of_20_ms, zeebe)
    jobs = [engine.create_job("work") for _ in range(800)]
    async with app:
        began = time.monotonic()
        await completed(*reversed(jobs))
        assert 800 * 0.05 / 8 / (time.monotonic() - began) > 0.9


@in_virtual_time
async def test_jobs_fetched_ahead_go_back_when_handlers_turn_slow():
    zeebe, runs = Zeebe(concurrency=4), []

    @zeebe.job("work")
    async def work(job: Job):
        runs.append(job.key)
        await asyncio.sleep(0.001 if len(runs) < 100 else 100)

    engine, app = behind(with_a_round_trip_of_20_ms, zeebe)
    jobs = [engine.create_job("work") for _ in range(200)]
    async with app:
        await until(lambda: len(runs) == 103 and zeebe.job_types()[0].waiting)
        await asyncio.sleep(2)
        assert sum(job.state == "ACTIVATED" for job in jobs) == 4
    assert {job.retries for job in jobs} == {3}


@in_virtual_time
async def test_failure_is_not_sent_in_the_last_second_of_a_lease():
    failures = []

    async def refuse_renewals(request):
        if request.kind == "failure":
            failures.append(request)
        return await (REFUSALS["no-leader"](request) if request.kind == "renewal" else request.apply())

    zeebe = Zeebe()

    @zeebe.job("work")
    async def work():
        if job.deliveries == 1:
            await asyncio.sleep(59.5)
            raise Retry("too late to arrive in time")

    engine, app = behind(refuse_renewals, zeebe)
    job = engine.create_job("work")
    async with app:
        await completed(job, within=70)
    assert not failures


@in_virtual_time
async def test_failure_that_was_not_applied_is_not_sent_again_to_the_next_delivery():
    async def expire_and_refuse(request):
        if request.kind != "failure" or job.deliveries > 1:
            return await request.apply()
        engine.expire_job(job.key)
        await asyncio.sleep(1)
        return await REFUSALS["no-leader"](request)

    zeebe = Zeebe()

    @zeebe.job("work")
    async def work():
        if job.deliveries == 1:
            raise Retry("only the first run fails")
        await asyncio.sleep(10)

    engine, app = behind(expire_and_refuse, zeebe)
    job = engine.create_job("work")
    async with app:
        await completed(job)
    assert (job.deliveries, job.retries) == (2, 3)
