"""The embedded engine on real sockets, with faults on demand. All of it runs on the caller's event loop.

async with serving() as door:
    job = door.engine.create_job("work")
    door.inject("completion", lose_answer, times=1)
    zeebe = Zeebe(rest_address=door.address)
"""

import asyncio
import json
import math
import socket
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway


@dataclass
class Request:
    """`kind` is the last word of the path, or "renewal". `key` is the job's."""

    gateway: Gateway
    method: str
    target: str
    content_type: str | None
    content: bytes
    at: float = field(default_factory=lambda: time.monotonic())

    @property
    def kind(self):
        return "renewal" if self.method == "PATCH" else self.target.rpartition("/")[2]

    @property
    def key(self):
        parts = self.target.split("/")
        return int(parts[3]) if parts[2] == "jobs" and parts[3].isdecimal() else None

    @property
    def body(self):
        return json.loads(self.content)

    async def apply(self):
        """The engine's own answer: status, content type and body."""
        return await self.gateway.handle(self.method, self.target, self.content_type, self.content)


# A fault takes the request, and gives an answer as `apply` does, with more header lines if it likes, or None to reset.


def answer(status, body=b"", content_type="application/problem+json", *headers):
    async def fault(request):
        return status, content_type, body if isinstance(body, bytes) else json.dumps(body).encode(), *headers

    return fault


async def reset(request):
    """Before the engine has heard of it."""


async def lose_answer(request):
    await request.apply()


async def never_answer(request):
    await asyncio.Event().wait()


def answer_late(seconds):
    async def fault(request):
        reply = await request.apply()
        await asyncio.sleep(seconds)
        return reply

    return fault


def answer_after(event):
    async def fault(request):
        reply = await request.apply()
        await event.wait()
        return reply

    return fault


REFUSALS = {
    "html": answer(502, b"<html><h1>Bad Gateway</h1></html>", "text/html"),
    "html-200": answer(200, b"<html>Sign in</html>", "text/html"),
    "html-404": answer(404, b"<html>no backend</html>", "text/html"),
    "broken-json": answer(200, b'{"jobs": [{"jobK', "application/json"),
    "429": answer(429, b"slow down", "text/plain", "retry-after: 0"),
    "500": answer(500, {"title": "INTERNAL", "detail": None}),
    "503": answer(503, {"title": "Service Unavailable"}),
    "no-leader": answer(503, {"title": "UNAVAILABLE"}),
    "backpressure": answer(503, {"title": "RESOURCE_EXHAUSTED"}),
    "reset": reset,
}


class Door:
    """One address of a gateway. Replicas that use different doors can be cut off one by one."""

    def __init__(self, gateway):
        self.gateway, self.engine = gateway, gateway.engine
        self.requests = []
        self._faults = {}
        self._server = None
        self._connections = {}
        # It holds the port while the door is shut. As it never listens, connections are then refused.
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._holder.bind(("127.0.0.1", 0))
        self._port = self._holder.getsockname()[1]
        self.address = f"http://127.0.0.1:{self._port}"

    def inject(self, kind, fault, times=math.inf):
        self._faults[kind] = [fault, times]

    def heal(self):
        self._faults.clear()

    def seen(self, kind, job=None):
        return [each for each in self.requests if each.kind == kind and (job is None or each.key == job.key)]

    async def open(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self._port, reuse_port=True, backlog=512)

    async def shut(self):
        """Refuse connections, and reset those that are open. Polls stay parked, as a real gateway's do."""
        if self._server is not None:
            self._server.close()
        self._server = None
        for task, writer in list(self._connections.items()):
            writer.transport.abort()
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def aclose(self):
        await self.shut()
        self._holder.close()

    async def respond(self, request):
        self.requests.append(request)
        entry = self._faults.get(request.kind)
        if entry is None or entry[1] <= 0:
            return await request.apply()
        entry[1] -= 1
        return await entry[0](request)

    async def _serve(self, reader, writer):
        self._connections[task := asyncio.current_task()] = writer
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
                while self._server and (reply := await self.respond(await self._read(reader))):
                    status, content_type, body, *more = reply
                    head = [f"HTTP/1.1 {status} -", f"content-type: {content_type}", f"content-length: {len(body)}"]
                    writer.write("\r\n".join([*head, *more, "", ""]).encode() + body)
                    await writer.drain()
        finally:
            writer.transport.abort()
            del self._connections[task]

    async def _read(self, reader):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        content = await reader.readexactly(int(headers.get("content-length", 0)))
        method, target, _ = first.split()
        return Request(self.gateway, method, target, headers.get("content-type"), content)


@asynccontextmanager
async def serving(gateway=None):
    """An open door, to a new engine or to another door's gateway."""
    door = Door(gateway or Gateway(Engine()))
    await door.open()
    try:
        yield door
    finally:
        await door.aclose()
        if gateway is None:
            door.gateway.close()
