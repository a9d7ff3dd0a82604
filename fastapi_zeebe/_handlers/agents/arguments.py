"""Validation of the arguments that a language model gives for a tool."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker
from pydantic_core import from_json, to_json
from referencing import Registry

from fastapi_zeebe._handlers.agents.definitions import TOOL_CALL, ToolDefinition
from fastapi_zeebe._model.errors import InvalidVariables
from fastapi_zeebe._variables.encoding import Encoder

_MAX_PROBLEMS = 5
_MAX_PROBLEM_LENGTH = 300
# jsonschema checks the other formats only if optional packages happen to be installed.
_FORMATS = FormatChecker(["date", "uuid"])
# With the default registry, a `$ref` to a URL would be downloaded.
_NO_REMOTE_SCHEMAS: Registry[Any] = Registry()


class BadArguments(Exception):
    """Arguments that do not fit their tool. The message is written for the language model, and may quote them."""


def validated_arguments(tool: ToolDefinition, given: Mapping[str, Any] | str | None) -> dict[str, Any]:
    """The arguments as plain JSON. Raises `BadArguments`, or `InvalidVariables` if the tool's own schema is broken."""
    try:
        text = given.encode() if isinstance(given, str) else to_json(given)
        arguments = from_json(text, allow_inf_nan=False) if given else {}
    except ValueError as error:
        raise BadArguments(f"The arguments are not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise BadArguments("The arguments must be a JSON object.")
    try:
        Encoder(camel=False).variables(arguments, name=TOOL_CALL)
    except InvalidVariables as error:  # Valid JSON that the engine cannot hold, such as a number of 30 digits.
        raise BadArguments(f"Invalid arguments: {error}") from None
    schema = tool.parameters | {"additionalProperties": False}
    required = tool.parameters["required"]
    # Models often write null for an optional parameter that they mean to leave out.
    arguments = {name: value for name, value in arguments.items() if value is not None or name in required}
    validator = Draft202012Validator(schema, format_checker=_FORMATS, registry=_NO_REMOTE_SCHEMAS)
    try:
        errors = list(islice(validator.iter_errors(arguments), _MAX_PROBLEMS))
    except Exception as error:  # Its text would quote the arguments.
        raise InvalidVariables(
            f"tool {tool.name!r} has a type or a schema in fromAi() that is not JSON Schema ({type(error).__name__})"
        ) from None
    if errors:
        problems = (f"{error.json_path}: {error.message}"[:_MAX_PROBLEM_LENGTH] for error in errors)
        raise BadArguments(f"Invalid arguments: {'; '.join(problems)}")
    return arguments
