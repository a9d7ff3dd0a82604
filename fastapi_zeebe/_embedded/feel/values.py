"""FEEL's values as Python objects: their types, equality and order, and how they are written out.

Variables are read in place, so a number is an `int`, a `Decimal` or a JSON `float`. A float becomes a decimal where
it is used, and no list or context is ever changed.
"""

import decimal
import json
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from fastapi_zeebe._embedded.feel import temporal
from fastapi_zeebe._embedded.feel.errors import MAX_VALUE_DEPTH, MAX_VALUE_SIZE, Failure, FeelError
from fastapi_zeebe._embedded.feel.temporal import Period, ZonedTime

DECIMAL128 = decimal.Context(
    prec=34,
    rounding=decimal.ROUND_HALF_EVEN,
    Emin=-6143,
    Emax=6144,
    traps=[decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow],
)
NUMBER_TYPES = frozenset({int, float, Decimal})


@dataclass(frozen=True, slots=True)
class Range:
    """A range, such as `[1..10)`."""

    start: Any
    end: Any
    includes_start: bool
    includes_end: bool


@dataclass(frozen=True, slots=True)
class Function:
    """A function, as a value."""

    parameters: tuple[str, ...]
    invoke: Callable[[Sequence[Any]], Any]
    optional: int = 0
    """How many of the last parameters a positional call may leave out. They are then null."""


_KINDS: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    **dict.fromkeys(NUMBER_TYPES, "number"),
    str: "string",
    list: "list",
    dict: "context",
    date: "date",
    time: "local time",
    ZonedTime: "time",
    timedelta: "days and time duration",
    Period: "years and months duration",
    Range: "range",
    Function: "function",
}
_RESULT_TYPES = {
    "null": "NULL",
    "boolean": "BOOLEAN",
    "number": "NUMBER",
    "string": "STRING",
    "list": "ARRAY",
    "context": "OBJECT",
    "date": "DATE",
    "date and time": "DATE_TIME",
    "local date and time": "DATE_TIME",
    "days and time duration": "DURATION",
    "years and months duration": "PERIOD",
}
TEMPORAL_KINDS = frozenset(
    {"date", "time", "local time", "date and time", "local date and time"}
    | {"days and time duration", "years and months duration"}
)
POINT_KINDS = TEMPORAL_KINDS | {"number"}
_ORDERED_KINDS = POINT_KINDS | {"string"}


def kind(value: Any) -> str:
    """The FEEL type. Local and zoned values are kinds of their own, since they neither compare nor subtract."""
    if type(value) is datetime:
        return "date and time" if value.tzinfo else "local date and time"
    return _KINDS.get(type(value), "unknown")


def type_name(value: Any) -> str:
    """The name that Zeebe's incidents give to the type of a result."""
    return _RESULT_TYPES.get(kind(value), "UNKNOWN")


def to_decimal(number: int | float | Decimal) -> Decimal:
    return Decimal(repr(number)) if type(number) is float else Decimal(number)


def check_size(value: Any) -> None:
    """Raise `FeelError` if a value is too large to walk. Lists that share parts can be huge in little memory."""
    size, level = 0, [value]
    for _ in range(MAX_VALUE_DEPTH + 1):
        inner: list[Any] = []
        for item in level:
            if type(item) is str:
                size += len(item) // 16
            elif type(item) is list or type(item) is dict:
                size += len(item)
                inner += item.values() if isinstance(item, dict) else item
            if size > MAX_VALUE_SIZE:
                raise FeelError(f"A value has more than the limit of {MAX_VALUE_SIZE:,} items")
        if not inner:
            return
        level = inner
    raise FeelError(f"A value is nested deeper than the limit of {MAX_VALUE_DEPTH} levels")


def order_key(value: Any) -> Any:
    """The key that `<` compares. As in Java, one instant in two zones is two values, in the order of their offsets."""
    if type(value) is float:
        return to_decimal(value)
    if type(value) is ZonedTime:
        return value.since_utc_midnight
    if type(value) is datetime and value.tzinfo:
        return temporal.since_epoch(value), value.utcoffset(), temporal.region_of(value) or ""
    return value


def order_keys(values: Sequence[Any]) -> list[Any]:
    kinds = dict.fromkeys(map(kind, values))
    if len(kinds) != 1 or not _ORDERED_KINDS.issuperset(kinds):
        raise _not_comparable([*kinds] if len(kinds) > 1 else [*kinds, *kinds])
    return [order_key(value) for value in values]


def _not_comparable(kinds: list[str]) -> Failure:
    return Failure("Can't compare " + " with ".join(kinds), "NOT_COMPARABLE")


def identities(values: list[Any]) -> list[Hashable]:
    """For each value, a key that is equal exactly when the values are. Python alone takes `true` for 1."""
    check_size(values)
    return [_identity(value) for value in values]


def _identity(value: Any) -> Hashable:
    if type(value) is str or type(value) is int:
        return value
    if type(value) is list:
        return list, tuple([_identity(item) for item in value])
    if type(value) is dict:
        return frozenset([(key, _identity(item)) for key, item in value.items()])
    if type(value) in NUMBER_TYPES:
        return to_decimal(value)
    return kind(value), value if type(value) is ZonedTime else order_key(value)


def equal(left: Any, right: Any) -> bool:
    if type(left) is type(right) and type(left) in (str, int, bool):
        return bool(left == right)
    if left is None or right is None:
        return left is right
    if kind(left) != kind(right):
        raise _not_comparable([kind(left), kind(right)])
    if type(left) in (list, dict):
        if len(left) != len(right):
            return False
        check_size([left, right])
    return _identity(left) == _identity(right)


def contains(items: list[Any], wanted: Any) -> bool:
    if type(wanted) is str or wanted is None:
        return wanted in items
    if type(wanted) in (list, dict):
        return identities([wanted])[0] in identities(items)
    key = _identity(wanted)
    return any(type(item) not in (list, dict) and _identity(item) == key for item in items)


def to_json(value: Any) -> Any:
    """A result as Zeebe stores it: whole numbers as `int`, others as `float`, temporal values as ISO 8601 text."""
    if type(value) is list or type(value) is dict:
        check_size(value)
    return _stored(value)


def _stored(value: Any) -> Any:
    if value is None or type(value) is str or type(value) is bool:
        return value
    if type(value) is int and value.bit_length() < 64:
        return value
    if type(value) is dict:
        return {key: _stored(item) for key, item in value.items()}
    if type(value) is list:
        return [_stored(item) for item in value]
    if type(value) in NUMBER_TYPES:
        if -(2**63) <= value < 2**63 and value == int(value):
            return int(value)
        nearest = float(to_decimal(value))
        return nearest if math.isfinite(nearest) else None  # JSON has no infinity.
    return temporal.stored_text(value) if kind(value) in TEMPORAL_KINDS else None


def feel_text(value: Any) -> str:
    """As `string()` writes a value that stands inside a list or a context."""
    match value:
        case None | bool():
            return json.dumps(value)
        case str():
            return f'"{value}"'
        case int() | float() | Decimal():
            number = to_decimal(value)
            return str(number or number.copy_abs())
        case list():
            return "[" + ", ".join([feel_text(item) for item in value]) + "]"
        case dict():
            return "{" + ", ".join([f"{key}:{feel_text(item)}" for key, item in value.items()]) + "}"
        case Function(parameters):
            return f"function({', '.join(parameters)})"
        case Range(start, end, includes_start, includes_end):
            return f"{'(['[includes_start]}{feel_text(start)}..{feel_text(end)}{')]'[includes_end]}"
    return temporal.feel_text(value)
