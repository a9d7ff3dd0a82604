"""Evaluates a model's attributes, and checks the type of each result as Zeebe does.

An attribute that starts with `=` is FEEL. Any other is a number if it looks like one, and otherwise a string.
"""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from fastapi_zeebe._embedded.bpmn import MAX_NAME_LENGTH
from fastapi_zeebe._embedded.engine.clock import to_datetime
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.records import Definition, Token, Variables
from fastapi_zeebe._embedded.feel import Expression, FeelError, parse, to_json, type_name

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime

EXTRACT_VALUE_ERROR = "EXTRACT_VALUE_ERROR"
IO_MAPPING_ERROR = "IO_MAPPING_ERROR"

Scope = Token | Definition
"""Where an expression is evaluated. The start event of a process has only a definition, and so no variables."""

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?")
_SECRET = re.compile(r"camunda\.secrets\.(?:`([^`]+)`|(\w+))")


@lru_cache(maxsize=4096)
def compiled(source: str) -> Expression:
    """Parse an attribute that starts with `=`. Raises `FeelSyntaxError`."""
    return parse(source[1:].strip())


@lru_cache(maxsize=4096)
def _static_value(source: str) -> str | Decimal:
    return Decimal(source) if _NUMBER.fullmatch(source) else source


def unusable(source: str, expected: str) -> Stuck:
    """The incident for a result that is not what the model needs."""
    return Stuck(EXTRACT_VALUE_ERROR, f"Expected result of the expression '{_shown(source)}' to be {expected}.")


def _shown(source: str) -> str:
    return source.removeprefix("=").strip()


def _failed(source: str, error: FeelError, error_type: str) -> Stuck:
    return Stuck(error_type, f"Failed to evaluate the expression '{_shown(source)}': {error}")


class Expressions:
    """The evaluator of one engine. Every method raises `Stuck` if the expression fails or gives the wrong type.

    `extra` variables hide those of the scope.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def evaluate(
        self,
        source: str,
        scope: Scope,
        extra: Variables | None = None,
        *,
        error_type: str = EXTRACT_VALUE_ERROR,
        warnings: list[str] | None = None,
    ) -> Any:
        """The result as a FEEL value, in which a date is still a date."""
        if not source.startswith("="):
            return _static_value(source)
        expression = compiled(source)
        now = to_datetime(self._runtime.clock.now()) if expression.reads_clock else None
        try:
            return expression.evaluate(self._variables(expression, scope, extra), now=now, warnings=warnings)
        except FeelError as error:
            raise _failed(source, error, error_type) from None

    def _variables(self, expression: Expression, scope: Scope, extra: Variables | None) -> Variables:
        """Only those that the expression names, which is quicker than a view of every scope."""
        names = expression.names
        variables = scope.copy_variables(names) if names and isinstance(scope, Token) else {}
        if "camunda" in names and self._runtime.minor_version >= 9:
            variables.setdefault("camunda", self._camunda_context(expression, scope))
        return variables | extra if extra else variables

    def _camunda_context(self, expression: Expression, scope: Scope) -> Variables:
        definition = scope.instance.definition if isinstance(scope, Token) else scope
        context: Variables = {"vars": self._runtime.cluster_variables.seen_by(definition.tenant_id)}
        if self._runtime.minor_version >= 10 and isinstance(scope, Token):
            context["processInstance"] = {"key": scope.instance.key, "businessId": scope.instance.business_id}
            # A cluster stores this reference, and replaces it when a job is activated. There are no secrets here.
            names = [quoted or plain for quoted, plain in _SECRET.findall(expression.source)]
            context["secrets"] = {name: f"camunda.secrets.{name}" for name in names}
            for name in names:
                self._runtime.warn(f"The embedded engine has no secrets, so 'camunda.secrets.{name}' stays as text.")
        return context

    def value(self, source: str, scope: Scope, *types: str, error_type: str = EXTRACT_VALUE_ERROR) -> Any:
        """The result as JSON, the form in which it is stored. With `types`, it must have one of them."""
        result = self.typed(source, scope, *types) if types else self.evaluate(source, scope, error_type=error_type)
        try:
            return to_json(result)
        except FeelError as error:
            raise _failed(source, error, error_type) from None

    def typed(self, source: str, scope: Scope, *types: str, extra: Variables | None = None) -> Any:
        """A FEEL value of one of the types, which are named as in Zeebe's incidents: `STRING`, `ARRAY` and so on."""
        result = self.evaluate(source, scope, extra)
        if type_name(result) in types:
            return result
        problem = " or ".join(f"'{name}'" for name in types) + f", but was '{type_name(result)}'"
        if source.startswith("="):
            expression = compiled(source)
            missing = expression.names - expression.filter_names - self._variables(expression, scope, extra).keys()
            problem += "".join(f". No variable found with name '{name}'" for name in sorted(missing))
        raise unusable(source, problem)

    def string(self, source: str, scope: Scope) -> str:
        """A name or an id. As in Zeebe, an attribute such as `123` is a number, and so is refused."""
        if source[:1].isalpha():  # Most are plain names, and one is read for every job.
            return source
        name: str = self.typed(source, scope, "STRING")
        if len(name) > MAX_NAME_LENGTH:
            raise unusable(source, f"a string of at most {MAX_NAME_LENGTH} characters")
        return name

    def text(self, source: str, scope: Scope) -> str:
        """Like `string`, for the attributes that Zeebe takes as text even if they look like a number."""
        return self.string(source, scope) if source.startswith("=") else source

    def boolean(self, source: str, scope: Scope, extra: Variables | None = None) -> bool:
        return self.typed(source, scope, "BOOLEAN", extra=extra) is True

    def is_true(self, source: str, scope: Scope, extra: Variables | None = None) -> bool:
        """Like `boolean`, but a failure or another type counts as false."""
        try:
            return self.evaluate(source, scope, extra) is True
        except Stuck:
            return False

    def retries(self, source: str, scope: Scope, default: int) -> int:
        """A fraction is cut off."""
        return int(self.typed(source, scope, "NUMBER")) if source else default

    def integer(self, source: str, scope: Scope, default: int) -> int:
        """A fraction is an incident."""
        number = self.typed(source, scope, "NUMBER") if source else default
        if number != int(number):
            raise unusable(source, "an integer, but was a decimal")
        return int(number)

    def strings(self, source: str, scope: Scope) -> list[str]:
        """A list of strings. In a plain attribute, commas separate them."""
        if not source.startswith("="):
            return [part.strip() for part in source.split(",") if part.strip()]
        values = self.typed(source, scope, "ARRAY")
        if not all(isinstance(value, str) for value in values):
            raise unusable(source, "'ARRAY' containing 'STRING' items")
        return list(values)

    def correlation_key(self, source: str, scope: Scope) -> str:
        key = self.typed(source, scope, "STRING", "NUMBER")
        return key if isinstance(key, str) else str(int(key))
