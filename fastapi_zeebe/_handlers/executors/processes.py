"""`executor="process"`: the handler's function runs in another process, and everything around it stays in the app."""

import sys
from collections.abc import Callable
from typing import Any, get_origin

from fastapi_zeebe._handlers.executors.child import Request
from fastapi_zeebe._handlers.executors.handler_process import log_levels
from fastapi_zeebe._handlers.executors.pickling import can_pickle, framed
from fastapi_zeebe._handlers.executors.process_pool import ProcessPool
from fastapi_zeebe._handlers.signature import Source, around_of, parameters_of, union_members
from fastapi_zeebe._model.around import Call
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.outcomes import Incident
from fastapi_zeebe._telemetry.tracing import carrier

# By package, the classes that hold connections. A copy of one, where pickle can make it, would lose what is written.
_CONNECTED = {
    "asyncpg": {"Connection", "Pool"},
    "fastapi_zeebe": {"Zeebe", "ZeebeClient"},
    "httpx": {"AsyncClient", "Client"},
    "psycopg": {"BaseConnection"},
    "redis": {"Redis"},
    "sqlalchemy": {"AsyncConnection", "AsyncEngine", "AsyncSession", "Connection", "Engine", "Session"},
    "sqlite3": {"Connection"},
    "starlette": {"HTTPConnection"},
}
_ADVICE = "use it in a dependency and pass on plain data, or open one inside the handler"


class ProcessExecutor:
    """Runs a handler in the process that the pool has reserved for its job.

    Raises `ConfigurationError` if the signature shows that the handler can never run in another process.
    """

    def __init__(self, function: Callable[..., Any], pool: ProcessPool) -> None:
        _check_can_cross(function)
        self._function = function
        self._pool = pool

    async def run(self, call: Call, arguments: dict[str, Any]) -> Any:
        try:
            message = framed(Request(self._function, call.job, arguments, carrier(), log_levels()))
        except Exception as error:
            raise Incident(_describe_unpicklable(arguments)) from error
        process = await self._pool.process_for(self._function, call.job)
        return await process.request(message)


def _check_can_cross(function: Callable[..., Any]) -> None:
    if around_of(function) is not None:
        raise ConfigurationError(
            "store.once cannot be used with executor='process', since a transaction cannot span two processes: "
            "compute in this job, and store the result in the next"
        )
    if not can_pickle(function) or (
        getattr(function, "__module__", None) == "__main__" and not hasattr(sys.modules["__main__"], "__file__")
    ):
        raise ConfigurationError(
            "with executor='process', another process must import the handler: define it at the top level of a "
            "module, with no decorator above @job"
        )
    for parameter in parameters_of(function):
        for member in union_members(parameter.bare):
            kind = get_origin(member) or member
            if isinstance(kind, type) and (_is_connected(kind) or parameter.source is Source.FASTAPI):
                problem = f"which cannot go to another process: {_ADVICE}"
            elif isinstance(kind, type) and parameter.source is Source.DATA and not can_pickle(kind):
                problem = "which another process cannot import: define it at the top level of a module"
            else:
                continue
            raise ConfigurationError(f"parameter {parameter.name!r} is {kind.__name__}, {problem}")


def _is_connected(kind: type) -> bool:
    return any(base.__name__ in _CONNECTED.get(base.__module__.partition(".")[0], ()) for base in kind.__mro__)


def _describe_unpicklable(arguments: dict[str, Any]) -> str:
    named = [f"{name!r} ({type(value).__name__})" for name, value in arguments.items() if not can_pickle(value)]
    what = f"parameter {', '.join(named)}" if named else "the job"
    return f"{what} cannot be pickled, and so cannot go to the handler's process: {_ADVICE}"
