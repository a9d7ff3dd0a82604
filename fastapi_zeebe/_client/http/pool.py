"""A pool of asyncio connections to the engine. It takes a small part of httpx's CPU for each call."""

import asyncio
import math
import re
import socket
import ssl
import time
from collections.abc import Mapping
from contextvars import Context
from urllib.parse import quote, urlsplit

from fastapi_zeebe._client.http.bounds import IDLE_SECONDS, connect_timeout
from fastapi_zeebe._client.http.failures import failure
from fastapi_zeebe._client.http.pooled_connection import PooledConnection
from fastapi_zeebe._client.http.sockets import Dialer, watch_for_dead_peer
from fastapi_zeebe._model.errors import ConfigurationError, EngineUnavailable
from fastapi_zeebe._model.protocols import Response

# HEAD is missing because httptools cannot be told that an answer has a length but no body.
METHODS = frozenset({"GET", "POST", "PUT", "PATCH", "DELETE"})

_NOT_IN_A_TARGET = re.compile(r"[^!-~]+")
_HEADER_LINE = re.compile(r"[\w!#$%&'*+.^`|~-]+: [\t -~]*", re.ASCII)
# A connection that was used more recently is not checked for a close: that would cost each report a system call.
_SURELY_OPEN_SECONDS = 0.02


class PoolTransport:
    """A transport to one origin. It opens a connection whenever none is idle, so callers must limit their calls."""

    def __init__(self, origin: str, tls: ssl.SSLContext | None, dialer: Dialer) -> None:
        parts = urlsplit(origin)
        self._origin_length = len(origin)
        self._host = parts.hostname or ""
        self._port = parts.port or (443 if tls else 80)
        self._host_header = parts.netloc if parts.netloc.isascii() else parts.netloc.encode("idna").decode()
        self._tls = tls
        self._dialer = dialer
        self._connections: set[PooledConnection] = set()
        self._idle: list[PooledConnection] = []
        self._headers: Mapping[str, str] | None = None
        self._header_lines = ""
        self._sweep_timer: asyncio.TimerHandle | None = None
        self._sweep_at = math.inf
        self._closed = False

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes, timeout: float) -> Response:
        if self._closed:
            raise EngineUnavailable("the client is closed")
        head = self._head(method, url, headers, len(body))
        now = time.monotonic()
        connection = self._take_idle(now)
        if connection is None:
            # In a context of its own, or the connection would keep the calling job's variables in memory.
            connection = await asyncio.create_task(self._connect(timeout), name="zeebe connect", context=Context())
        answer = connection.request(head, body, now, timeout)
        if connection.deadline < self._sweep_at:
            self._sweep_by(connection.deadline)
        try:
            response = await answer
        except BaseException:
            connection.close()
            raise
        if self._closed:
            connection.close()
        elif connection.is_open:
            self._idle.append(connection)
        return response

    async def aclose(self) -> None:
        """Calls that are under way run to their end."""
        self._closed = True
        for connection in [connection for connection in self._connections if not connection.is_busy]:
            connection.close()
        await asyncio.sleep(0)  # The sockets are closed in the loop's next round.

    def _head(self, method: str, url: str, headers: Mapping[str, str], length: int) -> bytes:
        if headers != self._headers:
            lines = [f"{name}: {value}" for name, value in {"host": self._host_header, **headers}.items()]
            if not all(map(_HEADER_LINE.fullmatch, lines)):
                raise ConfigurationError("a header's name or value is not one line of ASCII text")
            self._headers, self._header_lines = dict(headers), "\r\n".join(lines)
        if method not in METHODS:
            raise ValueError(f"the pool cannot send the method {method!r}")
        target = _NOT_IN_A_TARGET.sub(_percent_encoded, url[self._origin_length :])
        content_length = f"content-length: {length}\r\n" if length or method != "GET" else ""
        return f"{method} {target} HTTP/1.1\r\n{self._header_lines}\r\n{content_length}\r\n".encode()

    def _take_idle(self, now: float) -> PooledConnection | None:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_open and (
                now - connection.sent_at < _SURELY_OPEN_SECONDS
                or (now < connection.deadline and not connection.has_unread_input())
            ):
                return connection
            connection.close()
        return None

    async def _connect(self, timeout: float) -> PooledConnection:
        try:
            async with asyncio.timeout(limit := connect_timeout(timeout)):
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: PooledConnection(self._add, self._remove),
                    sock=await self._dialer.dial(self._host, self._open_socket, limit),
                    ssl=self._tls,
                    server_hostname=self._host if self._tls else None,
                )
        except OSError as error:
            raise failure(error, connected=False) from None
        return connection

    async def _open_socket(self, address: str) -> socket.socket:
        opened = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, proto=socket.IPPROTO_TCP)
        try:
            opened.setblocking(False)
            watch_for_dead_peer(opened)
            await asyncio.get_running_loop().sock_connect(opened, (address, self._port))
        except BaseException:
            opened.close()
            raise
        return opened

    def _add(self, connection: PooledConnection) -> None:
        self._connections.add(connection)
        self._sweep_by(connection.deadline)

    def _remove(self, connection: PooledConnection) -> None:
        self._connections.discard(connection)
        if not self._connections and self._sweep_timer is not None:
            self._sweep_timer.cancel()
            self._sweep_timer, self._sweep_at = None, math.inf

    def _sweep_by(self, deadline: float) -> None:
        """One timer serves every connection, since a timer for each call would cost as much as the call."""
        if deadline < self._sweep_at:
            if self._sweep_timer is not None:
                self._sweep_timer.cancel()
            # Event loops round to milliseconds, and would fire just before the time.
            delay = deadline - time.monotonic() + 0.001
            self._sweep_timer = asyncio.get_running_loop().call_later(delay, self._sweep, context=Context())
            self._sweep_at = deadline

    def _sweep(self) -> None:
        """End the calls that have timed out, and close the connections that have been idle for too long."""
        self._sweep_timer, self._sweep_at = None, math.inf
        now = time.monotonic()
        for connection in [connection for connection in self._connections if connection.deadline <= now]:
            connection.close(TimeoutError())
        self._idle = [connection for connection in self._idle if connection.is_open]
        if deadlines := [connection.deadline for connection in self._connections if connection.is_open]:
            # A busy connection may fall idle at any moment, which brings its deadline forward.
            self._sweep_by(min(*deadlines, now + IDLE_SECONDS))


def _percent_encoded(unsafe: re.Match[str]) -> str:
    return quote(unsafe[0])
