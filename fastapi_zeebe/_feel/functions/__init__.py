"""The built-in functions, in one module for each page of Camunda's reference."""

from . import booleans, contexts, conversions, dates, lists, numbers, patterns, ranges, strings  # noqa: F401
from .registry import overloads_for

__all__ = ["overloads_for"]
