"""Parsed expressions: compiled once, evaluated often."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from fastapi_zeebe._embedded.feel import calls, loops  # noqa: F401 - importing them registers their rules
from fastapi_zeebe._embedded.feel.compiler import Compiler, constant
from fastapi_zeebe._embedded.feel.errors import FeelError, FeelSyntaxError
from fastapi_zeebe._embedded.feel.grammar import Node, read
from fastapi_zeebe._embedded.feel.run import Code, Run, Scope
from fastapi_zeebe._embedded.feel.unary_tests import INPUT, compile_cell
from fastapi_zeebe._embedded.feel.values import Function, to_decimal


@dataclass(frozen=True, slots=True)
class Expression:
    """A compiled FEEL expression."""

    source: str
    names: frozenset[str]
    """The top-level variables that it may read."""
    filter_names: frozenset[str]
    """The names that appear only inside filters, where they may be fields of the list's items instead."""
    reads_clock: bool
    """It may call `now()` or `today()`."""
    code: Code = field(repr=False, compare=False)

    def evaluate(
        self,
        variables: Mapping[str, Any],
        *,
        now: datetime | None = None,
        warnings: list[str] | None = None,
        functions: Mapping[str, Function] | None = None,
    ) -> Any:
        """The result, which may share lists and contexts with `variables`; `to_json` makes a copy.

        What fails gives None and adds to `warnings`. A failed `assert()` or a passed limit raises `FeelError`.
        `functions` may be called besides the built-in ones.
        """
        return execute(self.code, Run(variables, now, warnings), dict(functions) if functions else {})


@dataclass(frozen=True, slots=True)
class UnaryTests:
    """A compiled input cell of a decision table."""

    source: str
    code: Code = field(repr=False, compare=False)

    def test(self, value: Any, variables: Mapping[str, Any]) -> Any:
        """True, False, or None where the value cannot be compared."""
        return execute(self.code, Run(variables, None, None), {INPUT: value})


def execute(code: Code, run: Run, scope: Scope) -> Any:
    try:
        result = code(run, scope)
    except RecursionError:  # Each limit alone fits Python's stack, but deep calls of a deeply nested body may not.
        raise FeelError("Calls and expressions together are nested deeper than the limit of the stack") from None
    return to_decimal(result) if type(result) is float else result


def _compiled(source: str, build: Callable[[list[Node]], Code]) -> Code:
    try:
        return build(read(source))
    except RecursionError:
        raise FeelSyntaxError("the expression is nested deeper than the limit of the stack") from None


@lru_cache(maxsize=4096)
def parse(source: str) -> Expression:
    """Compile an expression, given without Zeebe's leading `=`. Raises `FeelSyntaxError`."""
    compile = Compiler()

    def only_one(nodes: list[Node]) -> Code:
        if len(nodes) > 1:
            raise FeelSyntaxError("unexpected ',' outside a list, a context or a call")
        return compile(nodes[0])

    code = _compiled(source, only_one)
    filter_names = frozenset(compile.names - compile.names_outside_filters)
    return Expression(source, frozenset(compile.names), filter_names, "now" in source or "today" in source, code)


@lru_cache(maxsize=4096)
def parse_unary_tests(source: str) -> UnaryTests:
    """Compile the input cell of a decision table. An empty cell, or `-`, matches anything."""
    if source.strip() in ("", "-"):
        return UnaryTests(source, constant(True))
    return UnaryTests(source, _compiled(source, lambda nodes: compile_cell(Compiler(), nodes)))
