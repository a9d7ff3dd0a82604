"""Something in front of the engine that refuses or delays some calls, with default settings and in virtual time."""

import asyncio

import pytest

from fastapi_zeebe import Defer, Retry, Zeebe
from tests.support.gateway import REFUSALS, answer
from tests.support.network import behind, in_virtual_time
from tests.support.running import until
from tests.support.working import completed, record_runs


def block_page(status):
    return answer(status, b"<h1>The request was rejected</h1>", "text/html")


FORBIDDEN = block_page(403)


@pytest.mark.parametrize("refusal", [FORBIDDEN, REFUSALS["html-404"], block_page(302), block_page(409)])
@in_virtual_time
async def test_results_that_are_blocked_become_incidents_and_others_go_on(refusal):
    async def firewall(request):
        return await (refusal(request) if len(request.content) > 8192 else request.apply())

    zeebe = Zeebe()

    @zeebe.job("work")
    async def work(size: int):
        return {"text": "x" * size}

    engine, app = behind(firewall, zeebe)
    blocked = [engine.create_job("work", {"size": 9000}) for _ in range(100)]
    async with app:
        await completed(engine.create_job("work", {"size": 1}), within=60)
        await until(lambda: all(job.state == "FAILED" for job in blocked), 60)
    assert {job.deliveries for job in blocked} == {1}
    assert all("the result was not accepted" in incident.message for incident in engine.incidents.values())


@in_virtual_time
async def test_a_failure_whose_message_is_blocked_still_spends_its_retry():
    async def firewall(request):
        return await (FORBIDDEN(request) if b"DROP TABLE" in request.content else request.apply())

    zeebe = Zeebe()

    @zeebe.job("work")
    async def work():
        raise Retry("DROP TABLE failed", after=1000)

    engine, app = behind(firewall, zeebe)
    job = engine.create_job("work")
    async with app:
        await until(lambda: job.retries == 2, 40)
    assert job.deliveries == 1


@in_virtual_time
async def test_a_result_outlasts_a_time_in_which_every_call_is_refused():
    refused = set()

    async def firewall(request):
        return await (FORBIDDEN(request) if request.kind in refused else request.apply())

    zeebe, gate = Zeebe(), asyncio.Event()
    runs = record_runs(zeebe, gate=gate)
    engine, app = behind(firewall, zeebe)
    job = engine.create_job("work")
    async with app:
        await until(lambda: runs)
        refused |= {"activation", "renewal", "completion"}
        gate.set()
        await asyncio.sleep(40)
        refused &= {"completion"}  # The time of the outage does not count against the result.
        await asyncio.sleep(10)
        refused.clear()
        await completed(job)
    assert (len(runs), job.retries) == (1, 3)


@pytest.mark.parametrize("delay", [3, 45, 100])
@in_virtual_time
async def test_a_renewal_that_lands_late_does_not_cut_a_deferral(delay):
    late = []

    async def apply_later(request):
        await asyncio.sleep(delay)
        await request.apply()

    async def slow_ingress(request):
        if request.kind == "renewal" and not late:
            late.append(asyncio.create_task(apply_later(request)))
            return 504, "text/html", b"<h1>Gateway Time-out</h1>"
        return await request.apply()

    zeebe = Zeebe()

    @zeebe.job("work")
    async def work():
        await asyncio.sleep(21)
        return Defer(within=1000)

    engine, app = behind(slow_ingress, zeebe)
    job = engine.create_job("work")
    async with app:
        await asyncio.sleep(1015)
        assert job.deliveries == 1
        await asyncio.sleep(10)
        assert job.deliveries == 2


@pytest.mark.parametrize("status", [200, 500, 503])
@in_virtual_time
async def test_a_failure_that_never_gets_a_clear_answer_does_not_run_for_ever(status):
    async def firewall(request):
        return await (block_page(status)(request) if b"DROP TABLE" in request.content else request.apply())

    zeebe = Zeebe()

    @zeebe.job("work")
    async def work():
        raise Retry("DROP TABLE failed")

    engine, app = behind(firewall, zeebe)
    job = engine.create_job("work", retries=2)
    async with app:
        await asyncio.sleep(600)
    assert (job.state, job.deliveries) == ("FAILED", 6)
