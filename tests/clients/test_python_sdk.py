"""Camunda's Python SDK against the served engine. The conformance suite also has it parse each of its answers."""

import io
import json

import anyio
import httpx
import pytest
from camunda_orchestration_sdk import CamundaAsyncClient, WorkerConfig, errors, models
from camunda_orchestration_sdk.types import File

from tests.clients.sdk_parser import parse_with_sdk
from tests.support.bpmn import call_activity, element, process, xml

pytestmark = pytest.mark.anyio


@pytest.fixture
async def sdk(address):
    settings = {"CAMUNDA_REST_ADDRESS": address, "CAMUNDA_AUTH_STRATEGY": "NONE", "CAMUNDA_SDK_LOG_LEVEL": "silent"}
    async with CamundaAsyncClient(configuration=settings) as client:
        yield client


async def first(search, query, **filter):
    with anyio.fail_after(30):
        while not (items := (await search(data=query.from_dict({"filter": filter}))).items):  # noqa: ASYNC110
            await anyio.sleep(0.01)
    return items[0]


def creation(id, **variables):
    return models.ProcessCreationById.from_dict({"processDefinitionId": id, "variables": variables})


@pytest.mark.parametrize("with_lease", [False, True])
async def test_sdk_deploys_starts_works_and_searches(sdk, files, with_lease):
    async def charge(job):
        return {"receipt": f"{job.custom_headers['psp']}-{job.variables['orderId']}"}

    deployment = await sdk.deploy_resources_from_files(files)
    assert [each.process_definition_id for each in deployment.processes] == ["order"]
    assert [each.decision_definition_id for each in deployment.decisions] == ["fee"]
    key = (await sdk.create_process_instance(data=creation("order", orderId="A1", amount=500))).process_instance_key

    config = WorkerConfig("charge", 60_000, request_timeout_milliseconds=200, with_lease=with_lease)
    async with sdk.create_job_worker(config, charge):
        task = await first(sdk.search_user_tasks, models.UserTaskSearchQuery, processInstanceKey=key)
    assert task.assignee == "kim"
    await sdk.complete_user_task(task.user_task_key)
    await sdk.publish_message(data=models.MessagePublicationRequest(name="shipped", correlation_key="A1"))

    await first(sdk.search_process_instances, models.ProcessInstanceSearchQuery, state="COMPLETED")
    receipt = await first(sdk.search_variables, models.VariableSearchQuery, scopeKey=key, name="receipt")
    assert receipt.value == '"acme-A1"'


async def test_sdk_uploads_downloads_and_deletes_a_document(sdk):
    content = bytes(range(256)) * 4000
    metadata = models.DocumentMetadata(file_name="Größe.png")
    data = models.CreateDocumentData(file=File(io.BytesIO(content), "a.png", "image/png"), metadata=metadata)
    document = await sdk.create_document(data=data)
    described = document.metadata
    assert (described.file_name, described.content_type, described.size) == ("Größe.png", "image/png", len(content))
    address = {"document_id": document.document_id, "store_id": document.store_id}
    assert (await sdk.get_document(**address, content_hash=document.content_hash)).payload.read() == content
    await sdk.delete_document(**address)
    with pytest.raises(errors.NotFoundError):
        await sdk.get_document(**address, content_hash=document.content_hash)


async def test_sdk_works_a_task_inbox_and_changes_an_instance(sdk, tmp_path):
    async def deploy(task_id):
        form = xml("zeebe:formDefinition", formId="claim")
        task = element("userTask", task_id, xml("zeebe:userTask"), form, inputs={"amount": "=amount + 1"})
        model = process("p", element("startEvent", "start", form), task, call_activity("pay", "missing"))
        (tmp_path / "p.bpmn").write_text(model)
        (tmp_path / "claim.form").write_text('{"id": "claim"}')
        deployment = await sdk.deploy_resources_from_files([tmp_path / "p.bpmn", tmp_path / "claim.form"])
        return deployment.processes[0].process_definition_key

    assert json.loads((await sdk.get_start_process_form(await deploy("review"))).schema) == {"id": "claim"}
    key = (await sdk.create_process_instance(data=creation("p", amount=1))).process_instance_key
    task_key = (await first(sdk.search_user_tasks, models.UserTaskSearchQuery, state="CREATED")).user_task_key
    assert (await sdk.get_user_task_form(task_key)).form_id == "claim"
    assert [row.value for row in (await sdk.search_user_task_effective_variables(task_key)).items] == ["2"]
    assert sorted(row.value for row in (await sdk.search_user_task_variables(task_key)).items) == ["1", "2"]

    await sdk.assign_user_task(task_key, data=models.UserTaskAssignmentRequest(assignee="kim"))
    with pytest.raises(errors.ConflictError):
        await sdk.assign_user_task(
            task_key, data=models.UserTaskAssignmentRequest(assignee="lee", allow_override=False)
        )
    await sdk.update_user_task(task_key, data=models.UserTaskUpdateRequest.from_dict({"changeset": {"priority": 80}}))
    plan = {
        "targetProcessDefinitionKey": await deploy("second"),
        "mappingInstructions": [{"sourceElementId": "review", "targetElementId": "second"}],
    }
    await sdk.migrate_process_instance(key, data=models.ProcessInstanceMigrationInstruction.from_dict(plan))
    task = await sdk.get_user_task(task_key)
    assert (task.element_id, task.assignee, task.priority, task.process_definition_version) == ("second", "kim", 80, 2)

    change = {"activateInstructions": [{"elementId": "pay"}], "terminateInstructions": [{"elementId": "second"}]}
    await sdk.modify_process_instance(key, data=models.ProcessInstanceModificationInstruction.from_dict(change))
    assert [incident.element_id for incident in (await sdk.search_process_instance_incidents(key)).items] == ["pay"]
    assert (await sdk.get_license()).valid_license is False


async def test_sdk_reads_a_refusal(sdk):
    with pytest.raises(errors.NotFoundError) as refusal:
        await sdk.complete_job("2251799813685249")
    assert refusal.value.parsed.title == "NOT_FOUND"


def test_parser_notices_a_missing_field(address):
    response = httpx.get(f"{address}/v2/topology", trust_env=False)
    assert parse_with_sdk(response).cluster_size == 1
    body = {name: value for name, value in response.json().items() if name != "brokers"}
    with pytest.raises(errors.MissingRequiredFieldError, match="brokers"):
        parse_with_sdk(httpx.Response(200, json=body, request=response.request))
