"""The seams between the layers, other than the backend."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from fastapi_zeebe._model.around import SharedResource
from fastapi_zeebe._model.job import Fetch, Job
from fastapi_zeebe._model.options import JobOptions, RateLimit
from fastapi_zeebe._model.outcomes import Outcome
from fastapi_zeebe._model.thread_usage import ThreadUsage


class Response(NamedTuple):
    status: int
    body: bytes
    retry_after: str | None = None


class Transport(Protocol):
    """Moves bytes, once. It raises `EngineUnavailable` where nothing was sent, and else `OutcomeUnknown`."""

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, timeout: float
    ) -> Response: ...

    def stream(
        self, method: str, url: str, headers: Mapping[str, str], body: AsyncIterable[bytes] | None, timeout: float
    ) -> AbstractAsyncContextManager[tuple[int, AsyncIterator[bytes]]]:
        """Gives the answer's status and its chunks. `timeout` applies to each read and each write."""

    async def aclose(self) -> None: ...


Reserve: TypeAlias = Callable[[Job], AbstractAsyncContextManager[None]]


class Handler(Protocol):
    """A handler as the worker sees it.

    Attributes:
        name: Names the job type and the function, for messages.
        resource: What its jobs draw on together with other types', such as the database of `once`.
        reserve: Waits, interruptibly, for a process to run the job in. It is `None` for a handler that needs none.
    """

    type: str
    options: JobOptions
    name: str
    thread_usage: ThreadUsage
    resource: SharedResource | None
    reserve: Reserve | None

    def fetch(self) -> Fetch:
        """What the next poll must ask for. Dependency overrides can change it."""

    def serial_value(self, job: Job) -> str | None:
        """The value of `serialize_by`, or `None` if the job has no valid one."""

    def can_run(self, job: Job) -> bool:
        """False if a dependency override that came after the poll needs more variables, or cannot work at all."""

    async def run(self, job: Job) -> Outcome:
        """Call middleware, dependencies and the function. Return, or raise, only after every dependency has closed."""

    async def handle_exception(self, job: Job, error: Exception) -> Outcome:
        """Give what `run` raised to the app's exception handlers. Return their result, or raise what they leave."""


@dataclass(slots=True)
class ServiceState:
    """`dead` and `degraded` say why, in words that hold no address and no secret."""

    dead: str | None = None
    degraded: str | None = None


class Service(Protocol):
    """Work in the background of the lifespan: the worker, or an outbox relay."""

    async def prepare(self) -> None:
        """Runs during start-up, which a `ConfigurationError` stops."""

    def start(self) -> None:
        """Runs once the engine was reached, the models are deployed and the app's whole start-up is done."""

    def stop(self) -> None:
        """Take no more work."""

    async def drained(self) -> None:
        """Return when, after `stop`, nothing is in hand. The wait may be cancelled, and made again."""

    def interrupt(self) -> None:
        """The drain's time is up: cancel what still runs, and hand it back."""

    async def aclose(self) -> None:
        """Give up whatever is left. Runs even where `start` never did."""

    def busy(self) -> int:
        """How many polls, runs and calls are under way. Whatever waits for the clock or a slot does not count."""

    def state(self) -> ServiceState: ...


class Coordinator(Protocol):
    """Keeps pauses, rate windows and locks: within the process, or for all replicas.

    While it is not `available`, `room` and `take` grant nothing and `lock` waits. None of them raises.
    """

    @property
    def available(self) -> bool: ...

    async def open(self, on_change: Callable[[], None]) -> None:
        """`on_change` is called when a pause or `available` changes."""

    def is_paused(self, job_type: str) -> bool: ...

    def set_paused(self, job_type: str, paused: bool) -> Awaitable[object]:
        """Holds here at once. The result, which need not be awaited, is done when it holds everywhere."""

    async def room(self, name: str, limit: RateLimit) -> tuple[int, float]:
        """How many more starts the window has room for and, if none, the seconds until it has."""

    async def take(self, name: str, limit: RateLimit) -> bool: ...

    def lock(
        self, name: str, on_wait: Callable[[], None], on_lost: Callable[[], None]
    ) -> AbstractAsyncContextManager[object]:
        """Excludes other replicas only: within a process, the worker asks for each name once at a time.

        `on_wait` is called if another replica has the lock, and `on_lost` if it is about to expire under its holder.
        """

    async def aclose(self) -> None: ...
