"""What decorators and middleware do to a handler's result, as far as their source tells."""

import ast
import inspect
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import lru_cache
from types import CodeType
from typing import Any

from fastapi_zeebe._contract.source import definition_of, innermost, parents_in, returned_by
from fastapi_zeebe._handlers.signature import layers_of, signature_of

_ONLY_LOOK = ("bool", "isinstance", "len", "print", "repr", "str", "type")
_LOG_LEVELS = ("debug", "info", "warning", "error", "exception", "critical", "log")


class Effect(IntEnum):
    """Each promises less than the one before."""

    PASSES_ON = 0
    MAY_ANSWER_ITSELF = 1
    MAY_REWRITE = 2


def effect_of_decorators(function: Callable[..., Any]) -> Effect:
    wrappers = (each for each in layers_of(function) if hasattr(each, "__wrapped__"))
    return max(map(_effect_of_wrapper, wrappers), default=Effect.PASSES_ON)


def effect_of_middleware(layers: Iterable[Callable[..., Any]]) -> Effect:
    effects = [Effect.PASSES_ON]
    for layer in layers:
        call_next = frozenset(list(signature_of(layer).parameters)[1:2])
        effects += effect_of_decorators(layer), _effect(getattr(innermost(layer), "__code__", None), call_next)
    return max(effects)


def _effect_of_wrapper(wrapper: Any) -> Effect:
    try:
        around = inspect.getclosurevars(wrapper).nonlocals
    except (TypeError, ValueError):
        return Effect.MAY_REWRITE
    return _effect(wrapper.__code__, frozenset(name for name, value in around.items() if value is wrapper.__wrapped__))


@lru_cache(maxsize=256)
def _effect(code: CodeType | None, inner: frozenset[str]) -> Effect:
    """`inner` are its names for what it wraps."""
    definition = definition_of(code) if code else None
    if definition is None:
        return Effect.MAY_REWRITE
    parents, returned = parents_in(definition), set(returned_by(definition))
    mentions: dict[str, list[ast.Name]] = {}
    for node in (each for statement in definition.body for each in ast.walk(statement)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            mentions.setdefault(node.id, []).append(node)
    results: list[ast.AST] = []
    for mention in (each for name in inner for each in mentions.get(name, ())):
        match parents[mention]:
            case ast.Call(called) as call if called is mention:
                results.append(parents[call] if isinstance(parents[call], ast.Await) else call)
            case ast.Attribute(attr="__name__" | "__qualname__" | "__module__"):
                pass
            case _:
                return Effect.MAY_REWRITE
    for result in results:
        match parents[result]:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                results += mentions.pop(name, ())
            case parent if result not in returned and not _only_looks(parent):
                return Effect.MAY_REWRITE
    if returned.isdisjoint(results):
        return Effect.MAY_REWRITE
    is_own_answer = (not isinstance(each, ast.Constant) for each in returned.difference(results))
    return Effect.MAY_ANSWER_ITSELF if any(is_own_answer) else Effect.PASSES_ON


def _only_looks(user: ast.AST) -> bool:
    match user:
        case ast.Call(ast.Name(name)):
            return name in _ONLY_LOOK
        case ast.Call(ast.Attribute(attr=method)):
            return method in _LOG_LEVELS
    return isinstance(user, ast.Compare | ast.FormattedValue | ast.If | ast.UnaryOp)
