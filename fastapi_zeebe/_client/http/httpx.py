"""The transport on httpx. Proxies, respx and httpx's instrumentation all work with it."""

import asyncio
import ssl
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from typing import Any

import httpcore
import httpx

from fastapi_zeebe._client.http.bounds import (
    IDLE_SECONDS,
    MAX_ANSWER_BYTES,
    PROGRESS_BYTES,
    AnswerTooLarge,
    connect_timeout,
    pieces,
)
from fastapi_zeebe._client.http.failures import failure
from fastapi_zeebe._client.http.proxies import origin_of, proxy_for
from fastapi_zeebe._client.http.sockets import Dialer, watch_for_dead_peer
from fastapi_zeebe._client.http.tls import Certificates
from fastapi_zeebe._model.errors import EngineUnavailable
from fastapi_zeebe._model.protocols import Response

_ONE_CONNECTION = httpx.Limits(max_connections=1, max_keepalive_connections=1, keepalive_expiry=IDLE_SECONDS)
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError, httpx.UnsupportedProtocol)


class HttpxTransport:
    """A transport to any origin, directly or through the proxy that the environment names."""

    def __init__(self, certificates: Certificates, dialer: Dialer) -> None:
        self._certificates = certificates
        self._network = _Network(dialer)
        self._origins: dict[str, _Origin] = {}
        self._closed = False

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes, timeout: float) -> Response:
        def restart_timeout() -> None:
            if not timer.expired():
                timer.reschedule(asyncio.get_running_loop().time() + timeout)

        length = {"content-length": str(len(body))} if body or method != "GET" else {}
        upload = _Upload(body, restart_timeout) if len(body) > PROGRESS_BYTES else httpx.ByteStream(body)
        stage = _Stage()
        extensions = {"timeout": {"connect": connect_timeout(timeout)}, "trace": stage.trace}
        with _translated_errors(httpx.HTTPError, OSError, AnswerTooLarge, stage=stage):
            async with (
                asyncio.timeout(timeout) as timer,
                self._exchange(method, url, {**length, **headers}, upload, extensions) as response,
            ):
                content = await _download(response, restart_timeout)
        retry_after = response.headers.get("retry-after") if response.status_code > 400 else None
        return Response(response.status_code, content, retry_after)

    @asynccontextmanager
    async def stream(
        self, method: str, url: str, headers: Mapping[str, str], body: AsyncIterable[bytes] | None, timeout: float
    ) -> AsyncIterator[tuple[int, AsyncIterator[bytes]]]:
        """Gives the answer's status and its decoded chunks. `timeout` applies to each read and each write."""
        upload = httpx.ByteStream(b"") if body is None else _StreamedUpload(body)
        extensions = {"timeout": {"connect": connect_timeout(timeout), "read": timeout, "write": timeout}}
        async with AsyncExitStack() as stack:
            # Any other `OSError` is from the caller's own file.
            with _translated_errors(httpx.HTTPError, ssl.SSLError):
                response = await stack.enter_async_context(self._exchange(method, url, headers, upload, extensions))
            yield response.status_code, await stack.enter_async_context(aclosing(_chunks(response)))

    async def aclose(self) -> None:
        self._closed = True
        for origin in self._origins.values():
            await origin.close_idle(0)

    @asynccontextmanager
    async def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: httpx.AsyncByteStream, extensions: dict[str, Any]
    ) -> AsyncIterator[httpx.Response]:
        if self._closed:
            raise EngineUnavailable("the client is closed")
        origin = self._origin(url)
        # Given a stream, httpx adds no headers. It is slow to work these out by itself.
        headers = {"host": origin.host, **headers}
        request = httpx.Request(method, url, headers=headers, stream=body, extensions=extensions)
        # Before the call, so that nothing can be cancelled between its answer and our return.
        await origin.close_idle(IDLE_SECONDS)
        connection = origin.take()
        try:
            async with aclosing(await connection.handle_async_request(request)) as response:
                yield response
        except BaseException:
            await connection.aclose()
            raise
        if self._closed:
            await connection.aclose()
        else:
            origin.put_back(connection)

    def _origin(self, url: str) -> "_Origin":
        if (name := origin_of(url)) not in self._origins:
            # Given no context, httpx would load the trusted certificates even for plain HTTP.
            tls = self._certificates.context_for(name) or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._origins[name] = _Origin(name, tls, self._network)
        return self._origins[name]


