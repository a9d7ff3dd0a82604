"""Each call, on each transport, against a gateway as strict as each version's."""

import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel

from fastapi_zeebe import (
    AdHocResult,
    BpmnError,
    ConfigurationError,
    Conflict,
    Defer,
    EngineRejected,
    InvalidVariables,
    Job,
    NotFound,
    OutcomeUnknown,
    Retry,
    Snooze,
    UserTask,
    UserTaskResult,
    Zeebe,
    ZeebeClient,
)
from tests.client.engines import WORK, checked_engine, only, rows
from tests.client.sdk_bodies import check_with_sdk
from tests.conformance import dmn
from tests.support import bpmn
from tests.support.gateway import lose_answer
from tests.support.running import app_with, running, until

pytestmark = pytest.mark.anyio

WAITING = bpmn.process("waiting", bpmn.catch_event("paid", bpmn.message("payment", "=orderId")))


class Order(BaseModel):
    order_id: str
    net_amount: Decimal


@pytest.fixture(params=["8.8.5", "8.9.1", "8.10.0"])
async def door(request):
    async with checked_engine(request.param) as door:
        yield door


@pytest.fixture
async def client(door, transport):
    async with ZeebeClient(rest_address=door.address, transport=transport) as client:
        await client.deploy({"order.bpmn": WORK, "waiting.bpmn": WAITING})
        yield client


async def state(client, instance):
    return (await only(client.search_process_instances(process_instance_key=instance.key))).state


async def variables(client, instance):
    return {each.name: each.value async for each in client.search_variables(process_instance_key=instance.key)}


async def job_of(client, instance):
    return (await only(client.search_jobs(process_instance_key=instance.key))).key


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("/v2/jobs/1/failure", b'{"retryBackoff": 1}'),
        ("/v2/jobs/1/completion", b'{"result": {"type": "userTask", "corrections": {"due_date": ""}}}'),
        ("/v2/jobs/activation", b'{"type": "a"}'),
        ("/v2/jobs/search", b'{"filter": {"processId": "a"}}'),
        ("/v2/process-instances", b'{"processDefinitionId": "a", "fetchVariable": []}'),
        ("/v2/jobs/1/fail", b"{}"),
    ],
)
def test_the_check_against_the_sdk_can_fail(target, body):
    with pytest.raises(AssertionError):
        check_with_sdk("POST", target, body)


async def test_topology(door, client):
    assert (await client.topology()).gateway_version == door.gateway.version


async def test_start_find_and_cancel(client):
    order = Order(order_id="Ä1", net_amount=Decimal("19.99"))
    instance = await client.start_process("order", order, business_id="Ä1", tags=["web"], start_id="première")
    assert (instance.process_id, instance.version, instance.business_id) == ("order", 1, "Ä1")
    assert (await variables(client, instance)).items() >= {"orderId": "Ä1", "netAmount": 19.99}.items()
    assert (await only(client.search_process_instances(business_id="Ä1"))).key == instance.key
    assert (await client.find_process("première"), await client.find_process("other")) == (instance.key, None)
    await client.cancel_process(instance.key)
    assert await state(client, instance) == "TERMINATED"
    with pytest.raises(NotFound):
        await client.cancel_process(instance.key)


async def test_a_start_whose_answer_is_lost_can_be_found(door, client):
    door.inject("process-instances", lose_answer)
    with pytest.raises(OutcomeUnknown) as caught:
        await client.start_process("order")
    assert await client.find_process(caught.value.start_id) == (await only(client.search_process_instances())).key


async def test_versions_and_deletion(client):
    changed = await client.deploy({"order.bpmn": bpmn.process("order", bpmn.service_task("other"))})
    assert [(each.process_id, each.version) for each in changed.processes] == [("order", 2)]
    assert (await client.start_process("order")).version == 2
    assert (await client.start_process("order", version=1)).version == 1
    [unused] = (await client.deploy({"unused.bpmn": bpmn.process("unused")})).processes
    await client.delete_resource(unused.key)
    with pytest.raises(NotFound):
        await client.start_process("unused")


