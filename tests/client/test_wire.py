"""HTTP as servers and networks really speak it, on each transport and on both event loops."""

import asyncio
import gzip
import itertools
import random
import socket
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, suppress

import httpx
import psutil
import pytest

from fastapi_zeebe import ConfigurationError, EngineUnavailable, OutcomeUnknown, ZeebeSettings
from fastapi_zeebe._client.http import bounds
from fastapi_zeebe._client.http.transports import open_transport
from tests.client.sites import closed_port, listening
from tests.support.running import until

pytestmark = pytest.mark.anyio

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"


@pytest.fixture(params=[False, True], ids=["asyncio", "uvloop"])
def anyio_backend(request):
    return "asyncio", {"use_uvloop": request.param}


def sized(body, *headers):
    return OK + b"".join(b"%b\r\n" % line for line in (b"content-length: %d" % len(body), *headers, b"")) + body


def chunked(body, size):
    parts = [body[start : start + size] for start in range(0, len(body), size)]
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])


async def read_head(reader):
    return await reader.readuntil(b"\r\n\r\n")


class Caller:
    def __init__(self, transport, address):
        self.transport, self.address = transport, address

    def __call__(self, body=b"", *, timeout=20, path="/", headers=None):
        return self.transport.send("POST", self.address + path, headers or {}, body, timeout)


@pytest.fixture
def calling(transport):
    @asynccontextmanager
    async def calling(serve, host="127.0.0.1"):
        async with listening(serve) as port:
            settings = ZeebeSettings(rest_address=f"http://{host}:{port}", transport=transport)
            async with aclosing(open_transport(settings)) as opened:
                yield Caller(opened, settings.rest_address)

    return calling


def answering(answer, connections=None):
    async def serve(reader, writer):
        if connections is not None:
            connections.append(writer)
        while await read_head(reader):
            writer.write(answer)

    return serve


async def test_answers_of_every_form_cut_at_random_places_share_one_connection(calling):
    chance, connections = random.Random(7), []
    bodies = [chance.randbytes(chance.choice([1, 40, 3000, 150_000])) for _ in range(30)]
    forms = itertools.cycle(
        [
            sized,
            lambda body: OK + b"Transfer-Encoding: chunked\r\n\r\n" + chunked(body, 999),
            lambda body: b"HTTP/1.1 103 Early Hints\r\ncontent-encoding: gzip\r\n\r\n" + sized(body),
            lambda body: sized(zlib.compress(body), b"Content-Encoding: deflate"),
            lambda body: (
                OK + b"content-encoding: GZIP\r\ntransfer-encoding: chunked\r\n\r\n" + chunked(gzip.compress(body), 700)
            ),
        ]
    )

    async def serve(reader, writer):
        connections.append(writer)
        for body in bodies:
            await read_head(reader)
            answer = next(forms)(body)
            cuts = sorted([chance.randrange(min(len(answer), 60)), chance.randrange(len(answer))])
            for start, end in itertools.pairwise([0, *cuts, len(answer)]):
                writer.write(answer[start:end])
                await asyncio.sleep(0.001)

    async with calling(serve) as call:
        assert [(await call()).body for _ in bodies] == bodies
    assert len(connections) == 1


@pytest.mark.parametrize(
    "answer",
    [sized(b"hello", b"Connection: close"), HELLO.replace(b"1.1", b"1.0")],
    ids=["connection: close", "HTTP/1.0"],
)
async def test_a_connection_that_the_server_will_close_is_not_kept(calling, answer):
    async with calling(answering(answer, connections := [])) as call:
        assert [(await call()).body for _ in range(3)] == [b"hello"] * 3
    assert len(connections) == 3


async def test_an_answer_that_ends_with_its_connection(calling):
    async def serve(reader, writer):
        await read_head(reader)
        writer.write(OK + b"\r\nhello")

    async with calling(serve) as call:
        assert [(await call()).body for _ in range(2)] == [b"hello"] * 2


