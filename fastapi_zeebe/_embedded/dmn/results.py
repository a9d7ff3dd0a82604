"""The results of evaluating a decision. Every value here is plain JSON."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class EvaluatedValue:
    """An input or an output of a decision table."""

    id: str
    name: str
    value: Any


@dataclass(frozen=True, slots=True)
class MatchedRule:
    """A rule of a decision table that matched."""

    id: str
    index: int
    """Its row in the table, from 1."""
    outputs: list[EvaluatedValue]


@dataclass(slots=True)
class EvaluatedDecision:
    """The result of one decision, and the rules that gave it."""

    id: str
    name: str
    kind: str
    """DECISION_TABLE, LITERAL_EXPRESSION, CONTEXT, INVOCATION, LIST or RELATION."""
    output: Any = None
    inputs: list[EvaluatedValue] = field(default_factory=list)
    matched_rules: list[MatchedRule] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The result of a decision, with those of the decisions that it requires."""

    output: Any
    evaluated: list[EvaluatedDecision]
    """Required decisions come first. A failed decision is the last."""
    failure: str | None = None
    failed_decision_id: str | None = None
