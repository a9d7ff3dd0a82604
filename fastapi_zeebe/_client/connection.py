"""All that an open client holds."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar
from urllib.parse import urlsplit

from fastapi_zeebe._client.access import Access
from fastapi_zeebe._client.auth.credentials import choose_auth
from fastapi_zeebe._client.backends.camunda8.answers import interpret
from fastapi_zeebe._client.backends.camunda8.backend import Camunda8
from fastapi_zeebe._client.http import in_process
from fastapi_zeebe._client.http.channel import Channel
from fastapi_zeebe._client.http.transports import open_transport
from fastapi_zeebe._client.retries import with_retries
from fastapi_zeebe._model.backend import JobStreams
from fastapi_zeebe._model.errors import ConfigurationError, NoCounterpart, needs_extra
from fastapi_zeebe._model.protocols import Transport
from fastapi_zeebe._model.runtime import current_runtime
from fastapi_zeebe._settings.settings import EMBEDDED, ZeebeSettings
from fastapi_zeebe._telemetry.tracing import Tracing
from fastapi_zeebe._variables.encoding import Encoder

if TYPE_CHECKING:
    from fastapi_zeebe._client.backends.camunda7.backend import Camunda7

_T = TypeVar("_T")

# A union, and not a protocol that would list every call again: the type checker holds each call against both engines.
Backend: TypeAlias = "Camunda8 | Camunda7"


class Connection:
    """An open connection to one engine. It belongs to one event loop.

    Attributes:
        waiting_reads: How many reads by key are waiting for the search to catch up.
    """

    def __init__(
        self, settings: ZeebeSettings, transport: Transport | None = None, loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        self.settings = settings
        runtime = current_runtime.get()
        self.clock = runtime.clock
        self._pause = runtime.pause
        self.waiting_reads = 0
        self.loop = loop or asyncio.get_running_loop()
        self.transport = transport or open_transport(settings)
        self.access = Access(choose_auth(settings, self.transport))
        self.backend = _open_backend(settings, self.transport, self.access)
        self.encoder = Encoder(camel=settings.variable_case == "camel", binary=self.backend.has_bytes)
        self.tracing = Tracing(settings.tracer_provider, "zeebe" if settings.api == "camunda8" else settings.api)

    async def repeat(self, attempt: Callable[[], Awaitable[_T]], *, idempotent: bool) -> _T:
        """Make one of the client's calls on the connection's event loop, with retries."""
        return await self._on_loop(with_retries(attempt, idempotent=idempotent, timeout=self.settings.request_timeout))

    def streams_for(self, job_type: str) -> JobStreams | None:
        """The streams for a job type with `streaming=True`. An engine in this process has none, and is polled.

        Raises:
            ConfigurationError: The engine is Camunda 7, or the address or the `grpc` extra is missing.
        """
        settings, option = self.settings, f"job {job_type!r}: streaming"
        if not isinstance(self.backend, Camunda8):
            raise NoCounterpart(f"{option} needs Camunda 8, and the engine is Camunda 7")
        if EMBEDDED in (settings.rest_address, settings.grpc_address):
            return None
        if not settings.grpc_address:
            raise ConfigurationError(f"{option} needs grpc_address: set ZEEBE_GRPC_ADDRESS")
        with needs_extra("grpc", option):
            from fastapi_zeebe._client.grpc.streams import GrpcStreams

        return GrpcStreams(settings, self.access.auth, self.backend.activation_age)

    async def pause(self, seconds: float) -> None:
        """Sleep while the engine's search catches up."""

        async def sleep() -> None:
            await self._pause(seconds)

        await self._on_loop(sleep())

    async def _on_loop(self, work: Coroutine[Any, Any, _T]) -> _T:
        if asyncio.get_running_loop() is not self.loop:  # As with `asyncio.run` in a `def` handler.
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))
        return await work


class Link:
    """A client's reference to its connection, which exists only during a lifespan or an `async with`."""

    def __init__(self, hint: str) -> None:
        self.connection: Connection | None = None
        self._hint = hint

    def get(self) -> Connection:
        if self.connection is None:
            raise ConfigurationError(f"the client is not open: {self._hint}")
        return self.connection


def _open_backend(settings: ZeebeSettings, transport: Transport, access: Access) -> Backend:
    address, timeout = settings.rest_address, settings.request_timeout
    if settings.api == "camunda7":
        from fastapi_zeebe._client.backends.camunda7 import backend, errors

        address += "" if urlsplit(address).path else "/engine-rest"
        return backend.Camunda7(Channel(address, transport, access, errors.interpret, timeout), settings)
    address = in_process.ADDRESS if address == EMBEDDED else address
    return Camunda8(Channel(address.removesuffix("/v2") + "/v2", transport, access, interpret, timeout), settings)