@pytest.mark.parametrize(
    "answer",
    [
        OK + b"transfer-encoding: chunked\r\n\r\n5\r\nhello\r\n",
        sized(b"not gzip", b"content-encoding: gzip"),
        OK + b"content-le",
        b"HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n",
    ],
    ids=["no last chunk", "bad gzip", "half a head", "upgrade"],
)
async def test_a_broken_answer_has_an_unknown_fate(calling, answer):
    async def serve(reader, writer):
        await read_head(reader)
        writer.write(answer)

    async with calling(serve) as call:
        with pytest.raises(OutcomeUnknown):
            await call()


async def test_an_answer_that_nobody_asked_for_is_not_given_to_the_next_call(calling):
    async with calling(answering(HELLO, connections := [])) as call:
        await call()
        connections[0].write(b"HTTP/1.1 408 Request Timeout\r\ncontent-length: 5\r\n\r\nstale")
        await asyncio.sleep(0.05)
        assert (await call())[:2] == (200, b"hello")


async def test_a_close_that_a_blocked_loop_has_not_seen_costs_no_call(calling):
    async with calling(answering(HELLO, connections := [])) as call:
        await call()
        with socket.fromfd(connections[0].get_extra_info("socket").fileno(), socket.AF_INET, socket.SOCK_STREAM) as end:
            end.shutdown(socket.SHUT_RDWR)
        time.sleep(0.05)  # noqa: ASYNC251
        assert (await call()).body == b"hello"


@pytest.mark.parametrize(
    "answer",
    [
        sized(bytes(300_000)),
        sized(gzip.compress(bytes(300_000)), b"content-encoding: gzip"),
        OK + b"x-padding: " + b"x" * 150_000,
    ],
    ids=["body", "compressed body", "head"],
)
async def test_an_answer_past_the_limit_is_refused_at_once(calling, monkeypatch, answer):
    for module in ("httpx", "pooled_connection"):
        monkeypatch.setattr(f"fastapi_zeebe._client.http.{module}.MAX_ANSWER_BYTES", 200_000)
    async with calling(answering(answer)) as call:
        with pytest.raises(OutcomeUnknown, match=r"TooLarge|ProtocolError"):
            await call()


async def test_no_line_break_gets_into_a_request(calling):
    heads = []

    async def serve(reader, writer):
        while True:
            heads.append(await read_head(reader))
            writer.write(HELLO)

    async with calling(serve) as call:
        await call(path="/a b/é")
        for hostile in (
            {"path": "/\r\nx-more: 1"},
            {"headers": {"a": "1\r\nx-more: 1"}},
            {"headers": {"\nx-more": ""}},
        ):
            with suppress(ConfigurationError, OutcomeUnknown, httpx.InvalidURL):
                await call(**hostile)
    assert heads[0].startswith(b"POST /a%20b/%C3%A9 HTTP/1.1\r\n")
    assert not [head for head in heads if b"\nx-more" in head]


async def test_a_refusal_that_comes_before_the_whole_body_is_sent_leaves_nothing_behind(calling):
    async def serve(reader, writer):
        while head := await read_head(reader):
            if b"content-length: 0" in head:
                writer.write(HELLO)
            else:
                writer.write(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n")
                await reader.readexactly(8_000_000)

    async with calling(serve) as call:
        assert (await call(bytes(8_000_000))).status == 413
        assert (await call(timeout=5)).body == b"hello"


async def test_a_slow_upload_and_a_slow_answer_outlast_the_timeout_while_they_move(calling):
    piece, count = 2 * bounds.PROGRESS_BYTES, 30

    async def serve(reader, writer):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, bounds.PROGRESS_BYTES)
        await read_head(reader)
        for _ in range(count):
            await reader.readexactly(piece)
            await asyncio.sleep(0.03)
        writer.write(OK + b"content-length: %d\r\n\r\n" % (piece * count))
        for _ in range(count):
            writer.write(bytes(piece))
            await asyncio.sleep(0.03)

    async with calling(serve) as call:
        assert len((await call(bytes(piece * count), timeout=0.8)).body) == piece * count


async def test_a_trickle_is_not_progress(calling):
    async def serve(reader, writer):
        await read_head(reader)
        writer.write(OK + b"content-length: 10000\r\n\r\n")
        while True:
            writer.write(b"x")
            await writer.drain()
            await asyncio.sleep(0.02)

    async with calling(serve) as call:
        with pytest.raises(OutcomeUnknown, match="Timeout"):
            await call(timeout=0.3)


