"""What a process handle and a decision handle return by default. The client's other results are in `_client`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The base class of a call's result. `raw` is the engine's own answer."""

    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class ProcessInstance(Answer):
    """A process instance that was just started. Only `start_process_and_wait` fills its `variables`."""

    key: str
    process_id: str
    version: int
    process_definition_key: str
    tenant_id: str
    business_id: str | None = None
    variables: Mapping[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, kw_only=True)
class Decision(Answer):
    """The result of evaluating a DMN decision."""

    decision_id: str
    output: Any = field(repr=False)
