"""Reading an instance's status, resolving incidents, and changing instances that run."""

from collections import Counter

import pytest
from pydantic import BaseModel

from fastapi_zeebe import Conflict, EngineRejected, Incident, JobRouter, NotFound
from tests.behaviour.site import eventually, rows
from tests.support.bpmn import boundary, call_activity, parallel, service_task, sub_process, timer, user_task

pytestmark = pytest.mark.anyio


class Order(BaseModel):
    order_id: str


async def waiting_at(site, key):
    return sorted((await site.client.get_process(key)).waiting_at)


async def fail_all(site, job_types, incidents):
    def fail():
        raise Incident("the bank is closed")

    jobs = JobRouter()
    for job_type in job_types:
        jobs.job(job_type)(fail)

    async def all_failed():
        return len(await rows(site.client.search_jobs(state="FAILED"))) == incidents

    async with site.replica(jobs):
        await eventually(all_failed)


async def test_status_of_a_running_and_an_ended_instance(site):
    inner = sub_process("checks", user_task("review", inputs={"local": "mine"}))
    await site.deploy(parallel("fork", inner, service_task("work")), parallel("join"))
    variables = {"orderId": "A1", "long": "é" * 20_000, "items": [{"n": 1}], "nothing": None}
    key = await site.start(variables, business_id="A1")
    status = await site.client.get_process(key)
    assert (status.key, status.process_id, status.version, status.business_id) == (key, "p", 1, "A1")
    assert (status.state, sorted(status.waiting_at), status.incidents) == ("ACTIVE", ["review", "work"], [])
    assert status.variables == variables
    assert (await site.client.get_process(key, model=Order)).variables == Order(order_id="A1")

    await site.client.cancel_process(key)
    status = await site.client.get_process(key)
    assert (status.state, status.waiting_at, status.variables) == ("TERMINATED", [], variables)
    assert status.start_date <= status.end_date
    with pytest.raises(NotFound):
        await site.client.get_process("123456789", wait=0)


async def test_status_has_the_incident_of_a_called_process(site):
    await site.deploy(service_task("pay"), id="child")
    await site.deploy(call_activity("call", "child"))
    key = await site.start()
    await fail_all(site, ["pay"], 1)
    status = await site.client.get_process(key)
    [incident] = status.incidents
    assert (status.has_incident, status.waiting_at) == (True, ["call"])
    assert (incident.process_id, incident.element_id) == ("child", "pay")
    assert "the bank is closed" in incident.error_message

    assert await site.client.resolve_incidents(job_type="pay") == 1
    assert (await site.client.get_process(key)).incidents == []


async def test_only_the_incidents_that_match_are_resolved(site):
    await site.deploy(parallel("fork", service_task("pay"), service_task("ship")), parallel("join"))
    keys = [await site.start() for _ in range(12)]
    await fail_all(site, ["pay", "ship"], 24)
    assert await site.client.resolve_incidents(job_type="pay", process_instance_key=keys[0]) == 1
    assert await site.client.resolve_incidents(job_type="pay", retries=4) == 11
    assert await site.client.resolve_incidents(job_type="pay") == 0
    assert Counter([job.retries async for job in site.client.search_jobs(type="pay")]) == {1: 1, 4: 11}
    assert {row.element_id async for row in site.client.search_incidents(state="ACTIVE")} == {"ship"}
    assert await site.client.resolve_incidents(process_id="p") == 12


async def test_migration_maps_what_is_named_and_the_rest_to_itself(site):
    def model(review, *boundaries):
        checks = sub_process("checks", user_task(review, boundaries=boundaries))
        return parallel("fork", checks, service_task("work")), parallel("join")

    await site.deploy(*model("review", boundary("late", timer("P1D"))))
    key = await site.start({"orderId": "A1"})
    await site.deploy(*model("second-review"), service_task("notify"))
    with pytest.raises(Conflict, match="review"):
        await site.client.migrate_process(key, version=2)
    with pytest.raises(NotFound, match="not deployed") as caught:
        await site.client.migrate_process(key, version=3, wait=0)
    assert caught.value.subject is None

    await site.client.migrate_process(key, version=2, mapping={"review": "second-review"})
    status = await site.client.get_process(key)
    assert (status.version, status.variables) == (2, {"orderId": "A1"})
    assert sorted(status.waiting_at) == ["second-review", "work"]

    await site.client.cancel_process(key)
    with pytest.raises(NotFound):
        await site.client.migrate_process(key, version=1, mapping={"second-review": "review"})


async def test_migration_of_a_waiting_join_to_another_process(site):
    row = parallel("fork", user_task("a"), user_task("b")), parallel("join")
    await site.deploy(*row)
    await site.deploy(*row, service_task("notify"), id="next")
    key = await site.start()
    await site.client.complete_user_task((await site.client.search_user_tasks(element_id="a").first()).key)
    await site.client.migrate_process(key, process_id="next", version=1)
    await site.client.complete_user_task((await site.client.search_user_tasks(element_id="b").first()).key)
    assert await waiting_at(site, key) == ["notify"]


async def test_modification_skips_and_repeats_steps(site):
    await site.deploy(user_task("review"), service_task("pay"))
    key = await site.start()
    await site.client.modify_process(key, activate=["pay"], terminate=["review"], variables={"skipped": True})
    status = await site.client.get_process(key)
    assert (status.waiting_at, status.variables) == (["pay"], {"skipped": True})

    first = await site.client.search_jobs(state="CREATED").first()
    await site.client.modify_process(key, activate="pay", terminate="pay")
    [second] = await rows(site.client.search_jobs(state="CREATED"))
    assert second.key != first.key
    with pytest.raises(EngineRejected, match="nowhere"):
        await site.client.modify_process(key, activate=["nowhere"])
    with pytest.raises(NotFound):
        await site.client.modify_process("123456789", activate=["pay"])


async def test_an_instance_can_begin_at_an_element(site):
    await site.deploy(user_task("review"), service_task("pay"))
    assert await waiting_at(site, await site.start(start_at="pay")) == ["pay"]
