"""Agents: an ad-hoc sub-process whose elements are tools, with one job for each turn.

The variables and their shapes are those of Camunda's AI Agent connector, so that one model serves both.
"""
