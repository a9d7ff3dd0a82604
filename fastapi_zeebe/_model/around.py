"""The seam through which `store.once` wraps a handler and its dependencies, and tells the worker what its jobs need."""

from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.options import JobOptions
from fastapi_zeebe._model.outcomes import Outcome

_T = TypeVar("_T")

AROUND_CALL = "__zeebe_around_call__"


class SharedResource(Protocol):
    """What the jobs of several types need in order to run, such as a database.

    Attributes:
        problem: Why no job can use it for now. Their types then take no jobs, and call `check` every second.
    """

    problem: str | None

    @property
    def key(self) -> Hashable:
        """Resources with the same key share one `capacity`."""

    @property
    def capacity(self) -> int | None:
        """How many jobs may use it at once, of the types that have no `concurrency` of their own. `None` is any."""

    async def check(self) -> bool:
        """Find out whether it can be used, and update `problem`."""


class InputValue(NamedTuple):
    """What one parameter gets from a job.

    Attributes:
        value: Validated, as the handler gets it.
        sent: The variables or the task header that it was read from, as the engine sent them.
        is_generated: Nothing was sent, and a default factory made the value.
    """

    value: Any
    sent: Mapping[str, Any]
    is_generated: bool


class Call(Protocol):
    """One call of a handler, as `AroundCall` sees it.

    Attributes:
        has_failed: In the latest pass through the dependencies, one of them or the handler has raised.
        thread_is_running: It waits for a thread, or was waiting for one when the event loop ended.
    """

    job: Job
    has_failed: bool
    thread_is_running: bool

    @property
    def options(self) -> JobOptions: ...

    @property
    def inputs(self) -> Mapping[str, InputValue]:
        """The variables and task headers of the handler and its dependencies, by parameter name."""

    async def proceed(self) -> Outcome:
        """Call the handler, and validate and encode its result. Its dependencies must be open."""

    async def in_thread(self, function: Callable[[], _T]) -> _T:
        """Run blocking code on a thread of the worker's. Cancellation waits for it."""


OnOpen: TypeAlias = Callable[[Any], Awaitable[None]]


class Solve(Protocol):
    """Opens a handler's dependencies, calls `endpoint`, and closes them again.

    `endpoint` gets the value of `AroundCall.dependency`: the same one that the handler gets. `on_open` gets it as soon
    as that dependency has opened. With `alone`, the handler's other dependencies stay closed.
    """

    async def __call__(
        self, endpoint: Callable[[Any], Awaitable[Outcome]], on_open: OnOpen, *, alone: bool = False
    ) -> Outcome: ...


class AroundCall(Protocol):
    """The hook around a handler and its dependencies. A decorator sets it as the handler's attribute `AROUND_CALL`."""

    dependency: Callable[..., Any]

    def check(self, parameters: Collection[str]) -> None:
        """Raise `ConfigurationError` at start-up, unless it suits a handler whose `inputs` have these names."""

    def resource(self) -> SharedResource: ...

    async def __call__(self, call: Call, solve: Solve, /) -> Outcome: ...
