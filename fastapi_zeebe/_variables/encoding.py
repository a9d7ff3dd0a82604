"""From Python's values to the engine's variables, refusing by name whatever would not arrive intact.

An encoded value is `None`, a `bool`, `int`, `float`, `str`, `Decimal`, `date`, `datetime` or `bytes`, or a `list` or
`dict` of these. They keep their types so that each backend can write them in its own way.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from math import isfinite
from typing import Any
from uuid import UUID

from pydantic import BaseModel, PydanticUserError, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from fastapi_zeebe._model.errors import InvalidVariables
from fastapi_zeebe._variables.dumping import SEQUENCES, Dumper, dumper_of
from fastapi_zeebe._variables.fields import Field, fields_of, is_record

MAX_DEPTH = 100
_INT64 = 2**63
_SECRETS = (SecretStr, SecretBytes, Secret)
_SURROGATE = re.compile("[\\ud800-\\udfff]")
_COMMON = frozenset({list, str, float, Decimal, date, datetime, UUID})


class _Refused(Exception):
    """Collects the path to the value on its way out."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path = ""


class _NotLoaded(_Refused):
    """Pydantic leaves out in silence a field that has no value, as every column of an SQLModel row after a commit."""


class Encoder:
    """`binary` says whether the engine has a type for bytes."""

    def __init__(self, *, camel: bool, binary: bool = False) -> None:
        self.camel = camel
        self._binary = binary

    def variables(self, value: Any, declared: Dumper | None = None, name: str | None = None) -> dict[str, Any]:
        """One variable for each key or field, or one called `name`. Only the fields that are `declared` are sent."""
        if value is None and name is None:
            return {}
        depth = 0 if name is None else 1
        try:
            encoded = self._dumped(value, declared, depth) if declared else self._plain(value, value, depth)
        except _Refused as refused:
            refused.path = (name or "") + refused.path
            subject = f"variable {refused.path.lstrip('.')[:200]!r}" if refused.path else "the variables"
            raise InvalidVariables(f"{subject} cannot be sent: {refused.reason}") from None
        if name is not None:
            return {name: encoded}
        if type(encoded) is not dict:
            raise InvalidVariables(
                f"variables must be a mapping, a model or a dataclass, not {type(value).__name__}; "
                "a handler can send any other value under a name with result='name'"
            )
        return encoded

    def _plain(self, value: Any, source: Any, depth: int) -> Any:
        """`value` may be pydantic's dump of `source`, which still knows which keys are the names of fields."""
        kind = type(value)
        if kind is str and not value.isascii() and _SURROGATE.search(value):
            raise _Refused("it has half of a surrogate pair, which is not text")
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
        if isinstance(value, SEQUENCES):
            return self._sequence(value, source, depth)
        if kind not in _COMMON and is_record(value):
            return self._dumped(value, None, depth)
        return self._scalar(value, source, depth)

    def _dumped(self, value: Any, declared: Dumper | None, depth: int, *, loaded: bool = False) -> Any:
        try:
            dumped = (declared or dumper_of(value.__class__)).dump(value)
        except (TypeError, ValueError, PydanticUserError) as error:
            raise _Refused(f"pydantic cannot serialise {type(value).__name__} ({type(error).__name__})") from None
        try:
            return self._plain(dumped, value, depth)
        except _NotLoaded:
            if loaded:
                raise
        _load(value)
        return self._dumped(value, declared, depth, loaded=True)

    def _mapping(self, value: Mapping[Any, Any], source: Any, depth: int) -> dict[str, Any]:
        fields = fields_of(source.__class__, self.camel) if value is not source else {}
        sources = source
        if value is not source and value.keys() != (source if type(source) is dict else fields).keys():
            _refuse_unloaded(source, fields)
            sources = _origins_by_key(value, source)
        encoded = {}
        for key, item in value.items():
            field = fields.get(key)
            name = field.name if field else key if type(key) is str else self._key(key)
            try:
                if name in encoded:
                    raise _Refused("two keys or fields have this name")
                if field and field.clashes:
                    raise _Refused(f"two fields have the name or alias {key!r}: give each an alias of its own")
                origin = getattr(source, field.attribute, item) if field else sources.get(key, item)
                chosen = to_jsonable_python(item) if field and field.as_json else item
                encoded[name] = self._plain(chosen, origin, depth + 1)
            except _Refused as refused:
                # Below the variables themselves, a mapping's keys are data. So is one that is no name.
                refused.path = f".{name if field or (not depth and name.isidentifier()) else '*'}{refused.path}"
                raise
        return encoded

    def _sequence(self, value: Any, source: Any, depth: int) -> list[Any]:
        # The dump of a set may have another order.
        is_traceable = value is not source and not isinstance(value, (set, frozenset))
        sources = _origins(value, source) if is_traceable and isinstance(source, (*SEQUENCES, Mapping)) else value
        try:
            return [self._plain(item, origin, depth + 1) for item, origin in zip(value, sources, strict=True)]
        except _Refused as refused:
            refused.path = f"[]{refused.path}"
            raise

    def _key(self, key: Any) -> str:
        plain = self._plain(key, key, 1)
        if isinstance(plain, list | dict) or plain is None:
            raise _Refused(f"a mapping has a key of type {type(key).__name__}")
        if isinstance(plain, bool):
            return str(plain).lower()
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
            plain = to_jsonable_python(value, fallback=lambda each: dumper_of(each.__class__).as_json(each))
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


