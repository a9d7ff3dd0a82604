"""Servers on loopback that see headers and speak TLS: a guarded engine, a token endpoint and a proxy."""

import asyncio
import json
import math
import socket
import threading
import time
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway

SECRET = "s3cret-MARKER+/&= é"


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    content: bytes
    at: float = field(default_factory=time.monotonic)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        seen = Seen(self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
        status, body, more = asyncio.run_coroutine_threadsafe(self.server.site.see(seen), self.server.loop).result()
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-length": len(body), **more}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = answer

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    """In threads, since asyncio's TLS hangs up on a bad certificate without the alert that real gateways send."""

    request_queue_size = 256
    daemon_threads = False

    def server_bind(self):
        self.socket.bind(self.server_address)

    def finish_request(self, request, address):
        with suppress(OSError, CancelledError):
            if self.tls:
                request = self.tls.wrap_socket(request, server_side=True, do_handshake_on_connect=False)
            with request:
                self.sockets.append(request)
                if self.tls:
                    request.do_handshake()
                super().finish_request(request, address)


class Site:
    """A subclass gives `respond`, whose answer is a status, a body and headers."""

    def __init__(self):
        self.requests = []
        self.address = None

    async def see(self, request):
        self.requests.append(request)
        return await self.respond(request)

    def close(self):
        pass

    @asynccontextmanager
    async def serving(self, tls=None):
        with _Server(("127.0.0.1", 0), _Handler) as server:
            server.site, server.loop, server.tls, server.sockets = self, asyncio.get_running_loop(), tls, []
            self.port = server.socket.getsockname()[1]
            self.address = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield self
            finally:
                self.close()
                await asyncio.to_thread(server.shutdown)
                for each in server.sockets:
                    with suppress(OSError):
                        socket.socket.shutdown(each, socket.SHUT_RDWR)
                await asyncio.to_thread(server.server_close)


class Guarded(Site):
    """The embedded engine, for callers whose headers `admits` accepts. Its refusal quotes the header."""

    def __init__(self, admits=lambda headers: True):
        super().__init__()
        self.admits, self.refusals = admits, 0
        self.engine = Engine(multi_tenancy=True)
        self.gateway = Gateway(self.engine)

    async def respond(self, request):
        if not self.admits(request.headers):
            self.refusals += 1
            return 401, {"title": "UNAUTHORIZED", "detail": f"not known: {request.headers.get('authorization')}"}, {}
        kind = request.headers.get("content-type")
        status, _, body = await self.gateway.handle(request.method, request.target, kind, request.content)
        return status, body, {}

    def close(self):
        self.gateway.close()


class Issuer(Site):
    """A token endpoint. While `fault` is set, that is its answer."""

    def __init__(self, lifetime=300):
        super().__init__()
        self.lifetime, self.secret, self.fault, self.tokens = lifetime, SECRET, None, {}

    @property
    def forms(self):
        return [dict(parse_qsl(each.content.decode())) for each in self.requests]

    @property
    def settings(self):
        return {"oauth_url": f"{self.address}/oauth/token", "client_id": "worker", "client_secret": SECRET}

    def admits(self, headers):
        token = headers.get("authorization", "").removeprefix("Bearer ")
        return time.monotonic() < self.tokens.get(token, -math.inf)

    async def respond(self, request):
        if self.fault:
            return self.fault
        if (given := self.forms[-1].get("client_secret")) != self.secret:
            return 401, {"error": "invalid_client", "error_description": f"{given} is wrong"}, {}
        token = f"token-MARKER-{len(self.requests)}"
        self.tokens[token] = time.monotonic() + float(self.lifetime)
        return 200, {"access_token": token, "expires_in": self.lifetime, "token_type": "Bearer"}, {}


@asynccontextmanager
async def listening(serve):
    """Gives the port of a bare TCP server."""
    tasks = set()

    async def accept(reader, writer):
        tasks.add(asyncio.current_task())
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await serve(reader, writer)
        finally:
            writer.close()

    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)


class Proxy:
    """For `listening`. It tunnels or forwards to one site, whatever it is asked for, and keeps each first head."""

    def __init__(self, site):
        self.site, self.heads = site, []

    async def __call__(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.heads.append(head.decode())
        method, target, rest = head.split(b" ", 2)
        answers, calls = await asyncio.open_connection("127.0.0.1", self.site.port)
        if method == b"CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            calls.write(b" ".join([method, urlsplit(target).path, rest]))
        await asyncio.gather(_pipe(reader, calls), _pipe(answers, writer))


async def _pipe(source, sink):
    try:
        while data := await source.read(65536):
            sink.write(data)
    finally:
        sink.close()


@contextmanager
def closed_port():
    """An address of our own that refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"
