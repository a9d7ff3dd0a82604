"""Serving the embedded engine."""

import os
import socket
from contextlib import suppress

import uvicorn

from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._model.errors import ConfigurationError

_HOST = "127.0.0.1"


class _Server(uvicorn.Server):
    def __init__(self, gateway: Gateway) -> None:
        config = uvicorn.Config(gateway, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=1)
        super().__init__(config)
        self._gateway = gateway

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            address = f"http://{_HOST}:{listener.getsockname()[1]}"
            print(f"The in-memory engine ({self._gateway.version}) is at {address} until Ctrl-C", flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Uvicorn waits for open requests before it ends the lifespan, and a parked poll is one.
        self._gateway.close()
        await super().shutdown(sockets)


def serve(port: int, *, multi_tenancy: bool, version: str) -> None:
    try:
        gateway = Gateway(Engine(multi_tenancy=multi_tenancy), version=version)
    except ValueError as error:
        raise ConfigurationError(str(error)) from None
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise ConfigurationError(f"cannot listen on {_HOST}:{port} ({reason}): choose another --port") from None
    # Asyncio turns Nagle's delay off only for sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener, suppress(KeyboardInterrupt):
        _Server(gateway).run([listener])
