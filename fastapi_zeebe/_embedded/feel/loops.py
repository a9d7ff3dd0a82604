"""Compiles `for`, `some`, `every` and filters."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

from lark import Token

from fastapi_zeebe._embedded.feel.basics import as_boolean, names_in
from fastapi_zeebe._embedded.feel.compiler import Compiler, compiles
from fastapi_zeebe._embedded.feel.errors import MAX_STEPS, FeelError, FeelSyntaxError
from fastapi_zeebe._embedded.feel.grammar import Node
from fastapi_zeebe._embedded.feel.operators import add, attempt, decide, expect, is_number, item_at, subtract
from fastapi_zeebe._embedded.feel.run import Code, Run, Scope

_PER_ITEM = frozenset(
    {"comparison", "conjunction", "disjunction", "between", "membership", "instance_of", "quantifier"}
    | {"call", "method_call"}
)


def _domain(first: Any, *rest: Any) -> Sequence[Any]:
    """A list, or the numbers from one to another, upwards or downwards."""
    if not rest:
        return expect(first, "list")  # type: ignore[no-any-return]
    distance = subtract(expect(rest[0], "number"), expect(first, "number"))
    if not -MAX_STEPS < distance < MAX_STEPS:
        raise FeelError(f"A range has more numbers than the limit of {MAX_STEPS:,} steps")
    step = 1 if distance > 0 else -1
    if type(first) is int:
        return range(first, first + int(distance) + step, step)
    return [add(first, offset) for offset in range(0, int(distance) + step, step)]


def _loop(compile: Compiler, iterators: Sequence[Node], body: Callable[[Run, Iterator[Scope]], Any]) -> Code:
    names = _names_of(iterators)
    # As in Camunda, one iterator's list cannot refer to an earlier iterator.
    sources = [[compile(node) for node in iterator.children[1:]] for iterator in iterators]

    def scopes(run: Run, scope: Scope, domains: list[Sequence[Any]]) -> Iterator[Scope]:
        inner = dict(scope)
        for values in product(*domains):
            run.spend()
            inner.update(zip(names, values, strict=True))
            yield inner

    def evaluate(run: Run, scope: Scope) -> Any:
        domains = [attempt(run, _domain, *[part(run, scope) for part in source]) for source in sources]
        if None in domains:
            return None
        run.spend(sum(map(len, domains)) // 64)
        return body(run, scopes(run, scope, domains))

    return evaluate


def _names_of(iterators: Sequence[Node]) -> list[str]:
    return [str(iterator.children[0]) for iterator in iterators]


@compiles("mapping")
def _mapping(compile: Compiler, keyword: Token, *nodes: Node) -> Code:
    if keyword != "for":
        raise FeelSyntaxError(f"'{keyword}' takes 'satisfies', not 'return'")
    *iterators, node = nodes
    result = compile.binding([*_names_of(iterators), "partial"])(node)
    reads_partial = "partial" in names_in(node)

    def collect(run: Run, scopes: Iterator[Scope]) -> Any:
        results: list[Any] = []
        for scope in scopes:
            if reads_partial:
                scope["partial"] = run.spend_on(results.copy())
            results.append(result(run, scope))
        return results

    return _loop(compile, iterators, collect)


@compiles("quantifier")
def _quantifier(compile: Compiler, keyword: Token, *nodes: Node) -> Code:
    if keyword == "for":
        raise FeelSyntaxError("'for' takes 'return', not 'satisfies'")
    *iterators, node = nodes
    holds, decisive = compile.binding(_names_of(iterators))(node), keyword == "some"

    def judge(run: Run, scopes: Iterator[Scope]) -> Any:
        return decide((as_boolean(run, holds(run, scope)) for scope in scopes), decisive)

    return _loop(compile, iterators, judge)


@compiles("filter")
def _filter(compile: Compiler, source: Node, node: Node) -> Code:
    subject, selector = compile(source), compile.filtering()(node)
    may_be_position = node.data not in _PER_ITEM

    def evaluate(run: Run, scope: Scope) -> Any:
        items = attempt(run, expect, subject(run, scope), "list")
        if items is None:
            return None
        if may_be_position and is_number(position := _quietly(selector, run, scope)):
            return item_at(items, position)
        kept = []
        for index, item in enumerate(items):
            run.spend()
            verdict = selector(run, {**scope, "item": item, **item} if type(item) is dict else {**scope, "item": item})
            if verdict is True:
                kept.append(item)
            elif index == 0 and is_number(verdict):
                return item_at(items, verdict)
        return kept

    return evaluate


def _quietly(code: Code, run: Run, scope: Scope) -> Any:
    """Evaluate a selector without an item, and without warnings about the names that it then misses."""
    warnings, run.warnings = run.warnings, None
    try:
        return code(run, scope)
    finally:
        run.warnings = warnings