async def test_a_short_timeout_ends_beside_a_long_one(calling):
    async with calling(lambda reader, writer: reader.read()) as call:
        long = asyncio.ensure_future(call(timeout=60))
        for _ in range(2):
            with pytest.raises(OutcomeUnknown, match="Timeout"):
                await asyncio.wait_for(call(timeout=0.2), 3)
        assert not long.done()
        long.cancel()
        await asyncio.wait([long])


async def test_look_ups_do_not_wait_for_the_default_executor(calling):
    loop, release = asyncio.get_running_loop(), threading.Event()
    async with calling(answering(HELLO), host="localhost") as call:
        loop.set_default_executor(ThreadPoolExecutor(1))
        blocker = loop.run_in_executor(None, release.wait)
        try:
            assert (await call()).body == b"hello"
        finally:
            release.set()
            await blocker


async def test_each_address_of_a_name_is_tried_and_calls_share_a_look_up(calling, monkeypatch):
    asked, release, look_up = [], threading.Event(), socket.getaddrinfo

    def two_addresses(host, *arguments, **options):
        if host != "engine.test":
            return look_up(host, *arguments, **options)
        asked.append(host)
        release.wait()
        return [*look_up("127.0.0.2", *arguments, **options), *look_up("127.0.0.1", *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", two_addresses)
    async with calling(answering(HELLO), host="engine.test") as call:
        with socket.socket() as refusing:
            refusing.bind(("127.0.0.2", int(call.address.rpartition(":")[2])))
            try:
                with pytest.raises(EngineUnavailable):
                    await call(timeout=0.2)
                calls = asyncio.gather(*(call() for _ in range(5)))
                await asyncio.sleep(0.05)
                assert len(asked) == 1
            finally:
                release.set()
            assert {answer.body for answer in await calls} == {b"hello"}


async def test_the_kernel_watches_each_connection_for_a_dead_peer(calling):
    async with calling(answering(HELLO, connections := [])) as call:
        await call()
        ours = connections[0].get_extra_info("peername")
        [descriptor] = [found.fd for found in psutil.Process().net_connections("tcp") if found.laddr == ours]
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as connected:
            assert connected.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            assert connected.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
            if hasattr(socket, "TCP_USER_TIMEOUT"):
                assert 0 < connected.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) <= 15_000


@pytest.mark.parametrize("transport", ["fast"])
async def test_the_pool_closes_a_connection_that_stays_idle(calling, monkeypatch):
    for module in ("pool", "pooled_connection"):
        monkeypatch.setattr(f"fastapi_zeebe._client.http.{module}.IDLE_SECONDS", 0.2)
    async with calling(answering(HELLO, connections := [])) as call:
        await call()
        await until(connections[0].is_closing, within=5)


async def test_a_stream_goes_up_and_comes_down_in_chunks(calling):
    async def serve(reader, writer):
        await read_head(reader)
        writer.write(sized(await reader.readexactly(6))[:-1])

    async def chunks():
        yield b"abc"
        yield b"def"

    async with (
        calling(serve) as call,
        call.transport.stream("POST", f"{call.address}/", {"content-length": "6"}, chunks(), 5) as (status, answer),
    ):
        assert (status, await anext(answer)) == (200, b"abcde")
        with pytest.raises(OutcomeUnknown):
            await anext(answer)


async def test_a_stream_that_finds_no_server_was_not_sent():
    with closed_port() as address:
        transport = open_transport(ZeebeSettings(rest_address=f"http://{address}"))
        with pytest.raises(EngineUnavailable):
            async with transport.stream("GET", f"http://{address}/", {}, None, 5):
                pass


@pytest.mark.once
def test_opening_httpx_does_not_import_its_command_line():
    script = (
        "import sys; from fastapi_zeebe import ZeebeClient\n"
        "with ZeebeClient(rest_address=sys.argv[1], transport='httpx'): print(*sys.modules)"
    )
    with closed_port() as address:
        modules = subprocess.check_output([sys.executable, "-c", script, f"http://{address}"], text=True).split()
    assert {"httpx", "httpx._main", "rich"} & set(modules) == {"httpx"}
