"""What the client's reading and operating calls cost beside Camunda's SDK: `python -m benchmarks client_calls`.

Both clients run in this process, in turns, against the embedded engine in another. A figure is this process's CPU time
for one call, in every thread. Where one call of ours takes several of the SDK's, the SDK makes the fewest that give the
same answer. Ours has default settings. The SDK has its logging and its back-pressure control off.
"""

# Each case is measured before its generator goes on, so a closure over a loop variable is safe here.
# ruff: noqa: B023

import io
import itertools
import json
import sys
import time
from datetime import UTC, datetime

import uvloop
from camunda_orchestration_sdk import CamundaAsyncClient, models
from camunda_orchestration_sdk.runtime.logging import NullLogger
from camunda_orchestration_sdk.types import File

from benchmarks.processes import Child, free_port
from benchmarks.report import Figures, row, target
from fastapi_zeebe import ZeebeClient
from tests.support.bpmn import conditional, parallel, process, service_task, start_event, user_task, xml

ROUNDS = 5
DUE = datetime(2030, 1, 1, tzinfo=UTC)
VARIABLES = {"3 variables": {"a": 1, "b": "two", "c": [3]}, "500 variables": {f"v{n}": {"n": n} for n in range(500)}}


def case(name, ours, theirs, calls=40, prepare=None):
    """`prepare` runs before each turn, and is not counted."""
    return name, ours, theirs, calls, prepare


def with_form(node, form_id):
    node.extensions.append(xml("zeebe:formDefinition", formId=form_id))
    return node


async def first_task(client, process_id, variables=None):
    instance = await client.start_process(process_id, variables)
    return await client.search_user_tasks(process_instance_key=instance.key).first()


async def inbox_cases(client, sdk):
    await client.deploy({"inbox.bpmn": process("inbox", user_task("review", groups="sales"))})
    for _ in range(1000):
        await client.start_process("inbox")
    tasks = client.search_user_tasks(candidate_group="sales", state="CREATED", sort="-priority")
    query = {
        "filter": {"candidateGroup": "sales", "state": "CREATED"},
        "sort": [{"field": "priority", "order": "DESC"}],
    }

    def sdk_page(limit):
        return sdk.search_user_tasks(data=models.UserTaskSearchQuery.from_dict(query | {"page": {"limit": limit}}))

    yield case("first", tasks.first, lambda: sdk_page(1))
    yield case("page, 20 tasks", lambda: tasks.page(20), lambda: sdk_page(20), 20)
    yield case("page, 1,000 tasks", lambda: tasks.page(1000), lambda: sdk_page(1000), 2)
    key = (await tasks.first()).key
    claim = {"assignee": "kim", "allowOverride": False}
    yield case("get_user_task", lambda: client.get_user_task(key), lambda: sdk.get_user_task(key))
    yield case(
        "assign_user_task",
        lambda: client.assign_user_task(key, "kim"),
        lambda: sdk.assign_user_task(key, data=models.UserTaskAssignmentRequest.from_dict(claim)),
    )
    yield case("unassign_user_task", lambda: client.unassign_user_task(key), lambda: sdk.unassign_user_task(key))
    for count in (3, 500):
        users = [f"user-{number}" for number in range(count)]
        changes = {"due_date": DUE, "candidate_users": users}
        yield case(
            f"update_user_task, {count} candidates",
            lambda: client.update_user_task(key, **changes),
            lambda: sdk.update_user_task(key, data=models.UserTaskUpdateRequest(changeset=models.Changeset(**changes))),
        )
    yield case("request", lambda: client.request("GET", "/license"), sdk.get_license)


async def form_cases(client, sdk):
    async def task_form():
        return json.loads((await sdk.get_user_task_form(task.key)).schema)

    async def start_form():
        return json.loads((await sdk.get_start_process_form(await definition_key(sdk, name, 1))).schema)

    for count in (3, 1000):
        name, fields = f"form-{count}", [{"type": "textfield", "key": f"f{number}"} for number in range(count)]
        model = process(name, with_form(start_event("start"), name), with_form(user_task("review"), name))
        await client.deploy({"a.form": json.dumps({"id": name, "components": fields}), f"{name}.bpmn": model})
        task = await first_task(client, name)
        yield case(f"get_user_task_form, {count:,} fields", lambda: client.get_user_task_form(task.key), task_form)
        yield case(f"get_start_form, {count:,} fields", lambda: client.get_start_form(name, version=1), start_form, 20)


