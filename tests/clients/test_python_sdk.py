"""Camunda's Python SDK against the served engine. The conformance suite also has it parse each of its answers."""

import anyio
import httpx
import pytest
from camunda_orchestration_sdk import CamundaAsyncClient, WorkerConfig, errors, models

from tests.clients.sdk_parser import parse_with_sdk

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
