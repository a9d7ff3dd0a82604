"""Compiles a syntax tree to closures. Sibling modules register one function for each rule of the grammar."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from fastapi_zeebe._embedded.feel.errors import MAX_NESTING, FeelSyntaxError
from fastapi_zeebe._embedded.feel.grammar import Node
from fastapi_zeebe._embedded.feel.run import Code

Rule = Callable[..., Code]
_RULES: dict[str, Rule] = {}


def compiles(*kinds: str) -> Callable[[Rule], Rule]:
    """Register a function that takes the compiler and a node's children."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


@dataclass(frozen=True, slots=True)
class Compiler:
    """The compiler at one place in an expression. It knows the names bound there, and collects the variables read."""

    bound: frozenset[str] = frozenset()
    in_filter: bool = False
    depth: int = 0
    names: set[str] = field(default_factory=set)
    names_outside_filters: set[str] = field(default_factory=set)

    def __call__(self, node: Node) -> Code:
        if self.depth >= MAX_NESTING:
            raise FeelSyntaxError(f"the expression is nested deeper than the limit of {MAX_NESTING} levels")
        deeper = Compiler(self.bound, self.in_filter, self.depth + 1, self.names, self.names_outside_filters)
        return _RULES[node.data](deeper, *node.children)

    def binding(self, names: Iterable[str]) -> "Compiler":
        return replace(self, bound=self.bound.union(names))

    def filtering(self) -> "Compiler":
        return replace(self.binding(["item"]), in_filter=True)

    def note_read(self, name: str) -> None:
        if name not in self.bound:
            self.names.add(name)
            if not self.in_filter:
                self.names_outside_filters.add(name)


def constant(value: Any) -> Code:
    return lambda run, scope: value
