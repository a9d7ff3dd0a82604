"""What the engine gets for each way in which a handler can end."""

import asyncio
import time
from dataclasses import dataclass
from itertools import pairwise

import pytest
from fastapi import Depends, HTTPException
from pydantic import BaseModel

from fastapi_zeebe import Backoff, BpmnError, Defer, Incident, Job, NotFound, Retry, Snooze
from tests.behaviour.site import rows
from tests.support.bpmn import boundary, error, service_task, task

pytestmark = pytest.mark.anyio

AT_ONCE = Backoff(initial=0)


class Receipt(BaseModel):
    receipt_id: str


@dataclass
class Label:
    receipt_id: str


@pytest.mark.parametrize(
    ("returned", "options", "added"),
    [
        (None, {}, {}),
        ({"receipt_id": "R1"}, {}, {"receipt_id": "R1"}),
        (Receipt(receipt_id="R1"), {}, {"receiptId": "R1"}),
        (Label("R1"), {}, {"receiptId": "R1"}),
        ([1, {"a": None}], {"result": "lines"}, {"lines": [1, {"a": None}]}),
    ],
)
async def test_a_result_completes_with_exactly_its_variables(site, returned, options, added):
    @site.jobs.job("work", **options)
    async def work(order_id: str):
        return returned

    assert await site.run({"orderId": "A1"}) == {"orderId": "A1", **added}


async def test_a_bpmn_error_takes_the_error_path(site):
    @site.jobs.job("work")
    def work():
        raise BpmnError("DECLINED", "no funds", {"reason": "funds"})

    await site.deploy(service_task("work", boundaries=[boundary("on", error("DECLINED"), task("apologise"))]))
    async with site.replica():
        await site.ended(key := await site.start())
    assert "apologise" in await site.passed(key)
    assert (await site.variables(key))["reason"] == "funds"


async def test_a_bpmn_error_that_nothing_catches_is_an_incident(site):
    @site.jobs.job("work")
    async def work():
        raise BpmnError("DECLINED")

    incident = await site.run_to_incident({}, service_task("work", boundaries=[boundary("on", error("OTHER"))]))
    assert "DECLINED" in incident.error_message
    assert incident.element_id == "work"


@pytest.mark.parametrize(
    ("raised", "message"),
    [(Retry("the bank is away"), "the bank is away"), (KeyError("card 4111"), "KeyError"), (HTTPException(429), "429")],
)
async def test_a_handler_that_always_fails_gives_three_attempts_and_one_incident(site, raised, message):
    seen = []

    @site.jobs.job("work", backoff=AT_ONCE)
    async def work(job: Job):
        seen.append((job.retries, job.failures, job.idempotency_key))
        raise raised

    incident = await site.run_to_incident()
    assert [each[:2] for each in seen] == [(3, 0), (2, 1), (1, 2)]
    assert len({each[2] for each in seen}) == 1
    assert message in incident.error_message
    assert "4111" not in incident.error_message


async def test_the_back_off_grows_and_a_retry_may_name_its_own(site):
    times = []

    @site.jobs.job("work", backoff=Backoff(initial=0.2, factor=4))
    async def work(job: Job):
        times.append(time.monotonic())
        if job.failures < 2:
            raise RuntimeError

    @site.jobs.job("next", backoff=Backoff(initial=600))
    async def following(job: Job):
        assert job.failures == 3 - job.retries, "the count of the task before must not carry over"
        if not job.failures:
            raise Retry(after=0.1)

    assert await site.run({}, service_task("work"), service_task("next")) == {}
    first, second = (later - earlier for earlier, later in pairwise(times))
    assert first >= 0.15
    assert second >= 0.63


async def test_a_snooze_spends_no_retry(site):
    seen, times = [], []

    @site.jobs.job("work")
    async def work(job: Job):
        seen.append((job.retries, job.failures))
        times.append(time.monotonic())
        if len(seen) < 5:
            raise Snooze(0.5 if len(seen) == 1 else 0)

    await site.run()
    assert seen == [(3, 0)] * 5
    assert times[1] - times[0] >= 0.49


