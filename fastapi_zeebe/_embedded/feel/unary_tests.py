"""Compiles unary tests: what follows `in`, and what stands in the input cell of a decision table."""

from typing import Any

from lark import Token

from fastapi_zeebe._embedded.feel.basics import as_boolean, junction, names_in
from fastapi_zeebe._embedded.feel.compiler import Compiler, compiles
from fastapi_zeebe._embedded.feel.errors import FeelError
from fastapi_zeebe._embedded.feel.grammar import Node
from fastapi_zeebe._embedded.feel.operators import BINARY, attempt
from fastapi_zeebe._embedded.feel.run import Code, Run, Scope
from fastapi_zeebe._embedded.feel.values import Range, contains, equal, order_keys

INPUT = "?"
"""The name that the tested value has in the scope."""


def _input_value(run: Run, scope: Scope) -> Any:
    if INPUT not in scope:
        run.warn("NO_VARIABLE_FOUND", "No input value found.")
    return scope.get(INPUT)


@compiles("input")
def _input(compile: Compiler, mark: Token) -> Code:
    def evaluate(run: Run, scope: Scope) -> Any:
        if INPUT not in scope:
            raise FeelError("No input value available. '?' can only be used inside an unary-test expression.")
        return scope[INPUT]

    return evaluate


@compiles("order_test")
def _order_test(compile: Compiler, symbol: Token, node: Node) -> Code:
    holds, endpoint = BINARY[symbol], compile(node)
    return lambda run, scope: attempt(run, holds, _input_value(run, scope), endpoint(run, scope))


def compile_range(compile: Compiler, opener: Token, low: Node, high: Node, closer: Token) -> Code:
    start, end, includes_start, includes_end = compile(low), compile(high), opener == "[", closer == "]"
    return lambda run, scope: Range(start(run, scope), end(run, scope), includes_start, includes_end)


def _within(value: Any, bounds: Range) -> Any:
    point, start, end = order_keys((value, bounds.start, bounds.end))
    return (start <= point if bounds.includes_start else start < point) and (
        point <= end if bounds.includes_end else point < end
    )


@compiles("range_test")
def _range_test(compile: Compiler, *parts: Any) -> Code:
    bounds = compile_range(compile, *parts)
    return lambda run, scope: attempt(run, _within, _input_value(run, scope), bounds(run, scope))


def _satisfies(value: Any, result: Any) -> bool:
    """Whether the input meets an expression that does not mention it."""
    if type(result) is list:
        return contains(result, value) or (type(value) is list and equal(value, result))
    if type(result) is bool:
        return result or value is False
    return equal(value, result)


def _test(compile: Compiler, node: Node) -> Code:
    code = compile(node)
    if node.data in ("order_test", "range_test"):
        return code
    if INPUT in names_in(node):
        return lambda run, scope: verdict if type(verdict := code(run, scope)) is bool else None
    meets = equal if node.data == "constant" else _satisfies

    def evaluate(run: Run, scope: Scope) -> Any:
        result = code(run, scope)
        if type(result) is list or type(result) is dict:
            run.spend()
        return attempt(run, meets, scope[INPUT], result)

    return evaluate


def _any_test(compile: Compiler, nodes: list[Node]) -> Code:
    tests = [_test(compile, node) for node in nodes]
    return tests[0] if len(tests) == 1 else junction(tests, decisive=True)


@compiles("membership")
def _membership(compile: Compiler, node: Node, *nodes: Node) -> Code:
    subject, test = compile(node), _any_test(compile, list(nodes))
    return lambda run, scope: test(run, {**scope, INPUT: subject(run, scope)})


def compile_cell(compile: Compiler, nodes: list[Node]) -> Code:
    """Tests between commas, or `not(...)` around them."""
    if len(nodes) == 1 and nodes[0].data == "call" and nodes[0].children[0] == "not":
        negated = nodes[0].children[1].children
        if negated and negated[0].data != "entry":
            test = _any_test(compile, negated)
            return lambda run, scope: None if (verdict := as_boolean(run, test(run, scope))) is None else not verdict
    return _any_test(compile, nodes)
