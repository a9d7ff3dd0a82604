"""Camunda 8 (Zeebe) job workers inside a FastAPI service."""

from fastapi_zeebe._app.extension import Zeebe, get_client, get_zeebe
from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._handlers.agents.definitions import ToolDefinition
from fastapi_zeebe._handlers.agents.tools import AdHocTools, ToolCall, ToolResult
from fastapi_zeebe._handlers.markers import TaskHeader, Variable, Variables
from fastapi_zeebe._handlers.router import JobRouter
from fastapi_zeebe._model.errors import (
    ConfigurationError,
    Conflict,
    EngineRejected,
    EngineUnavailable,
    InvalidVariables,
    NotFound,
    OutcomeUnknown,
    Unauthorized,
    ZeebeError,
)
from fastapi_zeebe._model.handles import DecisionHandle, MessageHandle, ProcessHandle
from fastapi_zeebe._model.health import Health
from fastapi_zeebe._model.job import Job, current_job
from fastapi_zeebe._model.listeners import AdHocResult, UserTask, UserTaskResult
from fastapi_zeebe._model.options import Backoff, CircuitBreaker, RateLimit
from fastapi_zeebe._model.outcomes import BpmnError, Defer, Incident, Retry, Snooze
from fastapi_zeebe._model.results import ProcessInstance
from fastapi_zeebe._settings.settings import ZeebeSettings

__all__ = [
    "AdHocResult",
    "AdHocTools",
    "Backoff",
    "BpmnError",
    "CircuitBreaker",
    "ConfigurationError",
    "Conflict",
    "DecisionHandle",
    "Defer",
    "EngineRejected",
    "EngineUnavailable",
    "Health",
    "Incident",
    "InvalidVariables",
    "Job",
    "JobRouter",
    "MessageHandle",
    "NotFound",
    "OutcomeUnknown",
    "ProcessHandle",
    "ProcessInstance",
    "RateLimit",
    "Retry",
    "Snooze",
    "TaskHeader",
    "ToolCall",
    "ToolDefinition",
    "ToolResult",
    "Unauthorized",
    "UserTask",
    "UserTaskResult",
    "Variable",
    "Variables",
    "Zeebe",
    "ZeebeClient",
    "ZeebeError",
    "ZeebeSettings",
    "current_job",
    "get_client",
    "get_zeebe",
]