@pytest.mark.parametrize(
    ("amount", "ending", "message"),
    [
        (1, Incident("ask finance"), "ask finance"),
        (1, HTTPException(404), "HTTPException 404"),
        ("4111 1111", None, "variable 'amount' is not valid"),
        (1, {"total": float("nan")}, "variable 'total' cannot be sent"),
        (1, {"scan": [b"\xff"]}, "variable 'scan[]' cannot be sent"),
    ],
)
async def test_what_no_retry_would_mend_is_an_incident_at_once(site, amount, ending, message):
    deliveries, commits = [], []

    @site.jobs.middleware
    async def count(job, call_next):
        deliveries.append(job.key)
        return await call_next(job)

    async def transaction():
        yield
        commits.append(True)

    @site.jobs.job("work", backoff=AT_ONCE)
    async def work(amount: int, _=Depends(transaction)):
        if isinstance(ending, Exception):
            raise ending
        return ending

    incident = await site.run_to_incident({"amount": amount})
    assert message in incident.error_message
    assert "4111" not in incident.error_message
    assert (len(deliveries), commits) == (1, [])


async def test_a_resolved_incident_runs_again(site):
    @site.jobs.job("work")
    async def work(amount: int, job: Job):
        return {"doubled": 2 * amount, "retries": job.retries}

    incident = await site.run_to_incident({"amount": "nine"})
    await site.client.set_variables(key := incident.process_instance_key, {"amount": 9})
    await site.client.resolve_incident(incident.key, retries=2)
    async with site.replica():
        await site.ended(key)
    assert (await site.variables(key)).items() >= {"doubled": 18, "retries": 2}.items()


async def test_a_failed_commit_fails_the_job(site):
    async def transaction(job: Job):
        yield
        if not job.failures:
            raise ConnectionError

    @site.jobs.job("work", backoff=AT_ONCE)
    async def work(job: Job, _=Depends(transaction)):
        return {"attempt": job.failures + 1}

    assert await site.run() == {"attempt": 2}


@pytest.fixture
def deferred(site):
    keys = asyncio.Queue()

    @site.jobs.job("work", lease=1, concurrency=1)
    async def work(job: Job, within: float = 60):
        keys.put_nowait((job.key, job.retries))
        return Defer(within)

    return keys


async def test_another_replica_completes_a_deferred_job(site, deferred):
    await site.deploy()
    instances = [await site.start(), await site.start()]
    async with site.replica():
        keys = [(await deferred.get())[0] for _ in instances]  # Two, so the one slot was freed.
        await asyncio.sleep(1.4)
    assert deferred.empty(), "the deferral outlasts the lease"
    async with site.replica(workers_enabled=False) as other:
        for key in keys:
            await other.client.complete_job(key, {"paid": True})
        with pytest.raises(NotFound):
            await other.client.complete_job(keys[0])
    for instance in instances:
        await site.ended(instance)
        assert (await site.variables(instance))["paid"] is True


async def test_a_deferred_job_that_nobody_completes_is_delivered_again(site, deferred):
    await site.deploy()
    await site.start({"within": 0.3})
    async with site.replica():
        assert await deferred.get() == await deferred.get()


async def test_a_client_fails_a_deferred_job_or_throws_its_error(site, deferred):
    await site.deploy(service_task("work", boundaries=[boundary("on", error("LOST"), task("refund"))]))
    async with site.replica():
        thrown = await site.start()
        first, _ = await deferred.get()
        failed = await site.start()
        second, _ = await deferred.get()
    await site.client.throw_error(first, "LOST")
    await site.client.update_job(second, retries=7, lease=30)
    assert [job.retries for job in await rows(site.client.search_jobs(process_instance_key=failed))] == [7]
    await site.client.fail_job(second, retries=0, message="the carrier gave up")
    await site.ended(thrown)
    assert "refund" in await site.passed(thrown)
    assert (await site.incident(failed)).error_message == "the carrier gave up"