class _Network(httpcore.AsyncNetworkBackend):
    """httpcore's usual network layer, with our name look-ups and socket options."""

    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._backend = httpcore.AnyIOBackend()

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        async def connect(address: str) -> httpcore.AsyncNetworkStream:
            try:
                return await self._backend.connect_tcp(address, port)
            except httpcore.ConnectError as error:
                raise ConnectionError from error

        assert timeout is not None
        try:
            stream = await self._dialer.dial(host, connect, timeout)
        except OSError as error:
            raise (httpcore.ConnectTimeout if isinstance(error, TimeoutError) else httpcore.ConnectError) from error
        watch_for_dead_peer(stream.get_extra_info("socket"))
        return stream


class _Origin:
    """The connections to one host, each in an httpx pool of its own: a shared pool scans all of them on every call."""

    def __init__(self, origin: str, tls: ssl.SSLContext, network: _Network) -> None:
        self.host = httpx.URL(origin).netloc.decode()
        self._tls = tls
        self._network = network
        self._proxy = proxy_for(origin)
        self._idle: deque[tuple[float, httpx.AsyncHTTPTransport]] = deque()

    def take(self) -> httpx.AsyncHTTPTransport:
        if self._idle:
            return self._idle.pop()[1]
        connection = httpx.AsyncHTTPTransport(verify=self._tls, limits=_ONE_CONNECTION, proxy=self._proxy)
        connection._pool._network_backend = self._network  # httpx does not pass this option of httpcore's on.
        return connection

    def put_back(self, connection: httpx.AsyncHTTPTransport) -> None:
        self._idle.append((time.monotonic(), connection))

    async def close_idle(self, longer_than: float) -> None:
        while self._idle and time.monotonic() - self._idle[0][0] >= longer_than:
            await self._idle.popleft()[1].aclose()


class _Stage:
    """Whether a call is still connecting. On a stalled event loop, its whole timeout can pass before that ends."""

    connecting = False
    _stream: httpcore.AsyncNetworkStream

    async def trace(self, event: str, details: Mapping[str, Any]) -> None:
        if event == "connection.connect_tcp.started":
            self.connecting = True
        elif event == "connection.connect_tcp.complete":
            self._stream = details["return_value"]
        elif event == "connection.start_tls.failed":
            await self._stream.aclose()  # httpcore leaves it open when the handshake is cancelled.
        elif event.endswith(".send_request_headers.started"):
            self.connecting = False


class _Upload(httpx.AsyncByteStream):
    """A large body, which reports its progress as it is sent."""

    def __init__(self, body: bytes, on_progress: Callable[[], None]) -> None:
        self._pieces = pieces(body)
        self._on_progress = on_progress

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        self._on_progress()
        if piece := next(self._pieces, None):
            return piece
        raise StopAsyncIteration


class _StreamedUpload(httpx.AsyncByteStream):
    """A body that is produced as it is sent."""

    def __init__(self, chunks: AsyncIterable[bytes]) -> None:
        self._chunks = chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._chunks)


@contextmanager
def _translated_errors(*kinds: type[Exception], stage: _Stage | None = None) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        unsent = isinstance(error, _NOT_SENT) or (stage is not None and stage.connecting)
        raise failure(error, connected=not unsent) from None


async def _chunks(response: httpx.Response) -> AsyncGenerator[bytes]:
    with _translated_errors(httpx.HTTPError, OSError):
        async for chunk in response.aiter_bytes():
            yield chunk


async def _download(response: httpx.Response, on_progress: Callable[[], None]) -> bytes:
    content = bytearray()
    async for part in response.aiter_bytes():
        before = len(content)
        content += part
        if len(content) > MAX_ANSWER_BYTES:
            raise AnswerTooLarge
        if len(content) // PROGRESS_BYTES != before // PROGRESS_BYTES:
            on_progress()
    return bytes(content)
