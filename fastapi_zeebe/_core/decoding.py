"""From the engine's values to typed ones: field names are respelt, then pydantic validates."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, core_schema

from fastapi_zeebe._core.errors import InvalidVariables
from fastapi_zeebe._core.names import to_camel, wrong_spelling

_Schema: TypeAlias = Mapping[str, Any]
_Respell: TypeAlias = Callable[[Any], Any]

_RECORDS = ("model-fields", "dataclass-args", "typed-dict")
_MOST_PROBLEMS = 5


class Decoder:
    """Validates values of one type. Its errors hold declared names and pydantic's error types, and no data."""

    def __init__(self, annotation: Any, *, camel: bool) -> None:
        self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self.adapter.rebuild(raise_errors=True)
        self._camel = camel
        self._validate = self.adapter.validator.validate_python
        schema = self.adapter.core_schema
        self._definitions = {each["ref"]: each for each in _nested(schema) if isinstance(each.get("ref"), str)}
        # By the name that pydantic looks for, the engine's name of each declared field at any depth.
        self._engine_names = {
            key: engine_name
            for record in _nested(schema)
            if record["type"] in _RECORDS
            for key, engine_name, _ in self._fields(record)
        }
        self._compiled: dict[str, _Respell | None] = {}
        respelt = any(key != engine_name for key, engine_name in self._engine_names.items())
        self._respell = self._compile(schema) if respelt else None

    def __call__(self, value: Any, name: str) -> Any:
        """`name` is what an error calls the value. It is empty where the value's fields are the variables."""
        try:
            return self._validate(value if self._respell is None else self._respell(value))
        except ValidationError as error:
            raise InvalidVariables(self.explain(error, name)) from None
        except RecursionError:
            raise InvalidVariables(f"variable {name!r} is nested too deeply") from None

    def fields(self) -> dict[str, str] | None:
        """By engine name, the key that pydantic reads for each top-level field. `None` if the type has no fields."""
        record = self._record(self.adapter.core_schema)
        return None if record is None else {engine_name: key for key, engine_name, _ in self._fields(record)}

    def explain(self, error: ValidationError, name: str) -> str:
        problems: dict[str, None] = {}
        for problem in error.errors(include_url=False, include_context=False, include_input=False):
            path = name
            for part in problem["loc"]:
                # Any other part is an index, a union's tag, a mapping's key or a surplus key, and those are data.
                known = self._engine_names.get(part) if isinstance(part, str) else None
                path += "[]" if isinstance(part, int) else f".{known or '*'}"
            subject = f"variable {path.lstrip('.')!r}" if path else "the whole"
            verdict = "is missing" if problem["type"] == "missing" else f"is not valid ({problem['type']})"
            problems[f"{subject} {verdict}"] = None
        return "; ".join(list(problems)[:_MOST_PROBLEMS])

    def _fields(self, record: _Schema) -> Iterator[tuple[str, str, _Schema]]:
        """For each field: the key that pydantic reads, the engine's name for it, and its schema."""
        fields = record["fields"]
        for name, field in fields.items() if isinstance(fields, dict) else ((each["name"], each) for each in fields):
            alias = field.get("validation_alias")
            if alias is None:
                respelt = self._camel and record["type"] != "typed-dict"
                yield name, to_camel(name) if respelt else name, field["schema"]
                continue
            paths = [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]
            for key, *deeper in paths:
                yield key, key, core_schema.any_schema() if deeper else field["schema"]

    def _inner(self, schema: _Schema) -> _Schema | None:
        """The schema that gets the same value, where this one only wraps another."""
        if schema["type"] == "definition-ref":
            return self._definitions[schema["schema_ref"]]
        if schema["type"] == "chain":
            return next((step for step in schema["steps"] if step["type"] != "is-instance"), None)
        if schema["type"] == "json":
            return None
        return schema.get("schema") or schema.get("lax_schema") or schema.get("json_schema")

    def _record(self, schema: _Schema | None) -> _Schema | None:
        while schema is not None and schema["type"] not in _RECORDS:
            schema = self._inner(schema)
        return schema

    def _compile(self, schema: _Schema | None) -> _Respell | None:
        """A function that gives the value with pydantic's keys, or `None` where there is nothing to respell."""
        if schema is None:
            return None
        kind = schema["type"]
        if kind == "definition-ref":
            return self._compile_reference(schema["schema_ref"])
        if kind in _RECORDS:
            return self._compile_record(schema)
        if kind in ("union", "tagged-union"):
            return self._compile_union(schema)
        if "values_schema" in schema:
            each = self._compile(schema["values_schema"])
            return each and (lambda data: {k: each(v) for k, v in data.items()} if type(data) is dict else data)
        if kind in ("named-tuple", "call"):  # Older releases of pydantic validate a named tuple as a call.
            fields = schema["fields"] if "fields" in schema else schema["arguments_schema"]["arguments_schema"]
            return self._compile_items([each["schema"] for each in fields])
        if items := schema.get("items_schema"):
            return self._compile_items(items if isinstance(items, list) else [items])
        return self._compile(self._inner(schema))

    def _compile_reference(self, ref: str) -> _Respell | None:
        if ref not in self._compiled:
            # A recursive type meets itself here before its own function exists.
            self._compiled[ref] = lambda data: (self._compiled[ref] or _same)(data)
            self._compiled[ref] = self._compile(self._definitions[ref]) or _same
        return self._compiled[ref]

    def _compile_items(self, schemas: list[_Schema]) -> _Respell | None:
        compiled = [self._compile(each) for each in schemas]
        if not any(compiled):
            return None
        if len(compiled) == 1 and (only := compiled[0]):
            return lambda data: list(map(only, data)) if type(data) is list else data
        steps, last = [each or _same for each in compiled], len(compiled) - 1
        return lambda data: [steps[min(i, last)](v) for i, v in enumerate(data)] if type(data) is list else data

    def _compile_record(self, record: _Schema) -> _Respell:
        fields = {engine_name: (key, self._compile(schema)) for key, engine_name, schema in self._fields(record)}
        misspelt = {key: engine_name for engine_name, (key, _) in fields.items() if key not in fields}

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

    def _compile_union(self, union: _Schema) -> _Respell | None:
        choices = union["choices"].values() if isinstance(union["choices"], dict) else union["choices"]
        schemas = [choice[0] if isinstance(choice, tuple) else choice for choice in choices]
        compiled = [self._compile(schema) for schema in schemas]
        if not any(compiled):
            return None
        definitions: Any = self.adapter.core_schema.get("definitions", [])
        members = []
        for schema, respell in zip(schemas, compiled, strict=True):
            record = self._record(schema)
            known = {engine_name for _, engine_name, _ in self._fields(record)} if record else set()
            validator = SchemaValidator(core_schema.definitions_schema(schema, definitions))
            members.append((known, respell or _same, validator))

        def choose(data: Any) -> Any:
            if not isinstance(data, dict | list):
                return data
            # Which keys are field names depends on the member. As in pydantic, the fullest that validates wins.
            keys = data.keys() if isinstance(data, dict) else set()
            ranked = sorted(members, key=lambda member: -len(member[0] & keys))
            for _, respell, validator in ranked:
                respelt = respell(data)
                try:
                    valid = validator.validate_python(respelt)
                except ValidationError:
                    continue
                # A tag may be read by a function that expects the data. A plain union might choose anew from it.
                return respelt if union["type"] == "tagged-union" else valid
            return ranked[0][1](data)

        return choose


def _same(value: Any) -> Any:
    return value


def _nested(node: Any) -> Iterator[_Schema]:
    """Every schema in a core schema."""
    if isinstance(node, dict):
        is_schema = isinstance(node.get("type"), str)
        if is_schema:
            yield node
        for key, child in node.items():
            if not (is_schema and key in ("default", "metadata", "serialization", "expected")):
                yield from _nested(child)
    elif isinstance(node, list | tuple):
        for child in node:
            yield from _nested(child)
