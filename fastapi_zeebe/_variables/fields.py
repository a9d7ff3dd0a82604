"""What an instance of a model or a dataclass holds, and how pydantic writes it."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

from fastapi_zeebe._model.names import to_camel
from fastapi_zeebe._variables.schemas import RECORDS, Schema, Shape

# The types that the encoder keeps, where pydantic's JSON has text.
_KEPT = ("decimal", "date", "datetime", "timedelta", "bytes")


@dataclasses.dataclass(frozen=True, slots=True)
class Field:
    """`name` is the engine's. With `as_json`, a serialiser has chosen its JSON form, so it keeps no types.

    One that `clashes` has the key of another field, so that pydantic's dump has only one of the two.
    """

    attribute: str
    name: str
    as_json: bool
    clashes: bool


def is_record(value: Any) -> bool:
    return isinstance(value, BaseModel) or hasattr(type(value), "__dataclass_fields__")


@lru_cache(maxsize=1024)
def fields_of(record: type, camel: bool) -> dict[str, Field]:
    """By its key in pydantic's dump, each field. Other types than records have none."""
    aliases: dict[str, str | None] = {}
    if dataclasses.is_dataclass(record):
        aliases |= {
            each.name: getattr(each.default, "serialization_alias", None) for each in dataclasses.fields(record)
        }
    aliases |= {name: each.serialization_alias for name, each in getattr(record, "__pydantic_fields__", {}).items()}
    if decorators := getattr(record, "__pydantic_decorators__", None):
        aliases |= {name: each.info.alias for name, each in decorators.computed_fields.items()}
    as_json = set(_written_as_json(record)) if aliases else ()
    left_out = {name for name, each in getattr(record, "__pydantic_fields__", {}).items() if each.exclude}
    aliases = dict(sorted(aliases.items(), key=lambda pair: pair[0] not in left_out))  # The last with a key wins.
    keys = Counter(alias or name for name, alias in aliases.items() if name not in left_out)
    return {
        alias or name: Field(
            name, alias or (to_camel(name) if camel else name), name in as_json, keys[alias or name] > 1
        )
        for name, alias in aliases.items()
    }


@lru_cache(maxsize=1024)
def shape_of(record: type) -> Shape | None:
    """`None` for a dataclass that pydantic can read only by the settings of the model that holds it."""
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(record)
        adapter.rebuild(raise_errors=True)
    except (PydanticUserError, PydanticUndefinedAnnotation):
        return None
    return Shape(adapter.core_schema, camel=False)


def is_json_only(schema: Schema) -> bool:
    """Whether it has a serialiser that pydantic's Python mode leaves out."""
    return str(schema.get("serialization", {}).get("when_used")).startswith("json")


def chooses_json_form(schema: Schema, shape: Shape) -> bool:
    """Whether such serialisers stand in for pydantic's at every value of a kept type, in a schema without models.

    Their text may by chance equal pydantic's own, which would then be taken for the value itself.
    """
    nodes = list(shape.outside_records(schema))
    if any(each["type"] in ("model", "dataclass") and not each.get("root_model") for each in nodes):
        return False
    kept = {id(each) for each in nodes if each["type"] in _KEPT}
    replaced = {id(each) for outer in filter(_replaces_form, nodes) for each in shape.outside_records(outer)}
    return bool(kept) and kept <= replaced


def _replaces_form(schema: Schema) -> bool:
    """One that wraps pydantic's, or that is declared to give a kept type, may well pass the value on."""
    if not is_json_only(schema) or schema["serialization"]["type"] == "function-wrap":
        return False
    return schema["serialization"].get("return_schema", {}).get("type") not in _KEPT


def _written_as_json(record: type) -> Iterator[str]:
    if (shape := shape_of(record)) is None or (schema := shape.unwrap(shape.root, RECORDS)) is None:
        return
    serializers = getattr(getattr(record, "__pydantic_decorators__", None), "field_serializers", {})
    if any("*" in each.info.fields for each in serializers.values()):
        return  # It gets every field, and passes most of them on.
    fields = schema["fields"]
    named = dict(fields) if isinstance(fields, Mapping) else {each["name"]: each for each in fields}
    named |= {each["property_name"]: each for each in schema.get("computed_fields", ())}
    yield from (name for name, field in named.items() if chooses_json_form(field, shape))
