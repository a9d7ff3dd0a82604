"""Dumping a value of a known type with pydantic, under the engine's names."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic_core import PydanticSerializationError, SchemaSerializer, to_jsonable_python

from fastapi_zeebe._variables.kinds import is_record, is_safe_to_iterate
from fastapi_zeebe._variables.markers import FieldName, JsonText, Refusal, Sealed, tagged_names
from fastapi_zeebe._variables.rewriting import NeedsCare, Rewriter
from fastapi_zeebe._variables.schemas import Schema, Shape, build_from_copy

_JSON_ALREADY = frozenset({str, int, float, bool, type(None), JsonText, FieldName})
_MAPPINGS = (dict, Mapping)  # A check against an abstract class is slow, so it comes second.
_MISMATCH = object()


class Dumper:
    """Dumps values of one type. The encoder then checks and converts what is left in the dump."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        try:
            self._quick: SchemaSerializer | None = build_from_copy(SchemaSerializer, _or_mismatch(self._copy(False)))
        except NeedsCare:
            self._quick = None

    def dump(self, value: Any) -> Any:
        """The dump. Its dicts and lists are new, and have valid keys, except inside a `Sealed`."""
        if self._quick is not None:
            dump = self._quick.to_python(value, by_alias=True)
            if dump is not _MISMATCH:
                return dump
        return Sealed(self.dump_carefully(value))

    def dump_carefully(self, value: Any) -> Any:
        """The dump with tags for the names of fields, or a `Refusal`."""
        serializer = self._careful
        try:
            return serializer.to_python(value, by_alias=True, warnings="error")
        except (PydanticSerializationError, TypeError, ValueError) as error:
            cause = type(error.__cause__ or error).__name__
            return Refusal(f"pydantic cannot serialise {type(value).__name__} ({cause})")

    @cached_property
    def _careful(self) -> SchemaSerializer:
        return build_from_copy(SchemaSerializer, self._copy(True))

    def _copy(self, careful: bool) -> Schema:
        return Rewriter(self._shape, self._as_json, careful=careful).rewrite(self._shape.root, {})

    def _as_json(self, dump: Any) -> Any:
        """What pydantic's JSON mode would give a wrap serialiser, in strings that remember what they stand for."""
        if type(dump) in _JSON_ALREADY:
            return dump
        if type(dump) is Sealed:
            return self._as_json(dump.value)
        if type(dump) is not dict and is_record(dump) and (dumper := dumper_of(type(dump), self._shape.camel)):
            return self._as_json(dumper.dump_carefully(dump))
        if isinstance(dump, _MAPPINGS):
            return {tagged_names.get(key) or self._as_json(key): self._as_json(item) for key, item in dump.items()}
        if is_safe_to_iterate(dump):
            return [self._as_json(item) for item in dump]
        if hasattr(type(dump), "__next__"):  # Pydantic would read it as a list.
            return dump
        try:
            as_json = to_jsonable_python(dump)
        except ValueError:  # The serialiser may drop it or convert it. If not, the encoder refuses it.
            return dump
        return JsonText(as_json, dump) if type(as_json) is str else as_json if type(as_json) is int else dump


def _make_dumper(annotation: Any, camel: bool) -> Dumper | None:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        adapter.rebuild(raise_errors=True)
    except (PydanticUserError, PydanticUndefinedAnnotation):
        return None
    return Dumper(Shape(adapter.core_schema, camel=camel))


# The dumper for a type, or `None` if pydantic cannot make a schema of it.
dumper_of: Callable[[Any, bool], Dumper | None] = lru_cache(maxsize=1024)(_make_dumper)


def _or_mismatch(schema: Schema) -> Schema:
    """In a union, pydantic gives up on a member at any subclass, missing field or wrong type, and tries the next."""
    if schema["type"] == "definitions":
        return {**schema, "schema": _or_mismatch(schema["schema"])}
    mismatch = {"type": "any", "serialization": {"type": "function-plain", "function": lambda _: _MISMATCH}}
    return {"type": "union", "choices": [schema, mismatch]}
