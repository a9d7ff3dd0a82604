"""What passes between the client's calls and an engine's backend. Variables in a command are already encoded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal, NamedTuple, TypeAlias

from fastapi_zeebe._client.rows import IncidentRow, ProcessInstanceRow
from fastapi_zeebe._model.errors import Conflict, NotFound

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


@dataclass(slots=True, kw_only=True)
class Start:
    """A process start. With a `timeout`, it waits for the instance to end, and returns the variables in `fetch`."""

    process_id: str
    version: int | None
    variables: dict[str, Any]
    tenant: str
    business_id: str | None
    tags: Sequence[str] = ()
    start_at: Sequence[str] = ()
    timeout: float | None = None
    fetch: Sequence[str] = ()


@dataclass(slots=True, kw_only=True)
class Publish:
    """A message to publish or correlate."""

    name: str
    correlation_key: str
    variables: dict[str, Any]
    tenant: str
    id: str | None = None
    time_to_live: float = 0


class Definition(NamedTuple):
    """One deployed version of a process."""

    key: str
    process_id: str


class Migration(NamedTuple):
    """An instance's move between two process definitions. `mapping` has only the element ids that the caller gave."""

    instance_key: str
    source: Definition
    target: Definition
    mapping: Mapping[str, str]


class Modification(NamedTuple):
    """The ids of the elements to start and to end in an instance, and the variables to set first."""

    instance_key: str
    activate: Sequence[str]
    terminate: Sequence[str]
    variables: dict[str, Any]


class OpenIncident(NamedTuple):
    """An incident to resolve. `exhausted_job` is its job's key, if that is known to have no retries left."""

    key: str
    exhausted_job: str | None = None


class Upload(NamedTuple):
    """A document to store. Its file can be read again from the start."""

    file: IO[bytes]
    name: str
    content_type: str


class Sort(NamedTuple):
    """One field of a search's order."""

    field: str
    descending: bool


class Query(NamedTuple):
    """A search, with its filters and sort fields by their Python names."""

    kind: SearchKind
    filters: Mapping[str, Any]
    sort: tuple[Sort, ...] = ()


class Position(NamedTuple):
    """Where a page begins: how many rows come before it, and the engine's own cursor if it has them."""

    offset: int = 0
    token: str = ""


class Batch(NamedTuple):
    """Some rows of a search. `cursor` asks for the rows after them, and is `None` if there are none."""

    items: list[Any]
    cursor: Any = None
    total: int = 0


class Status(NamedTuple):
    """The parts of an instance's status, with its variables not yet decoded."""

    instance: ProcessInstanceRow
    waiting_at: list[str]
    incidents: list[IncidentRow]
    variables: Mapping[str, Any]


def not_deployed(process_id: str, version: int | None) -> NotFound:
    what = f"process {process_id!r}" if version is None else f"version {version} of process {process_id!r}"
    return NotFound(f"{what} is not deployed", 404)


def not_active(element_id: str) -> Conflict:
    return Conflict(f"the instance has no active element {element_id!r} to terminate", 409)
