"""Parses the engine's JSON, even if it is nested too deeply for `json.loads`.

The engine takes 1,000 levels, which is Python's own recursion limit, and one such variable must not strand its whole
batch of jobs. Raising the limit would affect every thread, so this parser keeps its own stack.
"""

import json
import re
from typing import Any

from pydantic_core import from_json

_MAX_DEPTH = 2_000
_BRACKET_OR_STRING = re.compile(r'[\[\]{}]|"(?:[^"\\]|\\.)*+"', re.DOTALL)


def loads_deep(body: bytes) -> Any:
    """Like `json.loads`. Raises `ValueError` if the body is not JSON, or is nested beyond 2,000 levels."""
    try:
        return from_json(body, cache_strings="keys")  # It takes half the time.
    except ValueError:
        pass  # It refuses more than 200 levels, and half of a surrogate pair.
    try:
        return json.loads(body)
    except RecursionError:
        return _parse_inside_out(body.decode())


def _parse_inside_out(text: str) -> Any:
    """Parse each list and object by itself when it closes, with `[]` standing in for those inside it."""
    stack: list[tuple[list[str], list[Any]]] = [([], [])]
    position = 0
    for token in _BRACKET_OR_STRING.finditer(text):
        if token[0] in "[{":
            stack[-1][0].append(text[position : token.start()] + "[]")
            stack.append(([], []))
            position = token.start()
        elif token[0] in "]}" and len(stack) > 1:
            pieces, children = stack.pop()
            stack[-1][1].append(_parse_level("".join(pieces) + text[position : token.end()], children))
            position = token.end()
        if len(stack) > _MAX_DEPTH:
            raise ValueError("the JSON is nested too deeply")
    pieces, children = stack.pop()
    if stack or json.loads("".join(pieces) + text[position:]) != []:
        raise ValueError("a bracket is not closed")
    return children[0]


def _parse_level(text: str, children: list[Any]) -> Any:
    """One list or object, with its stand-ins replaced by the children in order."""
    remaining = iter(children)

    def filled(item: Any) -> Any:
        return next(remaining) if item == [] else item

    level = json.loads(text, object_pairs_hook=lambda pairs: {key: filled(item) for key, item in pairs})
    return [filled(item) for item in level] if isinstance(level, list) else level
