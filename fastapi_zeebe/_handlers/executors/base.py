"""The seam between a call and the place where its function runs."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

from fastapi_zeebe._model.around import Call


class Executor(Protocol):
    """Runs one handler's function, and gives what it returns. It is called inside an interruptible block."""

    def run(self, call: Call, arguments: dict[str, Any]) -> Awaitable[Any]: ...


class LoopExecutor:
    """Runs an `async def` handler on the event loop."""

    def __init__(self, function: Callable[..., Awaitable[Any]]) -> None:
        self._function = function

    def run(self, call: Call, arguments: dict[str, Any]) -> Awaitable[Any]:
        return self._function(**arguments)


class ThreadExecutor:
    """Runs a `def` handler on one of the worker's threads."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    async def run(self, call: Call, arguments: dict[str, Any]) -> Any:
        returned = await call.in_thread(partial(self._function, **arguments))
        if inspect.isawaitable(returned) and not call.job.cancelled:  # A decorator hid an async function.
            return await returned
        if inspect.iscoroutine(returned):
            returned.close()
        return returned
