"""What the worker needs of an engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from fastapi_zeebe._model.job import Fetch, Job
from fastapi_zeebe._model.outcomes import Complete, Fail, ThrowError


@dataclass(slots=True)
class Poll:
    """Ask for up to `count` jobs, and wait up to `wait` seconds for the first."""

    type: str
    count: int
    lease: float
    wait: float
    fetch: Fetch
    tenants: Sequence[str]
    use_priority: bool = False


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

    async def hand_back(self, job: Job, after: float) -> None:
        """Free the job with its retries intact, to be activated again after that many seconds."""
