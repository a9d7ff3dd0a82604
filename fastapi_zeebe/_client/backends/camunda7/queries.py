"""A search, from Camunda 8's filter names to Camunda 7's. The engine ignores an unknown filter, so we refuse those."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastapi_zeebe._client.backends.camunda7.errors import no_counterpart
from fastapi_zeebe._client.backends.camunda7.rest import for_tenant
from fastapi_zeebe._client.backends.camunda7.variables import read_variables, write_variables
from fastapi_zeebe._client.commands import Query, SearchKind

_COMPARED_BY_ENGINE = ("String", "Integer", "Long", "Boolean")


class EngineQuery(NamedTuple):
    """A search as the engine takes it. `checks` are the fields that the client must compare on each row."""

    path: str
    params: dict[str, Any]
    body: dict[str, Any] | None
    checks: dict[str, Any]


@dataclass(frozen=True)
class _Search:
    """How one kind of row is searched.

    Attributes:
        filters: The engine's name for each of ours.
        states: The query that narrows the search to each state.
        sorts: The engine's name for each sort field. Where `key` is one, the search takes several fields.
        checked: The filters that the engine lacks, which the client compares.
    """

    path: str
    filters: Mapping[str, str]
    states: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    sorts: Mapping[str, str] = field(default_factory=dict)
    always: Mapping[str, Any] = field(default_factory=dict)
    checked: tuple[str, ...] = ()


_IN_INSTANCE = {"process_instance_key": "processInstanceId"}
_AT_ELEMENT = _IN_INSTANCE | {"element_id": "activityId"}
_OF_DEFINITION = {"process_definition_key": "processDefinitionId"}


def _process(name: str) -> dict[str, str]:
    return {"process_id": name, "process_definition_id": name}


_SEARCHES: dict[SearchKind, _Search] = {
    "process-instances": _Search(
        "/history/process-instance",
        _IN_INSTANCE
        | _OF_DEFINITION
        | _process("processDefinitionKey")
        | {"business_id": "processInstanceBusinessKey", "parent_process_instance_key": "superProcessInstanceId"},
        {"ACTIVE": {"unfinished": True}, "COMPLETED": {"completed": True}, "TERMINATED": {"finished": True}},
        checked=("has_incident",),
        sorts={
            "key": "instanceId",
            "start_date": "startTime",
            "end_date": "endTime",
            "business_id": "businessKey",
            "process_id": "definitionKey",
            "version": "definitionVersion",
        },
    ),
    "process-definitions": _Search(
        "/process-definition",
        _OF_DEFINITION
        | _process("key")
        | {"version": "version", "version_tag": "versionTag", "name": "name", "resource_name": "resourceName"}
        | {"is_latest_version": "latestVersion"},
        sorts={"process_id": "key", "version": "version", "name": "name", "version_tag": "versionTag"},
    ),
    "element-instances": _Search(
        "/history/activity-instance",
        _AT_ELEMENT | _OF_DEFINITION | {"element_instance_key": "activityInstanceId"},
        {"ACTIVE": {"unfinished": True}, "COMPLETED": {"finished": True}, "TERMINATED": {"canceled": True}},
        sorts={
            "key": "activityInstanceId",
            "start_date": "startTime",
            "end_date": "endTime",
            "element_id": "activityId",
        },
    ),
    "variables": _Search(
        "/history/variable-instance",
        _IN_INSTANCE | {"name": "variableName", "scope_key": "activityInstanceIdIn"},
        always={"deserializeValues": "false"},
        checked=("value",),
        sorts={"name": "variableName", "process_instance_key": "instanceId"},
    ),
    "incidents": _Search(
        "/incident",
        _AT_ELEMENT
        | _OF_DEFINITION
        | _process("processDefinitionKeyIn")
        | {"incident_key": "incidentId", "job_key": "configuration"},
        {"ACTIVE": {}},
        sorts={"creation_time": "incidentTimestamp", "element_id": "activityId", "error_type": "incidentType"},
    ),
    "user-tasks": _Search(
        "/task",
        _IN_INSTANCE
        | _OF_DEFINITION
        | _process("processDefinitionKey")
        | {"user_task_key": "taskId", "element_id": "taskDefinitionKey", "name": "name", "assignee": "assignee"}
        | {"candidate_group": "candidateGroup", "candidate_user": "candidateUser"},
        {"CREATED": {}},
        sorts={
            "key": "id",
            "creation_date": "created",
            "due_date": "dueDate",
            "follow_up_date": "followUpDate",
            "priority": "priority",
            "name": "name",
        },
    ),
    "jobs": _Search(
        "/external-task",
        _AT_ELEMENT | _OF_DEFINITION | {"job_key": "externalTaskId", "type": "topicName", "worker": "workerId"},
        {"CREATED": {"withRetriesLeft": True}, "FAILED": {"noRetriesLeft": True}},
        sorts={"key": "id", "deadline": "lockExpirationTime", "process_instance_key": "processInstanceId"},
    ),
    "message-subscriptions": _Search(
        "/event-subscription",
        _AT_ELEMENT | {"message_name": "eventName"},
        always={"eventType": "message"},
        sorts={"last_updated_date": "created"},
    ),
}


def translate(query: Query) -> EngineQuery:
    search = _SEARCHES[query.kind]
    wanted = {name: value for name, value in query.filters.items() if value is not None}
    params = _parameters(query.kind, search, wanted)
    # Not every search can ask for rows without a tenant.
    checks = {name: wanted[name] for name in wanted.keys() & {"state", "tenant_id", *search.checked}}
    only_in_body: dict[str, Any] = {}
    if "value" in wanted:
        typed = write_variables({"": wanted["value"]})
        checks["value"] = read_variables(typed)[""]
        if "name" in wanted and typed[""]["type"] in _COMPARED_BY_ENGINE:
            only_in_body["variableValue"] = wanted["value"]
    if sorting := _sorting(query, search):
        if "key" in search.sorts:  # The key breaks ties, so that rows keep their order from page to page.
            only_in_body["sorting"] = [*sorting, {"sortBy": search.sorts["key"], "sortOrder": "asc"}]
        else:
            params |= sorting[0]
    if not only_in_body:
        return EngineQuery(search.path, params | dict(search.always), None, checks)
    body = {name: [value] if name.endswith("In") else value for name, value in params.items()}
    return EngineQuery(search.path, dict(search.always), body | only_in_body, checks)


def _sorting(query: Query, search: _Search) -> list[dict[str, str]]:
    for name, _ in query.sort:
        if name not in search.sorts:
            raise no_counterpart(f"sorting {query.kind} by {name!r}: it sorts them by {', '.join(search.sorts)}")
    if len(query.sort) > 1 and "key" not in search.sorts:
        raise no_counterpart(f"sorting {query.kind} by more than one field")
    return [{"sortBy": search.sorts[name], "sortOrder": "desc" if down else "asc"} for name, down in query.sort]


def _parameters(kind: SearchKind, search: _Search, wanted: Mapping[str, Any]) -> dict[str, Any]:
    query: dict[str, Any] = {}
    for name, value in wanted.items():
        is_operator = isinstance(value, dict) and any(key.startswith("$") for key in value)
        if is_operator or (isinstance(value, dict | list) and name != "value"):
            raise no_counterpart(f"operators in a search: give {name} one value")
        if name == "tenant_id":
            query |= for_tenant(value, "tenantIdIn")
        elif name == "state" and search.states:
            if value not in search.states:
                raise no_counterpart(f"that state in a search of {kind}, which takes {', '.join(search.states)}")
            query |= search.states[value]
        elif name in search.filters:
            query[search.filters[name]] = value
        elif name not in search.checked:
            known = sorted([*search.filters, *search.checked, "tenant_id", *(["state"] if search.states else [])])
            raise no_counterpart(f"the filter {name!r} in a search of {kind}, which takes {', '.join(known)}")
    if wanted.keys() & {"candidate_group", "candidate_user"}:
        query["includeAssignedTasks"] = True
    if wanted.get("has_incident"):
        query |= {"withIncidents": True, "incidentStatus": "open"}
    return query
