"""What the client's calls return. Keys are strings, and `raw` is the engine's own answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastapi_zeebe._model.names import to_camel


@dataclass(frozen=True, kw_only=True)
class _Answer:
    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class ProcessInstance(_Answer):
    """`variables` is filled by `start_process_and_wait`, `state` and `has_incident` by a search."""

    key: str
    process_id: str
    version: int
    process_definition_key: str
    tenant_id: str
    business_id: str | None = None
    state: str | None = None
    has_incident: bool = False
    variables: Mapping[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, kw_only=True)
class Message:
    """`duplicate` says that the engine already had a message with this id, and dropped this one."""

    key: str | None
    id: str | None = None
    duplicate: bool = False
    process_instance_key: str | None = None


@dataclass(frozen=True, kw_only=True)
class ProcessDefinition(_Answer):
    key: str
    process_id: str
    version: int
    resource_name: str
    tenant_id: str


@dataclass(frozen=True, kw_only=True)
class Deployment(_Answer):
    key: str
    tenant_id: str
    processes: Sequence[ProcessDefinition]


@dataclass(frozen=True, kw_only=True)
class Decision(_Answer):
    decision_id: str
    output: Any = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Topology(_Answer):
    gateway_version: str
    cluster_size: int = 1
    partitions_count: int = 1
    replication_factor: int = 1


@dataclass(frozen=True, kw_only=True)
class Found(_Answer):
    """A row of a search. Each field of the engine's row is also an attribute, spelt as in Python."""

    key: str
    process_instance_key: str | None = None
    element_id: str | None = None
    state: str | None = None

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["raw"][to_camel(name)]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True, kw_only=True)
class FoundVariable(Found):
    name: str
    value: Any = field(repr=False)
