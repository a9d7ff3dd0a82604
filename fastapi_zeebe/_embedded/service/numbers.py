"""Numbers in variables. Zeebe keeps an integer in 64 bits, and every other number as a double."""

import math
import re
from typing import Any

from fastapi_zeebe._embedded.service.errors import InvalidRequest

INT64 = range(-(2**63), 2**63)
_MAY_OVERFLOW = re.compile(rb"\d{19}|\d[eE]\+?\d{3}")


def with_stored_numbers(variables: Any, source: bytes) -> Any:
    """The variables as Zeebe would store them. `source` is the JSON that they were parsed from."""
    return _narrow(variables) if _MAY_OVERFLOW.search(source) else variables


def _narrow(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _narrow(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_narrow(item) for item in value]
    if isinstance(value, int) and value not in INT64:
        value = float(value) if value.bit_length() < 1024 else math.inf
    if isinstance(value, float) and math.isinf(value):
        raise InvalidRequest("A variable holds a number that is too large for a double")
    return value
