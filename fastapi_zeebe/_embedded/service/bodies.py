"""What each request may hold, by the REST API's names.

As at a real gateway, unknown fields and values of the wrong type are refused.
"""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from fastapi_zeebe._embedded.service.errors import InvalidRequest
from fastapi_zeebe._embedded.service.numbers import INT64


def parse_date(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError("a date and time needs a zone")
    return moment


def _date_or_empty(text: str) -> str:
    if text:
        parse_date(text)
    return text


def _distinct(tags: list[str]) -> list[str]:
    return list(dict.fromkeys(tags))


Long = Annotated[int, Field(ge=INT64.start, lt=INT64.stop)]
Int = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Text = Annotated[str, Field(pattern=r"\S")]
Key = Annotated[str, Field(pattern=r"^-?[0-9]{1,19}$")]
Date = Annotated[str, AfterValidator(_date_or_empty)]
BusinessId = Annotated[str, Field(min_length=1, max_length=256)]
Tag = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_:.-]{0,99}$")]
Variables = dict[str, Any] | None


class Body(BaseModel):
    """A request's body, or a part of one."""

    model_config = ConfigDict(strict=True, extra="forbid", alias_generator=to_camel, defer_build=True)

    since: ClassVar[dict[str, int]] = {}
    """The minor version of Camunda 8 that brought each of the newer fields."""

    def given(self) -> dict[str, Any]:
        """The fields that are not null, by their names on the wire."""
        return self.model_dump(by_alias=True, exclude_none=True)


class Operation(Body):
    operation_reference: Annotated[Long, Field(ge=1)] | None = None


class Activation(Body):
    since = {"tenantFilter": 9, "withLease": 10}
    type: Text
    timeout: Annotated[Long, Field(ge=1)]
    max_jobs_to_activate: Annotated[Int, Field(ge=1)]
    worker: str | None = None
    fetch_variable: list[str] | None = None
    request_timeout: Long | None = None
    tenant_ids: list[str] | None = None
    tenant_filter: Literal["PROVIDED", "ASSIGNED"] | None = None
    with_lease: bool | None = None


class TaskChanges(Body):
    due_date: Date | None = None
    follow_up_date: Date | None = None
    candidate_users: list[str] | None = None
    candidate_groups: list[str] | None = None
    priority: Annotated[int, Field(ge=0, le=100)] | None = None


class Corrections(TaskChanges):
    assignee: str | None = None


class UserTaskResult(Body):
    type: Literal["userTask"]
    denied: bool | None = None
    denied_reason: str | None = None
    corrections: Corrections | None = None


class ElementActivation(Body):
    element_id: Text
    variables: Variables = None


class AdHocResult(Body):
    type: Literal["adHocSubProcess"]
    activate_elements: list[ElementActivation] | None = None
    is_completion_condition_fulfilled: bool | None = None
    is_cancel_remaining_instances: bool | None = None


class JobCommand(Body):
    since = {"jobLeaseToken": 10}
    job_lease_token: str | None = None


class Completion(JobCommand):
    since = JobCommand.since | {"businessId": 10}
    variables: Variables = None
    result: Annotated[UserTaskResult | AdHocResult, Field(discriminator="type")] | None = None
    business_id: BusinessId | None = None


class Failure(JobCommand):
    retries: Int | None = None
    error_message: str | None = None
    retry_back_off: Long | None = None
    variables: Variables = None


class ThrownError(JobCommand):
    error_code: Text
    error_message: str | None = None
    variables: Variables = None


class JobChanges(Body):
    retries: Int | None = None
    timeout: Long | None = None
    priority: Int | None = None


class JobUpdate(JobCommand, Operation):
    changeset: JobChanges


class StartInstruction(Body):
    element_id: Text


class TerminateInstruction(Body):
    type: Literal["TERMINATE_PROCESS_INSTANCE"] | None = None
    after_element_id: Text


class Creation(Operation):
    since = {"businessId": 9}
    process_definition_id: str | None = None
    process_definition_key: Key | None = None
    process_definition_version: Int | None = None
    variables: Variables = None
    tenant_id: str | None = None
    start_instructions: list[StartInstruction] | None = None
    runtime_instructions: list[TerminateInstruction] | None = None
    await_completion: bool | None = None
    fetch_variables: list[str] | None = None
    request_timeout: Long | None = None
    tags: Annotated[list[Tag], Field(max_length=10), AfterValidator(_distinct)] | None = None
    business_id: BusinessId | None = None


