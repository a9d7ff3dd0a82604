"""From Python's values to the engine's variables, refusing by name whatever would not arrive intact.

An encoded value is `None`, a `bool`, `int`, `float`, `str`, `Decimal`, `date`, `datetime` or `bytes`, or a `list` or
`dict` of these. They keep their types so that each backend can write them in its own way.
"""

import dataclasses
from collections import deque
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from math import isfinite
from typing import Any
from uuid import UUID

from pydantic import BaseModel, PydanticUserError, RootModel, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic_core import SchemaSerializer, to_jsonable_python

from fastapi_zeebe._core.errors import InvalidVariables
from fastapi_zeebe._core.names import to_camel

MAX_DEPTH = 100
_INT64 = 2**63
_SEQUENCES = (list, tuple, set, frozenset, deque)
_SECRETS = (SecretStr, SecretBytes, Secret)
_COMMON = frozenset({list, str, float, Decimal, date, datetime, UUID})


class _Refused(Exception):
    """Collects the path to the value on its way out."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path = ""


class Encoder:
    """`binary` says whether the engine has a type for bytes."""

    def __init__(self, *, camel: bool, binary: bool = False) -> None:
        self.camel = camel
        self._binary = binary

    def variables(self, value: Any, declared: type | None = None) -> dict[str, Any]:
        """One variable for each key or field. Of a subclass of `declared`, only the fields of `declared` are sent."""
        if value is None:
            return {}
        try:
            encoded = self._record(value, declared, 0) if declared else self._plain(value, value, 0)
        except _Refused as refused:
            subject = f"variable {refused.path.lstrip('.')[:200]!r}" if refused.path else "the variables"
            raise InvalidVariables(f"{subject} cannot be sent: {refused.reason}") from None
        if type(encoded) is not dict:
            raise InvalidVariables(
                f"variables must be a mapping, a model or a dataclass, not {type(value).__name__}; "
                "a handler can send any other value under a name with result='name'"
            )
        return encoded

    def _plain(self, value: Any, source: Any, depth: int) -> Any:
        """`value` may be pydantic's dump of `source`, which still knows which keys are the names of fields."""
        kind = type(value)
        if value is source and (kind is str or kind is bool or value is None or (kind is float and isfinite(value))):
            return value
        if kind is int:
            if not -_INT64 <= value < _INT64:
                raise _Refused("it is an integer beyond 64 bits")
            return value
        if depth > MAX_DEPTH:
            raise _Refused(f"it is nested more than {MAX_DEPTH} levels deep")
        # isinstance is slow for a model or an abstract class, so the common types get past without it.
        while value is not source and RootModel in type(source).__mro__:
            source = source.root
        if kind is dict or (kind not in _COMMON and isinstance(value, Mapping)):
            return self._mapping(value, source, depth)
        if isinstance(value, _SEQUENCES):
            return self._sequence(value, source, depth)
        if kind not in _COMMON and _is_record(value):
            return self._record(value, kind, depth)
        return self._scalar(value, source, depth)

    def _record(self, value: Any, declared: type, depth: int) -> Any:
        try:
            serializer, has_json_serializers = _serializer(declared)
            dumped = serializer.to_python(value, by_alias=True, warnings=False)
            if has_json_serializers:
                dumped = _merge(dumped, serializer.to_python(value, mode="json", by_alias=True, warnings=False))
        except (TypeError, ValueError, PydanticUserError) as error:
            raise _Refused(f"pydantic cannot serialise {declared.__name__} ({type(error).__name__})") from None
        return self._plain(dumped, value, depth)

    def _mapping(self, value: Mapping[Any, Any], source: Any, depth: int) -> dict[str, Any]:
        fields = _fields(source.__class__, self.camel) if value is not source else {}
        sources = source if value is source or (not fields and isinstance(source, Mapping)) else {}
        encoded = {}
        for key, item in value.items():
            field = fields.get(key)
            name = field[1] if field else key if type(key) is str else self._key(key)
            try:
                if name in encoded:
                    raise _Refused("two keys or fields have this name")
                origin = getattr(source, field[0], item) if field else sources.get(key, item)
                encoded[name] = self._plain(item, origin, depth + 1)
            except _Refused as refused:
                # Below the variables themselves, a mapping's keys are data.
                refused.path = f".{name if field or not depth else '*'}{refused.path}"
                raise
        return encoded

    def _sequence(self, value: Any, source: Any, depth: int) -> list[Any]:
        sources = source if isinstance(source, _SEQUENCES) and len(source) == len(value) else value
        if isinstance(value, (set, frozenset)):
            sources = value  # The dump of a set may have another order.
        try:
            return [self._plain(item, origin, depth + 1) for item, origin in zip(value, sources, strict=True)]
        except _Refused as refused:
            refused.path = f"[]{refused.path}"
            raise

    def _key(self, key: Any) -> str:
        plain = self._plain(key, key, 1)
        if isinstance(plain, list | dict) or plain is None:
            raise _Refused(f"a mapping has a key of type {type(key).__name__}")
        return plain.isoformat() if isinstance(plain, date) else str(plain)

    def _scalar(self, value: Any, source: Any, depth: int) -> Any:
        if isinstance(source, _SECRETS) and (value is source or value == str(source)):
            raise _Refused("it is a secret, which pydantic would mask: send get_secret_value(), or leave it out")
        if (isinstance(value, float) and not isfinite(value)) or (isinstance(source, float) and not isfinite(source)):
            raise _Refused("JSON has no NaN or infinity")
        if isinstance(value, Enum):
            return self._plain(value.value, value.value, depth + 1)
        if isinstance(value, Decimal):
            return _exact(value)
        if value is None or type(value) in (str, float, bool) or isinstance(value, date):
            return value
        if isinstance(value, timedelta):
            return _iso_duration(value)
        if isinstance(value, bytes | bytearray):
            return self._bytes(bytes(value), depth)
        try:
            plain = to_jsonable_python(value, fallback=_by_its_own_schema)
        except (ValueError, PydanticUserError):
            raise _Refused(f"{type(value).__name__} has no JSON form") from None
        # A subclass of int, float or str may come back as it is.
        plain = next((base(plain) for base in (int, float, str) if isinstance(plain, base)), plain)
        return self._plain(plain, plain, depth + 1)

    def _bytes(self, value: bytes, depth: int) -> bytes | str:
        try:
            return value if self._binary and depth == 1 else value.decode()  # Deeper, it is part of some JSON.
        except UnicodeDecodeError:
            raise _Refused("the engine has no type for bytes that are not text: use pydantic's Base64Bytes") from None


