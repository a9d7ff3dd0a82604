"""Renaming the keys of the engine's data to those that pydantic expects, led by the type that it is to become."""

import copy
import json
from collections.abc import Callable
from contextvars import ContextVar
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from pydantic_core import SchemaValidator, ValidationError, core_schema

from fastapi_zeebe._model.names import wrong_spelling
from fastapi_zeebe._variables.schemas import RECORDS, Schema, Shape, paths_of
from fastapi_zeebe._variables.validation import validate_as_json

Respell: TypeAlias = Callable[[Any], Any]

# Within one value, what each union has made of each piece of data. Every member of a recursive union respells the
# same subtree, which would otherwise double the work at each level.
_union_results: ContextVar[dict[tuple[int, int], tuple[Any, Any]]] = ContextVar("fastapi_zeebe.union_results")


class _Member(NamedTuple):
    """One member of a union."""

    names: dict[str, str]  # The engine's name of each field, by pydantic's key.
    respell: Respell
    record_type: type | None


class Respeller:
    """Respells data for one type. It compiles the schema into functions, and has none for a part that needs nothing.

    With `for_results`, the data is what a handler returned: Python's objects, and names in either spelling.
    """

    def __init__(self, shape: Shape, *, for_results: bool) -> None:
        self._for_results = for_results
        self._shape = shape
        self._references: dict[str, Respell] = {}
        self._respell = self._compile(shape.root)
        self.changes_nothing = self._respell is None

    def respell(self, data: Any) -> Any:
        """The data under pydantic's keys. Raises `InvalidVariables` if the engine's data has Python's spelling."""
        if self._respell is None or type(data) not in (dict, list, str):
            return data
        token = _union_results.set({})
        try:
            return self._respell(data)
        finally:
            _union_results.reset(token)

    def _compile(self, schema: Schema | None) -> Respell | None:
        if schema is None:
            return None
        kind = schema["type"]
        if kind == "definition-ref":
            return self._reference(schema["schema_ref"])
        if kind in RECORDS:
            return self._record(schema)
        if kind in ("union", "tagged-union"):
            return self._union(schema)
        if kind == "datetime":
            return _without_zone_name
        if kind == "json":
            parsed = self._compile(schema.get("schema"))
            return parsed and (lambda text: _within_json(text, parsed))
        if "values_schema" in schema:
            inner = self._compile(schema["values_schema"])
            return inner and (lambda data: {k: inner(v) for k, v in data.items()} if type(data) is dict else data)
        if kind in ("named-tuple", "call"):  # Older releases of pydantic validate a named tuple as a call.
            fields = schema["fields"] if "fields" in schema else schema["arguments_schema"]["arguments_schema"]
            return self._items([field["schema"] for field in fields])
        if items := schema.get("items_schema"):
            return self._items(items if isinstance(items, list) else [items])
        return self._compile(self._shape.inner(schema))

    def _reference(self, ref: str) -> Respell | None:
        if ref not in self._references:
            # A recursive type meets itself here before its own function exists.
            self._references[ref] = lambda data: self._references[ref](data)
            self._references[ref] = self._compile(self._shape.definitions[ref]) or _same
        return None if self._references[ref] is _same else self._references[ref]

    def _items(self, schemas: list[Schema]) -> Respell | None:
        compiled = [self._compile(schema) for schema in schemas]
        if not any(compiled):
            return None
        if len(compiled) == 1 and (only := compiled[0]):
            return lambda data: list(map(only, data)) if type(data) is list else data
        steps, last = [step or _same for step in compiled], len(compiled) - 1
        return lambda data: [steps[min(i, last)](v) for i, v in enumerate(data)] if type(data) is list else data

    def _record(self, record: Schema) -> Respell | None:
        fields: dict[str, tuple[str, Respell | None]] = {}
        places = list(self._shape.fields(record))
        for field in places:
            inner = self._compile(field.schema)
            earlier = fields.get(field.engine_name, ("", None))[1]
            fields[field.engine_name] = field.key, _along(field.deeper, inner, earlier) if inner else earlier
        misspelt = {place.python_name: place.engine_name for place in places if place.python_name not in fields}
        if self._for_results:
            fields |= {python_name: fields[engine_name] for python_name, engine_name in misspelt.items()}
            misspelt = {}
        if not misspelt and all(key == name and inner is None for name, (key, inner) in fields.items()):
            return None

        def respell(data: Any) -> Any:
            if type(data) is not dict:
                return data
            respelt = {}
            for name, value in data.items():
                if name in misspelt:
                    raise wrong_spelling(name, misspelt[name])
                key, inner = fields.get(name) or (name, None)
                respelt[key] = value if inner is None else inner(value)
            return respelt

        return respell

    def _union(self, union: Schema) -> Respell | None:
        choices = union["choices"] if isinstance(union["choices"], dict) else dict(enumerate(union["choices"]))
        members = {
            tag: self._member(choice[0] if isinstance(choice, tuple) else choice) for tag, choice in choices.items()
        }
        if all(member.respell is _same for member in members.values()):
            return None
        by_trial = self._by_trial(union, list(members.values()))
        discriminator = union.get("discriminator")
        if discriminator is None or callable(discriminator):
            return by_trial
        keys = [path[0] for path in paths_of(discriminator)]
        tags = {tag.value if isinstance(tag, Enum) else tag: member for tag, member in members.items()}
        names = {member.names.get(key, key) for member in members.values() for key in keys}

        def by_tag(data: Any) -> Any:
            for name in names & data.keys() if type(data) is dict else ():
                if isinstance(tag := data[name], str | int) and tag in tags:
                    return tags[tag].respell(data)
            return by_trial(data)

        return by_tag

    def _member(self, schema: Schema) -> _Member:
        record, owner = self._shape.unwrap(schema), self._shape.unwrap(schema, ("model", "dataclass"))
        names = {place.key: place.engine_name for place in self._shape.fields(record)} if record else {}
        return _Member(names, self._compile(schema) or _same, owner["cls"] if owner else None)

    def _by_trial(self, union: Schema, members: list[_Member]) -> Respell:
        """Which keys are the names of fields depends on the member, so try each: first the one that knows most."""
        validator = SchemaValidator(core_schema.definitions_schema(union, self._shape.root.get("definitions", [])))

        def validate(data: Any) -> Any:
            if self._for_results:
                return validator.validate_python(copy.deepcopy(data))  # Validators may change their input.
            return validate_as_json(validator, data)

        def choose(data: Any) -> Any:
            keys = data.keys() if type(data) is dict else ()
            ranked = sorted(members, key=lambda member: -sum(name in keys for name in member.names.values()))
            for member in ranked:
                respelt = member.respell(data)
                try:
                    valid = validate(respelt)
                except ValidationError:
                    continue
                if member.record_type is None or isinstance(valid, member.record_type):
                    return respelt
            return ranked[0].respell(data)

        def remembered(data: Any) -> Any:
            results, key = _union_results.get(), (id(union), id(data))
            if (known := results.get(key)) is None:
                known = results[key] = data, choose(data)  # Keep the data, so that nothing else gets its id.
            return known[1]

        return remembered


def _same(value: Any) -> Any:
    return value


def _along(path: tuple[str | int, ...], inner: Respell, earlier: Respell | None) -> Respell:
    """Respell what lies at the end of an alias path, after what other fields do below the same key."""

    def descend(data: Any, depth: int) -> Any:
        if depth == len(path):
            return inner(data)
        try:
            below, changed = data[path[depth]], data.copy()
        except (LookupError, TypeError, AttributeError):
            return data
        changed[path[depth]] = descend(below, depth + 1)
        return changed

    return (lambda data: descend((earlier or _same)(data), 0)) if path else inner


def _within_json(text: Any, inner: Respell) -> Any:
    try:
        data = json.loads(text)
    except (TypeError, ValueError):
        return text  # Pydantic says what is wrong with it.
    return json.dumps(inner(data))


def _without_zone_name(value: Any) -> Any:
    # FEEL's date and time with a zone is stored as 2027-01-01T10:00+01:00[Europe/Berlin].
    return value.partition("[")[0] if type(value) is str else value