async def test_start_and_wait(client):
    await client.deploy({"sum.bpmn": bpmn.process("sum", bpmn.script_task("add", "=a + 0.5", "netAmount"))})
    given = {"a": 1, "orderId": "A1"}
    assert (await client.start_process_and_wait("sum", given)).variables == given | {"netAmount": 1.5}
    result = await client.start_process_and_wait("sum", given, result_model=Order)
    assert result == Order(order_id="A1", net_amount=Decimal("1.5"))
    with pytest.raises(InvalidVariables, match="orderId"):
        await client.start_process_and_wait("sum", {"a": 1}, result_model=Order)
    with pytest.raises(OutcomeUnknown) as caught:
        await client.start_process_and_wait("order", timeout=timedelta(milliseconds=20))
    assert await client.find_process(caught.value.start_id)


async def test_messages(client):
    first = await client.publish_message("payment", "A1", {"paid": True}, message_id="m1")
    again = await client.publish_message("payment", "A1", message_id="m1")
    assert (first.duplicate, again.duplicate) == (False, True)
    early = await client.start_process("waiting", {"orderId": "A1"})
    assert (await state(client, early), (await variables(client, early))["paid"]) == ("COMPLETED", True)
    with pytest.raises(NotFound):
        await client.correlate_message("payment", "A2")
    late = await client.start_process("waiting", {"orderId": "A2"})
    assert (await client.correlate_message("payment", "A2")).process_instance_key == late.key


async def test_correlation_keys_are_sent_as_the_engine_reads_the_variable(client):
    region = Enum("Region", {"EU": "eu"}, type=str)
    for key in (7, uuid.uuid4(), region.EU):
        instance = await client.start_process("waiting", {"orderId": key})
        assert (await client.correlate_message("payment", key)).process_instance_key == instance.key
    for key in (None, True, {"orderId": 1}):
        with pytest.raises(TypeError, match="correlation key"):
            await client.publish_message("payment", key)


async def test_signals(client):
    await client.deploy({"s.bpmn": bpmn.process("s", bpmn.catch_event("go", bpmn.signal("go")))})
    instance = await client.start_process("s")
    await client.broadcast_signal("go", {"at": date(2027, 1, 2)})
    assert (await state(client, instance), (await variables(client, instance))["at"]) == ("COMPLETED", "2027-01-02")


async def test_set_variables(client):
    instance = await client.start_process("order")
    task = await only(client.search_element_instances(element_id="work"))
    await client.set_variables(task.key, {"wide": 1})
    await client.set_variables(task.key, {"narrow": 2}, local=True)
    scopes = {each.name: each.scope_key async for each in client.search_variables()}
    assert (scopes["wide"], scopes["narrow"]) == (instance.key, task.key)


async def test_decisions(client):
    clash = dmn.table("clash", ["x"], [["-", "1"], ["-", "2"]])
    await client.deploy({"d.dmn": dmn.decisions(dmn.literal("double", "{twice: x * 2}"), clash)})
    assert (await client.evaluate_decision("double", {"x": 21})).output == {"twice": 42}
    with pytest.raises(EngineRejected, match="decision 'clash' failed"):
        await client.evaluate_decision("clash", {"x": 1})


async def test_user_tasks(client):
    await client.deploy({"u.bpmn": bpmn.process("u", bpmn.user_task("review", assignee="kim"))})
    instance = await client.start_process("u")
    task = await only(client.search_user_tasks(assignee="kim"))
    await client.complete_user_task(task.key, {"approved": True}, action="approve")
    assert (await state(client, instance), (await variables(client, instance))["approved"]) == ("COMPLETED", True)


async def test_a_job_is_failed_resolved_and_completed(door, client):
    instance = await client.start_process("order")
    job = await job_of(client, instance)
    await client.fail_job(job, retries=0, message="x" * 20_000, backoff=1, variables={"tried": 1})
    with pytest.raises(Conflict):
        await client.complete_job(job)
    await client.resolve_incident((await only(client.search_incidents(state="ACTIVE"))).key, retries=2)
    assert door.engine.jobs[int(job)].retries == 2
    await client.update_job(job, retries=5)
    assert door.engine.jobs[int(job)].retries == 5
    await client.complete_job(job, {"done": True})
    assert await state(client, instance) == "COMPLETED"


