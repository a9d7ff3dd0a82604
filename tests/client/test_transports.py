"""The pool and httpx mean the same by a failure, and send the same bytes."""

import asyncio
import base64
import gzip
import subprocess
import sys
import time
from contextlib import suppress
from urllib.parse import unquote

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from fastapi_zeebe import ConfigurationError, EngineRejected, EngineUnavailable, NotFound, OutcomeUnknown, ZeebeClient
from tests.client.engines import WORK, only
from tests.client.sites import Guarded, Proxy, closed_port, listening
from tests.support.running import until
from tests.support.servers import Server

pytestmark = pytest.mark.anyio

STARTED = b'{"processInstanceKey": "7"}'


def reply(status=200, body=STARTED, *headers):
    return "\r\n".join([f"HTTP/1.1 {status} -", f"content-length: {len(body)}", *headers, "", ""]).encode() + body


async def read_start(reader):
    return await reader.readuntil(b'"<default>"}')


def client_of(port, transport, scheme="http", **settings):
    return ZeebeClient(rest_address=f"{scheme}://127.0.0.1:{port}", transport=transport, **settings)


@pytest.fixture
async def site():
    async with Guarded().serving() as site:
        yield site


async def test_a_refused_connection_was_not_sent(transport):
    with closed_port() as address:
        async with ZeebeClient(rest_address=f"http://{address}", transport=transport) as client:
            with pytest.raises(EngineUnavailable) as caught:
                await client.start_process("order")
    assert address not in str(caught.value)


@pytest.mark.parametrize("stall", [0, 1.1], ids=["idle loop", "stalled loop"])
async def test_a_connection_that_is_never_set_up_was_not_sent(transport, stall):
    async def never_shake_hands(reader, writer):
        time.sleep(stall)  # noqa: ASYNC251
        await asyncio.Event().wait()

    async with (
        listening(never_shake_hands) as port,
        client_of(port, transport, "https", request_timeout=1) as client,
    ):
        with pytest.raises(EngineUnavailable):
            await client.start_process("order")


@pytest.mark.parametrize(
    ("sent", "then"),
    [
        (b"", "close"),
        (b"", "reset"),
        (b"", "hang"),
        (reply()[:-3], "close"),
        (reply()[:-3], "hang"),
        (b"?\r\n\r\n", ""),
    ],
)
async def test_a_call_without_a_whole_answer_has_an_unknown_fate(transport, sent, then):
    starts = []

    async def serve(reader, writer):
        starts.append(await read_start(reader))
        writer.write(sent)
        if then == "reset":
            writer.transport.abort()
        elif then == "hang":
            await reader.read()

    async with listening(serve) as port, client_of(port, transport, request_timeout=0.5) as client:
        with pytest.raises(OutcomeUnknown):
            await client.start_process("order")
    assert len(starts) == 1


async def test_a_call_that_is_cut_on_a_kept_connection_is_not_sent_again(transport):
    starts = []

    async def serve(reader, writer):
        starts.append(await read_start(reader))
        writer.write(reply())
        starts.append(await read_start(reader))

    async with listening(serve) as port, client_of(port, transport) as client:
        await client.start_process("order")
        with pytest.raises(OutcomeUnknown):
            await client.start_process("order")
    assert len(starts) == 2


async def test_a_connection_that_the_server_closed_while_idle_is_not_used(transport):
    async def serve(reader, writer):
        await read_start(reader)
        writer.write(reply())

    async with listening(serve) as port, client_of(port, transport) as client:
        for _ in range(3):
            assert (await client.start_process("order")).key == "7"
            await asyncio.sleep(0.1)


async def test_a_cancelled_call_returns_at_once_and_its_connection_is_closed(transport):
    arrived, hung_up = asyncio.Event(), asyncio.Event()

    async def serve(reader, writer):
        await read_start(reader)
        arrived.set()
        with suppress(ConnectionResetError):
            await reader.read()
        hung_up.set()

    async with listening(serve) as port, client_of(port, transport) as client:
        call = asyncio.ensure_future(client.start_process("order"))
        await arrived.wait()
        call.cancel()
        await asyncio.wait([call])
        assert call.cancelled()
        await asyncio.wait_for(hung_up.wait(), 5)


async def test_closing_the_client_closes_its_connections(transport):
    connections = []

    async def serve(reader, writer):
        connections.append(writer)
        await read_start(reader)
        await until(lambda: len(connections) == 5)
        writer.write(reply())
        await reader.read()

    async with listening(serve) as port:
        async with client_of(port, transport) as client:
            await asyncio.gather(*(client.start_process("order") for _ in range(5)))
        await until(lambda: all(each.is_closing() for each in connections), within=2)


async def test_a_redirect_is_not_followed(transport, site):
    async def serve(reader, writer):
        await read_start(reader)
        writer.write(reply(307, b"", f"location: {site.address}/v2/process-instances", "connection: close"))

    async with listening(serve) as port, client_of(port, transport) as client:
        with pytest.raises(EngineUnavailable, match="rest_address"):
            await client.start_process("order")
    assert not site.requests


async def test_a_compressed_answer(transport):
    async def serve(reader, writer):
        await read_start(reader)
        writer.write(reply(200, gzip.compress(STARTED), "content-encoding: gzip"))

    async with listening(serve) as port, client_of(port, transport) as client:
        assert (await client.start_process("order")).key == "7"


