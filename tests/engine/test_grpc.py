"""The engine's gRPC calls and streams. tests/clients proves the messages themselves, with other people's clients."""

import asyncio
import json

import grpc
import pytest

from fastapi_zeebe._embedded.engine import JobState
from fastapi_zeebe._embedded.grpc import GrpcServer
from fastapi_zeebe._embedded.grpc.calls import CALLS
from fastapi_zeebe._embedded.grpc.messages import decode, encode
from tests.support import bpmn as b
from tests.support.running import until

pytestmark = pytest.mark.anyio

SERVICE = "/gateway_protocol.Gateway/"
STREAM = {"type": "a", "worker": "w", "timeout": 60_000}
SMALL_WINDOW = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]


@pytest.fixture
async def port(gateway):
    server = GrpcServer(gateway)
    yield await server.start("127.0.0.1", 0)
    await server.stop()


@pytest.fixture
async def channel(port):
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}", SMALL_WINDOW) as channel:
        yield channel


@pytest.fixture
def rpc(channel):
    """Gives the answer, or the status's name and message."""

    async def send(method, request):
        call = CALLS.get(SERVICE + method)
        data = request if isinstance(request, bytes) else encode(call.request, request)
        try:
            return decode(call and call.response, await channel.unary_unary(SERVICE + method)(data))
        except grpc.aio.AioRpcError as error:
            return error.code().name, error.details()

    return send


@pytest.fixture
def stream(gateway, channel):
    async def open_stream(**request):
        before = len(gateway.streams.of_type("a"))
        call = channel.unary_stream(SERVICE + "StreamActivatedJobs")(encode("StreamRequest", STREAM | request))
        await until(lambda: len(gateway.streams.of_type("a")) > before)
        return call

    return open_stream


async def pushed(call):
    return decode("Job", await asyncio.wait_for(call.read(), 10))


async def test_rest_and_grpc_share_one_state(rpc, call):
    model = b.process("p", b.service_task("a"))
    await rpc("DeployResource", {"resources": [{"name": "p.bpmn", "content": model.encode()}]})
    key = (await rpc("CreateProcessInstance", {"processDefinitionId": "p", "variables": {"x": 1}}))[
        "processInstanceKey"
    ]
    [job] = (await call("/jobs/activation", STREAM | {"maxJobsToActivate": 1}))[1]["jobs"]
    assert (job["processInstanceKey"], job["variables"]) == (key, {"x": 1})
    assert await rpc("CompleteJob", {"key": int(job["jobKey"])}) == {}
    assert (await call(f"/process-instances/{key}", method="GET"))[1]["state"] == "COMPLETED"


async def test_refusals_have_zeebes_status_codes(engine, rpc):
    failed = engine.create_job("a")
    engine.fail_job(failed.key, 0)
    note = {"name": "m", "messageId": "1", "timeToLive": 60_000}
    await rpc("PublishMessage", note)
    cases = [
        ("CompleteJob", {"key": 1}, "NOT_FOUND", "Command 'COMPLETE' rejected with code 'NOT_FOUND'"),
        ("CompleteJob", {"key": failed.key}, "FAILED_PRECONDITION", "INVALID_STATE"),
        ("CompleteJob", {"key": 1, "variables": [1]}, "INVALID_ARGUMENT", "root level object"),
        ("CompleteJob", b"\x12\x01{", "INVALID_ARGUMENT", "invalid JSON"),
        ("CompleteJob", b"\xff", "INVALID_ARGUMENT", "Failed to read request"),
        ("ThrowError", b"\x12\x01\xff", "INVALID_ARGUMENT", ""),
        ("UpdateJobRetries", {"key": failed.key}, "INVALID_ARGUMENT", "positive"),
        ("ActivateJobs", STREAM, "INVALID_ARGUMENT", "maxJobsToActivate"),
        ("StreamActivatedJobs", {"type": "a"}, "INVALID_ARGUMENT", "timeout"),
        ("PublishMessage", note, "ALREADY_EXISTS", "already published"),
        ("PublishMessage", {"name": "m", "tenantId": "acme"}, "INVALID_ARGUMENT", "multi-tenancy is disabled"),
        ("CreateProcessInstance", {"processDefinitionId": "ü" * 20_000}, "NOT_FOUND", "üü"),
        ("CompleteJob", {"key": 1, "variables": {"x": "x" * 2**22}}, "RESOURCE_EXHAUSTED", ""),
        ("MigrateProcessInstance", b"", "UNIMPLEMENTED", "MigrateProcessInstance"),
    ]
    for method, request, code, words in cases:
        status, message = await rpc(method, request)
        assert (status, words in message) == (code, True), (method, message)


