"""What Camunda's connector runtime does with a connector's response, as the task's headers tell it to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from fastapi_zeebe._embedded.feel import FeelError, FeelSyntaxError, parse, to_json
from fastapi_zeebe._embedded.feel.values import Function
from fastapi_zeebe._model.outcomes import BpmnError, Incident


class ConnectorError(Exception):
    """A connector's failure, for `mock_connector`. The task's error expression sees it as `error`.

    The REST connector, for one, fails with the HTTP status as its `code`, and `{"response": ...}` as its `variables`.
    """

    def __init__(self, code: str, message: str = "", variables: Mapping[str, Any] | None = None) -> None:
        super().__init__(message or code)
        self.code = str(code)
        self.message = message or self.code
        self.variables = dict(variables or {})


@dataclass(eq=False)
class JobFailure(Exception):
    """A failure that names its own retries, back-off in seconds, and local variables."""

    message: str
    retries: int
    backoff: float
    variables: dict[str, Any]


def _bpmn_error(arguments: Sequence[Any]) -> dict[str, Any]:
    code, message, variables = arguments
    return {"errorType": "bpmnError", "errorCode": code, "errorMessage": message, "variables": variables}


def _job_error(arguments: Sequence[Any]) -> dict[str, Any]:
    message, variables, retries, backoff = arguments
    details = {"errorMessage": message, "variables": variables, "retries": retries, "retryBackoff": backoff}
    return {"errorType": "jobError", **details}


def _ignore_error(arguments: Sequence[Any]) -> dict[str, Any]:
    return {"errorType": "ignoreError", "variables": arguments[0]}


_FUNCTIONS = {
    "bpmnError": Function(("errorCode", "errorMessage", "variables"), _bpmn_error, optional=2),
    "jobError": Function(("errorMessage", "variables", "retries", "retryBackoff"), _job_error, optional=3),
    "ignoreError": Function(("variables",), _ignore_error, optional=1),
}


@dataclass(frozen=True)
class ConnectorTask:
    """One job of a connector task. Its methods give the variables to complete it with, or raise how it fails."""

    headers: Mapping[str, str]
    retries: int
    now: datetime

    def succeeded(self, response: Any) -> dict[str, Any]:
        variables = {name: response} if (name := self.headers.get("resultVariable", "").strip()) else {}
        variables |= self._evaluate("resultExpression", response, {})
        replacement = self._apply_error_expression(response)
        return variables if replacement is None else replacement

    def failed(self, error: ConnectorError) -> dict[str, Any]:
        details = {"code": error.code, "message": error.message, "variables": error.variables}
        response = {"error": {"type": "io.camunda.connector.api.error.ConnectorException", **details}}
        if (replacement := self._apply_error_expression(response)) is None:
            raise JobFailure(error.message, self.retries - 1, _seconds(self.headers.get("retryBackoff")), response)
        return replacement

    def _apply_error_expression(self, response: Any) -> dict[str, Any] | None:
        """Raises the error that the expression names. For `ignoreError`, gives the variables to complete with."""
        verdict = self._evaluate("errorExpression", response, {"job": {"retries": self.retries}})
        kind, message = verdict.get("errorType"), verdict.get("errorMessage") or ""
        variables: dict[str, Any] = verdict.get("variables") or {}
        if kind == "jobError":
            backoff = _seconds(verdict.get("retryBackoff"))
            raise JobFailure(message, verdict.get("retries") or 0, backoff, variables | {"error": message})
        if kind == "bpmnError" and verdict.get("errorCode"):
            raise BpmnError(verdict["errorCode"], message, variables)
        if verdict and kind not in ("bpmnError", "ignoreError"):
            raise Incident("the errorExpression must give bpmnError(), jobError(), ignoreError() or null")
        return variables if kind == "ignoreError" else None

    def _evaluate(self, header: str, response: Any, extra_variables: dict[str, Any]) -> dict[str, Any]:
        source = self.headers.get(header, "").strip().removeprefix("=")
        if not source:
            return {}
        fields = response if isinstance(response, dict) else {}
        variables = fields | {"response": response} | extra_variables
        try:
            value = to_json(parse(source).evaluate(variables, now=self.now, functions=_FUNCTIONS))
        except (FeelError, FeelSyntaxError) as error:
            raise Incident(f"the {header} cannot be evaluated: {error}") from None
        if not isinstance(value, dict | None):
            raise Incident(f"the {header} must give a context")
        return value or {}


def _seconds(duration: str | None) -> float:
    parsed = parse("duration(text)").evaluate({"text": duration or "PT0S"})
    if not isinstance(parsed, timedelta):
        raise Incident(f"the retryBackoff {duration!r} is not an ISO 8601 duration of days or less")
    return parsed.total_seconds()
