"""The seam between the library and one engine's wire format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

from fastapi_zeebe._model.job import Fetch, Job
from fastapi_zeebe._model.outcomes import Complete, Fail, ThrowError
from fastapi_zeebe._model.results import Decision, Deployment, Message, ProcessInstance, Topology

SearchKind: TypeAlias = Literal[
    "process-instances",
    "process-definitions",
    "element-instances",
    "variables",
    "incidents",
    "user-tasks",
    "jobs",
    "message-subscriptions",
]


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


@dataclass(slots=True, kw_only=True)
class Start:
    """`timeout` is set where the call is to wait for the instance's end, and `fetch` then names what it returns."""

    process_id: str
    version: int | None
    variables: dict[str, Any]
    tenant: str
    business_id: str | None
    tags: Sequence[str] = ()
    timeout: float | None = None
    fetch: Sequence[str] = ()


@dataclass(slots=True, kw_only=True)
class Publish:
    name: str
    correlation_key: str
    variables: dict[str, Any]
    tenant: str
    id: str | None = None
    time_to_live: float = 0


@dataclass(slots=True)
class Page:
    """`cursor` asks for the next page, and is `None` on the last."""

    items: Sequence[Any] = field(default_factory=list)
    cursor: Any = None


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


class Backend(JobBackend, Protocol):
    """All that one engine does. Values come encoded, with their types, and only a backend writes wire JSON.

    Attributes:
        has_bytes: The engine has a variable type for bytes.
        drops_repeated_messages: A message that is sent again with its id takes effect once.
    """

    has_bytes: bool
    drops_repeated_messages: bool

    async def topology(self) -> Topology: ...

    async def deploy(self, resources: Mapping[str, bytes], tenant: str) -> Deployment: ...

    async def delete_resource(self, key: str) -> None: ...

    async def start_process(self, start: Start) -> ProcessInstance: ...

    async def find_process(self, start_id: str, tenant: str) -> str | None:
        """The key of an instance, running or ended, whose start id this is."""

    async def cancel_process(self, key: str) -> None: ...

    async def publish_message(self, message: Publish) -> Message: ...

    async def correlate_message(self, message: Publish) -> Message: ...

    async def broadcast_signal(self, name: str, variables: dict[str, Any], tenant: str) -> None: ...

    async def set_variables(self, key: str, variables: dict[str, Any], local: bool) -> None: ...

    async def evaluate_decision(self, decision_id: str, variables: dict[str, Any], tenant: str) -> Decision: ...

    async def complete_user_task(self, key: str, variables: dict[str, Any], action: str | None) -> None: ...

    async def resolve_incident(self, key: str, retries: int) -> None:
        """A job that has no retries left gets `retries` first."""

    async def update_job(self, job: JobRef, retries: int | None, lease: float | None) -> None: ...

    async def search(self, kind: SearchKind, filters: Mapping[str, Any], tenant: str, size: int, cursor: Any) -> Page:
        """`filters` are by Python name, and one of `tenant_id` beats `tenant`."""

    async def aclose(self) -> None: ...
