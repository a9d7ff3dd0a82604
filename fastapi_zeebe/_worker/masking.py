"""Keeping a result's values out of the reason that an engine or a proxy gives for refusing it."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

_MASK = "***"
_LONGEST_REASON = 1000
_SHORTEST_VALUE = 3
# Parsers quote only the start of a long value.
_RECOGNISABLE = 16


def masked(reason: str, variables: Mapping[str, Any]) -> str:
    """The reason, with `***` in place of each of the variables' values that it quotes."""
    if len(reason) > _LONGEST_REASON:
        return _MASK  # No explanation is this long, but a copy of the request is.
    quoted = {text for value in variables.values() for text in _texts(value) if text[:_RECOGNISABLE] in reason}
    for text in sorted((text for text in quoted if len(text) >= _SHORTEST_VALUE), key=len, reverse=True):
        if len(text) < _RECOGNISABLE:
            reason = re.sub(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])", _MASK, reason)
        else:
            before, partly_quoted, _ = reason.replace(text, _MASK).partition(text[:_RECOGNISABLE])
            reason = before + _MASK * bool(partly_quoted)
    return reason


def _texts(value: Any) -> Iterator[str]:
    """Each way in which a part of the value may be written. Below the variables themselves, keys are data too."""
    if isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(part)
    elif isinstance(value, str):
        yield value
        yield json.dumps(value[:_LONGEST_REASON])[1:-1]
        yield json.dumps(value[:_LONGEST_REASON], ensure_ascii=False)[1:-1]
    elif isinstance(value, date):
        yield value.isoformat()
    elif isinstance(value, Decimal):
        yield from (str(value), str(float(value)))
    elif type(value) in (int, float):
        yield str(value)
