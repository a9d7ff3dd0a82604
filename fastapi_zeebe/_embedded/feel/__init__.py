"""FEEL as Camunda 8 evaluates it. Imports nothing from the rest of the library."""

from fastapi_zeebe._embedded.feel.errors import DmnError, FeelError, FeelSyntaxError
from fastapi_zeebe._embedded.feel.expression import Expression, UnaryTests, parse, parse_unary_tests
from fastapi_zeebe._embedded.feel.from_ai import from_ai_parameters
from fastapi_zeebe._embedded.feel.temporal import Period, ZonedTime
from fastapi_zeebe._embedded.feel.values import to_json, type_name

__all__ = [
    "DmnError",
    "Expression",
    "FeelError",
    "FeelSyntaxError",
    "Period",
    "UnaryTests",
    "ZonedTime",
    "from_ai_parameters",
    "parse",
    "parse_unary_tests",
    "to_json",
    "type_name",
]
