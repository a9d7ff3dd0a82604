"""Compiles literals, names, paths, operators and `if`."""

from decimal import Decimal
from typing import Any

from lark import Token

from fastapi_zeebe._embedded.feel import temporal
from fastapi_zeebe._embedded.feel.compiler import Compiler, compiles, constant
from fastapi_zeebe._embedded.feel.errors import Failure
from fastapi_zeebe._embedded.feel.grammar import Node
from fastapi_zeebe._embedded.feel.operators import BINARY, attempt, decide, expect, negate, read_path
from fastapi_zeebe._embedded.feel.run import Code, Run, Scope
from fastapi_zeebe._embedded.feel.values import DECIMAL128, kind

_ABSENT = object()
_TYPE_ALIASES = {
    "date time": "date and time",
    "year-month-duration": "years and months duration",
    "day-time-duration": "days and time duration",
}


@compiles("number")
def _number(compile: Compiler, digits: Token) -> Code:
    return constant(int(digits) if digits.isdigit() and len(digits) <= DECIMAL128.prec else Decimal(digits))


@compiles("string")
def _string(compile: Compiler, text: Token) -> Code:
    return constant(text.value)


@compiles("constant")
def _constant(compile: Compiler, word: Token) -> Code:
    return constant({"true": True, "false": False, "null": None}[word])


@compiles("temporal")
def _temporal(compile: Compiler, text: Token) -> Code:
    try:
        return constant(temporal.parse_literal(text.value))
    except (ValueError, OverflowError):
        return constant(None)


@compiles("list")
def _list(compile: Compiler, *nodes: Node) -> Code:
    items = [compile(node) for node in nodes]
    return lambda run, scope: [item(run, scope) for item in items]


@compiles("context")
def _context(compile: Compiler, *nodes: Node) -> Code:
    entries = []
    earlier: set[str] = set()
    for node in nodes:
        key, value = node.children
        inner = compile.binding(earlier & names_in(value)) if earlier else compile
        entries.append((str(key), inner(value)))
        earlier.add(str(key))
    return context_of(entries)


def context_of(entries: list[tuple[str, Code]]) -> Code:
    """Compile a context, in which each entry sees the entries before it."""

    def evaluate(run: Run, scope: Scope) -> Any:
        context, inner = {}, dict(scope)
        for key, entry in entries:
            context[key] = inner[key] = entry(run, inner)
        return context

    return evaluate


def names_in(node: Node) -> set[str]:
    """Every name and `?` that is read anywhere in the tree."""
    return {str(inner.children[0]) for inner in node.iter_subtrees() if inner.data in ("name", "input")}


@compiles("name")
def _name(compile: Compiler, token: Token) -> Code:
    name = token.value
    compile.note_read(name)

    def evaluate(run: Run, scope: Scope) -> Any:
        if name in scope:
            return scope[name]
        value = run.variables.get(name, _ABSENT)
        if value is _ABSENT:
            run.warn("NO_VARIABLE_FOUND", f"No variable found with name '{name}'")
            return None
        return value

    return evaluate


@compiles("path")
def _path(compile: Compiler, node: Node, token: Token) -> Code:
    owner, key = compile(node), token.value
    return lambda run, scope: read_path(run, owner(run, scope), key)


@compiles("negation")
def _negation(compile: Compiler, minus: Token, node: Node) -> Code:
    operand = compile(node)
    return lambda run, scope: attempt(run, negate, operand(run, scope))


@compiles("sum", "product", "power", "comparison")
def _operators(compile: Compiler, head: Node, *rest: Any) -> Code:
    first = compile(head)
    steps = [(BINARY[symbol], compile(node)) for symbol, node in zip(rest[::2], rest[1::2], strict=True)]

    def evaluate(run: Run, scope: Scope) -> Any:
        value = first(run, scope)
        if type(value) is list or type(value) is dict:
            run.spend()  # Comparing these takes long enough for the time limit to matter.
        for operator, operand in steps:
            try:
                value = operator(value, operand(run, scope))
            except Failure as failure:
                run.warn(failure.code, failure)
                value = None
            if type(value) is str:
                run.spend_on(value)
        return value

    return evaluate


def as_boolean(run: Run, value: Any) -> Any:
    return value if type(value) is bool else attempt(run, expect, value, "boolean")


def junction(operands: list[Code], decisive: bool) -> Code:
    return lambda run, scope: decide((as_boolean(run, operand(run, scope)) for operand in operands), decisive)


@compiles("disjunction")
def _disjunction(compile: Compiler, *nodes: Node) -> Code:
    return junction([compile(node) for node in nodes], decisive=True)


@compiles("conjunction")
def _conjunction(compile: Compiler, *nodes: Node) -> Code:
    return junction([compile(node) for node in nodes], decisive=False)


@compiles("between")
def _between(compile: Compiler, *nodes: Node) -> Code:
    subject, low, high = map(compile, nodes)

    def evaluate(run: Run, scope: Scope) -> Any:
        value = subject(run, scope)
        bounds = (">=", low), ("<=", high)
        return decide((attempt(run, BINARY[symbol], value, bound(run, scope)) for symbol, bound in bounds), False)

    return evaluate


@compiles("instance_of")
def _instance_of(compile: Compiler, node: Node, token: Token) -> Code:
    subject, wanted = compile(node), _TYPE_ALIASES.get(token.value, token.value)
    if wanted == "Any":
        return lambda run, scope: subject(run, scope) is not None
    return lambda run, scope: kind(subject(run, scope)).removeprefix("local ") == wanted


@compiles("conditional")
def _conditional(compile: Compiler, condition: Node, then: Node, otherwise: Node) -> Code:
    branches = [(compile(condition), compile(then))]
    while otherwise.data == "conditional":  # A long chain of `else if` does not count as nesting.
        condition, then, otherwise = otherwise.children
        branches.append((compile(condition), compile(then)))
    last = compile(otherwise)

    def evaluate(run: Run, scope: Scope) -> Any:
        for holds, result in branches:
            if as_boolean(run, holds(run, scope)):
                return result(run, scope)
        return last(run, scope)

    return evaluate
