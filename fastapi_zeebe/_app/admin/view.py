"""What the admin routes may see of a `Zeebe`, and do to it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from fastapi_zeebe._client.connection import Connection
from fastapi_zeebe._client.http.in_process import EmbeddedTransport
from fastapi_zeebe._handlers.plan import Plan
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.health import Health
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._worker.job_type import JobTypeState

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine import Engine
    from fastapi_zeebe._embedded.rest import Gateway


@dataclass(frozen=True, kw_only=True)
class AdminView:
    """The parts of a `Zeebe` that the admin routes use.

    `plans` takes the app. `connection` raises `ConfigurationError` outside a lifespan.
    """

    plans: Callable[[Any], list[Plan]]
    job_types: Callable[[], list[JobTypeState]]
    health: Callable[[], Health]
    pause: Callable[[str], Awaitable[None]]
    resume: Callable[[str], Awaitable[None]]
    connection: Callable[[], Connection]

    @property
    def settings(self) -> ZeebeSettings | None:
        """The running app's settings, or `None` outside a lifespan."""
        connection = self._open_connection()
        return connection.settings if connection else None

    @property
    def engine(self) -> "Engine | None":
        """The embedded engine, if that is the one in use. It may be read only on the event loop."""
        connection = self._open_connection()
        if connection is None or not isinstance(connection.transport, EmbeddedTransport):
            return None
        return cast("Gateway", connection.transport.gateway).engine

    def _open_connection(self) -> Connection | None:
        try:
            return self.connection()
        except ConfigurationError:
            return None
