"""What the worker needs of an engine."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from fastapi_zeebe._model.errors import Conflict
from fastapi_zeebe._model.job import Fetch, Job
from fastapi_zeebe._model.outcomes import Complete, Fail, ThrowError


class Suspended(Conflict):
    """The process instance is suspended. The same call may succeed once it has been resumed."""


@dataclass(slots=True)
class Poll:
    """A request for up to `count` jobs, which waits up to `wait` seconds for the first.

    Attributes:
        on_overdue: A backend calls it if the answer is overdue but may still come. Another poll is then sent.
    """

    type: str
    count: int
    lease: float
    wait: float
    fetch: Fetch
    tenants: Sequence[str]
    use_priority: bool = False
    on_overdue: Callable[[], None] = lambda: None


class JobRef(Protocol):
    """Enough to report on a job, which may be one that another replica holds."""

    @property
    def key(self) -> str: ...

    @property
    def lease_token(self) -> str | None: ...


class JobBackend(Protocol):
    """What the worker needs. Each method is one attempt, and raises a `ZeebeError`.

    `NotFound` says that the job is gone, and `Conflict` that it is no longer ours.
    """

    async def activate(self, poll: Poll) -> list[Job]: ...

    async def renew(self, job: JobRef, lease: float, timeout: float | None = None) -> None:
        """Make the lease end `lease` seconds from now."""

    async def report(self, job: JobRef, outcome: Complete | ThrowError | Fail) -> None: ...

    async def count_open_jobs(self, job_type: str, tenants: Sequence[str]) -> int:
        """How many jobs of a type can still run, or are running."""

    async def set_variables(self, key: str, variables: dict[str, Any], local: bool) -> None: ...

    async def hand_back(self, job: Job, after: float) -> None:
        """Free the job with its retries intact, to be activated again after that many seconds."""


@dataclass(frozen=True, slots=True)
class Subscription:
    """The jobs that a stream asks for. Each job's `lease` counts from the moment at which it is pushed."""

    type: str
    lease: float
    fetch: Fetch
    tenants: Sequence[str]


class JobStream(Protocol):
    """One open stream. Jobs that are not read stay in its buffers, and are lost to their leases when it closes."""

    @property
    def is_connected(self) -> bool: ...

    async def read(self) -> Job | None:
        """Wait for the next job. Returns `None` once the stream has ended, and raises a `ZeebeError` if it broke."""

    def close(self) -> None:
        """End the stream, and any `read` that waits."""


class JobStreams(Protocol):
    """Opens streams to an engine that can push jobs."""

    def open(self, subscription: Subscription) -> AbstractAsyncContextManager[JobStream]: ...
