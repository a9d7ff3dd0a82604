"""Chooses the transport for each kind of call. httpx is slow to import, so that waits until it is used."""

import importlib
import sys
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from fastapi_zeebe._client.http.pool import METHODS, PoolTransport
from fastapi_zeebe._client.http.proxies import origin_of, proxy_for
from fastapi_zeebe._client.http.sockets import Dialer
from fastapi_zeebe._client.http.tls import Certificates
from fastapi_zeebe._model.errors import EngineUnavailable
from fastapi_zeebe._model.protocols import Response, Transport
from fastapi_zeebe._settings.settings import EMBEDDED, ZeebeSettings

if TYPE_CHECKING:
    from fastapi_zeebe._client.http.httpx import HttpxTransport


def open_transport(settings: ZeebeSettings) -> Transport:
    if settings.rest_address == EMBEDDED:
        from fastapi_zeebe._client.http.in_process import EmbeddedTransport

        return EmbeddedTransport.with_own_engine()
    return NetworkTransport(settings)


class NetworkTransport:
    """The transport to a real engine. It passes each call to our pool or to httpx, as the `transport` setting says.

    Job traffic takes the pool unless the setting is "httpx". Other calls take it only with "fast". Tokens, streams and
    all that goes through a proxy always take httpx.
    """

    def __init__(self, settings: ZeebeSettings) -> None:
        self._settings = settings
        self._certificates = Certificates(settings)
        self._dialer = Dialer()
        self._closed = False
        self._httpx: HttpxTransport | None = None
        self._pool: PoolTransport | None = None
        origin = origin_of(settings.rest_address)
        if proxy_for(origin) is None and settings.transport != "httpx":
            self._pool = PoolTransport(origin, self._certificates.context_for(origin), self._dialer)
        self.send_job_traffic = (self._pool or self._open_httpx()).send

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes, timeout: float) -> Response:
        settings = self._settings
        if self._pool and settings.transport == "fast" and url != settings.oauth_url and method in METHODS:
            return await self._pool.send(method, url, headers, body, timeout)
        return await self._open_httpx().send(method, url, headers, body, timeout)

    def stream(
        self, method: str, url: str, headers: Mapping[str, str], body: AsyncIterable[bytes] | None, timeout: float
    ) -> AbstractAsyncContextManager[tuple[int, AsyncIterator[bytes]]]:
        return self._open_httpx().stream(method, url, headers, body, timeout)

    async def aclose(self) -> None:
        self._closed = True
        if self._pool is not None:
            await self._pool.aclose()
        if self._httpx is not None:
            await self._httpx.aclose()

    def _open_httpx(self) -> "HttpxTransport":
        if self._closed:
            raise EngineUnavailable("the client is closed")
        if self._httpx is None:
            _import_httpx_without_its_command_line()
            from fastapi_zeebe._client.http.httpx import HttpxTransport

            self._httpx = HttpxTransport(self._certificates, self._dialer)
        return self._httpx


def _import_httpx_without_its_command_line() -> None:
    """Where Rich is installed, httpx imports it for its `httpx` command, which takes a fifth of our start-up."""
    if "httpx" not in sys.modules:
        sys.modules["httpx._main"] = None  # type: ignore[assignment]  # httpx takes this to mean that Rich is missing.
        try:
            importlib.import_module("httpx")
        finally:
            del sys.modules["httpx._main"]
