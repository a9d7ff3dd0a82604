"""JSON Schema for what a handler reads and returns, with names as the engine spells them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Literal, TypeAlias

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaWarningKind
from pydantic_core import PydanticSerializationError, core_schema

from fastapi_zeebe._handlers.inputs import Input
from fastapi_zeebe._handlers.signature import EMPTY
from fastapi_zeebe._model.errors import InvalidVariables
from fastapi_zeebe._model.names import to_camel
from fastapi_zeebe._variables.encoding import Encoder
from fastapi_zeebe._variables.schemas import RECORDS, Shape, has_apps_function
from fastapi_zeebe._variables.writing import to_json

Schema: TypeAlias = dict[str, Any]

_MAX_DEPTH = 4


class _Generator(GenerateJsonSchema):
    """A JSON Schema generator that describes values as they travel to and from the engine."""

    ignored_warning_kinds: set[JsonSchemaWarningKind] = {  # noqa: RUF012 - pydantic declares it so
        "skipped-choice",
        "non-serializable-default",
        "skipped-discriminator",
    }
    camel: ClassVar[bool] = False

    def field_title_should_be_set(self, schema: Any) -> Literal[False]:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        # A field is sent even where it has its default.
        is_sent = self.mode == "serialization" and field["type"] != "typed-dict-field"
        return is_sent or super().field_is_required(field, total)

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}

    def ser_schema(self, schema: Any) -> Schema | None:
        """Describe a custom serialiser's output as "anything", where its names cannot be known.

        Pydantic would assume the declared fields if the serialiser has no annotation. If it is annotated with a record,
        the names still depend on what it really returns.
        """
        if has_apps_function(schema):
            nodes = Shape(schema.get("return_schema", {}), camel=False).nodes
            if not nodes or any(node["type"] in (*RECORDS, "definition-ref") for node in nodes):
                return {}
        return super().ser_schema(schema)

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        bounds = {name: float(value) for name, value in schema.items() if name in ("le", "ge", "lt", "gt")}  # type: ignore[arg-type]
        return self.float_schema({"type": "float", **bounds})  # type: ignore[typeddict-item]

    def encode_default(self, dft: Any) -> Any:
        return _as_json(dft, camel=self.camel)


class _CamelGenerator(_Generator):
    """The same generator, with fields named in camel case unless they have an alias."""

    camel = True

    def model_fields_schema(self, schema: core_schema.ModelFieldsSchema) -> Schema:
        return self._in_camel_case(super().model_fields_schema(schema), schema["fields"].items(), schema)

    def dataclass_args_schema(self, schema: core_schema.DataclassArgsSchema) -> Schema:
        fields = ((field["name"], field) for field in schema["fields"])
        return self._in_camel_case(super().dataclass_args_schema(schema), fields, schema)

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> Schema:
        union = super().tagged_union_schema(schema)
        if tag := union.get("discriminator"):
            member: Schema = {}
            with suppress(RuntimeError):  # A member that contains this union is not generated yet.
                member = self.resolve_ref_schema(union["oneOf"][0])
            if tag["propertyName"] not in member.get("properties", ()):
                tag["propertyName"] = to_camel(tag["propertyName"])
        return union

    def _in_camel_case(self, generated: Schema, fields: Iterable[tuple[str, Any]], record: Mapping[str, Any]) -> Schema:
        plain = {name for name, field in fields if f"{self.mode}_alias" not in field}
        plain |= {
            computed["property_name"] for computed in record.get("computed_fields", ()) if "alias" not in computed
        }
        names = {name: to_camel(name) if name in plain else name for name in generated["properties"]}
        generated["properties"] = {names[name]: value for name, value in generated["properties"].items()}
        if "required" in generated:
            generated["required"] = [names[name] for name in generated["required"]]
        return generated


def inputs_schema(inputs: Sequence[Input], *, camel: bool) -> Schema:
    """An object with a property for each variable or header. With `additionalProperties`, it takes all."""
    schemas, definitions = _generate([argument.decoder.adapter for argument in inputs], "validation", camel)
    whole: Schema = {"type": "object", "properties": {}}
    required: dict[str, None] = {}
    for argument, schema in zip(inputs, schemas, strict=True):
        if argument.kind == "all":
            whole["additionalProperties"] = True
        elif argument.kind == "fields":
            record = next((found for found in members(schema, definitions) if "properties" in found), {})
            whole["properties"] |= record.get("properties", {})
            required |= dict.fromkeys(record.get("required", ()))
        else:
            whole["properties"].setdefault(argument.name, schema | _annotations(argument, camel))
            required |= {argument.name: None} if argument.parameter.required else {}
    return _with_definitions(whole | ({"required": list(required)} if required else {}), definitions)


def result_schema(adapter: TypeAdapter[Any] | None, name: str | None, *, camel: bool) -> Schema:
    """An object with a property for each variable that a result sets.

    `name` is the option `result`. Without an adapter, the value may be anything.
    """
    (schema,), definitions = _generate([adapter or TypeAdapter(Any)], "serialization", camel)
    if name is not None:
        return _with_definitions({"type": "object", "properties": {name: schema}, "required": [name]}, definitions)
    found = list(members(schema, definitions))
    records = [member for member in found if member.get("type") != "null"]
    if len(records) != 1:
        is_open = any("properties" not in record or record.get("additionalProperties") for record in records)
        others = {"additionalProperties": True} if is_open else {}
        return _with_definitions({"type": "object", "anyOf": records, **others}, definitions)
    # Returning None sets no variable, so that none is sure to be set.
    record = {key: value for key, value in records[0].items() if key != "required" or len(found) == 1}
    return _with_definitions({"type": "object"} | record, definitions)


def members(schema: Schema, definitions: Schema, seen: frozenset[str] = frozenset()) -> Iterator[Schema]:
    """The alternatives of a schema, with references resolved. A schema without alternatives is its own member."""
    if reference := schema.get("$ref"):
        if reference not in seen:
            yield from members(definitions.get(reference.rpartition("/")[2], {}), definitions, seen | {reference})
    elif choices := schema.get("anyOf") or schema.get("oneOf"):
        for choice in choices:
            yield from members(choice, definitions, seen)
    else:
        yield schema


def properties_of(whole: Schema) -> dict[str, Schema]:
    """The properties of an input or output schema, over all its alternatives."""
    records = members(whole, whole.get("$defs", {}))
    return {name: schema for record in records for name, schema in record.get("properties", {}).items()}


def paths_in(schema: Schema) -> list[tuple[str, ...]]:
    """The path of each property, nested ones too. As in FEEL, the fields of a list's items count as the list's."""
    definitions = schema.get("$defs", {})
    paths: dict[tuple[str, ...], None] = {}

    def visit(node: Schema, path: tuple[str, ...], depth: int) -> None:
        for member in members(node, definitions) if depth else ():
            if isinstance(items := member.get("items"), dict):
                visit(items, path, depth - 1)
            for name, inner in member.get("properties", {}).items():
                paths[*path, name] = None
                visit(inner, (*path, name), depth - 1)

    visit(schema, (), _MAX_DEPTH)
    return list(paths)


def type_label(schema: Schema, definitions: Schema, depth: int = _MAX_DEPTH) -> str:
    """A type in a few words, such as `list of Item or null`."""
    labels: dict[str, None] = {}
    for member in members(schema, definitions):
        if choices := member.get("enum") or ([member["const"]] if "const" in member else None):
            labels |= dict.fromkeys(json.dumps(choice, ensure_ascii=False) for choice in choices)
        elif member.get("type") == "array":
            item = type_label(member["items"], definitions, depth - 1) if member.get("items") and depth else ""
            labels[f"list of ({item})" if " or " in item else f"list of {item}" if item else "list"] = None
        elif "properties" not in member and isinstance(values := member.get("additionalProperties"), dict) and depth:
            value = type_label(values, definitions, depth - 1)
            labels[f"map of ({value})" if " or " in value else f"map of {value}"] = None
        else:
            title = member.get("title") if member.get("type") == "object" else member.get("format")
            labels[str(title or member.get("type", "any"))] = None
    return " or ".join(labels)


def _generate(adapters: Sequence[TypeAdapter[Any]], mode: JsonSchemaMode, camel: bool) -> tuple[list[Schema], Schema]:
    schemas, shared = TypeAdapter.json_schemas(
        [(index, mode, adapter) for index, adapter in enumerate(adapters)],
        schema_generator=_CamelGenerator if camel else _Generator,
    )
    return [schemas[index, mode] for index in range(len(adapters))], shared.get("$defs", {})


def _annotations(variable: Input, camel: bool) -> Schema:
    parameter, found = variable.parameter, {}
    default = parameter.default
    if field := parameter.field:
        found = {key: value for key in ("title", "description") if (value := getattr(field, key))}
        if default is EMPTY and not field.is_required() and field.default_factory is None:
            default = field.default
    if default is not EMPTY:
        with suppress(PydanticSerializationError):
            found["default"] = _as_json(default, camel=camel)
    return found


def _as_json(value: Any, *, camel: bool) -> Any:
    try:
        return json.loads(to_json(Encoder(camel=camel).variables({"value": value})["value"]))
    except InvalidVariables as error:  # Such as a secret. Pydantic leaves out a default that raises this.
        raise PydanticSerializationError(str(error)) from None


def _with_definitions(schema: Schema, definitions: Schema) -> Schema:
    """The schema with the `$defs` that it still refers to."""
    used: Schema = {}
    pending: list[Any] = [schema]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            name = str(node.get("$ref", "")).rpartition("/")[2]
            if name in definitions and name not in used:
                used[name] = definitions[name]
                pending.append(used[name])
            pending += node.values()
        elif isinstance(node, list):
            pending += node
    return schema | ({"$defs": dict(sorted(used.items()))} if used else {})
