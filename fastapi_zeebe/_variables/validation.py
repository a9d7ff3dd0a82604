"""Validating parsed JSON by pydantic's rules for JSON, under which a strict model takes a UUID or a date as text."""

from typing import Any

from pydantic_core import PydanticSerializationError, ValidationError, to_json


def json_of(value: Any) -> bytes | None:
    """The engine's value as JSON text, or `None` if pydantic cannot write it unchanged."""
    # Camunda 7 has variables of bytes. A model may take several variables, one for each field.
    if type(value) is bytes or (type(value) is dict and bytes in map(type, value.values())):
        return None
    try:
        return to_json(value)
    except PydanticSerializationError:  # Half of a surrogate pair, or very deep nesting.
        return None


def validate_as_json(validator: Any, value: Any, text: bytes | None) -> Any:
    """Validate a value, given its `json_of`. One that pydantic cannot write or parse is validated as it is."""
    if text is not None:
        try:
            return validator.validate_json(text)
        except ValidationError as error:
            problem = error.errors(include_url=False, include_context=False, include_input=False)[0]
            if problem["type"] != "json_invalid" or problem["loc"]:
                raise
    return validator.validate_python(value)
