"""The spelling of names: `order_id` in Python is `orderId` in the engine."""

import re
from functools import lru_cache

from fastapi_zeebe._model.errors import InvalidVariables

_WORD_BREAK = re.compile(r"(?<=[^_])_+([^_])")


@lru_cache(maxsize=4096)
def to_camel(name: str) -> str:
    """The name in camel case. Leading and trailing underscores stay."""
    return _WORD_BREAK.sub(lambda match: match[1].upper(), name)


def wrong_spelling(python_name: str, engine_name: str) -> InvalidVariables:
    """The error for data that uses Python's spelling of a name, which would otherwise be silently ignored."""
    return InvalidVariables(
        f"the data has {python_name!r}, where {engine_name!r} is looked for: rename it, declare that exact name "
        "with Variable(...) or an alias, or set variable_case='preserve'"
    )
