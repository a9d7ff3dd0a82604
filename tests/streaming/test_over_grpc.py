"""A streaming worker on real sockets and grpcio: addresses, TLS, credentials, and what stops start-up."""

import asyncio
import sys
from dataclasses import fields
from functools import partial

import grpc
import pytest
import trustme

from fastapi_zeebe import ConfigurationError, Job, UserTask, Zeebe
from fastapi_zeebe._client.backends.activation_age import ActivationAge
from fastapi_zeebe._client.grpc.streams import GrpcStreams
from fastapi_zeebe._embedded.engine import Engine, JobState
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._model.backend import Subscription
from fastapi_zeebe._model.job import Fetch
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe.testing import Harness
from tests.support import bpmn as b
from tests.support.gateway import serving
from tests.support.running import app_with, running, until
from tests.support.streams import serving_grpc
from tests.support.working import completed, in_state, record_runs

pytestmark = pytest.mark.anyio

CA = trustme.CA()


@pytest.fixture
async def door():
    gateway = Gateway(Engine(multi_tenancy=True))
    async with serving(gateway) as door:
        yield door
    gateway.close()


@pytest.fixture
async def relay(door):
    async with serving_grpc(door.gateway) as relay:
        yield relay


@pytest.fixture
def make_zeebe(door, relay):
    return partial(Zeebe, rest_address=door.address, grpc_address=relay.address, poll_wait=0.2, streaming=True)


async def stream_is_open(door, job_type="work"):
    return (await until(lambda: door.gateway.streams.of_type(job_type), 30))[0]


async def test_pushed_job_is_what_a_poll_would_bring(door, relay, make_zeebe):
    zeebe, seen = make_zeebe(tenant_id="acme", fencing=True), []

    @zeebe.task_listener("work")
    async def work(job: Job, task: UserTask, size: str):
        names = "type retries headers tenant_id process_id process_version process_definition_key element_id kind"
        names += " tags priority listener_event business_id"
        about_task = {field.name: getattr(task, field.name) for field in fields(task) if field.name != "key"}
        seen.append(([getattr(job, name) for name in names.split()], about_task, size, bool(job.lease_token)))

    options = {"groups": "a,b", "due": "2031-01-01T00:00:00Z", "priority": "0", "headers": {"h": "ü"}}
    model = b.process("p", b.user_task("review", task_listeners=[("creating", "work")], **options))
    door.engine.deploy([("p.bpmn", model.encode())], "acme")
    start = partial(door.engine.create_instance, "p", {"size": "größer", "unused": 1}, tenant_id="acme")
    polled = start().jobs[0]
    async with running(app_with(zeebe)):
        stream = await stream_is_open(door)
        await completed(polled)
        door.inject("activation", lambda request: asyncio.sleep(0.1, (200, "application/json", b'{"jobs": []}')))
        door.gateway.release_polls()
        await completed(start().jobs[0])
    assert seen[0] == seen[1]
    assert "size" in stream.request.variable_names
    assert "unused" not in stream.request.variable_names


async def test_cut_stream_shows_in_health_and_is_reopened(door, relay, make_zeebe):
    record_runs(zeebe := make_zeebe())
    async with running(app_with(zeebe)):
        await stream_is_open(door)
        relay.down = True
        relay.cut()
        await in_state(zeebe, "degraded")
        await until(lambda: not door.gateway.streams.of_type("work"))
        await completed(door.engine.create_job("work"))
        relay.down = False
        await stream_is_open(door)
        await until(lambda: zeebe.health().status != "degraded", 30)


async def test_grpcio_reads_only_a_little_ahead(door, relay):
    settings = ZeebeSettings(rest_address=door.address, grpc_address=relay.address)
    async with GrpcStreams(settings, None, ActivationAge()).open(
        Subscription("work", 60, Fetch(None), ["a"])
    ) as stream:
        await stream_is_open(door)
        for _ in range(300):  # Steady traffic is what would make grpcio widen its window.
            door.engine.create_job("work", {"x": "x" * 1000}, tenant_id="a")
            await stream.read()
        unread = 0
        while door.engine.create_job("work", {"x": "x" * 1000}, tenant_id="a").state is JobState.ACTIVATED:
            unread += 1
            assert unread < 100  # With grpcio's own settings it is nearly 4,000.
            await asyncio.sleep(0.002)
        stream.close()


