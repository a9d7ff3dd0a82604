"""Sample variables with which the page fills in its forms, made from JSON Schemas."""

import json
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from fastapi import APIRouter

from fastapi_zeebe._cli.page.actions import JsonText
from fastapi_zeebe._contract.schemas import Schema, members, properties_of
from fastapi_zeebe._embedded.engine import Engine

Catalogue: TypeAlias = list[dict[str, Any]]
Schemas: TypeAlias = dict[tuple[str, str], Schema]
"""The input of each typed handle, by its kind (`process` or `message`) and its name."""

_FORMATS = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T12:00:00Z",
    "duration": "PT1H",
    "email": "kim@example.com",
    "time": "12:00:00",
    "uri": "https://example.com/",
    **dict.fromkeys(("uuid", "uuid4"), "00000000-0000-4000-8000-000000000000"),
}


def add_routes(router: APIRouter, engine: Engine, declarations: Callable[[], tuple[Catalogue, Schemas]]) -> None:
    @router.get("/sample")
    async def read_sample(kind: str, name: str) -> JsonText:
        """Variables to start a `process`, send a `message` or answer a `job` of that name."""
        catalogue, schemas = declarations()
        if (kind, name) in schemas:
            sample = sample_of(schemas[kind, name])
        elif kind == "process":
            sample = _needed_by_handlers(engine, name, catalogue)
        else:
            sample = sample_of(next((job["output"] for job in catalogue if (kind, name) == ("job", job["type"])), {}))
        return JsonText(text=json.dumps(sample or {}, indent=2, ensure_ascii=False))


def sample_of(schema: Schema) -> Any:
    """A value for a schema, from its examples and defaults where it has any. Patterns are not followed."""
    return _sample(schema, schema.get("$defs", {}), ())


def _needed_by_handlers(engine: Engine, process_id: str, catalogue: Catalogue) -> dict[str, Any]:
    """For a process without a typed handle: what its handlers require, less what they or a mapping set."""
    models = [model for model in engine.definitions.values() if model.id == process_id and model.latest]
    elements = [element for model in models for element in model.process.walk()]
    jobs = [job for job in catalogue if any(element.job_type == job["type"] for element in elements)]
    provided = {name for job in jobs for name in properties_of(job["output"])}
    provided |= {mapping.target for element in elements for mapping in (*element.inputs, *element.outputs)}
    return {
        name: value
        for job in jobs
        for name, value in sample_of(job["input"]).items()
        if name in job["input"].get("required", ()) and name not in provided
    }


def _sample(schema: Schema, definitions: Schema, enclosing: tuple[Schema, ...]) -> Any:
    # A type that contains itself ends in null, or in an empty list.
    choices = [member for member in members(schema, definitions) if member not in enclosing]
    chosen = next((member for member in choices if member.get("type") != "null"), {})
    for source in (schema, chosen):
        if given := source.get("examples") or [source[key] for key in ("default", "const") if key in source]:
            return given[0]
    if "enum" in chosen:
        return chosen["enum"][0]

    def inner(part: Schema) -> Any:
        return _sample(part, definitions, (*enclosing, chosen))

    match chosen.get("type"):
        case "object":
            return {name: inner(part) for name, part in chosen.get("properties", {}).items()}
        case "array" if "prefixItems" in chosen:
            return [inner(part) for part in chosen["prefixItems"]]
        case "array":
            item = inner(chosen.get("items", {}))
            return [] if item is None else [item] * max(chosen.get("minItems", 1), 1)
        case "string":
            text = "example".ljust(chosen.get("minLength", 0), "x")[: chosen.get("maxLength")]
            return _FORMATS.get(chosen.get("format", ""), text)
        case "integer" | "number":
            return _number(chosen)
        case "boolean":
            return False
    return None


def _number(schema: Schema) -> float:
    """The first of 1, a bound, a whole number beside a bound and their middle that the bounds allow."""
    least, most = float(schema.get("minimum", -math.inf)), float(schema.get("maximum", math.inf))
    above, below = float(schema.get("exclusiveMinimum", -math.inf)), float(schema.get("exclusiveMaximum", math.inf))
    candidates = (1.0, least, most, above + 1, below - 1, (above + below) / 2)
    number = next((found for found in candidates if least <= found <= most and above < found < below), 1.0)
    return int(number) if number.is_integer() else number