async def test_large_payloads(transport, site):
    async with client_of(site.port, transport) as client:
        await client.deploy({"order.bpmn": WORK})
        await client.start_process("order", {"note": "é" * 500_000})
        assert (await only(client.search_variables(name="note"))).value == "é" * 500_000
        with pytest.raises(EngineRejected, match="too large"):
            await client.start_process("order", {"note": "x" * 5_000_000})


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(key=st.text(min_size=1, max_size=12).filter(lambda key: key.strip(".")))
@example(key="../../deployments?a=b#c")
@example(key="%2e%2e")
@example(key="1\r\nx-more: 1")
@example(key="a\\b;c")
async def test_a_key_stays_one_segment_of_the_path(transport, site, key):
    async with client_of(site.port, transport) as client:
        with pytest.raises(EngineRejected):
            await client.complete_job(key)
    _, version, jobs, segment, verb = site.requests[-1].target.split("/")
    assert (version, jobs, unquote(segment), verb) == ("v2", "jobs", key, "completion")


@pytest.mark.parametrize("key", ["", ".", ".."])
async def test_a_key_that_a_path_would_swallow_is_refused(transport, site, key):
    async with client_of(site.port, transport) as client:
        with pytest.raises(ValueError, match="key"):
            await client.complete_job(key)
        with pytest.raises(NotFound, match="key"):
            await client.cancel_process(key)
    assert not site.requests


@pytest.mark.parametrize("name", ["Bestellung für Zoë; 1.bpmn", 'a"; name="tenantId.bpmn', "a\r\nx-more: 1\\.bpmn"])
async def test_a_file_name_stays_a_file_name(transport, site, name):
    async with client_of(site.port, transport) as client:
        [process] = (await client.deploy({name: WORK})).processes
    assert (unquote(process.resource_name), process.tenant_id) == (name, "<default>")


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
async def test_the_proxy_of_the_environment(transport, site, monkeypatch, variable):
    async with listening(proxy := Proxy(site)) as port:
        monkeypatch.setenv(variable, f"kim:p%40ss@127.0.0.1:{port}")
        async with client_of(site.port, transport) as client:
            await client.topology()
    [head] = proxy.heads
    assert head.startswith(f"GET {site.address}/v2/topology ")
    assert base64.b64encode(b"kim:p@ss").decode() in head


@pytest.mark.parametrize("exceptions", ["*", "other.test, 127.0.0.1", ".svc,127.0.0.0/8"])
async def test_no_proxy(transport, site, monkeypatch, exceptions):
    async with listening(proxy := Proxy(site)) as port:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", exceptions)
        async with client_of(site.port, transport) as client:
            await client.topology()
    assert (len(site.requests), proxy.heads) == (1, [])


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("answer", [reply(407, b"", "connection: close"), None], ids=["407", "down"])
async def test_a_call_that_the_proxy_stops_was_not_sent(transport, site, monkeypatch, scheme, answer):
    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(answer)
        await reader.read()

    with closed_port() as down:
        async with listening(serve) as port:
            monkeypatch.setenv("ALL_PROXY", f"http://kim:MARKER@{f'127.0.0.1:{port}' if answer else down}")
            async with client_of(site.port, transport, scheme) as client:
                with pytest.raises(EngineUnavailable) as caught:
                    await client.start_process("order")
    assert "MARKER" not in str(caught.value)


async def test_a_proxy_that_cannot_be_used_is_named(transport, site, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://kim:MARKER@127.0.0.1:{site.port}")
    with pytest.raises(ConfigurationError, match="ALL_PROXY") as caught:
        async with client_of(site.port, transport):
            pass
    assert "MARKER" not in str(caught.value)


FORKING = """
import asyncio, os, sys
from fastapi_zeebe import Zeebe, ZeebeClient

address, transport, used_before = sys.argv[1:]
Zeebe(rest_address=address, transport=transport)

async def call():
    async with ZeebeClient(rest_address=address, transport=transport) as client:
        await client.topology()

if used_before:
    asyncio.run(call())
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
asyncio.run(asyncio.wait_for(call(), 20))
"""


@pytest.mark.parametrize("used_before", ["", "yes"])
async def test_a_forked_child_makes_calls(transport, site, used_before):
    command = [sys.executable, "-c", FORKING, site.address, transport, used_before]
    result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=90)
    assert result.returncode == 0, result.stderr
    assert len(site.requests) == 1 + bool(used_before)


async def test_clients_in_turn_on_threads_of_their_own(transport, site):
    def use():
        with client_of(site.port, transport) as client:
            client.sync.topology()

    for _ in range(3):
        await asyncio.to_thread(use)
    assert len(site.requests) == 3


@pytest.mark.once
async def test_the_fast_transport_under_gunicorn_with_preload(site, tmp_path):
    environment = {"ZEEBE_REST_ADDRESS": site.address, "ZEEBE_TRANSPORT": "fast"}
    server = Server("tests.client.preloaded:app", tmp_path / "log", "gunicorn", **environment)
    try:
        assert (await server.answers("/order", 200)).json() == {"worked": True}
        await until(lambda: server.log.read_text().count("startup complete") == 2, within=60)
        server.signal()
        assert await server.exited() == 0
    finally:
        server.kill()
    assert "ERROR" not in server.log.read_text()
