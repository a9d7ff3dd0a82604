"""Serving the embedded engine, with its page."""

import os
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext, suppress
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from fastapi_zeebe._cli.page import engine_site
from fastapi_zeebe._client.resources import read_resources
from fastapi_zeebe._embedded.engine import Engine, Rejection
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._model.errors import ConfigurationError, needs_extra

LOOPBACK = "127.0.0.1"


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


class GrpcPort:
    """The engine's gRPC port, which is open inside `async with`.

    Raises `ConfigurationError` at once if the `grpc` extra is missing, or if the port cannot be had.
    """

    def __init__(self, gateway: Gateway, port: int, host: str = LOOPBACK) -> None:
        with needs_extra("grpc", "--grpc-port"):
            from fastapi_zeebe._embedded.grpc import GrpcServer

        self._server = GrpcServer(gateway)
        # grpcio takes no socket, and needs a running loop. This tries the port before the command has printed anything.
        with listen(port, "--grpc-port", host) as trial:
            self._host, self._port = trial.getsockname()[:2]
            self.address = address_of(trial).removeprefix("http://")

    async def __aenter__(self) -> None:
        await self._server.start(self._host, self._port)
        print(f"Its gRPC port is {self.address}", flush=True)

    async def __aexit__(self, *_: object) -> None:
        await self._server.stop()


def listen(port: int, option: str, host: str = LOOPBACK) -> socket.socket:
    """A listening socket. If the port cannot be had, the error names the command's `option`."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the host's name is not known"
        options = option if host == LOOPBACK else f"--host or {option}"
        raise ConfigurationError(f"cannot listen on {host}:{port} ({reason}): choose another {options}") from None
    # Asyncio turns Nagle's delay off only for sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(
    host: str,
    port: int,
    grpc_port: int | None,
    *,
    deploy: Sequence[str],
    multi_tenancy: bool,
    version: str,
    bpmn_js_url: str | None,
) -> None:
    """The `engine` command. Raises `ConfigurationError` for a wrong option, a taken port or a refused model."""
    try:
        gateway = Gateway(Engine(multi_tenancy=multi_tenancy), version=version)
        if deploy:
            gateway.engine.deploy(read_resources(deploy).items())
    except (ValueError, Rejection) as error:
        raise ConfigurationError(str(error)) from None
    listener = listen(port, "--port", host)
    grpc = nullcontext() if grpc_port is None else GrpcPort(gateway, grpc_port, host)
    on_loopback = ip_address(listener.getsockname()[0]).is_loopback
    if not on_loopback:
        warning = (
            f"Warning: the engine has no authentication. Anyone who can reach {host} can read and change all of it."
        )
        print(warning, file=sys.stderr, flush=True)

    @asynccontextmanager
    async def announced() -> AsyncIterator[None]:
        print(f"The in-memory engine ({version}) and its page are at {address_of(listener)} until Ctrl-C", flush=True)
        for definition in gateway.engine.definitions.values():
            print(f"Deployed {definition.id}", flush=True)
        async with grpc:
            yield

    site = engine_site(gateway, on_loopback=on_loopback, bpmn_js_url=bpmn_js_url)
    EngineServer(gateway, site, announced()).run_until_stopped(listener)
