"""Which of Python's values have one clear meaning as JSON, and the form that each takes."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from io import IOBase
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from math import isfinite
from pathlib import PurePath
from types import GeneratorType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import AnyUrl, BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import MultiHostUrl, Url, to_jsonable_python

from fastapi_zeebe._variables.markers import Refusal

SECRETS = (SecretStr, SecretBytes, Secret)
MIN_INT, MAX_INT = -(2**63), 2**63 - 1

_COLLECTIONS: tuple[type, ...] = (list, tuple, set, frozenset, deque, range, type({}.keys()), type({}.values()))
# Python's own iterators and pydantic's. Any other may be a file, a cursor or a stream, which only looks like a list.
_ITERATOR_MODULES = ("builtins", "itertools", "pydantic_core._pydantic_core")
_WRITTEN_WITH_STR = (UUID, PurePath, IPv4Address, IPv4Network, IPv6Address, IPv6Network, Fraction, ZoneInfo)
_URLS = (AnyUrl, Url, MultiHostUrl)
_SURROGATE = re.compile("[\\ud800-\\udfff]")
_DIGITS_IN_A_DOUBLE = 15


def is_record(value: Any) -> bool:
    """Whether it is an instance of a model or a dataclass."""
    return hasattr(type(value), "__dataclass_fields__") or BaseModel in type(value).__mro__


def is_safe_to_iterate(value: Any) -> bool:
    """Whether the items that it yields are all that it means."""
    if isinstance(value, _COLLECTIONS):
        return True
    if type(value) is GeneratorType:
        return value.gi_frame is not None
    return type(value).__module__ in _ITERATOR_MODULES and isinstance(value, Iterator)


def enum_value(given: Any) -> Any:
    """An enum member's value, since `str` would give its name. Anything else stays as it is."""
    return given.value if isinstance(given, Enum) else given


def scalar(value: Any) -> Any:
    """A single value as `None`, or as exactly a bool, int, float, str, bytes, `Decimal`, `date` or `datetime`.

    Returns `NotImplemented` for a kind that it does not know, and raises `Refusal` for a value that would change.
    """
    if value is None or value is True or value is False:
        return value
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            raise Refusal("it has half of a surrogate pair, which is not text")
        return str.__str__(value)
    if isinstance(value, float):
        if not isfinite(value):
            raise Refusal("JSON has no NaN or infinity")
        return float.__float__(value)
    if isinstance(value, int):
        if not MIN_INT <= value <= MAX_INT:
            raise Refusal("it is an integer beyond 64 bits")
        return int.__int__(value)
    if isinstance(value, Decimal):
        decimal_as_number(value)
        return Decimal(value)
    if isinstance(value, date):
        return value if type(value) in (date, datetime) else _plain_date(value)
    if isinstance(value, _WRITTEN_WITH_STR + _URLS):
        return scalar(str(value))
    if isinstance(value, timedelta):
        return _iso_duration(value)
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, time) and value.tzinfo is not None and value.utcoffset() is None:
        raise Refusal("it is a time of day in a zone whose offset depends on the date: send a datetime")
    if isinstance(value, time | complex | re.Pattern):
        return to_jsonable_python(value)
    if isinstance(value, SECRETS):
        raise Refusal("it is a secret, which pydantic would mask: send get_secret_value(), or leave it out")
    return NotImplemented


def scalar_as_json(value: Any) -> Any:
    """One of `scalar`'s results in a type that JSON has."""
    convert = JSON_FORMS.get(type(value))
    return value if convert is None else convert(value)


def _bytes_as_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        # Not pydantic's Base64Bytes, which decodes the bytes that it is given.
        raise Refusal(
            "the engine has no type for bytes that are not text: send base64.b64encode(data).decode()"
        ) from None


def decimal_as_number(value: Decimal) -> int | float:
    """The JSON number that is exactly this `Decimal`."""
    text = str(value)
    if len(text) <= _DIGITS_IN_A_DOUBLE and "." in text and "E" not in text:
        return float(text)
    if value.is_finite():
        is_double = Decimal(repr(float(value))) == value
        is_int = value.adjusted() < 19 and value == value.to_integral_value() and MIN_INT <= value <= MAX_INT
        if is_int and (text.lstrip("-").isdecimal() or not is_double):
            return int(value)
        if is_double:
            return float(value)
    raise Refusal("it is a Decimal that a double cannot hold: round it, or send it as a string")


# By a value's exact type, the function that gives it in a type that JSON has.
JSON_FORMS: dict[type, Callable[[Any], Any]] = {
    Decimal: decimal_as_number,
    datetime: datetime.isoformat,
    date: date.isoformat,
    UUID: str,
    bytes: _bytes_as_text,
}


def unknown_kind(value: Any) -> Refusal:
    """The refusal of a value that has no JSON form, with the advice that fits it."""
    advice = ""
    if isinstance(value, IOBase) or hasattr(type(value), "read"):
        advice = ": send the file's content, or upload it as a document"
    elif type(value) is GeneratorType:
        return Refusal("it is a generator that was used up already")
    elif hasattr(type(value), "__next__"):
        advice = ": if its items are meant, send list(...) of it"
    return Refusal(f"{type(value).__name__} has no JSON form{advice}")


def _plain_date(value: date) -> date:
    """A subclass may mean more than Python's type holds, as pandas' nanoseconds do, or less, as its `NaT`."""
    try:
        plain = date(value.year, value.month, value.day)
        if isinstance(value, datetime):
            clock = time(value.hour, value.minute, value.second, value.microsecond, value.tzinfo, fold=value.fold)
            plain = datetime.combine(plain, clock)
        if value == plain:
            return plain
    except (TypeError, ValueError):
        pass
    raise Refusal(f"this {type(value).__name__} is not exactly a date or a datetime: convert it, or send text")


def _iso_duration(value: timedelta) -> str:
    plain = timedelta.__add__(timedelta(0), value)
    # Pendulum counts a month as 30 days, and pandas has nanoseconds.
    if value != plain or any(getattr(value, unit, 0) for unit in ("years", "months")):
        raise Refusal(f"this {type(value).__name__} is not exactly a timedelta: convert it, or send text")
    # Pydantic writes 365 days as a year, and FEEL has no duration that mixes years with days.
    size = abs(plain)
    fraction = f".{size.microseconds:06}".rstrip("0").rstrip(".")
    hours, minutes, secs = size.seconds // 3600, size.seconds // 60 % 60, size.seconds % 60
    clock = f"{hours}H" * bool(hours) + f"{minutes}M" * bool(minutes) + f"{secs}{fraction}S" * bool(secs or fraction)
    text = f"{size.days}D" * bool(size.days) + f"T{clock}" * bool(clock)
    return f"{'-' if plain < timedelta(0) else ''}P{text or 'T0S'}"