def _is_record(value: Any) -> bool:
    return isinstance(value, BaseModel) or hasattr(type(value), "__dataclass_fields__")


def _exact(value: Decimal) -> Decimal:
    if value.is_finite():
        whole = value.adjusted() < 19 and value == value.to_integral_value() and -_INT64 <= value < _INT64
        if whole or Decimal(repr(float(value))) == value:
            return value
    raise _Refused("it is a Decimal that a double cannot hold: round it, or send it as a string")


def _iso_duration(value: timedelta) -> str:
    # Pydantic writes 365 days as a year, and FEEL has no duration that mixes years with days.
    size = abs(value)
    fraction = f".{size.microseconds:06}".rstrip("0").rstrip(".")
    hours, minutes, secs = size.seconds // 3600, size.seconds // 60 % 60, size.seconds % 60
    time = f"{hours}H" * bool(hours) + f"{minutes}M" * bool(minutes) + f"{secs}{fraction}S" * bool(secs or fraction)
    text = f"{size.days}D" * bool(size.days) + f"T{time}" * bool(time)
    return f"{'-' if value < timedelta(0) else ''}P{text or 'T0S'}"


@lru_cache(maxsize=1024)
def _fields(record: type, camel: bool) -> dict[str, tuple[str, str]]:
    """By its key in pydantic's dump, each field's attribute and the engine's name for it. Other types have none."""
    aliases: dict[str, str | None] = {}
    if dataclasses.is_dataclass(record):
        aliases |= {
            each.name: getattr(each.default, "serialization_alias", None) for each in dataclasses.fields(record)
        }
    aliases |= {name: each.serialization_alias for name, each in getattr(record, "__pydantic_fields__", {}).items()}
    if decorators := getattr(record, "__pydantic_decorators__", None):
        aliases |= {name: each.info.alias for name, each in decorators.computed_fields.items()}
    return {alias or name: (name, alias or (to_camel(name) if camel else name)) for name, alias in aliases.items()}


@lru_cache(maxsize=1024)
def _serializer(record: type) -> tuple[SchemaSerializer, bool]:
    adapter: TypeAdapter[Any] = TypeAdapter(record)
    adapter.rebuild(raise_errors=True)
    return adapter.serializer, "'when_used': 'json" in repr(adapter.core_schema)


def _by_its_own_schema(value: Any) -> Any:
    return _serializer(value.__class__)[0].to_python(value, mode="json")


def _merge(typed: Any, as_json: Any) -> Any:
    """Keep each value's type, but where a serialiser that runs only for JSON has changed the value."""
    if type(typed) is dict and type(as_json) is dict and typed.keys() == as_json.keys():
        return {key: _merge(item, as_json[key]) for key, item in typed.items()}
    if isinstance(typed, list | tuple) and type(as_json) is list and len(typed) == len(as_json):
        return [_merge(*pair) for pair in zip(typed, as_json, strict=True)]
    has_type = isinstance(typed, Decimal | date | timedelta | bytes)
    return typed if has_type and to_jsonable_python(typed) == as_json else as_json
