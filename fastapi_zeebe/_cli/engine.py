"""Serving the embedded engine, with its page."""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from fastapi_zeebe._cli.page import engine_site
from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._model.errors import ConfigurationError

_HOST = "127.0.0.1"


class EngineServer(uvicorn.Server):
    """The server on the engine's port. `companion` is entered once it listens, and left before it stops."""

    def __init__(self, gateway: Gateway, site: ASGIApp, companion: AbstractAsyncContextManager[object]) -> None:
        config = uvicorn.Config(site, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=1)
        super().__init__(config)
        self._gateway = gateway
        self._companion = companion
        self._running = AsyncExitStack()

    def run_until_stopped(self, listener: socket.socket) -> None:
        with listener, suppress(KeyboardInterrupt):
            self.run([listener])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._gateway.start()
        await self._running.enter_async_context(self._companion)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._running.aclose()
        # Uvicorn waits for open requests before it ends the lifespan, and a parked poll is one.
        self._gateway.close()
        await super().shutdown(sockets)


def listen(port: int, option: str) -> socket.socket:
    """A listening socket on loopback. If the port cannot be had, the error names the command's `option`."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise ConfigurationError(f"cannot listen on {_HOST}:{port} ({reason}): choose another {option}") from None
    # Asyncio turns Nagle's delay off only for sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    return "http://{}:{}".format(*listener.getsockname())


def serve(port: int, *, multi_tenancy: bool, version: str, bpmn_js_url: str | None) -> None:
    """The `engine` command."""
    try:
        gateway = Gateway(Engine(multi_tenancy=multi_tenancy), version=version)
    except ValueError as error:
        raise ConfigurationError(str(error)) from None
    listener = listen(port, "--port")

    @asynccontextmanager
    async def announced() -> AsyncIterator[None]:
        print(f"The in-memory engine ({version}) and its page are at {address_of(listener)} until Ctrl-C", flush=True)
        yield

    site = engine_site(gateway, on_loopback=True, bpmn_js_url=bpmn_js_url)
    EngineServer(gateway, site, announced()).run_until_stopped(listener)
