"""Functions on booleans and on null."""

from typing import Any

from fastapi_zeebe._embedded.feel.errors import FeelError
from fastapi_zeebe._embedded.feel.functions.registry import built_in


@built_in("not(negand: any)")
def _not(negand: Any) -> bool | None:
    return not negand if type(negand) is bool else None


@built_in("is defined(value: any)")
def _is_defined(value: Any) -> bool:
    return value is not None


@built_in("get or else(value: any, default: any)")
def _get_or_else(value: Any, default: Any) -> Any:
    return default if value is None else value


@built_in("assert(value: any, condition: any, cause?: any)")
def _assert(value: Any, condition: Any, cause: Any = None) -> Any:
    if condition is not True:
        raise FeelError(cause if type(cause) is str else "The condition is not fulfilled")
    return value


@built_in("fromAi(value: any, description?: any, type?: any, schema?: any, options?: any)")
def _from_ai(value: Any, *description: Any) -> Any:
    """Marks a parameter of a tool for Camunda's AI agent. The value passes through."""
    return value