async def test_stream_uses_rests_certificates_and_credentials(door, tmp_path):
    heard = []

    async def auth():
        return {"Authorization": "Bearer new" if heard else "Bearer old"}

    async def refuse_the_old_token(request, context):
        heard.append(dict(context.invocation_metadata())["authorization"])
        if heard[-1] == "Bearer old":
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "expired")
        await asyncio.Event().wait()

    method = {"StreamActivatedJobs": grpc.unary_stream_rpc_method_handler(refuse_the_old_token)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("gateway_protocol.Gateway", method)])
    theirs, ours = CA.issue_cert("127.0.0.1"), CA.issue_cert("worker.test")
    pair = theirs.private_key_pem.bytes(), theirs.cert_chain_pems[0].bytes()
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair], CA.cert_pem.bytes(), True))
    await server.start()
    CA.cert_pem.write_to_path(tmp_path / "ca.pem")
    zeebe = Zeebe(
        rest_address=door.address,
        grpc_address=f"grpcs://127.0.0.1:{port}",
        poll_wait=0.2,
        auth=auth,
        ca_path=tmp_path / "ca.pem",
        mtls_cert=ours.cert_chain_pems[0].bytes().decode(),
        mtls_key=ours.private_key_pem.bytes().decode(),
    )
    record_runs(zeebe, streaming=True)
    try:
        async with running(app_with(zeebe)):
            await until(lambda: "credentials" in (zeebe.health().reason or ""), 30)
            await until(lambda: len(heard) == 2, 30)
    finally:
        await server.stop(None)
    assert heard == ["Bearer old", "Bearer new"]


@pytest.mark.parametrize(
    ("rest", "given", "target", "uses_tls"),
    [
        ("http", "zeebe:26500", "zeebe:26500", False),
        ("https", "zeebe:26500", "zeebe:26500", True),
        ("http", "abc.bru-2.zeebe.camunda.io:443", "abc.bru-2.zeebe.camunda.io:443", True),
        ("http", "GRPCS://zeebe", "zeebe:443", True),
        ("https", "http://zeebe/", "zeebe:26500", False),
        ("http", "grpc://[::1]:1", "[::1]:1", False),
    ],
)
def test_every_spelling_of_the_address(monkeypatch, rest, given, target, uses_tls):
    from fastapi_zeebe._client.grpc.channels import Channels

    monkeypatch.setattr(grpc.aio, "secure_channel", lambda target, *_: (target, True))
    monkeypatch.setattr(grpc.aio, "insecure_channel", lambda target, *_: (target, False))
    monkeypatch.setenv("ZEEBE_ADDRESS", given)
    assert Channels(ZeebeSettings(rest_address=f"{rest}://zeebe")).open() == (f"dns:///{target}", uses_tls)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"grpc_address": None}, "job 'work': streaming needs grpc_address"),
        ({"api": "camunda7"}, "job 'work': streaming .* Camunda 7"),
        ({"grpc_address": "ftp://127.0.0.1"}, "grpc_address must be"),
        ({"grpc_address": "user:secret@127.0.0.1:1"}, "grpc_address must be"),
    ],
)
async def test_streaming_that_cannot_work_stops_start_up(make_zeebe, settings, words):
    record_runs(zeebe := make_zeebe(**settings))
    with pytest.raises(ConfigurationError, match=words):
        async with running(app_with(zeebe)):
            pass


async def test_missing_extra_stops_start_up(make_zeebe, monkeypatch):
    for name in ("streams", "channels"):
        monkeypatch.delitem(sys.modules, f"fastapi_zeebe._client.grpc.{name}")
    monkeypatch.setitem(sys.modules, "grpc", None)
    record_runs(zeebe := make_zeebe())
    with pytest.raises(ConfigurationError, match=r"fastapi-zeebe\[grpc\]"):
        async with running(app_with(zeebe)):
            pass


def test_streaming_handler_runs_in_the_harness_without_an_address():
    runs = record_runs(zeebe := Zeebe(), streaming=True)
    with Harness(app_with(zeebe)) as harness:
        harness.run_job("work")
    assert len(runs) == 1
