"""Evaluates a decision after the decisions that it requires."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from fastapi_zeebe._embedded.dmn.results import EvaluatedDecision, Evaluation
from fastapi_zeebe._embedded.dmn.table import Table
from fastapi_zeebe._embedded.feel.errors import Failure, FeelError
from fastapi_zeebe._embedded.feel.expression import execute
from fastapi_zeebe._embedded.feel.run import Code, Run
from fastapi_zeebe._embedded.feel.values import kind, to_json

_CHECKED_TYPES = {
    **{name: name for name in ("string", "number", "boolean", "date", "time")},
    "dateTime": "date and time",
    "dayTimeDuration": "days and time duration",
    "yearMonthDuration": "years and months duration",
}


def check_type(value: Any, type_ref: str) -> Any:
    """Raise `Failure` if the value has another type. As in Camunda, only simple types are checked, and null passes."""
    name = type_ref.removeprefix("feel:")
    if value is not None and name in _CHECKED_TYPES and kind(value).removeprefix("local ") != _CHECKED_TYPES[name]:
        raise Failure(f"expected '{name}' but found {kind(value)}")
    return value


@dataclass(frozen=True, slots=True)
class Definition:
    """A business knowledge model, whose value is a function, or the base of a `Decision`. Decisions require both."""

    id: str
    name: str
    variable: str
    """The name of its value in the decisions that require it."""
    requires: list[str]
    logic: Code = field(repr=False)


@dataclass(frozen=True, slots=True)
class Decision(Definition):
    """A decision."""

    kind: str
    type_ref: str
    version_tag: str | None


class DecisionGraph:
    """The decisions and business knowledge models of one DMN file."""

    def __init__(self, id: str, name: str, namespace: str, definitions: dict[str, Definition]) -> None:
        self.id = id
        self.name = name
        self.namespace = namespace
        self.decisions = {key: node for key, node in definitions.items() if isinstance(node, Decision)}
        self._definitions = definitions

    def evaluate(self, decision_id: str, variables: Mapping[str, Any], *, now: datetime | None = None) -> Evaluation:
        """Evaluate a decision, and each one that it requires once. A failure is returned, not raised."""
        evaluated: list[EvaluatedDecision] = []
        try:
            if decision_id not in self.decisions:
                raise Failure(f"no decision found with id '{decision_id}'")
            self._evaluate(decision_id, Run(variables, now, None), evaluated)
        except (Failure, FeelError) as error:
            failure = f"Expected to evaluate decision '{decision_id}', but {error}"
            return Evaluation(None, evaluated, failure, evaluated[-1].id if evaluated else decision_id)
        return Evaluation(evaluated[-1].output, evaluated)

    def _evaluate(self, decision_id: str, run: Run, evaluated: list[EvaluatedDecision]) -> None:
        values: dict[str, Any] = {}
        pending = [decision_id]
        while pending:
            definition = self._definitions[pending[-1]]
            if missing := [key for key in definition.requires if key not in values]:
                pending += reversed(missing)
            elif pending.pop() not in values:
                scope = {self._definitions[key].variable: values[key] for key in definition.requires}
                values[definition.id] = _value_of(definition, run, scope, evaluated)


def _value_of(definition: Definition, run: Run, scope: dict[str, Any], evaluated: list[EvaluatedDecision]) -> Any:
    logic = definition.logic
    if not isinstance(definition, Decision):
        return logic(run, scope)
    evaluated.append(record := EvaluatedDecision(definition.id, definition.name, definition.kind))
    value = execute(partial(logic, record=record) if isinstance(logic, Table) else logic, run, scope)
    record.output = to_json(check_type(value, definition.type_ref))
    return value
