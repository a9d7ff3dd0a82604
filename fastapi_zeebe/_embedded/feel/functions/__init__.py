"""The built-in functions, in one module for each page of Camunda's reference."""

from fastapi_zeebe._embedded.feel.functions import (  # noqa: F401
    booleans,
    contexts,
    conversions,
    dates,
    lists,
    numbers,
    patterns,
    ranges,
    strings,
)
from fastapi_zeebe._embedded.feel.functions.registry import overloads_for

__all__ = ["overloads_for"]
