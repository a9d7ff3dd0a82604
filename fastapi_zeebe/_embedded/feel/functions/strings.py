"""Functions on strings, apart from those that take a pattern."""

import base64
import uuid

from fastapi_zeebe._embedded.feel.errors import Failure
from fastapi_zeebe._embedded.feel.functions.registry import built_in

_CONTROLS_AND_SPACE = "".join(map(chr, range(33)))

built_in("upper case(string: string)")(str.upper)
built_in("lower case(string: string)")(str.lower)
built_in("contains(string: string, match: string)")(str.__contains__)
built_in("starts with(string: string, match: string)")(str.startswith)
built_in("ends with(string: string, match: string)")(str.endswith)


def _code_units(text: str) -> bytes:
    """Camunda counts as Java does, so an emoji has a length of two."""
    return text.encode("utf-16-le", "surrogatepass")


@built_in("string length(string: string)")
def _string_length(text: str) -> int:
    return len(_code_units(text)) // 2


@built_in("substring(string: string, start position: int, length?: int)")
def _substring(text: str, position: int, length: int | None = None) -> str:
    size = _string_length(text)
    start = position - 1 if position > 0 else size + position
    end = size if length is None else min(start + length, size)
    if not 0 <= start <= end:
        raise Failure("The start position or the length is outside the string")
    return _code_units(text)[2 * start : 2 * end].decode("utf-16-le", "replace")


@built_in("substring before(string: string, match: string)")
def _substring_before(text: str, match: str) -> str:
    return text[: max(text.find(match), 0)]


@built_in("substring after(string: string, match: string)")
def _substring_after(text: str, match: str) -> str:
    return text.partition(match)[2] if match else text


@built_in("trim(string: string)")
def _trim(text: str) -> str:
    return text.strip(_CONTROLS_AND_SPACE)


@built_in("is blank(string: string)")
def _is_blank(text: str) -> bool:
    return not text.strip()


@built_in("uuid()")
def _uuid() -> str:
    return str(uuid.uuid4())


@built_in("to base64(value: string)")
def _to_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


@built_in("from base64(value: string)")
def _from_base64(text: str) -> str:
    padded = text if text.endswith("=") else text + "=" * (-len(text) % 4)
    return base64.b64decode(padded, validate=True).decode(errors="replace")
