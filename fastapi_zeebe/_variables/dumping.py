"""Pydantic's dump of a value, with the serialisers of its JSON mode and the types of its Python mode."""

from collections import deque
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, to_json

from fastapi_zeebe._variables.fields import chooses_json_form, fields_of, is_json_only, shape_of
from fastapi_zeebe._variables.schemas import Shape

SEQUENCES = (list, tuple, set, frozenset, deque)
_DEEPEST = 100
_SCALARS = frozenset({str, int, float, bool, type(None)})
_JSON_SETTINGS = ("ser_json_bytes", "ser_json_timedelta", "ser_json_temporal")


class Dumper:
    """`has_serializers` says whether the app has given the type any."""

    def __init__(self, adapter: TypeAdapter[Any], shape: Shape) -> None:
        self._serializer = adapter.serializer
        self._modes_differ = _modes_differ(shape)
        self._is_open = any(each["type"] == "any" for each in shape.nodes)
        self._only_json = chooses_json_form(shape.root, shape)
        self.has_serializers = any(map(_has_apps_serializer, shape.nodes))

    def dump(self, value: Any) -> Any:
        if self._only_json:
            return self.as_json(value)
        try:
            typed = self._serializer.to_python(value, by_alias=True, warnings=False)
        except TypeError:  # Python mode cannot dump a set of models, as their dumps cannot be hashed.
            return _merge(value, self.as_json(value))
        if self._modes_differ or (self._is_open and _holds_json_serializers(value, 0)):
            return _merge(typed, self.as_json(value))
        return typed

    def as_json(self, value: Any) -> Any:
        return self._serializer.to_python(value, mode="json", by_alias=True, warnings=False)


@lru_cache(maxsize=1024)
def dumper_of(kind: type) -> Dumper:
    adapter: TypeAdapter[Any] = TypeAdapter(kind)
    adapter.rebuild(raise_errors=True)
    return Dumper(adapter, Shape(adapter.core_schema, camel=False))


def _modes_differ(shape: Shape) -> bool:
    return any(
        is_json_only(each)
        or (_has_apps_serializer(each) and each["serialization"].get("info_arg"))  # It can ask for the mode.
        or any(name in each.get("config", ()) for name in _JSON_SETTINGS)
        for each in shape.nodes
    )


def _has_apps_serializer(schema: Any) -> bool:
    function = schema.get("serialization", {}).get("function")
    return function is not None and not str(getattr(function, "__module__", "")).startswith("pydantic")


@lru_cache(maxsize=1024)
def _has_json_serializers(record: type) -> bool:
    return (shape := shape_of(record)) is not None and _modes_differ(shape)


def _holds_json_serializers(value: Any, depth: int) -> bool:
    """A field of type `Any` may hold a model of which the schema knows nothing."""
    if depth > _DEEPEST:
        return False
    if isinstance(value, dict):
        parts: Any = value.values()
    elif isinstance(value, SEQUENCES):
        parts = value
    elif not fields_of(value.__class__, False):
        return False
    elif _has_json_serializers(value.__class__):
        return True
    else:
        parts = [getattr(value, "__dict__", None), getattr(value, "__pydantic_extra__", None)]
    return any(_holds_json_serializers(each, depth + 1) for each in parts if type(each) not in _SCALARS)


def _merge(typed: Any, as_json: Any) -> Any:
    """Keep each value's type, but where a serialiser that runs only for JSON has changed the value."""
    if type(as_json) is dict:
        if isinstance(typed, dict):
            if len(typed) == len(as_json) and any(type(key) is not str for key in typed):
                # JSON mode has made text of the keys, perhaps by a serialiser.
                pairs = zip(typed.items(), as_json.items(), strict=True)
                return {
                    key if _json_text({key: 0}) == _json_text({text: 0}) else text: _merge(item, dumped)
                    for (key, item), (text, dumped) in pairs
                }
            return {key: _merge(typed.get(key), item) for key, item in as_json.items()}
        fields = fields_of(typed.__class__, False)
        held = {key: getattr(typed, fields[key].attribute, None) for key in as_json.keys() & fields.keys()}
        return _merge(held, as_json)
    if type(as_json) is list and isinstance(typed, SEQUENCES):
        return [_merge(*pair) for pair in zip(_counterparts(list(typed), as_json), as_json, strict=True)]
    has_type = isinstance(typed, Decimal | date | timedelta | bytes | Enum)
    return typed if has_type and _json_text(typed) == _json_text(as_json) else as_json


def _counterparts(typed: list[Any], as_json: list[Any]) -> list[Any]:
    """A set's two dumps differ in order, and a serialiser may have filtered or sorted one of them."""
    known = [(_json_text(each), each) for each in typed]
    by_text = {text: each for text, each in known if text is not None}
    in_place = known if len(known) == len(as_json) else [(_json_text(None), None)] * len(as_json)
    pairs = zip(in_place, map(_json_text, as_json), strict=True)
    return [each if own == text or text is None else by_text.get(text, each) for (own, each), text in pairs]


def _json_text(value: Any) -> bytes | None:
    try:
        return to_json(value)
    except PydanticSerializationError:  # Such as bytes that are not text.
        return None
