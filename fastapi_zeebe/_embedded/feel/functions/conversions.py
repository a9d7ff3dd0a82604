"""Functions that turn a value into text, and text into a number or a JSON value."""

import json
import re
from decimal import Decimal
from typing import Any, NoReturn

from fastapi_zeebe._embedded.feel import temporal
from fastapi_zeebe._embedded.feel.errors import Failure
from fastapi_zeebe._embedded.feel.functions.registry import built_in
from fastapi_zeebe._embedded.feel.values import DECIMAL128, TEMPORAL_KINDS, Function, Range, check_size, feel_text, kind


@built_in("string(from: any)")
def _string(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value
    check_size(value)
    return feel_text(value)


@built_in("number(from: string, grouping separator?: string|null, decimal separator?: string|null)")
def _number(text: str, grouping: str | None = None, point: str | None = None) -> Decimal:
    if grouping not in (None, " ", ",", ".") or point not in (None, ",", ".") or (point and point == grouping):
        raise Failure("The separators must differ, and be one of ' ' (grouping only), ',' or '.'")
    plain = text.replace(grouping or "", "").replace(point or ".", ".")
    if not re.fullmatch(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?", plain):
        raise Failure("Can't parse the string as a number")
    return DECIMAL128.create_decimal(plain)


def _refuse(constant: str) -> NoReturn:
    raise ValueError


@built_in("from json(json/value: string|null)")
def _from_json(text: str | None) -> Any:
    try:
        return json.loads(text or "null", parse_float=DECIMAL128.create_decimal, parse_constant=_refuse)
    except ValueError:
        raise Failure("Failed to parse JSON") from None


@built_in("to json(value: any)")
def _to_json(value: Any) -> str:
    check_size(value)
    return _json_text(value)


def _json_text(value: Any) -> str:
    """`json.dumps` cannot write a decimal with all its digits."""
    if type(value) is list:
        return "[" + ",".join([_json_text(item) for item in value]) + "]"
    if type(value) is dict:
        return "{" + ",".join([f"{_json_text(key)}:{_json_text(item)}" for key, item in value.items()]) + "}"
    if kind(value) in TEMPORAL_KINDS:
        value = temporal.iso_text(value)
    elif type(value) in (Function, Range):
        value = feel_text(value)
    return json.dumps(value, ensure_ascii=False) if type(value) is str else feel_text(value)
