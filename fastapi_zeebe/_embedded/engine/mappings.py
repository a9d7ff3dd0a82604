"""Input and output mappings. As in Zeebe, all the inputs of an element are one FEEL context, and so are its outputs.

So a mapping sees the results before it with their FEEL types, the last mapping to a target replaces the others, and
the targets `a.x` and `a.y` are evaluated together, at the place of the first.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from fastapi_zeebe._embedded.bpmn import Element, VariableMapping
from fastapi_zeebe._embedded.engine.expressions import IO_MAPPING_ERROR, Expressions
from fastapi_zeebe._embedded.engine.records import Token


def map_inputs(expressions: Expressions, token: Token) -> None:
    if token.element.inputs:
        token.set_local(expressions.value(input_expression(token.element), token, error_type=IO_MAPPING_ERROR))


def map_outputs(expressions: Expressions, token: Token) -> None:
    """Move the token's payload to the scopes around it: through its output mappings, or else whole."""
    if token.element.outputs:
        token.set_local(token.payload or {})
        token.payload = None  # It must not overwrite a variable that is corrected to resolve an incident.
        # An iteration writes from its own scope, where its outputElement is.
        scope = token if token.is_iteration else token.scope
        scope.propagate(expressions.value(output_expression(token.element), token, error_type=IO_MAPPING_ERROR))
    elif token.payload:
        token.propagate(token.payload)
    token.payload = None


@lru_cache(maxsize=4096)
def input_expression(element: Element) -> str:
    """The element's input mappings as one expression, or "" if it has none."""
    return "=" + _context(_tree(element.inputs), None) if element.inputs else ""


@lru_cache(maxsize=4096)
def output_expression(element: Element) -> str:
    """The element's output mappings as one expression, or "" if it has none."""
    return "=" + _context(_tree(element.outputs), "") if element.outputs else ""


def _tree(mappings: Sequence[VariableMapping]) -> dict[str, Any]:
    """Nested dictionaries that follow the targets' paths, with FEEL text at the leaves."""
    tree: dict[str, Any] = {}
    for source, target in mappings:
        *path, leaf = target.split(".")
        branch = tree
        for name in path:
            if not isinstance(branch.get(name), dict):
                branch[name] = {}
            branch = branch[name]
        branch[leaf] = _as_feel(source)
    return tree


def _as_feel(source: str) -> str:
    if source.startswith("="):
        return source[1:]
    return '"' + source.replace('"', '\\"') + '"' if source else "null"


def _context(tree: dict[str, Any], merge_path: str | None) -> str:
    """With a `merge_path`, each nested context is merged into what the variable already holds at its path."""
    entries = []
    for name, value in tree.items():
        if isinstance(value, str):
            text = value
        elif merge_path is None:
            text = _context(value, None)
        else:
            path = merge_path + name
            text = f"context merge(get or else({path}, {{}}), {_context(value, path + '.')})"
        entries.append(f"{name}: {text}")
    return "{" + ", ".join(entries) + "}"