async def test_result_that_does_not_come_in_time_exceeds_the_deadline(run, rpc):
    run(b.process("p", b.service_task("a")))
    request = {"creation": {"processDefinitionId": "p"}, "requestTimeout": 10}
    assert (await rpc("CreateProcessInstanceWithResult", request))[0] == "DEADLINE_EXCEEDED"


async def test_listener_can_clear_an_attribute(run, rpc):
    instance = run(b.process("p", b.user_task("t", groups="a", priority="9", task_listeners=[("creating", "a")])))
    corrections = {"candidateGroups": {"values": []}, "priority": 0}
    await rpc("CompleteJob", {"key": instance.jobs[0].key, "result": {"corrections": corrections}})
    assert instance.user_tasks[0].attributes.items() >= {"candidateGroups": [], "priority": 0}.items()


async def test_stream_gets_new_jobs_before_polls_and_never_the_backlog(engine, gateway, call, stream):
    old = engine.create_job("a")
    jobs = await stream(fetchVariable=["x"])
    assert old.state is JobState.ACTIVATABLE
    engine.complete_job(old.key)
    poll = asyncio.ensure_future(call("/jobs/activation", STREAM | {"maxJobsToActivate": 1}))
    await until(lambda: gateway.parked_polls)
    new = engine.create_job("a", {"x": 1, "y": 2})
    job = await pushed(jobs)
    assert (job["jobKey"], json.loads(job["variables"]), gateway.parked_polls) == (str(new.key), {"x": 1}, 1)

    engine.fail_job(new.key, 2)
    assert (await pushed(jobs))["retries"] == 2
    engine.advance(STREAM["timeout"])
    assert [job["jobKey"] for job in (await poll)[1]["jobs"]] == [str(new.key)]


async def test_full_stream_yields_its_jobs_and_takes_more_once_it_is_read(engine, stream):
    jobs, made = await stream(), []
    while not made or made[-1].state is JobState.ACTIVATED:
        made.append(engine.create_job("a", {"x": "x" * 1000}))
        await asyncio.sleep(0.001)
        assert len(made) < 200
    assert (made[-1].state, made[-1].retries) == (JobState.ACTIVATABLE, 3)
    assert [(await pushed(jobs))["jobKey"] for _ in made[:-1]] == [str(job.key) for job in made[:-1]]
    later = engine.create_job("a")
    assert (await pushed(jobs))["jobKey"] == str(later.key)


async def test_cancelled_stream_gets_no_more_jobs(engine, gateway, stream):
    (await stream()).cancel()
    await until(lambda: not gateway.streams.of_type("a"))
    assert engine.create_job("a").state is JobState.ACTIVATABLE


@pytest.mark.parametrize(("version", "leased"), [("8.9.0", False), ("8.10.0", True)])
async def test_older_gateway_ignores_the_request_for_a_lease(engine, stream, leased):
    jobs = await stream(withLease=True)
    engine.create_job("a")
    assert ("jobLeaseToken" in await pushed(jobs)) == leased


async def test_taken_port_is_refused(gateway, port):
    with pytest.raises(OSError, match="in use"):
        await GrpcServer(gateway).start("127.0.0.1", port)