async def test_an_incident_without_a_job_is_resolved(client):
    instance = await client.start_process("waiting")
    await client.set_variables(instance.key, {"orderId": "A1"})
    await client.resolve_incident((await only(client.search_incidents())).key)
    assert (await only(client.search_message_subscriptions(state="CREATED"))).correlation_key == "A1"


async def test_throw_error(client):
    task = bpmn.service_task("a", boundaries=[bpmn.boundary("no", bpmn.error("NO"), bpmn.end_event("declined"))])
    await client.deploy({"e.bpmn": bpmn.process("e", task)})
    await client.throw_error(await job_of(client, await client.start_process("e")), "NO", "why", {"reason": 1})
    assert await rows(client.search_element_instances(element_id="declined"))


async def test_a_tenant_sees_its_own(client):
    other = client.for_tenant("acme")
    with pytest.raises(NotFound):
        await other.start_process("waiting")
    assert (await other.deploy({"waiting.bpmn": WAITING})).tenant_id == "acme"
    ours, theirs = [await each.start_process("waiting", {"orderId": "A1"}) for each in (client, other)]
    await other.publish_message("payment", "A1")
    assert (await state(client, ours), await state(other, theirs)) == ("ACTIVE", "COMPLETED")
    assert (await only(other.search_process_instances())).tenant_id == "acme"
    assert len(await rows(other.search_process_instances(tenant_id=None))) == 2
    assert client.tenant_id == "<default>"


async def test_all_that_a_worker_sends(door, client, transport):
    zeebe = Zeebe(rest_address=door.address, transport=transport, poll_wait=0.1, fencing="8.10" in door.gateway.version)
    outcomes = [Snooze(0), Retry("again", after=0), Defer(0.01), BpmnError("NO", "why", {"reason": 1})]
    business_ids = []

    @zeebe.job("each", lease=0.3)
    async def each(job: Job, order_id: str):
        business_ids.append(job.business_id)
        if isinstance(outcome := outcomes.pop(0), Defer):
            await until(lambda: door.seen("renewal"))
            return outcome
        raise outcome

    @zeebe.job("plan")
    async def plan(planned: bool = False):
        return (
            AdHocResult(completed=True) if planned else AdHocResult([("step", {"a": 1})], variables={"planned": True})
        )

    answers = [UserTaskResult.deny("no"), UserTaskResult.correct(due_date=datetime.now(UTC), candidate_users=["kim"])]

    @zeebe.task_listener("check")
    async def check(task: UserTask):
        return answers.pop(0)

    declined = bpmn.boundary(
        "no",
        bpmn.error("NO"),
        bpmn.ad_hoc("free", bpmn.task("step"), type="plan"),
        bpmn.user_task("review", task_listeners=[("completing", "check")]),
        bpmn.end_event("end"),
    )
    await client.deploy({"all.bpmn": bpmn.process("all", bpmn.service_task("each", boundaries=[declined]))})
    async with running(app_with(zeebe)):
        instance = await client.start_process("all", {"orderId": "A1"}, business_id="B1")
        [task] = await until(lambda: door.engine.instances[int(instance.key)].user_tasks)
        with pytest.raises(Conflict):
            await client.complete_user_task(task.key)
        await client.complete_user_task(task.key)
    assert (await state(client, instance), business_ids) == ("COMPLETED", ["B1"] * 4)


async def test_files_and_patterns(client, tmp_path):
    for folder, name in [("a", "same.bpmn"), ("b", "same.bpmn"), ("c [1]", "Upper.BPMN")]:
        (tmp_path / folder).mkdir()
        model = bpmn.process(folder[0]).replace("\n", "\r\n")
        (tmp_path / folder / name).write_text(model, encoding="utf-8-sig")
    deployment = await client.deploy(f"{tmp_path}/**/*.bpmn", tmp_path / "c [1]" / "Upper.BPMN")
    assert sorted(each.resource_name for each in deployment.processes) == ["Upper.bpmn", "b-same.bpmn", "same.bpmn"]
    with pytest.raises(ConfigurationError, match=r"\*\.dmn"):
        await client.deploy(tmp_path / "*.dmn")
