"""The transports, each loaded only when chosen."""

from fastapi_zeebe._model.errors import needs_extra
from fastapi_zeebe._model.protocols import Transport
from fastapi_zeebe._settings.settings import EMBEDDED, ZeebeSettings

_CONNECT_TIMEOUT = 5
# Shorter than servers keep an idle connection: a call sent as the server closes one has an unknown outcome.
KEEP_ALIVE = 4


def connect_timeout(timeout: float) -> float:
    """Connecting must time out before the whole call does, as only then is the call known to be unsent."""
    return min(_CONNECT_TIMEOUT, timeout * 0.9)


def open_transport(settings: ZeebeSettings) -> Transport:
    if settings.rest_address == EMBEDDED:
        from fastapi_zeebe._client.http.in_process import EmbeddedTransport

        return EmbeddedTransport.with_own_engine()
    if settings.transport == "fast":
        with needs_extra("fast", "transport='fast'"):
            from fastapi_zeebe._client.http.fast import FastTransport

        return FastTransport(settings)
    from fastapi_zeebe._client.http.httpx import HttpxTransport

    return HttpxTransport(settings)
