"""A handler's schemas as nested lists of names and types, for people to read."""

import json
from dataclasses import dataclass

from fastapi_zeebe._contract.catalogue import JobEntry
from fastapi_zeebe._contract.schemas import Schema, members, type_label

_DEEPEST = 4


@dataclass(frozen=True)
class Field:
    """A variable, or a field of one. `default` is JSON text."""

    name: str
    type: str
    required: bool
    default: str | None
    description: str
    fields: list["Field"]


def outline_of(entry: JobEntry) -> dict[str, list[Field]]:
    return {
        "input": _fields(entry.input, entry.input.get("$defs", {}), ()),
        "output": _fields(entry.output, entry.output.get("$defs", {}), ()),
        "headers": [
            _field(header.name, header.json_schema, header.required, header.json_schema.get("$defs", {}), ())
            for header in entry.headers
        ],
    }


def _fields(schema: Schema, definitions: Schema, above: tuple[Schema, ...]) -> list[Field]:
    found: dict[str, Field] = {}
    for member in members(schema, definitions):
        if member in above or len(above) == _DEEPEST:
            continue
        trail = (*above, member)
        for contents in (member.get("items"), member.get("additionalProperties")):  # A list's items, a dict's values.
            if isinstance(contents, dict):
                found |= {field.name: field for field in _fields(contents, definitions, trail)}
        for name, inner in member.get("properties", {}).items():
            found[name] = _field(name, inner, name in member.get("required", ()), definitions, trail)
    return list(found.values())


def _field(name: str, schema: Schema, required: bool, definitions: Schema, above: tuple[Schema, ...]) -> Field:
    return Field(
        name=name,
        type=type_label(schema, definitions),
        required=required,
        default=json.dumps(schema["default"], ensure_ascii=False) if "default" in schema else None,
        description=schema.get("description", ""),
        fields=_fields(schema, definitions, above),
    )
