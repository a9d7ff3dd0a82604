"""The calls that have too many arguments to pass one by one to a backend. Their variables are already encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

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


@dataclass(slots=True)
class Page:
    """`cursor` asks for the next page, and is `None` on the last."""

    items: Sequence[Any] = field(default_factory=list)
    cursor: Any = None
