"""The default transport, on httpx."""

import asyncio
import ssl
import time
from collections import deque
from collections.abc import Mapping
from functools import cached_property

import httpx

from fastapi_zeebe._client.transports import CONNECT_TIMEOUT, KEEP_ALIVE
from fastapi_zeebe._client.transports.proxies import proxy_for
from fastapi_zeebe._client.transports.tls import ssl_context
from fastapi_zeebe._core.errors import EngineUnavailable, OutcomeUnknown, TlsRefused, ZeebeError
from fastapi_zeebe._core.protocols import Response
from fastapi_zeebe._core.settings import ZeebeSettings

_ONE_CONNECTION = httpx.Limits(max_connections=1, max_keepalive_connections=1, keepalive_expiry=KEEP_ALIVE)
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError, httpx.UnsupportedProtocol)


class HttpxTransport:
    """Keeps one httpx pool for each connection, since a shared pool scans all of its connections on every call."""

    def __init__(self, settings: ZeebeSettings) -> None:
        self._settings = settings
        self._idle: dict[tuple[str, bytes], deque[tuple[float, httpx.AsyncHTTPTransport]]] = {}
        self._closed = False
        if settings.rest_address.startswith("https"):
            _ = self._tls  # A bad certificate file is to fail start-up.

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl_context(self._settings)

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes, timeout: float) -> Response:
        # Connecting must time out before the whole call does, as only then is the call known to be unsent.
        limits = {"timeout": {"connect": min(CONNECT_TIMEOUT, timeout * 0.9)}}
        request = httpx.Request(method, url, headers=headers, content=body, extensions=limits)
        idle = self._idle.setdefault((request.url.scheme, request.url.netloc), deque())
        connection = idle.pop()[1] if idle else self._connect(url)
        try:
            async with asyncio.timeout(timeout):
                response = await connection.handle_async_request(request)
                try:
                    content = await response.aread()
                finally:
                    await response.aclose()
        except BaseException as error:
            await connection.aclose()
            if isinstance(error, httpx.HTTPError | OSError):
                raise _translate(error) from None
            raise
        await self._keep(idle, connection)
        retry_after = response.headers.get("retry-after") if response.status_code > 400 else None
        return Response(response.status_code, content, retry_after)

    async def aclose(self) -> None:
        self._closed = True
        for idle in list(self._idle.values()):
            while idle:
                await idle.pop()[1].aclose()

    def _connect(self, url: str) -> httpx.AsyncHTTPTransport:
        # Loading the trusted certificates takes longer than the rest of start-up, and plain HTTP needs none.
        tls = self._tls if url.startswith("https") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx.AsyncHTTPTransport(verify=tls, limits=_ONE_CONNECTION, proxy=proxy_for(url))

    async def _keep(
        self, idle: deque[tuple[float, httpx.AsyncHTTPTransport]], connection: httpx.AsyncHTTPTransport
    ) -> None:
        now = time.monotonic()
        idle.append((now, connection))
        while idle and (self._closed or now - idle[0][0] > KEEP_ALIVE):
            await idle.popleft()[1].aclose()


def _translate(error: BaseException) -> ZeebeError:
    # Only the type is told: the text of a protocol error can quote a header.
    cause: BaseException | None = error
    while cause is not None:
        reason = str(getattr(cause, "reason", ""))
        if isinstance(cause, ssl.SSLError) and (isinstance(error, _NOT_SENT) or "ALERT" in reason):
            if isinstance(cause, ssl.SSLEOFError | ssl.SSLWantReadError | ssl.SSLZeroReturnError):
                break
            return TlsRefused(f"TLS was refused ({getattr(cause, 'verify_message', None) or reason})")
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, _NOT_SENT):
        return EngineUnavailable(f"no connection could be made ({type(error).__name__})")
    return OutcomeUnknown(f"the call got no answer ({type(error).__name__})")