class MappingInstruction(Body):
    source_element_id: Text
    target_element_id: Text


class Migration(Operation):
    target_process_definition_key: Key
    mapping_instructions: Annotated[list[MappingInstruction], Field(min_length=1)]


class VariableInstruction(Body):
    variables: Annotated[dict[str, Any], Field(min_length=1)]
    scope_id: str | None = None


class ActivateInstruction(Body):
    element_id: Text
    variable_instructions: list[VariableInstruction] | None = None
    ancestor_element_instance_key: Key | None = None


class TerminateElementInstruction(Body):
    element_instance_key: Key | None = None
    element_id: Text | None = None


class Modification(Operation):
    since = {"moveInstructions": 9}
    activate_instructions: list[ActivateInstruction] | None = None
    terminate_instructions: list[TerminateElementInstruction] | None = None
    move_instructions: list[Any] | None = None


class Correlation(Body):
    since = {"businessId": 10}
    name: Text
    correlation_key: str | None = None
    variables: Variables = None
    tenant_id: str | None = None
    business_id: BusinessId | None = None


class Publication(Correlation):
    time_to_live: Long | None = None
    message_id: str | None = None


class Broadcast(Body):
    signal_name: Text
    variables: Variables = None
    tenant_id: str | None = None


class ConditionEvaluation(Body):
    variables: dict[str, Any]
    process_definition_key: Key | None = None
    tenant_id: str | None = None


class ClusterVariableUpdate(Body):
    since = {"metadata": 10, "kind": 10}
    value: dict[str, Any] | list[Any] | str | bool | int | float
    metadata: Annotated[dict[str, str | int | float], Field(max_length=100)] | None = None


class ClusterVariableCreation(ClusterVariableUpdate):
    name: Annotated[str, Field(pattern=r"^[a-zA-Z0-9_~@.+-]{1,256}$")]
    kind: Literal["JSON"] | None = None
    """The embedded engine has no secrets, so it refuses `SECRET_REFERENCE`."""


class Deletion(Operation):
    since = {"deleteHistory": 9}
    delete_history: bool | None = None


class TaskCompletion(Body):
    variables: Variables = None
    action: str | None = None


class TaskAssignment(Body):
    assignee: Text
    allow_override: bool | None = None
    action: str | None = None


class TaskUpdate(Body):
    changeset: TaskChanges | None = None
    action: str | None = None


class VariableUpdate(Operation):
    variables: Annotated[dict[str, Any], Field(min_length=1)]
    local: bool | None = None


class AdHocActivation(Body):
    elements: list[ElementActivation]
    cancel_remaining_instances: bool | None = None


class DecisionEvaluation(Body):
    decision_definition_id: str | None = None
    decision_definition_key: Key | None = None
    variables: Variables = None
    tenant_id: str | None = None


class ClockPin(Body):
    timestamp: Long


class Sort(Body):
    field: str
    order: Literal["ASC", "DESC", "asc", "desc"] | None = None


class Page(Body):
    limit: Annotated[int, Field(ge=0, le=10_000)] | None = None
    offset: Annotated[Int, Field(ge=0)] | None = Field(None, alias="from")
    after: str | None = None
    before: str | None = None


class Query(Body):
    filter: dict[str, Any] | None = None
    sort: list[Sort] | None = None
    page: Page | None = None


class DocumentMetadata(Body):
    content_type: Annotated[str, Field(pattern=r"^[ -~]*$")] | None = None
    file_name: str | None = None
    expires_at: Date | None = None
    size: Long | None = None
    process_definition_id: str | None = None
    process_instance_key: Key | None = None
    custom_properties: dict[str, Any] | None = None


def key_or_id(name: str, resource_id: str | None, key: str | None) -> int | str:
    """Whichever of the two a body gives. Raises `InvalidRequest` for both or neither."""
    if resource_id and key:
        raise InvalidRequest(f"Only one of [{name}Id, {name}Key] is allowed.")
    if key:
        return int(key)
    if not resource_id:
        raise InvalidRequest(f"At least one of [{name}Id, {name}Key] is required.")
    return resource_id
