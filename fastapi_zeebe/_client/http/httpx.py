"""The default transport, on httpx."""

import asyncio
import ssl
import time
from collections import deque
from collections.abc import Mapping
from functools import cached_property
from typing import cast

import httpx

from fastapi_zeebe._client.http.failures import failure
from fastapi_zeebe._client.http.proxies import origin_of, proxy_for
from fastapi_zeebe._client.http.tls import Certificates
from fastapi_zeebe._client.http.transports import KEEP_ALIVE, connect_timeout
from fastapi_zeebe._model.errors import EngineUnavailable, ZeebeError
from fastapi_zeebe._model.protocols import Response
from fastapi_zeebe._settings.settings import ZeebeSettings

_ONE_CONNECTION = httpx.Limits(max_connections=1, max_keepalive_connections=1, keepalive_expiry=KEEP_ALIVE)
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError, httpx.UnsupportedProtocol)


class _Origin:
    """The connections to one host, each in an httpx pool of its own: a shared pool scans all of them on every call."""

    def __init__(self, origin: str, tls: ssl.SSLContext) -> None:
        self.host = httpx.URL(origin).netloc.decode()
        self._tls = tls
        self._proxy = proxy_for(origin)
        self._idle: deque[tuple[float, httpx.AsyncHTTPTransport]] = deque()

    def take(self) -> httpx.AsyncHTTPTransport:
        if self._idle:
            return self._idle.pop()[1]
        return httpx.AsyncHTTPTransport(verify=self._tls, limits=_ONE_CONNECTION, proxy=self._proxy)

    def put_back(self, connection: httpx.AsyncHTTPTransport) -> None:
        self._idle.append((time.monotonic(), connection))

    async def close_idle(self, longer_than: float) -> None:
        while self._idle and time.monotonic() - self._idle[0][0] >= longer_than:
            await self._idle.popleft()[1].aclose()


class HttpxTransport:
    def __init__(self, settings: ZeebeSettings) -> None:
        self._given_context = settings.ssl_context
        self._certificates = Certificates(settings)
        self._origins: dict[str, _Origin] = {}
        self._closed = False
        self._origin(settings.rest_address)

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes, timeout: float) -> Response:
        if self._closed:
            raise EngineUnavailable("the client is closed")
        origin = self._origin(url)
        # Given a stream, httpx adds no headers. It is slow to work these out by itself.
        length = {} if method == "GET" else {"content-length": str(len(body))}
        request = httpx.Request(
            method,
            url,
            headers={"host": origin.host, **length, **headers},
            stream=httpx.ByteStream(body),
            extensions={"timeout": {"connect": connect_timeout(timeout)}},
        )
        # Before the call, so that nothing can be cancelled between its answer and our return.
        await origin.close_idle(KEEP_ALIVE)
        connection = origin.take()
        try:
            async with asyncio.timeout(timeout):
                response = await connection.handle_async_request(request)
                content = await _read(response)
        except BaseException as error:
            await connection.aclose()
            if isinstance(error, httpx.HTTPError | OSError):
                raise _translate(error) from None
            raise
        if self._closed:
            await connection.aclose()
        else:
            origin.put_back(connection)
        retry_after = response.headers.get("retry-after") if response.status_code > 400 else None
        return Response(response.status_code, content, retry_after)

    async def aclose(self) -> None:
        self._closed = True
        for origin in self._origins.values():
            await origin.close_idle(0)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return self._given_context or self._certificates.context()

    def _origin(self, url: str) -> _Origin:
        if (name := origin_of(url)) not in self._origins:
            # Loading the trusted certificates takes longer than the rest of start-up, and plain HTTP needs none.
            secure = name.lower().startswith("https")
            self._origins[name] = _Origin(name, self._tls if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        return self._origins[name]


async def _read(response: httpx.Response) -> bytes:
    try:
        if response.status_code != 204:
            return await response.aread()
        # The answer to each report. Its end must be read for the connection to be kept, but needs no decoding.
        return b"".join([part async for part in cast(httpx.AsyncByteStream, response.stream)])
    finally:
        await response.aclose()


def _translate(error: BaseException) -> ZeebeError:
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    reason = ": ".join(filter(None, (getattr(cause, name, None) for name in ("reason", "verify_message"))))
    return failure(type(error).__name__, connected=not isinstance(error, _NOT_SENT), tls_reason=reason)
