"""What is particular to external tasks. What both engines share is in tests/behaviour."""

import asyncio
import json
import time
from collections import Counter

import pytest

from fastapi_zeebe import BpmnError, Conflict, Defer, Job, JobRouter
from fastapi_zeebe._client.http.pool import PoolTransport
from tests.behaviour.site import eventually, rows
from tests.support.bpmn import (
    boundary,
    call_activity,
    error,
    event_sub_process,
    exclusive,
    parallel,
    service_task,
    start_event,
    sub_process,
    task,
    when,
)
from tests.support.running import until

pytestmark = pytest.mark.anyio


@pytest.fixture
def wire(monkeypatch):
    """Watches the requests that really go to the engine."""

    class Wire:
        def __init__(self):
            self.fetches, self.statuses, self.waiting, self.most_waiting = [], Counter(), 0, 0

    wire, send = Wire(), PoolTransport.send

    async def watched(self, method, url, headers, body, timeout):
        verb, waits = url.rpartition("/")[2], False
        if verb == "fetchAndLock":
            wire.fetches.append(fetch := json.loads(body))
            waits = fetch["asyncResponseTimeout"] is not None
        wire.waiting += waits
        wire.most_waiting = max(wire.most_waiting, wire.waiting)
        try:
            response = await send(self, method, url, headers, body, timeout)
        finally:
            wire.waiting -= waits
        wire.statuses[verb, response.status] += 1
        return response

    monkeypatch.setattr(PoolTransport, "send", watched)
    return wire


async def test_many_topics_share_a_few_requests_and_each_answers_at_once(site, wire):
    for n in range(250):  # More than the engine's queue of waiting requests holds.
        site.jobs.job(f"t{n}")(lambda: None)
    await site.deploy(*(service_task(f"t{n}") for n in range(0, 250, 25)))
    async with site.replica(poll_wait=3):
        await until(lambda: wire.waiting)
        began = time.monotonic()
        await site.client.start_process_and_wait("p", timeout=30)
        assert time.monotonic() - began < 15, "no task waits for a poll to end"
        await until(lambda: len(wire.fetches[-1]["topics"]) == 250 and wire.waiting == 1, 20)
    assert wire.most_waiting <= 4
    assert {status for (verb, status) in wire.statuses if verb == "fetchAndLock"} == {200}


async def test_a_shared_request_locks_no_more_than_a_type_can_start(site):
    release, started = asyncio.Event(), []

    @site.jobs.job("work", concurrency=2)
    async def work():
        started.append(1)
        await release.wait()

    site.jobs.job("idle", concurrency=100)(lambda: None)
    await site.deploy(parallel("all", *(service_task(f"b{n}", "work") for n in range(20))))
    async with site.replica():
        key = await site.start()
        await until(lambda: len(started) == 2)
        assert (await site.rest.get("/external-task/count?locked=true")).json() == {"count": 2}
        release.set()
        await site.ended(key)


async def test_a_handler_that_is_replaced_while_its_poll_waits_loses_no_task(site, wire):
    successor = JobRouter()
    site.jobs.job("work")(lambda: {"by": "old"})
    successor.job("work")(lambda: {"by": "new"})
    await site.deploy()
    async with site.replica(poll_wait=2) as zeebe:
        await until(lambda: wire.waiting)
        zeebe.remove_job("work")
        zeebe.include_jobs(successor)
        assert (await site.client.start_process_and_wait("p")).variables == {"by": "new"}


async def test_use_priority_takes_the_most_urgent_first(site, monkeypatch):
    order = []

    @site.jobs.job("work", concurrency=1)
    async def work(urgency: int):
        order.append(urgency)

    await site.deploy(work={"taskPriority": "${urgency}"})
    keys = [await site.start({"urgency": urgency}) for urgency in (3, 9, 1, 7, 5, 8)]
    monkeypatch.setenv("ZEEBE_JOBS__WORK__USE_PRIORITY", "true")
    async with site.replica():
        for key in keys:
            await site.ended(key)
    assert order == [9, 8, 7, 5, 3, 1]


async def test_retries_start_from_the_setting(site):
    @site.jobs.job("work")
    async def work(job: Job):
        return {"retries": job.retries}

    assert await site.run(initial_retries=7) == {"retries": 7}


async def test_a_completion_that_clashes_is_sent_again_and_the_handler_is_not_rerun(site, wire):
    runs, together = Counter(), asyncio.Barrier(16)

    @site.jobs.job("work")
    async def work(job: Job):
        runs[job.key] += 1
        await together.wait()
        return {"last": job.element_id}

    await site.deploy(parallel("all", *(service_task(f"b{n}", "work") for n in range(16))))
    async with site.replica(), asyncio.timeout(60):
        while not wire.statuses["complete", 500]:
            await site.ended(await site.start())
    assert set(runs.values()) == {1}


