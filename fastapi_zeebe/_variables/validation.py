"""Validating parsed JSON by pydantic's rules for JSON, under which a strict model takes a UUID or a date as text."""

from typing import Any

from pydantic_core import PydanticSerializationError, ValidationError, to_json

from fastapi_zeebe._variables.schemas import Schema


def json_rules_differ(node: Schema) -> bool:
    """Whether pydantic may validate this part of a type differently from JSON text than from the parsed value."""
    is_strict = node.get("strict") or node.get("config", {}).get("strict")
    asks_for_mode = isinstance(function := node.get("function"), dict) and function["type"] == "with-info"
    return bool(is_strict or asks_for_mode or node["type"] in ("union", "json-or-python"))


def validate_as_json(validator: Any, value: Any) -> Any:
    """Validate a value as JSON text. One that pydantic cannot write or parse as such is validated as it is."""
    if (text := _json_of(value)) is not None:
        try:
            return validator.validate_json(text)
        except ValidationError as error:
            problem = error.errors(include_url=False, include_context=False, include_input=False)[0]
            if problem["type"] != "json_invalid" or problem["loc"]:
                raise
    return validator.validate_python(value)


def _json_of(value: Any) -> bytes | None:
    # Camunda 7 has variables of bytes. A model may take several variables, one for each field.
    if type(value) is bytes or (type(value) is dict and bytes in map(type, value.values())):
        return None
    try:
        return to_json(value)
    except PydanticSerializationError:  # Half of a surrogate pair, or very deep nesting.
        return None
