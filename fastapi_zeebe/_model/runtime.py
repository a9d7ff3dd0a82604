"""What the library takes from its surroundings. The test harness and `fastapi-zeebe dev` supply their own."""

from asyncio import AbstractEventLoop, sleep
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe._model.events import RunObserver
from fastapi_zeebe._model.protocols import Handler, Transport


def _unchanged(handler: Handler) -> Handler:
    return handler


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """The surroundings of every `Zeebe` and `ZeebeClient` that opens while this is `current_runtime`.

    The defaults are those of production.

    Attributes:
        settings: These beat the app's keywords and the environment.
        transport: Reaches the engine, instead of the transport that the settings name.
        loop: The only event loop on which `transport` may be used.
        pause: Waits that many seconds for the engine's search to catch up. It is awaited on `loop`.
        observers: Hear of each run, after the logs, metrics and spans.
        paces_starts: Hold back handlers that block the event loop or the GIL. It is measured on the real clock.
        tracks_crashes: Keep a record of running jobs in the temporary folder, to find one that kills the process.
        wrap_handler: Gives what the worker calls in place of each handler.
    """

    clock: Clock = field(default_factory=Clock)
    settings: Mapping[str, Any] = field(default_factory=dict)
    transport: Transport | None = None
    loop: AbstractEventLoop | None = None
    pause: Callable[[float], Awaitable[None]] = sleep
    observers: Sequence[RunObserver] = ()
    paces_starts: bool = True
    tracks_crashes: bool = True
    wrap_handler: Callable[[Handler], Handler] = _unchanged

    def plain_settings(self) -> dict[str, Any]:
        """The settings that another process can be given. Objects, such as an SSL context, cannot be pickled."""
        return {name: value for name, value in self.settings.items() if isinstance(value, str | int | float | None)}


_process_settings: dict[str, Any] = {}
_PRODUCTION = Runtime(settings=_process_settings)

current_runtime: ContextVar[Runtime] = ContextVar("fastapi_zeebe.runtime", default=_PRODUCTION)


def set_process_runtime(runtime: Runtime) -> None:
    """Make a runtime current for good. Its settings also hold in threads and tasks that inherit no context."""
    current_runtime.set(runtime)
    _process_settings.update(runtime.settings)
