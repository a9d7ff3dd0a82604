"""All that an open client holds, and the rule for repeating its calls."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fastapi_zeebe._client.auth.credentials import choose_auth
from fastapi_zeebe._client.backends.camunda8.answers import interpret
from fastapi_zeebe._client.backends.camunda8.backend import Camunda8
from fastapi_zeebe._client.http import in_process
from fastapi_zeebe._client.http.channel import Channel
from fastapi_zeebe._client.http.transports import open_transport
from fastapi_zeebe._model.backend import Backend
from fastapi_zeebe._model.errors import ConfigurationError, EngineRejected, EngineUnavailable, OutcomeUnknown
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._model.protocols import Transport
from fastapi_zeebe._settings.settings import EMBEDDED, ZeebeSettings
from fastapi_zeebe._telemetry.tracing import Tracing
from fastapi_zeebe._variables.encoding import Encoder

_T = TypeVar("_T")

# A route waits through these, so they ride out a blip and no more.
_ATTEMPTS = 4
_PAUSE = Backoff(initial=0.05, factor=3, max=1)


class Connection:
    def __init__(
        self, settings: ZeebeSettings, transport: Transport | None = None, loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        self.settings = settings
        self.loop = loop or asyncio.get_running_loop()
        self.transport = transport or open_transport(settings)
        self.channel, self.backend = _open_backend(settings, self.transport)
        self.encoder = Encoder(camel=settings.variable_case == "camel", binary=self.backend.has_bytes)
        self.tracing = Tracing(settings.tracer_provider, "zeebe" if settings.api == "camunda8" else settings.api)

    async def repeat(self, attempt: Callable[[], Awaitable[_T]], *, harmless: bool) -> _T:
        """Repeat a call that was surely not applied, and a `harmless` one whose fate is unknown."""
        if asyncio.get_running_loop() is not self.loop:  # As with `asyncio.run` in a `def` handler.
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self.repeat(attempt, harmless=harmless), self.loop)
            )
        give_up_at = time.monotonic() + self.settings.request_timeout
        unknown: OutcomeUnknown | None = None
        failures = 0
        while True:
            try:
                return await attempt()
            except EngineRejected:
                # The refusal may be the work of the earlier attempt.
                if unknown is not None:
                    raise unknown  # noqa: B904 - the refusal stays in the traceback as its context
                raise
            except (EngineUnavailable, OutcomeUnknown) as error:
                unknown = error if isinstance(error, OutcomeUnknown) else unknown
                pause = max(_PAUSE.delay(failures), getattr(error, "retry_after", 0))
                failures += 1
                if failures == _ATTEMPTS or (unknown and not harmless) or time.monotonic() + pause > give_up_at:
                    if unknown is not None:
                        raise unknown from None
                    raise
            await asyncio.sleep(pause)


class Link:
    """Joins a client to its connection, which exists only during a lifespan or an `async with`."""

    def __init__(self, hint: str) -> None:
        self.connection: Connection | None = None
        self._hint = hint

    def get(self) -> Connection:
        if self.connection is None:
            raise ConfigurationError(f"the client is not open: {self._hint}")
        return self.connection


def _open_backend(settings: ZeebeSettings, transport: Transport) -> tuple[Channel, Backend]:
    auth = choose_auth(settings, transport)
    if settings.api == "camunda7":
        from fastapi_zeebe._client.backends.camunda7.backend import open_camunda7

        return open_camunda7(settings, transport, auth)
    address = in_process.ADDRESS if settings.rest_address == EMBEDDED else settings.rest_address
    channel = Channel(address.removesuffix("/v2") + "/v2", transport, auth, interpret, settings.request_timeout)
    return channel, Camunda8(channel, settings)
