"""Compiles function definitions and calls."""

from collections.abc import Callable, Sequence
from typing import Any

from lark import Token

from fastapi_zeebe._embedded.feel.compiler import Compiler, compiles
from fastapi_zeebe._embedded.feel.errors import MAX_CALL_DEPTH, Failure, FeelError
from fastapi_zeebe._embedded.feel.functions import overloads_for
from fastapi_zeebe._embedded.feel.grammar import Node
from fastapi_zeebe._embedded.feel.operators import attempt, expect
from fastapi_zeebe._embedded.feel.run import Code, Run, Scope
from fastapi_zeebe._embedded.feel.unary_tests import compile_range
from fastapi_zeebe._embedded.feel.values import Function

Labels = tuple[str, ...] | None
"""The names of a call's arguments, if they are named."""


@compiles("function")
def _function(compile: Compiler, *parts: Any) -> Code:
    parameters = tuple(token.value for token in parts[:-1])
    return function_of(parameters, compile.binding(parameters)(parts[-1]))


def function_of(parameters: tuple[str, ...], body: Code) -> Code:
    def define(run: Run, scope: Scope) -> Function:
        # A copy, so that, as in Camunda, the function sees neither itself nor what is defined after it.
        captured = dict(scope)

        def invoke(arguments: Sequence[Any]) -> Any:
            run.spend()
            if run.call_depth >= MAX_CALL_DEPTH:
                raise FeelError(f"Functions call each other deeper than the limit of {MAX_CALL_DEPTH} levels")
            run.call_depth += 1
            try:
                return body(run, captured | dict(zip(parameters, arguments, strict=True)))
            finally:
                run.call_depth -= 1

        return Function(parameters, invoke)

    return define


def _arguments(compile: Compiler, node: Node) -> tuple[Labels, list[Code]]:
    labels, nodes = None, node.children
    if nodes and nodes[0].data == "entry":
        labels = tuple(str(entry.children[0]) for entry in nodes)
        nodes = [entry.children[1] for entry in nodes]
    # An argument is the one place where a range is a value and not a test.
    return labels, [compile_range(compile, *n.children) if n.data == "range_test" else compile(n) for n in nodes]


def _arrange(function: Any, labels: Labels, values: list[Any]) -> list[Any] | None:
    """The arguments in the order of the function's parameters, or None if it is no function that takes them."""
    if type(function) is not Function:
        return None
    if labels is None:
        missing = len(function.parameters) - len(values)
        return values + [None] * missing if 0 <= missing <= function.optional else None
    named = dict(zip(labels, values, strict=True))
    return [named.get(name) for name in function.parameters] if named.keys() <= set(function.parameters) else None


def _warn_not_found(run: Run, name: str, labels: Labels, count: int) -> None:
    parameters = f"{count} parameters" if labels is None else f"parameters: {','.join(labels)}"
    run.warn("NO_FUNCTION_FOUND", f"No function found with name '{name}' and {parameters}")


def _invoke(run: Run, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Failure as failure:
        run.warn("FUNCTION_INVOCATION_FAILURE", f"Failed to invoke function '{name}': {failure}")
        return None


@compiles("call")
def _call(compile: Compiler, token: Token, node: Node) -> Code:
    name = token.value
    labels, arguments = _arguments(compile, node)
    built_in = overloads_for(name, labels, len(arguments))

    def evaluate(run: Run, scope: Scope) -> Any:
        values = [argument(run, scope) for argument in arguments]
        if name in scope and (arranged := _arrange(scope[name], labels, values)) is not None:
            return _invoke(run, name, scope[name].invoke, arranged)
        if built_in:
            return _invoke(run, name, built_in, run, values)
        _warn_not_found(run, name, labels, len(values))
        return None

    return evaluate


@compiles("method_call")
def _method_call(compile: Compiler, source: Node, token: Token, node: Node) -> Code:
    owner, name = compile(source), token.value
    labels, arguments = _arguments(compile, node)

    def evaluate(run: Run, scope: Scope) -> Any:
        context = attempt(run, expect, owner(run, scope), "context") or {}
        arranged = _arrange(context.get(name), labels, [argument(run, scope) for argument in arguments])
        if arranged is not None:
            return _invoke(run, name, context[name].invoke, arranged)
        _warn_not_found(run, name, labels, len(arguments))
        return None

    return evaluate
