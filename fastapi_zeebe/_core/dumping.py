"""Pydantic's dump of a value, with the serialisers of its JSON mode and the types of its Python mode."""

from datetime import date, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python


class Dumper:
    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        adapter.rebuild(raise_errors=True)
        self._serializer = adapter.serializer
        self._has_json_serializers = "'when_used': 'json" in repr(adapter.core_schema)

    def dump(self, value: Any) -> Any:
        typed = self._serializer.to_python(value, by_alias=True, warnings=False)
        return _merge(typed, self.as_json(value)) if self._has_json_serializers else typed

    def as_json(self, value: Any) -> Any:
        return self._serializer.to_python(value, mode="json", by_alias=True, warnings=False)


@lru_cache(maxsize=1024)
def dumper_of(kind: type) -> Dumper:
    return Dumper(TypeAdapter(kind))


def _merge(typed: Any, as_json: Any) -> Any:
    """Keep each value's type, but where a serialiser that runs only for JSON has changed the value."""
    if type(typed) is dict and type(as_json) is dict and typed.keys() == as_json.keys():
        return {key: _merge(item, as_json[key]) for key, item in typed.items()}
    if isinstance(typed, list | tuple) and type(as_json) is list and len(typed) == len(as_json):
        return [_merge(*pair) for pair in zip(typed, as_json, strict=True)]
    has_type = isinstance(typed, Decimal | date | timedelta | bytes)
    return typed if has_type and to_jsonable_python(typed) == as_json else as_json