async def status_cases(client, sdk):
    page = {"page": {"limit": 1000}}

    async def task_variables():
        query = models.UserTaskVariableSearchQueryRequest.from_dict(page)
        found = await sdk.search_user_task_variables(task.key, data=query, truncate_values=False)
        return {variable.name: json.loads(variable.value) for variable in found.items}

    async def status():
        instance = await sdk.get_process_instance(key)
        query = models.VariableSearchQuery.from_dict({"filter": {"scopeKey": key}} | page)
        found = await sdk.search_variables(data=query, truncate_values=False)
        return instance, {item.name: json.loads(item.value) for item in found.items}, await active_elements(sdk, key)

    await client.deploy({"status.bpmn": process("status", user_task("review"))})
    for size, variables in VARIABLES.items():
        task = await first_task(client, "status", variables)
        key = task.process_instance_key
        yield case(
            f"get_user_task_variables, {size}", lambda: client.get_user_task_variables(task.key), task_variables, 10
        )
        yield case(f"get_process, {size}", lambda: client.get_process(key), status, 10)


async def change_cases(client, sdk):
    async def migrate():
        instance = await sdk.get_process_instance(key)
        ids = {element.element_id for element in await active_elements(sdk, key)} - {name}
        plan = {
            "targetProcessDefinitionKey": await definition_key(sdk, instance.process_definition_id, next(versions)),
            "mappingInstructions": [{"sourceElementId": element, "targetElementId": element} for element in ids],
        }
        await sdk.migrate_process_instance(key, data=models.ProcessInstanceMigrationInstruction.from_dict(plan))

    async def modify():
        instructions = [{"elementId": element} for element in ids]
        plan = {"activateInstructions": instructions, "terminateInstructions": instructions}
        await sdk.modify_process_instance(key, data=models.ProcessInstanceModificationInstruction.from_dict(plan))

    for count in (2, 100):
        name, ids, versions = f"wide-{count}", [f"t{number}" for number in range(count)], itertools.cycle([2, 1])
        for tag in ("old", "new"):
            await client.deploy({"wide.bpmn": process(name, parallel("fork", *map(user_task, ids)), version_tag=tag)})
        key = (await client.start_process(name, version=1)).key
        yield case(
            f"migrate_process, {count} tasks", lambda: client.migrate_process(key, version=next(versions)), migrate, 10
        )
        yield case(
            f"modify_process, {count} tasks",
            lambda: client.modify_process(key, activate=ids, terminate=ids),
            modify,
            10,
        )


async def condition_cases(client, sdk):
    def evaluate():
        return sdk.evaluate_conditionals(
            data=models.ConditionalEvaluationInstruction.from_dict({"variables": variables})
        )

    await client.deploy({"conditional.bpmn": process("conditional", start_event("start", conditional("=a = 1")))})
    for size, variables in VARIABLES.items():
        yield case(f"evaluate_conditions, {size}", lambda: client.evaluate_conditions(variables), evaluate, 20)


async def incident_cases(client, sdk):
    async def fail_jobs():
        poll = {"type": name, "timeout": 60_000, "maxJobsToActivate": count}
        for job in (await client.request("POST", "/jobs/activation", json=poll))["jobs"]:
            await client.fail_job(job["jobKey"], retries=0)

    async def resolve():
        query = {"filter": {"processDefinitionId": name, "state": "ACTIVE"}, "page": {"limit": 1000}}
        for incident in (await sdk.search_incidents(data=models.IncidentSearchQuery.from_dict(query))).items:
            await sdk.update_job(
                incident.job_key, data=models.JobUpdateRequest.from_dict({"changeset": {"retries": 1}})
            )
            await sdk.resolve_incident(incident.incident_key)

    for count in (3, 200):
        name = f"failing-{count}"
        await client.deploy({"failing.bpmn": process(name, service_task("pay", name))})
        for _ in range(count):
            await client.start_process(name)
        yield case(
            f"resolve_incidents, {count} of them",
            lambda: client.resolve_incidents(process_id=name),
            resolve,
            1,
            fail_jobs,
        )


