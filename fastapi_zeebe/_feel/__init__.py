"""FEEL and DMN as Camunda 8 evaluates them. Imports nothing from the rest of the library."""

from .dmn.graph import Decision, DecisionGraph
from .dmn.reader import read_dmn
from .dmn.results import EvaluatedDecision, EvaluatedValue, Evaluation, MatchedRule
from .errors import DmnError, FeelError, FeelSyntaxError
from .expression import Expression, UnaryTests, parse, parse_unary_tests
from .temporal import Period, ZonedTime
from .values import to_json, type_name

__all__ = [
    "Decision",
    "DecisionGraph",
    "DmnError",
    "EvaluatedDecision",
    "EvaluatedValue",
    "Evaluation",
    "Expression",
    "FeelError",
    "FeelSyntaxError",
    "MatchedRule",
    "Period",
    "UnaryTests",
    "ZonedTime",
    "parse",
    "parse_unary_tests",
    "read_dmn",
    "to_json",
    "type_name",
]
