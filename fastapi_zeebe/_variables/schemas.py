"""Reading and copying pydantic's core schema of a type, in which generics, aliases and references are resolved."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

import pydantic

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.names import to_camel

Schema: TypeAlias = Mapping[str, Any]

_Built = TypeVar("_Built")

# The kinds of schema that have named fields. We call a value of such a type a record.
RECORDS = ("model-fields", "dataclass-args", "typed-dict")
# Under these keys, a schema has the app's data or functions, and no schema that takes part in validation.
_NOT_CHILDREN = ("default", "metadata", "serialization", "expected", "members", "config", "custom_error_context")


class FieldPlace(NamedTuple):
    """One place in the data from which a field is read. A field with a choice of aliases has several.

    Attributes:
        key: The key that pydantic looks for.
        engine_name: The key that the engine's data has.
        python_name: The field's own name if `engine_name` is its camel case, and else `engine_name` again.
        deeper: The rest of an alias path.
    """

    key: str
    engine_name: str
    python_name: str
    schema: Schema
    deeper: tuple[str | int, ...] = ()


class Shape:
    """A type's core schema, with its nodes listed and its references indexed."""

    def __init__(self, root: Schema, *, camel: bool) -> None:
        self.root = root
        self.nodes = list(_nodes_in(root))
        self.definitions = {node["ref"]: node for node in self.nodes if isinstance(node.get("ref"), str)}
        self.camel = camel

    def engine_name(self, record: Schema, name: str) -> str:
        """The engine's name for a field that has no alias. A `TypedDict` is a mapping, whose keys never change."""
        return to_camel(name) if self.camel and record["type"] != "typed-dict" else name

    def fields(self, record: Schema) -> Iterator[FieldPlace]:
        """Where the fields of a record are read from."""
        for name, field in named_fields(record).items():
            alias, respelt = field.get("validation_alias"), self.engine_name(record, name)
            if alias is None:
                yield FieldPlace(name, respelt, name, field["schema"])
            for key, *deeper in paths_of(alias) if alias else ():
                yield FieldPlace(key, key, name if key == respelt else key, field["schema"], tuple(deeper))

    def inner(self, schema: Schema) -> Schema | None:
        """The schema that gets the same value, if this one only wraps another."""
        if schema["type"] == "definition-ref":
            return self.definitions[schema["schema_ref"]]
        if schema["type"] == "chain":
            return next((step for step in schema["steps"] if step["type"] != "is-instance"), None)
        if schema["type"] == "json":
            return None
        return schema.get("schema") or schema.get("lax_schema") or schema.get("json_schema")

    def unwrap(self, schema: Schema | None, kinds: tuple[str, ...] = RECORDS) -> Schema | None:
        """Follow `inner` to the first schema of one of these kinds."""
        while schema is not None and schema["type"] not in kinds:
            schema = self.inner(schema)
        return schema

    def holds(self, schema: Schema, kinds: tuple[str, ...]) -> bool:
        """Whether there is a schema of one of these kinds anywhere in this part of the type."""
        pending, followed = [schema], set()
        while pending:
            for node in _nodes_in(pending.pop()):
                if node["type"] in kinds:
                    return True
                if node["type"] == "definition-ref" and node["schema_ref"] not in followed:
                    followed.add(node["schema_ref"])
                    pending.append(self.definitions[node["schema_ref"]])
        return False


def named_fields(record: Schema) -> dict[str, Schema]:
    """A record's fields by their names in Python."""
    fields = record["fields"]
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def with_fields(record: Schema, fields: dict[str, Schema]) -> dict[str, Any]:
    """A copy of a record's schema that has these fields."""
    return {**record, "fields": fields if isinstance(record["fields"], dict) else list(fields.values())}


def members_of(union: Schema) -> list[Schema]:
    """The members of a union that has no discriminator, without their labels."""
    return [choice[0] if isinstance(choice, tuple) else choice for choice in union["choices"]]


def paths_of(alias: Any) -> list[list[Any]]:
    """An alias or a discriminator as a list of paths. It may be a name, a path, or a choice of paths."""
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


def has_apps_function(schema: Schema) -> bool:
    """Whether a serialiser or a validator calls code that is not pydantic's own, such as that for paths."""
    function = schema.get("function")
    if isinstance(function, dict):  # A validator's.
        function = function["function"]
    function = getattr(function, "func", function)  # Pydantic binds some of its own with `partial`.
    return function is not None and (getattr(function, "__module__", None) or "").partition(".")[0] != "pydantic"


def map_children(schema: Schema, change: Callable[[Schema], Schema]) -> dict[str, Any]:
    """A copy of a schema, in which each schema directly inside it is replaced by what `change` returns."""

    def visit(child: Any) -> Any:
        if _is_schema(child):
            return change(child)
        if type(child) is dict:
            return {key: visit(item) for key, item in child.items()}
        return type(child)(map(visit, child)) if type(child) in (list, tuple) else child

    return {key: child if key in _NOT_CHILDREN else visit(child) for key, child in schema.items()}


def build_from_copy(factory: Callable[..., _Built], schema: Schema) -> _Built:
    """A `SchemaValidator` or a `SchemaSerializer` for a schema that we have changed.

    For each model in the schema, pydantic would reuse the one that the class has already, and so ignore the changes.
    Only a private argument turns that off.
    """
    try:
        return factory(schema, _use_prebuilt=False)
    except TypeError as error:
        raise ConfigurationError(
            f"fastapi-zeebe does not work with pydantic {pydantic.VERSION} ({error}): upgrade fastapi-zeebe, "
            "or install the pydantic release that it last worked with"
        ) from error


def _is_schema(node: Any) -> bool:
    return isinstance(node, dict) and isinstance(node.get("type"), str)


def _nodes_in(node: Any) -> Iterator[Schema]:
    if isinstance(node, dict):
        if is_schema := _is_schema(node):
            yield node
        for key, child in node.items():
            if not (is_schema and key in _NOT_CHILDREN):
                yield from _nodes_in(child)
    elif isinstance(node, list | tuple):
        for child in node:
            yield from _nodes_in(child)
