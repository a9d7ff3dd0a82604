"""A search's filters, from Python's spelling to Camunda's."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi_zeebe._client.backends.camunda8.rows import wire_name
from fastapi_zeebe._client.commands import SearchKind
from fastapi_zeebe._model.job import BUSINESS_ID
from fastapi_zeebe._variables.writing import to_json

_BY_VARIABLES = ("variables", "processInstanceVariables", "localVariables")


def write_filter(kind: SearchKind, filters: Mapping[str, Any]) -> dict[str, Any]:
    written = {}
    for given, value in filters.items():
        name = wire_name(kind, given)
        if name == "value":
            written[name] = _variable_value(value)
        elif name in _BY_VARIABLES and value is not None:
            written[name] = _variable_conditions(value)
        elif name == "$or":
            written[name] = [write_filter(kind, alternative) for alternative in value]
        elif value is not None:
            written[name] = _as_text(value) if name.endswith("Key") or name == "businessId" else value
    return written


def with_business_id_as_variable(written: dict[str, Any]) -> dict[str, Any]:
    """8.8 has no business ids, so a start writes it as a variable."""
    variable = {"name": BUSINESS_ID, "value": _variable_value(written.pop("businessId"))}
    return written | {"variables": [*written.get("variables", ()), variable]}


def by_names(names: Sequence[str]) -> dict[str, Any]:
    """The filter for the variables of these names. No names stand for all."""
    return {"name": {"$in": list(names)}} if names else {}


def _variable_conditions(wanted: Any) -> list[Any]:
    """From a mapping of names to values, or from Camunda's list of objects with a `name` and a `value`."""
    if isinstance(wanted, dict):
        wanted = [{"name": name, "value": value} for name, value in wanted.items()]
    if not (isinstance(wanted, list) and all(isinstance(item, dict) and "value" in item for item in wanted)):
        raise ValueError('a filter by variables is {"orderId": "A1"}, or [{"name": "orderId", "value": "A1"}]')
    return [item | {"value": _variable_value(item["value"])} for item in wanted]


def _variable_value(value: Any) -> Any:
    """The engine keeps a value as JSON text, and compares that."""
    if not (isinstance(value, dict) and value and all(name.startswith("$") for name in value)):
        return to_json(value)
    written = dict(value)
    for operator in value.keys() & {"$eq", "$neq"}:
        written[operator] = to_json(value[operator])
    for operator in value.keys() & {"$in", "$notIn"}:
        written[operator] = [to_json(operand) for operand in value[operator]]
    return written


def _as_text(key: Any) -> Any:
    """The gateway does not take a number for a key."""
    if isinstance(key, dict):
        return {operator: _as_text(operand) for operator, operand in key.items()}
    if isinstance(key, list):
        return [_as_text(item) for item in key]
    return str(key) if type(key) is int else key