async def test_a_fault_further_on_in_the_model_is_an_incident_without_values(site):
    site.jobs.job("work")(lambda: {"card": "4111"})
    for condition, expected in [
        ("${approved}", "needs the variable 'approved'"),
        ("${card.substring(9) == ''}", "log"),
    ]:
        gate = exclusive("ok", when(condition, task("a")), when("${false}", task("b")))
        message = (await site.run_to_incident({}, service_task("work"), gate)).error_message
        assert expected in message
        assert "4111" not in message


async def test_the_version_is_known_where_the_definitions_id_has_no_room_for_it(site):
    @site.jobs.job("work")
    async def work(job: Job):
        return {"version": job.process_version}

    await site.deploy(task("old"), id=(name := "a-process-with-a-name-that-is-rather-long"))
    await site.deploy(id=name)
    async with site.replica():
        instance = await site.client.start_process_and_wait(name)
    assert ":" not in instance.process_definition_key
    assert (instance.version, instance.variables) == (2, {"version": 2})


async def test_replicas_of_one_name_have_ids_of_their_own_and_fencing_keeps_them_apart(site):
    deliveries = asyncio.Queue()

    @site.jobs.job("work")
    async def work(job: Job):
        deliveries.put_nowait(job)
        return Defer(0.5)

    await site.deploy()
    key, jobs = await site.start(), []
    for _ in range(2):
        async with site.replica(worker_name="pod"):
            jobs.append(await deliveries.get())
    first, second = (job.lease_token for job in jobs)
    assert first != second
    assert first.startswith("pod-")
    async with site.replica(workers_enabled=False, fencing=True) as fenced:
        with pytest.raises(Conflict):
            await fenced.client.complete_job(jobs[0].key, lease_token=first)
        await fenced.client.complete_job(jobs[0].key, lease_token=second)
    await site.ended(key)


async def test_a_client_completes_a_task_that_nobody_has_fetched(site):
    await site.deploy()
    key = await site.start()
    [job] = await rows(site.client.search_jobs(type="work"))
    with pytest.raises(Conflict, match="no lease"):
        await site.client.update_job(job.key, lease=600)
    await site.client.complete_job(job.key)
    await site.ended(key)


async def test_a_task_of_a_suspended_instance_is_no_incident(site):
    runs = []

    @site.jobs.job("work", lease=1)
    async def work(job: Job):
        runs.append(job.retries)
        if len(runs) == 1:
            await site.rest.put(f"/process-instance/{job.process_instance_key}/suspended", json={"suspended": True})

    await site.deploy()
    async with site.replica() as zeebe:
        key = await site.start()
        await until(lambda: zeebe.job_types()[0].counts.get("leases_lost"))
        await site.rest.put(f"/process-instance/{key}/suspended", json={"suspended": False})
        await site.ended(key)
    assert runs == [3, 3]


def catch(code, id="on"):
    return [boundary(id, error(code), task(f"handle-{id}"))]


def handler(code, *row):
    return event_sub_process("handler", start_event("on", error(code)), *(row or [task("handle-on")]))


@pytest.mark.parametrize(
    ("row", "caught"),
    [
        ([service_task("work", boundaries=catch(None))], True),
        ([sub_process("s", sub_process("t", service_task("work")), boundaries=catch("X"))], True),
        ([service_task("work"), handler("X")], True),
        ([sub_process("s", service_task("work"), handler(None))], True),
        ([call_activity("call", "middle", boundaries=catch("X"))], True),
        ([call_activity("call", "child"), handler("X")], True),
        ([service_task("work")], False),
        ([service_task("work"), service_task("later", boundaries=catch("X"))], False),
        ([service_task("work"), sub_process("s", task("t"), handler("X"))], False),
        ([service_task("work"), handler("X", service_task("again", "work"))], False),
        ([call_activity("call", "child"), call_activity("later", "child", boundaries=catch("X"))], False),
    ],
)
async def test_a_bpmn_error_is_thrown_only_where_the_model_catches_it(site, row, caught):
    @site.jobs.job("work")
    async def work():
        raise BpmnError("X", variables={"why": "because"})

    await site.deploy(id="child")
    await site.deploy(call_activity("inner", "child"), id="middle")
    await site.deploy(*row)
    async with site.replica():
        key = await site.start()
        if caught:
            await site.ended(key)
            assert "handle-on" in await site.passed(key)
            assert (await site.variables(key))["why"] == "because"
        else:
            await site.incident(key)
            messages = [each.error_message for each in await eventually(lambda: rows(site.client.search_incidents()))]
            assert "the BPMN error 'X' has no catch event in the model" in messages
