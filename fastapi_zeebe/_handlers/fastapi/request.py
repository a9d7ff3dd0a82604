"""The state of one job while FastAPI solves its dependencies."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeAlias

from fastapi_zeebe._handlers.call import Call
from fastapi_zeebe._model.around import OnOpen
from fastapi_zeebe._model.cancellation import as_exception
from fastapi_zeebe._model.outcomes import Outcome

Endpoint: TypeAlias = Callable[[dict[str, Any]], Awaitable[Outcome]]
"""What to do with the values of the dependencies, once they are open."""


class JobRequest:
    """One pass through FastAPI's solver, which gives nothing back to its caller. Only this package sees it.

    Attributes:
        error: The latest error of the endpoint or of a dependency, such as a failed commit. It is kept because an
            outer dependency may swallow it, and that must not turn it into a completion.
        on_open: Is given the value of the dependency that `store.once` uses, as soon as that has opened.
        left_open: Dependencies that a hung thread still uses. This keeps the garbage collector from closing them.
    """

    __slots__ = ("call", "endpoint", "error", "left_open", "on_open", "outcome")

    outcome: Outcome

    def __init__(self, call: Call, endpoint: Endpoint, on_open: OnOpen | None) -> None:
        self.call = call
        self.endpoint = endpoint
        self.on_open = on_open
        call.has_failed = False
        self.error: Exception | None = None
        self.left_open: tuple[object, ...] = ()

    def failed(self, error: BaseException) -> Exception:
        """Record an error, and give it as an `Exception` to raise, so that the open dependencies roll back."""
        self.error, self.call.has_failed = as_exception(error), True
        return self.error


current_request: ContextVar[JobRequest] = ContextVar("fastapi_zeebe.request")
