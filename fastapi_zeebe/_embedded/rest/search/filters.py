"""The `filter` of a search, as a predicate."""

import operator
import re
from collections.abc import Callable
from fnmatch import translate
from typing import Any

from fastapi_zeebe._embedded.engine.clock import to_milliseconds
from fastapi_zeebe._embedded.rest.problems import unknown_property
from fastapi_zeebe._embedded.rest.search.columns import Column, FieldType, View, json_text
from fastapi_zeebe._embedded.service.bodies import parse_date

Predicate = Callable[[Any], bool]

_COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_JSON_TYPES: dict[FieldType, type] = {"key": str, "text": str, "date": str, "int": int, "bool": bool}
_BOOLEAN, _TEXT = Column("bool", bool), Column("text", str)


def predicate(view: View, conditions: dict[str, Any], path: str = "filter") -> Predicate:
    """A test of a row. Raises `HttpProblem` if the filter has an unknown field, operator or value."""
    tests = [
        _field_test(view, name, given, f"{path}.{name}") for name, given in conditions.items() if given is not None
    ]
    return tests[0] if len(tests) == 1 else lambda row: all(test(row) for test in tests)


def _field_test(view: View, name: str, given: Any, path: str) -> Predicate:
    """The test for one field of a filter. `path` names the field in a refusal."""
    if name == "$or" and path == "filter.$or":
        alternatives = [predicate(view, conditions, path) for conditions in _list_of(dict, given, path)]
        return lambda row: not alternatives or any(test(row) for test in alternatives)
    column = view.shown.get(name) or view.filter_only.get(name)
    if column is None or column.type == "json":
        raise unknown_property(path)
    if name == "tags":
        wanted = set(_list_of(str, given, path))
        return lambda row: wanted <= set(column.read(row))
    if column.type == "variables":
        tests = [_variable_test(column, condition, path) for condition in _list_of(dict, given, path)]
        return lambda row: all(test(row) for test in tests)
    if name == "isLatestVersion" and given is False:
        return lambda _: True
    test = _value_test(column, given, path)
    return lambda row: test(column.read(row))


def _variable_test(column: Column, condition: dict[str, Any], path: str) -> Predicate:
    if condition.keys() != {"name", "value"}:
        raise unknown_property(path)
    name, test = condition["name"], _value_test(_TEXT, condition["value"], f"{path}.value")
    return lambda row: test([json_text(value) for variable, value in column.read(row) if variable == name])


def _list_of(kind: type, given: Any, path: str) -> list[Any]:
    if not isinstance(given, list) or not all(isinstance(item, kind) for item in given):
        raise unknown_property(path)
    return given


def _value_test(column: Column, given: Any, path: str) -> Predicate:
    """A test of a column's value. `given` is a plain value, or operators such as `{"$gt": 1}` that must all hold."""
    operations = given if isinstance(given, dict) and column.type != "bool" else {"$eq": given}
    operations = {name: operand for name, operand in operations.items() if not _is_unset(name, operand)}
    tests = [_operator_test(column, name, operand, path) for name, operand in operations.items()]

    def test(value: Any) -> bool:
        values = as_list(value)
        return all(passes(values) for passes in tests)

    return test


def as_list(value: Any) -> list[Any]:
    """A column's values: it may have none, one or several."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _is_unset(name: str, operand: Any) -> bool:
    """Camunda's Java client sends an empty `$in` and `$notIn` with every filter."""
    return operand is None or (name in ("$in", "$notIn") and operand == [])


def _operator_test(column: Column, name: str, given: Any, path: str) -> Callable[[list[Any]], bool]:
    if name == "$exists":
        exists = _operand(_BOOLEAN, given, path)
        return lambda values: bool(values) is exists
    if name in ("$eq", "$neq", "$in", "$notIn"):
        listed = [given] if name.endswith("eq") else _list_of(object, given, path)
        operands, negated = {_operand(column, item, path) for item in listed}, name in ("$neq", "$notIn")
        return lambda values: operands.isdisjoint(values) is negated
    if name == "$like" and column.type == "text":
        like = _like(_operand(_TEXT, given, path))
        return lambda values: any(like.match(value) for value in values)
    if name in _COMPARISONS and column.type in ("int", "date"):
        bound = _operand(column, given, path)
        return lambda values: any(_COMPARISONS[name](value, bound) for value in values)
    raise unknown_property(f"{path}.{name}")


def _operand(column: Column, given: Any, path: str) -> Any:
    """A value from a filter, in the form in which the column reads its own."""
    well_typed = type(given) is _JSON_TYPES[column.type]
    if not well_typed or (column.allowed and given not in column.allowed):
        raise unknown_property(path)
    kind = column.type
    try:
        return int(given) if kind == "key" else to_milliseconds(parse_date(given)) if kind == "date" else given
    except ValueError:
        raise unknown_property(path) from None


def _like(pattern: str) -> re.Pattern[str]:
    """`*` and `?` are wildcards unless a backslash precedes them. fnmatch's translation does not backtrack."""
    return re.compile(translate(re.sub(r"\\([*?])|(\[)", lambda match: f"[{match[1] or match[2]}]", pattern)))
