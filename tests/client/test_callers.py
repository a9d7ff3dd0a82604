"""The client from routes, handlers, threads and scripts."""

import asyncio
import inspect
from typing import Annotated

import pytest
from fastapi import Depends

from fastapi_zeebe import ConfigurationError, Job, NotFound, Zeebe, ZeebeClient, get_client
from tests.client.engines import WORK, checked_engine, rows
from tests.support import bpmn
from tests.support.running import app_with, running, until

pytestmark = pytest.mark.anyio

Client = Annotated[ZeebeClient, Depends(get_client)]


@pytest.fixture
async def door():
    async with checked_engine() as door:
        yield door


@pytest.fixture
def settings(door, transport, tmp_path):
    (tmp_path / "order.bpmn").write_text(WORK)
    (tmp_path / "child.bpmn").write_text(bpmn.process("child"))
    return {"rest_address": door.address, "transport": transport, "deploy": tmp_path / "*.bpmn", "poll_wait": 0.1}


def test_sync_has_every_call_with_its_signature():
    client = ZeebeClient()
    names = [name for name, each in inspect.getmembers(ZeebeClient) if callable(each) and not name.startswith("_")]
    assert "start_process" in names
    for name in names:
        assert inspect.signature(getattr(client.sync, name)).parameters == (
            inspect.signature(getattr(client, name)).parameters
        )


def test_a_script_with_no_event_loop():
    with ZeebeClient(rest_address="embedded") as client:
        acme = client.sync.for_tenant("acme")
        acme.deploy({"order.bpmn": WORK})
        keys = [acme.start_process("order").key for _ in range(150)]
        assert [each.key for each in acme.search_process_instances()] == keys
        assert next(acme.search_jobs()).tenant_id == acme.tenant_id == "acme"
        with pytest.raises(NotFound):
            client.sync.start_process("order")
    with pytest.raises(ConfigurationError, match="not open"):
        client.sync.topology()


async def test_a_client_that_is_not_open_says_how_to_open_it():
    with pytest.raises(ConfigurationError, match="async with"):
        await ZeebeClient().topology()
    with pytest.raises(ConfigurationError, match="lifespan"):
        await Zeebe().client.start_process("order")


async def test_sync_refuses_to_block_the_event_loop():
    async with ZeebeClient(rest_address="embedded") as client:
        with pytest.raises(ConfigurationError, match="await the call"):
            client.sync.topology()


async def test_def_routes(door, settings):
    app = app_with(Zeebe(**settings))

    @app.post("/sync")
    def place(client: Client):
        return client.sync.start_process("order").key

    @app.post("/own-loop")
    def place_on_a_loop_of_its_own(client: Client):
        return asyncio.run(client.start_process("order")).key

    async with running(app) as http:
        answers = await asyncio.gather(*(http.post(path) for path in ["/sync", "/own-loop"] * 5))
    assert {int(each.json()) for each in answers} == set(door.engine.instances)
    assert len(door.engine.instances) == 10


@pytest.mark.parametrize("blocking", [False, True])
async def test_in_a_job_the_client_has_the_jobs_tenant(door, settings, blocking):
    zeebe = Zeebe(**settings, deploy_tenants=["a", "b", "c"], tenants=["a", "b"], tenant_id="c")
    started = {}

    async def on_the_loop(job: Job, client: Client):
        children = [await each.start_process("child") for each in (client, client.for_tenant("c"))]
        started[job.tenant_id] = [each.tenant_id for each in children]

    def in_a_thread(job: Job, client: Client):
        children = [each.start_process("child") for each in (client.sync, client.sync.for_tenant("c"))]
        started[job.tenant_id] = [each.tenant_id for each in children]

    zeebe.job("work")(in_a_thread if blocking else on_the_loop)
    async with running(app_with(zeebe)):
        assert (await zeebe.client.start_process("order")).tenant_id == "c"
        for tenant in "ab":
            await zeebe.client.for_tenant(tenant).start_process("order")
        await until(lambda: len(started) == 2)
        assert len(await rows(zeebe.client.search_process_definitions(tenant_id=None))) == 6
    assert started == {"a": ["a", "c"], "b": ["b", "c"]}
    assert {tuple(each.body["tenantIds"]) for each in door.seen("activation")} == {("a", "b")}


async def test_a_client_made_for_a_tenant_keeps_it_in_a_job(settings):
    zeebe, tenants = Zeebe(**settings), []

    @zeebe.job("work")
    async def work():
        async with ZeebeClient(rest_address="embedded", tenant_id="audit") as client:
            tenants.append((await client.deploy({"order.bpmn": WORK})).tenant_id)

    async with running(app_with(zeebe)):
        await zeebe.client.start_process("order")
        assert await until(lambda: tenants) == ["audit"]


async def test_one_tenant_in_the_environment_serves_polls_starts_and_deployments(settings, monkeypatch):
    monkeypatch.setenv("CAMUNDA_TENANT_ID", "acme")
    zeebe, tenants = Zeebe(**settings), []

    @zeebe.job("work")
    async def work(job: Job):
        tenants.append(job.tenant_id)

    async with running(app_with(zeebe)):
        await zeebe.client.start_process("order")
        assert await until(lambda: tenants) == ["acme"]
