"""Attributes of a model, evaluated in a token's scope. One that does not start with `=` is a plain string."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from fastapi_zeebe._embedded.engine.clock import Clock, to_datetime
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.records import Token, Variables
from fastapi_zeebe._embedded.feel import Expression, FeelError, parse, to_json

EXTRACT_VALUE_ERROR = "EXTRACT_VALUE_ERROR"
_TYPES: dict[type, str] = {
    type(None): "NULL",
    bool: "BOOLEAN",
    int: "NUMBER",
    float: "NUMBER",
    str: "STRING",
    list: "ARRAY",
    dict: "OBJECT",
}


@lru_cache(maxsize=4096)
def compiled(source: str) -> Expression:
    return parse(source[1:].strip())


def unusable(source: str, expected: str) -> Stuck:
    return Stuck(EXTRACT_VALUE_ERROR, f"Expected result of the expression '{_shown(source)}' to be {expected}.")


def _shown(source: str) -> str:
    return source.removeprefix("=").strip()


def _variables(scope: Token | Mapping[str, Any]) -> Mapping[str, Any]:
    return scope.visible_variables() if isinstance(scope, Token) else scope


class Expressions:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def value(self, source: str, scope: Token | Mapping[str, Any], error_type: str = EXTRACT_VALUE_ERROR) -> Any:
        """The result as a JSON value."""
        if not source.startswith("="):
            return source
        try:
            return to_json(compiled(source).evaluate(_variables(scope), now=to_datetime(self._clock.now())))
        except FeelError as error:
            raise Stuck(error_type, f"Failed to evaluate the expression '{_shown(source)}': {error}") from None

    def typed(self, source: str, scope: Token | Mapping[str, Any], *types: type) -> Any:
        value = self.value(source, scope)
        if type(value) in types:
            return value
        expected = " or ".join(dict.fromkeys(f"'{_TYPES[kind]}'" for kind in types))
        problem = f"{expected}, but was '{_TYPES.get(type(value), 'UNKNOWN')}'"
        if source.startswith("="):
            variables, expression = _variables(scope), compiled(source)
            missing = sorted(name for name in expression.names - expression.filter_names if name not in variables)
            problem += "".join(f". No variable found with name '{name}'" for name in missing)
        raise unusable(source, problem)

    def string(self, source: str, scope: Token | Mapping[str, Any]) -> str:
        value: str = self.typed(source, scope, str) if source.startswith("=") else source
        return value

    def boolean(self, source: str, scope: Token | Mapping[str, Any]) -> bool:
        return self.typed(source, scope, bool) is True

    def integer(self, source: str, scope: Token, default: int) -> int:
        if not source.strip():
            return default
        return int(self.typed(source, scope, int, float) if source.startswith("=") else source)

    def strings(self, source: str, scope: Token) -> list[str]:
        """A list of strings; in a plain attribute they are separated by commas."""
        if not source.startswith("="):
            return [part.strip() for part in source.split(",") if part.strip()]
        values: list[str] = self.typed(source, scope, list)
        if not all(isinstance(value, str) for value in values):
            raise unusable(source, "'ARRAY' containing 'STRING' items")
        return values

    def correlation_key(self, source: str, scope: Token) -> str:
        value = self.typed(source, scope, str, int, float)
        return value if isinstance(value, str) else str(int(value))

    def map_inputs(self, token: Token) -> None:
        mapped: Variables = {}
        variables = token.visible_variables().new_child(mapped)
        for source, target in token.element.inputs:
            value = self.value(source, variables, "IO_MAPPING_ERROR") if source else None
            _assign(mapped, mapped, target, value)
        token.variables.update(mapped)

    def map_outputs(self, token: Token) -> None:
        token.variables.update(token.payload or ())
        mapped: Variables = {}
        variables = token.visible_variables().new_child(mapped)
        for source, target in token.element.outputs:
            _assign(mapped, variables, target, self.value(source, variables, "IO_MAPPING_ERROR"))
        # An iteration writes from its own scope, where its outputElement is.
        (token if token.is_iteration or token is token.instance.root else token.scope).propagate(mapped)


def _assign(mapped: Variables, existing: Mapping[str, Any], target: str, value: Any) -> None:
    """Set a dotted path in `mapped`, keeping the other entries that `existing` has along it."""
    *path, leaf = target.split(".")
    for name in path:
        old = existing.get(name)
        mapped[name] = dict(old) if isinstance(old, dict) else {}
        existing = mapped = mapped[name]
    mapped[leaf] = value
