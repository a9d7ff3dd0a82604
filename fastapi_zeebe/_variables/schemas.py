"""Reading pydantic's core schema of a type, in which generics, aliases and forward references are resolved."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from fastapi_zeebe._model.names import to_camel

Schema: TypeAlias = Mapping[str, Any]

RECORDS = ("model-fields", "dataclass-args", "typed-dict")


class FieldPlace(NamedTuple):
    """`key` is what pydantic reads, and `deeper` the rest of an alias path.

    `python_name` differs from `engine_name` where that is its camel case, by our doing or by an alias.
    """

    key: str
    engine_name: str
    python_name: str
    schema: Schema
    deeper: tuple[str | int, ...] = ()


class Shape:
    def __init__(self, root: Schema, *, camel: bool) -> None:
        self.root = root
        self.nodes = list(_nested(root))
        self.definitions = {each["ref"]: each for each in self.nodes if isinstance(each.get("ref"), str)}
        self._camel = camel

    def fields(self, record: Schema) -> Iterator[FieldPlace]:
        fields = record["fields"]
        for name, field in fields.items() if isinstance(fields, dict) else ((each["name"], each) for each in fields):
            alias = field.get("validation_alias")
            respelt = to_camel(name) if self._camel and record["type"] != "typed-dict" else name
            if alias is None:
                yield FieldPlace(name, respelt, name, field["schema"])
            for key, *deeper in paths_of(alias) if alias else ():
                yield FieldPlace(key, key, name if key == respelt else key, field["schema"], tuple(deeper))

    def inner(self, schema: Schema) -> Schema | None:
        """The schema that gets the same value, where this one only wraps another."""
        if schema["type"] == "definition-ref":
            return self.definitions[schema["schema_ref"]]
        if schema["type"] == "chain":
            return next((step for step in schema["steps"] if step["type"] != "is-instance"), None)
        if schema["type"] == "json":
            return None
        return schema.get("schema") or schema.get("lax_schema") or schema.get("json_schema")

    def unwrap(self, schema: Schema | None, kinds: tuple[str, ...] = RECORDS) -> Schema | None:
        while schema is not None and schema["type"] not in kinds:
            schema = self.inner(schema)
        return schema

    def outside_records(self, schema: Schema) -> Iterator[Schema]:
        """The schema and those within it, but for the insides of records."""
        pending, followed = [schema["schema"] if schema["type"] == "definitions" else schema], set()
        while pending:
            for each in _nested(pending.pop(), skipping=RECORDS):
                yield each
                if each["type"] == "definition-ref" and each["schema_ref"] not in followed:
                    followed.add(each["schema_ref"])
                    pending.append(self.definitions[each["schema_ref"]])


def paths_of(alias: Any) -> list[list[Any]]:
    """An alias or a discriminator is a name, a path, or a choice of paths."""
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


def _nested(node: Any, skipping: tuple[str, ...] = ()) -> Iterator[Schema]:
    if isinstance(node, dict):
        is_schema = isinstance(node.get("type"), str)
        if is_schema:
            if node["type"] in skipping:
                return
            yield node
        for key, child in node.items():
            if not (is_schema and key in ("default", "metadata", "serialization", "expected")):
                yield from _nested(child, skipping)
    elif isinstance(node, list | tuple):
        for child in node:
            yield from _nested(child, skipping)
