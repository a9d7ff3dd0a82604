"""What a handler's source says where its annotation is silent: the keys of the dicts it returns, and `Defer`."""

import ast
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from fastapi_zeebe._handlers.signature import layers_of


@dataclass(frozen=True)
class Returns:
    """`is_whole` says that it can return no other keys than these."""

    keys: tuple[str, ...] = ()
    defers: bool = False
    is_whole: bool = False


def innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that the user wrote, below any partials and decorators."""
    *_, written = layers_of(function)
    return written


def returns_of(function: Callable[..., Any]) -> Returns:
    try:
        source = inspect.getsource(innermost(function))
        # A block keeps an indented function as it is, where dedenting would trip over its multi-line strings.
        tree = ast.parse(f"if 1:\n{source}" if source[0].isspace() else source)
    except (OSError, TypeError, SyntaxError):
        return Returns()
    definition = next(
        (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)), None
    )
    if definition is None:
        return Returns()
    values = [value for value in _returned(definition) if not isinstance(value, ast.Constant)]
    dicts = [value for value in values if isinstance(value, ast.Dict)]
    keys = [key for each in dicts for key in each.keys]
    names = [key.value for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str)]
    called = [ast.unparse(value.func).rpartition(".")[2] for value in values if isinstance(value, ast.Call)]
    is_whole = len(names) == len(keys) and len(dicts) + called.count("Defer") == len(values)
    return Returns(tuple(dict.fromkeys(names)), "Defer" in called, is_whole)


def _returned(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) and child.value is not None:
            value = child.value
            yield from (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
            yield from _returned(child)
