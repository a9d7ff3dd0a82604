"""FEEL's operators. Each raises `Failure` where the result is null."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

from fastapi_zeebe._embedded.feel import temporal
from fastapi_zeebe._embedded.feel.errors import Failure
from fastapi_zeebe._embedded.feel.run import Run
from fastapi_zeebe._embedded.feel.temporal import Period
from fastapi_zeebe._embedded.feel.values import (
    DECIMAL128,
    NUMBER_TYPES,
    check_size,
    equal,
    kind,
    order_keys,
    to_decimal,
)

Operator = Callable[[Any, Any], Any]
_Rules = dict[tuple[str, str], Operator]

_DAYS = "days and time duration"
_MONTHS = "years and months duration"
_EXACT = 10**DECIMAL128.prec
_MICROSECOND = timedelta(microseconds=1)


def _on_numbers(on_decimals: Operator, on_ints: Operator | None = None) -> _Rules:
    def apply(left: Any, right: Any) -> Any:
        if on_ints and type(left) is int and type(right) is int and -_EXACT < (exact := on_ints(left, right)) < _EXACT:
            return exact
        return on_decimals(to_decimal(left), to_decimal(right))

    return {("number", "number"): apply}


def _power(base: Decimal, exponent: Decimal) -> Decimal:
    if not exponent:
        return Decimal(1)
    if exponent == exponent.to_integral_value():
        result = DECIMAL128.power(base, exponent)
        if result.is_infinite():
            raise ZeroDivisionError
        return result
    return to_decimal(math.pow(base, exponent))


def _either_way(rules: _Rules) -> _Rules:
    def swapped(rule: Operator) -> Operator:
        return lambda left, right: rule(right, left)

    return rules | {(right, left): swapped(rule) for (left, right), rule in rules.items()}


def _backwards(rule: Operator) -> Operator:
    return lambda value, span: rule(value, Period(-span.months) if type(span) is Period else -span)


def _months_later(day: Any, period: Period) -> Any:
    return temporal.add_months(day, period.months)


_MOVES: _Rules = {
    ("date", _DAYS): lambda day, span: (datetime.combine(day, time()) + span).date(),
    ("date", _MONTHS): _months_later,
    ("date and time", _DAYS): temporal.add_elapsed,
    ("date and time", _MONTHS): _months_later,
    ("local date and time", _DAYS): operator.add,
    ("local date and time", _MONTHS): _months_later,
    ("local time", _DAYS): temporal.add_to_clock,
    ("time", _DAYS): lambda zoned, span: replace(zoned, clock=temporal.add_to_clock(zoned.clock, span)),
    (_DAYS, _DAYS): operator.add,
    (_MONTHS, _MONTHS): lambda left, right: Period(left.months + right.months),
}
_DIFFERENCES: _Rules = {
    ("date", "date"): operator.sub,
    ("local date and time", "local date and time"): operator.sub,
    ("date and time", "date and time"): lambda left, right: temporal.since_epoch(left) - temporal.since_epoch(right),
    ("local time", "local time"): lambda left, right: temporal.since_midnight(left) - temporal.since_midnight(right),
    # Camunda drops the sign between two zoned times, and only there.
    ("time", "time"): lambda left, right: abs(left.since_utc_midnight - right.since_utc_midnight),
}
# Camunda cuts the fraction off the factor, not off the product.
_MULTIPLES: _Rules = {
    (_DAYS, "number"): lambda span, factor: span * int(factor),
    (_MONTHS, "number"): lambda period, factor: Period(period.months * int(factor)),
}
_SHARES: _Rules = {
    (_DAYS, "number"): lambda span, by: timedelta(milliseconds=int(divide(span // _MICROSECOND // 1000, by))),
    (_MONTHS, "number"): lambda period, by: Period(int(divide(period.months, by))),
    # Camunda divides two durations as whole numbers.
    (_DAYS, _DAYS): lambda left, right: int(divide(left // _MICROSECOND, right // _MICROSECOND)),
    (_MONTHS, _MONTHS): lambda left, right: int(divide(left.months, right.months)),
}


def _arithmetic(action: str, rules: _Rules) -> Operator:
    def apply(left: Any, right: Any) -> Any:
        kinds = kind(left), kind(right)
        if kinds not in rules:
            raise Failure(f"Can't {action.format(*kinds)}")
        try:
            return rules[kinds](left, right)
        except (ArithmeticError, ValueError):
            raise Failure(f"Can't {action.format(*kinds)}: the result is undefined or out of range") from None

    return apply


add = _arithmetic(
    "add {1} to {0}",
    _on_numbers(DECIMAL128.add, operator.add) | _either_way(_MOVES) | {("string", "string"): operator.add},
)
subtract = _arithmetic(
    "subtract {1} from {0}",
    _on_numbers(DECIMAL128.subtract, operator.sub)
    | _DIFFERENCES
    | {kinds: _backwards(rule) for kinds, rule in _MOVES.items()},
)
multiply = _arithmetic("multiply {0} by {1}", _on_numbers(DECIMAL128.multiply, operator.mul) | _either_way(_MULTIPLES))
divide: Operator = _arithmetic("divide {0} by {1}", _on_numbers(DECIMAL128.divide) | _SHARES)


def _ordering(holds: Operator) -> Operator:
    def apply(left: Any, right: Any) -> Any:
        if type(left) in (int, Decimal) and type(right) in (int, Decimal):
            return holds(left, right)
        return holds(*order_keys((left, right)))

    return apply


BINARY: dict[str, Operator] = {
    "+": add,
    "-": subtract,
    "*": multiply,
    "/": divide,
    "**": _arithmetic("raise {0} to the power of {1}", _on_numbers(_power)),
    "=": equal,
    "!=": lambda left, right: not equal(left, right),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
}


def attempt(run: Run, operation: Callable[..., Any], *operands: Any) -> Any:
    """The operation's result, or null and a warning."""
    try:
        return operation(*operands)
    except Failure as failure:
        run.warn(failure.code, failure)
        return None


def expect(value: Any, wanted: str) -> Any:
    if kind(value) != wanted:
        raise Failure(f"Expected {wanted} but found {kind(value)}")
    return value


def negate(value: Any) -> Any:
    return -value if type(expect(value, "number")) is int else to_decimal(value).copy_negate()


def decide(values: Iterable[Any], decisive: bool) -> bool | None:
    """Three-valued `or`, which a true decides, or `and`, which a false decides. It stops at the deciding value."""
    result: bool | None = not decisive
    for value in values:
        if type(value) is not bool:
            result = None
        elif value == decisive:
            return decisive
    return result


def item_at(items: list[Any], position: Any) -> Any:
    index = int(position) - 1 if position > 0 else len(items) + math.floor(position)
    return items[index] if 0 <= index < len(items) else None


def is_number(value: Any) -> bool:
    return type(value) in NUMBER_TYPES


def read_path(run: Run, value: Any, key: str) -> Any:
    if type(value) is dict:
        if key in value:
            return value[key]
        run.warn("NO_CONTEXT_ENTRY_FOUND", f"No context entry found with key '{key}'")
    elif type(value) is list:
        if list in map(type, value):
            check_size(value)
        return run.spend_on([read_path(run, item, key) for item in value])
    elif value is None:
        run.warn("NO_CONTEXT_ENTRY_FOUND", f"No context entry found with key '{key}'. The context is null")
    elif key in (properties := temporal.properties(value)):
        return properties[key]
    else:
        run.warn("NO_PROPERTY_FOUND", f"No property found with name '{key}' of a {kind(value)}")
    return None