def enum_value(given: Any) -> Any:
    """A member's value, since `str` would give its name. Anything else stays as it is."""
    return given.value if isinstance(given, Enum) else given


def _origins(dumps: Collection[Any], source: Any) -> Collection[Any]:
    """For each dump, the item of `source` that it is of, or one of that class: a serialiser may filter or sort."""
    held = list(source.values() if isinstance(source, Mapping) else source)
    samples = dict(zip(map(type, held), held, strict=True)).values()
    is_aligned = len(held) == len(dumps)
    if is_aligned and len(samples) <= 1:
        return held
    records = [each for each in samples if is_record(each)]
    if not is_aligned:
        return [_likest(dump, dump, records) for dump in dumps]
    pairs = zip(dumps, held, strict=True)
    return [item if isinstance(item, Mapping | RootModel) else _likest(dump, item, records) for dump, item in pairs]


def _likest(dump: Any, guess: Any, records: list[Any]) -> Any:
    """`guess`, unless one of the records has more of the dump's keys as fields."""
    if type(dump) is not dict:
        return guess
    return max([guess, *records], key=lambda each: len(dump.keys() & fields_of(each.__class__, False)))


def _origins_by_key(dump: Mapping[Any, Any], source: Any) -> Mapping[Any, Any]:
    """For the keys that are not fields: a mapping's own, a model's extra ones, and those that a serialiser has made."""
    if isinstance(source, SEQUENCES):
        return dict(zip(dump, _origins(dump.values(), source), strict=True))
    if isinstance(source, Mapping):
        kept = dump.keys() <= source.keys()
        return source if kept else {**dict(zip(dump, _origins(dump.values(), source), strict=True)), **source}
    if not is_record(source):
        return {}
    fields = fields_of(source.__class__, False).keys()
    wrapped = {
        key: source for key, item in dump.items() if type(item) is dict and item.keys() >= fields > dump.keys() & fields
    }
    return wrapped | (getattr(source, "__pydantic_extra__", None) or {})


def _refuse_unloaded(source: Any, fields: dict[str, Field]) -> None:
    declared = type(source).model_fields if isinstance(source, BaseModel) else {}
    for field in fields.values():
        attribute = field.attribute
        if attribute in declared and not declared[attribute].exclude and attribute not in vars(source):
            refused = _NotLoaded("it has no value: refresh a database row after its commit")
            refused.path = f".{field.name}"
            raise refused


def _load(value: Any) -> None:
    """Read every field, which makes a row load those that a commit expired."""
    if is_record(value):
        for field in fields_of(value.__class__, False).values():
            with suppress(Exception):  # It is then refused by name.
                _load(getattr(value, field.attribute))
    elif isinstance(value, (Mapping, *SEQUENCES)):
        for item in value.values() if isinstance(value, Mapping) else value:
            _load(item)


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
