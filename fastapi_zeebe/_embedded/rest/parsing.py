"""Reading a request's JSON body."""

from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import from_json

from fastapi_zeebe._embedded.rest.problems import HttpProblem, unknown_property
from fastapi_zeebe._embedded.service.bodies import Body
from fastapi_zeebe._embedded.service.errors import InvalidRequest
from fastapi_zeebe._embedded.service.numbers import with_stored_numbers

B = TypeVar("B", bound=Body)


def parse(model: type[B], content: bytes, minor_version: int) -> B:
    """Read a body, refusing the fields that came after that minor version of Camunda 8."""
    try:
        data = from_json(content, allow_inf_nan=False) if content else {}
    except ValueError as error:
        raise HttpProblem(400, f"Failed to read request: {error}") from None
    if data is None:
        data = {}
    if not isinstance(data, dict):
        raise HttpProblem(400, "Failed to read request: the body must be a JSON object")
    for name, since in model.since.items():
        if since > minor_version and name in data:
            raise unknown_property(name)
    for name in ("variables", "activateInstructions"):
        if name in data:
            data[name] = with_stored_numbers(data[name], content)
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise _refusal(error) from None


def _refusal(error: ValidationError) -> Exception:
    first = error.errors(include_url=False)[0]
    name = ".".join(str(part) for part in first["loc"] if part not in ("userTask", "adHocSubProcess"))
    if first["type"] == "missing" or first["input"] is None or (first["type"] == "too_short" and not first["input"]):
        return InvalidRequest(f"No {name} provided.")
    if first["type"] == "extra_forbidden" or first["type"].endswith("_type"):
        return unknown_property(name)
    return InvalidRequest(f"The value for {name} is invalid: {first['msg']}.")
