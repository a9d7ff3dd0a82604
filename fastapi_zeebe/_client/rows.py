"""What searches and reads by key return: pydantic models that a route can return as they are."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Generic

from pydantic import BaseModel, ConfigDict, Field, SkipValidation
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeVar

from fastapi_zeebe._model.job import DEFAULT_TENANT

_Row = TypeVar("_Row")
_Variables = TypeVar("_Variables", default=dict[str, Any])

# A model is built when it is first used, so that an app that never searches does not pay for it at start-up.
_CONFIG = ConfigDict(frozen=True, defer_build=True)


class Row(BaseModel):
    """The base class of every row. A field that the engine or its version does not have keeps its default.

    Attributes:
        raw: The engine's own answer. It is not serialised.
    """

    model_config = _CONFIG

    key: str
    tenant_id: str = DEFAULT_TENANT
    raw: Annotated[Mapping[str, Any], SkipValidation, SkipJsonSchema()] = Field(
        default_factory=dict, exclude=True, repr=False
    )


class ProcessDefinitionRow(Row):
    """One deployed version of a process."""

    process_id: str
    version: int
    name: str | None = None
    version_tag: str | None = None
    resource_name: str = ""
    has_start_form: bool = False


class ProcessInstanceRow(Row):
    """A process instance. Its `state` is `ACTIVE`, `COMPLETED` or `TERMINATED`, or from Camunda 8.10 `SUSPENDED`."""

    process_id: str = ""
    version: int = 0
    process_definition_key: str = ""
    business_id: str | None = None
    state: str = ""
    has_incident: bool = False
    start_date: datetime | None = None
    end_date: datetime | None = None
    parent_process_instance_key: str | None = None
    root_process_instance_key: str | None = None
    tags: list[str] = Field(default_factory=list)


class _ElementRow(Row):
    process_id: str = ""
    process_definition_key: str = ""
    process_instance_key: str = ""
    element_id: str = ""
    state: str = ""


class ElementInstanceRow(_ElementRow):
    """One visit of an instance to an element of its model. Its `state` is `ACTIVE`, `COMPLETED` or `TERMINATED`."""

    element_name: str | None = None
    type: str = ""
    has_incident: bool = False
    incident_key: str | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None


class IncidentRow(_ElementRow):
    """An incident: an element is stuck until someone resolves it. An open one has the `state` `ACTIVE`."""

    element_instance_key: str | None = None
    error_type: str = ""
    error_message: str = ""
    job_key: str | None = None
    creation_time: datetime | None = None


class UserTaskRow(_ElementRow):
    """A user task. An open one has the `state` `CREATED`."""

    element_instance_key: str | None = None
    name: str | None = None
    business_id: str | None = None
    assignee: str | None = None
    candidate_users: list[str] = Field(default_factory=list)
    candidate_groups: list[str] = Field(default_factory=list)
    priority: int = 50
    creation_date: datetime | None = None
    completion_date: datetime | None = None
    due_date: datetime | None = None
    follow_up_date: datetime | None = None
    form_key: str | None = None
    external_form_reference: str | None = None
    custom_headers: dict[str, str] = Field(default_factory=dict)


class JobRow(_ElementRow):
    """A job, as the search knows it. `retries` is `None` for a Camunda 7 task that has never failed."""

    element_instance_key: str | None = None
    type: str = ""
    kind: str = "BPMN_ELEMENT"
    retries: int | None = None
    worker: str | None = None
    error_code: str | None = None
    error_message: str | None = None
    custom_headers: dict[str, str] = Field(default_factory=dict)
    deadline: datetime | None = None
    creation_time: datetime | None = None
    end_time: datetime | None = None


class MessageSubscriptionRow(_ElementRow):
    """An element's wait for a message."""

    element_instance_key: str | None = None
    message_name: str = ""
    correlation_key: str | None = None
    last_updated_date: datetime | None = None


class VariableRow(Row):
    """A variable of one scope, with its whole value.

    Attributes:
        scope_key: The key of the process instance, or of the element instance that the variable is local to.
        state: `UNREADABLE` for a Camunda 7 variable that has no JSON form, whose `value` is then `None`.
    """

    name: str
    value: Any = Field(default=None, repr=False)
    process_instance_key: str = ""
    scope_key: str = ""
    state: str | None = None


class Page(BaseModel, Generic[_Row]):
    """One page of a search.

    Attributes:
        next: The cursor to pass as `after` for the next page, or `None` on the last. It is safe in a URL.
        total: How many rows match, on all pages. A cluster may stop counting at 10,000.
    """

    model_config = _CONFIG

    items: list[_Row]
    next: str | None
    total: int


class ProcessStatus(ProcessInstanceRow, Generic[_Variables]):
    """Where a process instance stands, from `get_process`.

    Attributes:
        waiting_at: The ids of its active tasks, events, gateways and call activities.
        incidents: Its open incidents, and those of the processes that it has called.
        variables: Its own variables, without those that are local to an element.
    """

    waiting_at: list[str]
    incidents: list[IncidentRow]
    variables: _Variables = Field(repr=False)
