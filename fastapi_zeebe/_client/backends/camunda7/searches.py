"""Searches by Camunda 8's filter names. The engine ignores a filter that it does not know, so we refuse those."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from fastapi_zeebe._client.backends.camunda7.errors import expected, no_counterpart
from fastapi_zeebe._client.backends.camunda7.history import with_bytes
from fastapi_zeebe._client.backends.camunda7.rest import Rest, for_tenant, tenant_of
from fastapi_zeebe._client.backends.camunda7.variables import PartlyReadable, read_variables, write_variables
from fastapi_zeebe._client.commands import Page, SearchKind
from fastapi_zeebe._model.results import Found, FoundVariable, ProcessDefinition, ProcessInstance

_Row: TypeAlias = Mapping[str, Any]

_COMPARED_BY_ENGINE = ("String", "Integer", "Long", "Boolean")


@dataclass(frozen=True)
class _Search:
    """`filters` gives the engine's name for each of ours, and `states` the query that narrows to each state."""

    path: str
    read: Callable[[_Row], Any]
    filters: Mapping[str, str]
    states: Mapping[str, _Row] = field(default_factory=dict)
    always: _Row = field(default_factory=dict)
    # Compared here, with the attribute of that name.
    checked: tuple[str, ...] = ()


@dataclass(slots=True)
class _Cursor:
    offset: int = 0
    seen: set[str] = field(default_factory=set)


def read_definition(row: _Row) -> ProcessDefinition:
    return ProcessDefinition(
        key=row["id"],
        process_id=row["key"],
        version=row["version"],
        resource_name=row["resource"],
        tenant_id=tenant_of(row),
        raw=row,
    )


def _read_instance(row: _Row) -> ProcessInstance:
    return ProcessInstance(
        key=row["id"],
        process_id=row["processDefinitionKey"],
        version=row["processDefinitionVersion"] or 0,  # Its deployment may have been deleted.
        process_definition_key=row["processDefinitionId"],
        tenant_id=tenant_of(row),
        business_id=row["businessKey"],
        state={"SUSPENDED": "ACTIVE"}.get(row["state"], row["state"].rpartition("_")[2]),
        raw=row,
    )


def _read_variable(row: _Row) -> FoundVariable:
    values = read_variables({row["name"]: row})
    return FoundVariable(
        key=row["id"],
        name=row["name"],
        value=values.get(row["name"]),
        state="UNREADABLE" if isinstance(values, PartlyReadable) else None,
        process_instance_key=row["processInstanceId"],
        raw=row,
    )


def _found(state: Callable[[_Row], str], element: str = "activityId", **aliases: str) -> Callable[[_Row], Found]:
    """`aliases` add Camunda 8's names for the fields that apps read most."""
    return lambda row: Found(
        key=row["id"],
        process_instance_key=row["processInstanceId"],
        element_id=row[element],
        state=state(row),
        raw={**row, **{alias: row[name] for alias, name in aliases.items()}},
    )


def _element_state(row: _Row) -> str:
    return "TERMINATED" if row["canceled"] else "COMPLETED" if row["endTime"] else "ACTIVE"


_IN_INSTANCE = {"process_instance_key": "processInstanceId"}
_AT_ELEMENT = _IN_INSTANCE | {"element_id": "activityId"}
_OF_DEFINITION = {"process_definition_key": "processDefinitionId"}


def _process(name: str) -> dict[str, str]:
    return {"process_id": name, "process_definition_id": name}