async def document_cases(client, sdk):
    async def upload():
        stored.append(await client.upload_document(content, name="a.png"))

    async def sdk_upload():
        data = models.CreateDocumentData(file=File(io.BytesIO(content), "a.png", "image/png"))
        stored.append((await sdk.create_document(data=data)).to_dict())

    async def keep_only(count):
        while stored:
            await client.delete_document(stored.pop())
        for _ in range(count):
            await upload()

    async def sdk_read():
        return (await sdk.get_document(kept.id, store_id=kept.store_id, content_hash=kept.content_hash)).payload.read()

    async def stream():
        return sum([len(chunk) async for chunk in client.stream_document(kept)])

    stored = []
    for size, content, calls in (("10 kB", bytes(10_000), 40), ("20 MB", bytes(20_000_000), 5)):
        kept = await client.upload_document(content)
        yield case(f"upload_document, {size}", upload, sdk_upload, calls, lambda: keep_only(0))
        yield case(f"read_document, {size}", lambda: client.read_document(kept), sdk_read, calls)
        yield case(f"stream_document, {size}", stream, sdk_read, calls)
    content = b"small"
    yield case(
        "delete_document",
        lambda: client.delete_document(stored.pop()),
        lambda: sdk.delete_document(stored.pop().id, store_id=kept.store_id),
        40,
        lambda: keep_only(40),
    )


CASES = inbox_cases, form_cases, status_cases, change_cases, condition_cases, incident_cases, document_cases


async def definition_key(sdk, process_id, version):
    query = models.ProcessDefinitionSearchQuery.from_dict(
        {"filter": {"processDefinitionId": process_id, "version": version}}
    )
    return (await sdk.search_process_definitions(data=query)).items[0].process_definition_key


async def active_elements(sdk, key):
    query = {"filter": {"processInstanceKey": key, "state": "ACTIVE"}, "page": {"limit": 1000}}
    return (await sdk.search_element_instances(data=models.ElementInstanceSearchQuery.from_dict(query))).items


async def measure(name, ours, theirs, calls, prepare):
    """Prints one line, and returns the ratio. The first round warms both up, and is left out."""
    seconds = {ours: [], theirs: []}
    for _ in range(ROUNDS + 1):
        for call, turns in seconds.items():
            if prepare:
                await prepare()
            began = time.process_time()
            for _ in range(calls):
                await call()
            turns.append((time.process_time() - began) / calls)
    our_cpu, their_cpu = (Figures(turns[1:]) for turns in seconds.values())
    row(name, our_cpu.show("µs"), their_cpu.show("µs"), (our_cpu / their_cpu).show())
    return (our_cpu / their_cpu).median


async def main():
    port, ratios = free_port(), {}
    address = f"http://127.0.0.1:{port}"
    settings = {
        "CAMUNDA_REST_ADDRESS": address,
        "CAMUNDA_AUTH_STRATEGY": "NONE",
        "CAMUNDA_SDK_LOG_LEVEL": "silent",
        "CAMUNDA_SDK_BACKPRESSURE_PROFILE": "LEGACY",
    }
    with Child(sys.executable, "-m", "fastapi_zeebe", "engine", "--port", port, talks=False) as engine:
        engine.await_port(port)
        async with (
            ZeebeClient(rest_address=address, auth_strategy="none") as client,
            CamundaAsyncClient(configuration=settings, timeout=60, logger=NullLogger()) as sdk,
        ):
            row("", "CPU per call", "the SDK's", "ours over the SDK's")
            for cases in CASES:
                async for name, *rest in cases(client, sdk):
                    ratios[name] = await measure(name, *rest)
    worst = max(ratios, key=ratios.get)
    target(f"The highest ratio, that of {worst}", Figures([ratios[worst]]), at_most=1)


if __name__ == "__main__":
    uvloop.run(main())
