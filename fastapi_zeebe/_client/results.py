"""What the client's commands return. Keys are strings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fastapi_zeebe._model.results import Answer


@dataclass(frozen=True, kw_only=True)
class Message:
    """A message that was sent. `duplicate` says that the engine dropped it, since it already had one with this id."""

    key: str | None
    id: str | None = None
    duplicate: bool = False
    process_instance_key: str | None = None


@dataclass(frozen=True, kw_only=True)
class ProcessDefinition(Answer):
    """One version of a process, as a deployment reports it."""

    key: str
    process_id: str
    version: int
    resource_name: str
    tenant_id: str


@dataclass(frozen=True, kw_only=True)
class Deployment(Answer):
    """The result of `deploy`, with the version that each of its processes now has."""

    key: str
    tenant_id: str
    processes: Sequence[ProcessDefinition]


@dataclass(frozen=True, kw_only=True)
class Topology(Answer):
    """The version and size of the cluster."""

    gateway_version: str
    cluster_size: int = 1
    partitions_count: int = 1
    replication_factor: int = 1


@dataclass(frozen=True, kw_only=True)
class Form:
    """A Camunda form. Its `schema` is what the form-js viewer renders. Camunda 7 tells no `key` or `version`."""

    form_id: str
    schema: dict[str, Any] = field(repr=False)
    key: str | None = None
    version: int | None = None