_SEARCHES: dict[SearchKind, _Search] = {
    "process-instances": _Search(
        "/history/process-instance",
        _read_instance,
        _IN_INSTANCE
        | _OF_DEFINITION
        | _process("processDefinitionKey")
        | {"business_id": "processInstanceBusinessKey", "parent_process_instance_key": "superProcessInstanceId"},
        {"ACTIVE": {"unfinished": True}, "COMPLETED": {"completed": True}, "TERMINATED": {"finished": True}},
        checked=("has_incident",),
    ),
    "process-definitions": _Search(
        "/process-definition",
        read_definition,
        _OF_DEFINITION
        | _process("key")
        | {"version": "version", "version_tag": "versionTag", "name": "name", "resource_name": "resourceName"}
        | {"is_latest_version": "latestVersion"},
    ),
    "element-instances": _Search(
        "/history/activity-instance",
        _found(_element_state, elementName="activityName"),
        _AT_ELEMENT | _OF_DEFINITION | {"element_instance_key": "activityInstanceId"},
        {"ACTIVE": {"unfinished": True}, "COMPLETED": {"finished": True}, "TERMINATED": {"canceled": True}},
    ),
    "variables": _Search(
        "/history/variable-instance",
        _read_variable,
        _IN_INSTANCE | {"name": "variableName", "scope_key": "activityInstanceIdIn"},
        always={"deserializeValues": "false"},
        checked=("value",),
    ),
    "incidents": _Search(
        "/incident",
        _found(lambda _: "ACTIVE", errorMessage="incidentMessage", errorType="incidentType", jobKey="configuration"),
        _AT_ELEMENT
        | _OF_DEFINITION
        | _process("processDefinitionKeyIn")
        | {"incident_key": "incidentId", "job_key": "configuration"},
        {"ACTIVE": {}},
    ),
    "user-tasks": _Search(
        "/task",
        _found(lambda _: "CREATED", "taskDefinitionKey", dueDate="due", followUpDate="followUp"),
        _IN_INSTANCE
        | _OF_DEFINITION
        | _process("processDefinitionKey")
        | {"user_task_key": "taskId", "element_id": "taskDefinitionKey", "name": "name", "assignee": "assignee"}
        | {"candidate_group": "candidateGroup", "candidate_user": "candidateUser"},
        {"CREATED": {}},
    ),
    "jobs": _Search(
        "/external-task",
        _found(lambda row: "FAILED" if row["retries"] == 0 else "CREATED", type="topicName", worker="workerId"),
        _AT_ELEMENT | _OF_DEFINITION | {"job_key": "externalTaskId", "type": "topicName", "worker": "workerId"},
        {"CREATED": {"withRetriesLeft": True}, "FAILED": {"noRetriesLeft": True}},
    ),
    "message-subscriptions": _Search(
        "/event-subscription",
        _found(lambda _: "CREATED", messageName="eventName"),
        _AT_ELEMENT | {"message_name": "eventName"},
        always={"eventType": "message"},
    ),
}


async def search(
    rest: Rest, kind: SearchKind, filters: Mapping[str, Any], tenant: str, size: int, cursor: _Cursor | None
) -> Page:
    how, cursor = _SEARCHES[kind], cursor or _Cursor()
    wanted = {name: value for name, value in {"tenant_id": tenant, **filters}.items() if value is not None}
    query, body, offset = _query(kind, how, wanted), None, cursor.offset
    if "name" in wanted and write_variables({"": wanted.get("value")})[""]["type"] in _COMPARED_BY_ENGINE:
        body = {name: [each] if name.endswith("In") else each for name, each in query.items() if name not in how.always}
        query, body["variableValue"] = dict(how.always), wanted["value"]
    with expected():
        # The engine pages by position, and rows move up when the caller resolves or cancels those that it has seen.
        while True:
            rows = await rest.read(how.path, query | {"firstResult": offset, "maxResults": size + 1}, body)
            if offset == 0 or (rows and rows[0]["id"] in cursor.seen):
                break
            offset = max(offset - size, 0)
        new = [row for row in rows if row["id"] not in cursor.seen]
        if kind == "variables":
            await with_bytes(rest, new)
        # Not every search can ask for rows without a tenant.
        items = [how.read(row) for row in new if wanted.get("tenant_id") in (None, tenant_of(row))]
        if kind == "process-instances":
            items = await _with_incidents(rest, items)
    if "value" in wanted:
        wanted["value"] = read_variables(write_variables({"": wanted["value"]}))[""]
    for name in wanted.keys() & {"state", *how.checked}:
        items = [item for item in items if getattr(item, name) == wanted[name]]
    cursor.offset = offset + size
    cursor.seen.update(row["id"] for row in new)
    return Page(items, cursor if len(rows) > size else None)


def _query(kind: SearchKind, how: _Search, wanted: Mapping[str, Any]) -> dict[str, Any]:
    query = dict(how.always)
    for name, value in wanted.items():
        is_operator = isinstance(value, dict) and any(key.startswith("$") for key in value)
        if is_operator or (isinstance(value, dict | list) and name != "value"):
            raise no_counterpart(f"operators in a search: give {name} one value")
        if name == "tenant_id":
            query |= for_tenant(value, "tenantIdIn")
        elif name == "state" and how.states:
            if value not in how.states:
                raise no_counterpart(f"that state in a search of {kind}, which takes {', '.join(how.states)}")
            query |= how.states[value]
        elif name in how.filters:
            query[how.filters[name]] = value
        elif name not in how.checked:
            known = sorted([*how.filters, *how.checked, "tenant_id", *(["state"] if how.states else [])])
            raise no_counterpart(f"the filter {name!r} in a search of {kind}, which takes {', '.join(known)}")
    if wanted.keys() & {"candidate_group", "candidate_user"}:
        query["includeAssignedTasks"] = True
    if wanted.get("has_incident"):
        query |= {"withIncidents": True, "incidentStatus": "open"}
    return query


async def _with_incidents(rest: Rest, instances: list[ProcessInstance]) -> list[ProcessInstance]:
    if not (active := [each.key for each in instances if each.state == "ACTIVE"]):
        return instances
    rows = await rest.read("/process-instance", body={"processInstanceIds": active, "withIncident": True})
    stuck = {row["id"] for row in rows}
    return [replace(each, has_incident=each.key in stuck) for each in instances]
