"""Reads DMN files, and evaluates their decisions."""

from fastapi_zeebe._embedded.dmn.graph import Decision, DecisionGraph
from fastapi_zeebe._embedded.dmn.reader import read_dmn
from fastapi_zeebe._embedded.dmn.results import EvaluatedDecision, EvaluatedValue, Evaluation, MatchedRule

__all__ = ["Decision", "DecisionGraph", "EvaluatedDecision", "EvaluatedValue", "Evaluation", "MatchedRule", "read_dmn"]
