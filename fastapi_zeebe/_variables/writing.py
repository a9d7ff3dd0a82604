"""Writing encoded values as JSON. Text stays as it is, since an escape takes up to three times the space."""

import json
from datetime import date
from decimal import Decimal
from typing import Any

import pydantic_core

from fastapi_zeebe._variables.kinds import scalar_as_json


class EncodedVariables(dict[str, Any]):
    """Variables straight from the encoder: whatever lies inside a variable is checked, plain JSON data."""


def _as_json(value: Any) -> Any:
    if isinstance(value, Decimal | date):
        return scalar_as_json(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


# Compact, which is also how the engine writes a value that a search compares.
to_json = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, allow_nan=False, check_circular=False, default=_as_json
).encode


def request_body(body: Any) -> bytes:
    """A call's body in UTF-8. Raises `TypeError` for a value that JSON has no form for."""
    variables = body.get("variables") if type(body) is dict else None
    if type(variables) is not EncodedVariables:
        # An exception's message may have half of a surrogate pair, and Python's escape for that is JSON's too.
        return to_json(body).encode(errors="backslashreplace")
    # Pydantic writes three times as fast, but would write a Decimal as text, so it gets only what the encoder checked.
    written = pydantic_core.to_json({name: scalar_as_json(value) for name, value in variables.items()})
    if len(body) == 1:
        return b'{"variables":%b}' % written
    others = request_body({name: value for name, value in body.items() if name != "variables"})
    return b'{"variables":%b,%b' % (written, others[1:])
