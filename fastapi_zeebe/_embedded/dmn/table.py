"""Decision tables and their hit policies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Any

from fastapi_zeebe._embedded.dmn.results import EvaluatedDecision, EvaluatedValue, MatchedRule
from fastapi_zeebe._embedded.feel.errors import Failure
from fastapi_zeebe._embedded.feel.operators import add, expect
from fastapi_zeebe._embedded.feel.run import Code, Run, Scope
from fastapi_zeebe._embedded.feel.unary_tests import INPUT
from fastapi_zeebe._embedded.feel.values import feel_text, identities, kind, to_decimal, to_json

AGGREGATORS: dict[str, Callable[[list[Any]], Any]] = {
    "SUM": lambda values: reduce(add, _numbers(values)),
    "MIN": lambda values: min(_numbers(values)),
    "MAX": lambda values: max(_numbers(values)),
    "COUNT": len,
}


def _numbers(values: list[Any]) -> list[Any]:
    return [to_decimal(expect(value, "number")) for value in values]


@dataclass(frozen=True, slots=True)
class Input:
    """An input column."""

    id: str
    label: str
    expression: Code


@dataclass(frozen=True, slots=True)
class Output:
    """An output column."""

    id: str
    label: str
    name: str
    priorities: list[str]
    default: Code | None

    def rank(self, value: Any) -> int:
        """Camunda ranks strings and numbers, by their text. A value that is not listed comes last."""
        text = feel_text(value) if kind(value) == "number" else value
        return self.priorities.index(text) if text in self.priorities else len(self.priorities)


@dataclass(frozen=True, slots=True)
class Rule:
    """A row of a table."""

    id: str
    index: int
    tests: list[Code]
    outputs: list[Code]

    def matches(self, run: Run, scopes: list[Scope]) -> bool:
        return all(test(run, scope) is True for test, scope in zip(self.tests, scopes, strict=True))


@dataclass(frozen=True, slots=True)
class _Hit:
    """A rule that matched, with its outputs."""

    rule: Rule
    values: list[Any]
    result: Any


@dataclass(frozen=True, slots=True)
class Table:
    """A compiled decision table."""

    inputs: list[Input]
    outputs: list[Output]
    rules: list[Rule]
    hit_policy: str
    aggregation: str | None

    def __call__(self, run: Run, scope: Scope, record: EvaluatedDecision | None = None) -> Any:
        values = [column.expression(run, scope) for column in self.inputs]
        scopes = [{**scope, INPUT: value, "cellInput": value} for value in values]
        run.spend(len(self.rules) // 64)
        matching = (rule for rule in self.rules if rule.matches(run, scopes))
        hits = [self._hit(rule, run, scope) for rule in islice(matching, 1 if self.hit_policy == "FIRST" else None)]
        if record:
            record.inputs = _reported(self.inputs, values)
            record.matched_rules = [
                MatchedRule(h.rule.id, h.rule.index, _reported(self.outputs, h.values)) for h in hits
            ]
        if not hits:
            return _result({column.name: column.default(run, scope) for column in self.outputs if column.default})
        if self.aggregation:
            return AGGREGATORS[self.aggregation](_results(hits))
        return HIT_POLICIES[self.hit_policy](self, hits)

    def _hit(self, rule: Rule, run: Run, scope: Scope) -> _Hit:
        values = [output(run, scope) for output in rule.outputs]
        return _Hit(rule, values, _result({c.name: value for c, value in zip(self.outputs, values, strict=True)}))


def _reported(columns: list[Input] | list[Output], values: list[Any]) -> list[EvaluatedValue]:
    return [EvaluatedValue(columns[place].id, columns[place].label, to_json(v)) for place, v in enumerate(values)]


def _result(outputs: dict[str, Any]) -> Any:
    return outputs if len(outputs) > 1 else next(iter(outputs.values()), None)


def _results(hits: list[_Hit]) -> list[Any]:
    return [hit.result for hit in hits]


def _rule_names(hits: list[_Hit]) -> str:
    return ", ".join(f"'{hit.rule.id or hit.rule.index}'" for hit in hits[:10])


def _unique(table: Table, hits: list[_Hit]) -> Any:
    if len(hits) > 1:
        raise Failure(f"multiple values aren't allowed for UNIQUE hit policy. Matched rules: {_rule_names(hits)}")
    return hits[0].result


def _any(table: Table, hits: list[_Hit]) -> Any:
    if len(set(identities(_results(hits)))) > 1:
        raise Failure(f"different values aren't allowed for ANY hit policy. Matched rules: {_rule_names(hits)}")
    return hits[0].result


def _by_priority(table: Table, hits: list[_Hit]) -> list[Any]:
    return _results(sorted(hits, key=lambda hit: list(map(Output.rank, table.outputs, hit.values))))


HIT_POLICIES: dict[str, Callable[[Table, list[_Hit]], Any]] = {
    "UNIQUE": _unique,
    "ANY": _any,
    "FIRST": lambda table, hits: hits[0].result,
    "PRIORITY": lambda table, hits: _by_priority(table, hits)[0],
    "OUTPUT ORDER": _by_priority,
    "RULE ORDER": lambda table, hits: _results(hits),
    "COLLECT": lambda table, hits: _results(hits),
}
