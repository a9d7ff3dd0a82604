"""Camunda 7's answers as the rows that Camunda 8 would give."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeAlias

from fastapi_zeebe._client import rows
from fastapi_zeebe._client.backends.camunda7.rest import tenant_of
from fastapi_zeebe._client.backends.camunda7.variables import PartlyReadable, read_variables

Item: TypeAlias = Mapping[str, Any]


def read_definition_row(item: Item) -> rows.ProcessDefinitionRow:
    fields = _fields(item, process_id="key", version="version", name="name", version_tag="versionTag")
    return rows.ProcessDefinitionRow(**fields, resource_name=item["resource"])


def read_instance(item: Item) -> rows.ProcessInstanceRow:
    fields = _fields(
        item,
        process_id="processDefinitionKey",
        version="processDefinitionVersion",
        process_definition_key="processDefinitionId",
        business_id="businessKey",
        parent_process_instance_key="superProcessInstanceId",
        root_process_instance_key="rootProcessInstanceId",
    )
    state = "ACTIVE" if item["state"] == "SUSPENDED" else item["state"].rpartition("_")[2]
    return rows.ProcessInstanceRow(**fields, **_dates(item, start_date="startTime", end_date="endTime"), state=state)


def read_element(item: Item) -> rows.ElementInstanceRow:
    return rows.ElementInstanceRow(
        **_element_fields(item, element_name="activityName", type="activityType"),
        **_dates(item, start_date="startTime", end_date="endTime"),
        state="TERMINATED" if item["canceled"] else "COMPLETED" if item["endTime"] else "ACTIVE",
    )


def read_variable(item: Item) -> rows.VariableRow:
    values = read_variables({item["name"]: item})
    return rows.VariableRow(
        **_fields(item, name="name", process_instance_key="processInstanceId", scope_key="activityInstanceId"),
        value=values.get(item["name"]),
        state="UNREADABLE" if isinstance(values, PartlyReadable) else None,
    )


def read_incident(item: Item, process_id: str) -> rows.IncidentRow:
    return rows.IncidentRow(
        **_element_fields(item, error_type="incidentType", error_message="incidentMessage", job_key="configuration")
        | {"process_id": process_id},
        **_dates(item, creation_time="incidentTimestamp"),
        state="ACTIVE",
    )


def read_user_task(item: Item, process_id: str, candidates: Mapping[str, Any]) -> rows.UserTaskRow:
    return rows.UserTaskRow(
        **_user_task_fields(item) | {"process_id": process_id, **candidates},
        **_dates(item, creation_date="created"),
        state="CREATED",
        external_form_reference=item.get("formKey"),
    )


def read_ended_user_task(item: Item) -> rows.UserTaskRow:
    return rows.UserTaskRow(
        **_user_task_fields(item),
        **_dates(item, creation_date="startTime", completion_date="endTime"),
        state="COMPLETED" if item["deleteReason"] == "completed" else "CANCELED",
    )


def read_job(item: Item) -> rows.JobRow:
    return rows.JobRow(
        **_element_fields(
            item,
            element_instance_key="activityInstanceId",
            type="topicName",
            worker="workerId",
            retries="retries",
            error_message="errorMessage",
        ),
        **_dates(item, deadline="lockExpirationTime", creation_time="createTime"),
        state="FAILED" if item["retries"] == 0 else "CREATED",
    )


def read_subscription(item: Item) -> rows.MessageSubscriptionRow:
    return rows.MessageSubscriptionRow(
        **_element_fields(item, message_name="eventName"),
        **_dates(item, last_updated_date="createdDate"),
        state="CREATED",
    )


def _user_task_fields(item: Item) -> dict[str, Any]:
    fields = _element_fields(
        item, element_id="taskDefinitionKey", name="name", assignee="assignee", priority="priority"
    )
    return fields | _dates(item, due_date="due", follow_up_date="followUp")


def _element_fields(item: Item, element_id: str = "activityId", **names: str) -> dict[str, Any]:
    return _fields(
        item,
        process_id="processDefinitionKey",
        process_definition_key="processDefinitionId",
        process_instance_key="processInstanceId",
        element_id=element_id,
        **names,
    )


def _fields(item: Item, **names: str) -> dict[str, Any]:
    """A row's fields, given the engine's name for each."""
    fields = {ours: item[theirs] for ours, theirs in names.items() if item.get(theirs) is not None}
    return fields | {"key": item["id"], "tenant_id": tenant_of(item), "raw": item}


def _dates(item: Item, **names: str) -> dict[str, Any]:
    dates = {}
    for ours, theirs in names.items():
        with suppress(ValueError):  # It is not set, or the server has a date format of its own.
            dates[ours] = datetime.fromisoformat(item.get(theirs) or "")
    return dates
