"""Camunda 8 (Zeebe) job workers inside a FastAPI service."""

from fastapi_zeebe._app.extension import Switched, Zeebe, get_client, get_zeebe
from fastapi_zeebe._client.api.documents import Download
from fastapi_zeebe._client.api.searches import Search
from fastapi_zeebe._client.blocking import BlockingClient, BlockingSearch
from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._client.document import Document
from fastapi_zeebe._client.results import Deployment, Form, Message, ProcessDefinition, Topology
from fastapi_zeebe._client.rows import (
    ElementInstanceRow,
    IncidentRow,
    JobRow,
    MessageSubscriptionRow,
    Page,
    ProcessDefinitionRow,
    ProcessInstanceRow,
    ProcessStatus,
    UserTaskRow,
    VariableRow,
)
from fastapi_zeebe._handlers.agents.definitions import ToolDefinition
from fastapi_zeebe._handlers.agents.tools import AdHocTools, ToolCall, ToolResult
from fastapi_zeebe._handlers.markers import TaskHeader, Variable, Variables
from fastapi_zeebe._handlers.router import JobRouter
from fastapi_zeebe._model.backend import Suspended
from fastapi_zeebe._model.errors import (
    Backpressure,
    ConfigurationError,
    Conflict,
    EngineRejected,
    EngineUnavailable,
    InvalidCursor,
    InvalidVariables,
    NoCounterpart,
    NotFound,
    OutcomeUnknown,
    TlsRefused,
    Unauthorized,
    VariableNotFetched,
    ZeebeError,
)
from fastapi_zeebe._model.handles import DecisionHandle, MessageHandle, ProcessHandle
from fastapi_zeebe._model.health import Health
from fastapi_zeebe._model.job import Job, JobVariables, current_job
from fastapi_zeebe._model.listeners import AdHocResult, UserTask, UserTaskResult
from fastapi_zeebe._model.options import Backoff, CircuitBreaker, RateLimit
from fastapi_zeebe._model.outcomes import BpmnError, Defer, Incident, Retry, Snooze
from fastapi_zeebe._model.results import Decision, ProcessInstance
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._worker.activity import LastFailure, RecentRuns
from fastapi_zeebe._worker.job_type import JobTypeState

__all__ = [
    "AdHocResult",
    "AdHocTools",
    "Backoff",
    "Backpressure",
    "BlockingClient",
    "BlockingSearch",
    "BpmnError",
    "CircuitBreaker",
    "ConfigurationError",
    "Conflict",
    "Decision",
    "DecisionHandle",
    "Defer",
    "Deployment",
    "Document",
    "Download",
    "ElementInstanceRow",
    "EngineRejected",
    "EngineUnavailable",
    "Form",
    "Health",
    "Incident",
    "IncidentRow",
    "InvalidCursor",
    "InvalidVariables",
    "Job",
    "JobRouter",
    "JobRow",
    "JobTypeState",
    "JobVariables",
    "LastFailure",
    "Message",
    "MessageHandle",
    "MessageSubscriptionRow",
    "NoCounterpart",
    "NotFound",
    "OutcomeUnknown",
    "Page",
    "ProcessDefinition",
    "ProcessDefinitionRow",
    "ProcessHandle",
    "ProcessInstance",
    "ProcessInstanceRow",
    "ProcessStatus",
    "RateLimit",
    "RecentRuns",
    "Retry",
    "Search",
    "Snooze",
    "Suspended",
    "Switched",
    "TaskHeader",
    "TlsRefused",
    "ToolCall",
    "ToolDefinition",
    "ToolResult",
    "Topology",
    "Unauthorized",
    "UserTask",
    "UserTaskResult",
    "UserTaskRow",
    "Variable",
    "VariableNotFetched",
    "VariableRow",
    "Variables",
    "Zeebe",
    "ZeebeClient",
    "ZeebeError",
    "ZeebeSettings",
    "current_job",
    "get_client",
    "get_zeebe",
]
