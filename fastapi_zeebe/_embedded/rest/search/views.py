"""The views of the engine's records that can be searched or read by key."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from fastapi_zeebe._embedded.bpmn import EventKind, Kind
from fastapi_zeebe._embedded.engine.clock import to_milliseconds
from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.engine.jobs import JOB_KINDS
from fastapi_zeebe._embedded.engine.records import Definition, Instance, Job, JobState, Subscription, Token
from fastapi_zeebe._embedded.rest.search.columns import (
    Column,
    View,
    boolean,
    date,
    enum,
    integer,
    json_text,
    json_value,
    key,
    optional,
    text,
)
from fastapi_zeebe._embedded.service.bodies import parse_date

PREVIEW_LENGTH = 8191
"""A search cuts a variable's value to this many characters, unless it asks for whole values."""


def with_previews(page: dict[str, Any], truncate_values: str | None) -> dict[str, Any]:
    """A page of variables with long values cut, unless the query parameter `truncateValues` is false."""
    for item in page["items"]:
        item["isTruncated"] = truncate_values != "false" and len(item["value"]) > PREVIEW_LENGTH
        if item["isTruncated"]:
            item["value"] = item["value"][:PREVIEW_LENGTH]
    return page


_SCOPE_STATES = "ACTIVE COMPLETED TERMINATED"
_TASK_STATES = "CREATING CREATED ASSIGNING UPDATING COMPLETING COMPLETED CANCELING CANCELED FAILED"
_JOB_STATES = (
    "CREATED COMPLETED FAILED ERROR_THROWN CANCELED TIMED_OUT MIGRATED RETRIES_UPDATED TIMEOUT_UPDATED PRIORITY_UPDATED"
)
_LISTENER_EVENTS = "UNSPECIFIED BEFORE_ALL START END CANCEL CREATING ASSIGNING UPDATING COMPLETING CANCELING"
_ERROR_TYPES = """
    AD_HOC_SUB_PROCESS_NO_RETRIES CALLED_DECISION_ERROR CALLED_ELEMENT_ERROR CONDITION_ERROR DECISION_EVALUATION_ERROR
    EXECUTION_LISTENER_NO_RETRIES EXTRACT_VALUE_ERROR FORM_NOT_FOUND IO_MAPPING_ERROR JOB_NO_RETRIES UNKNOWN UNSPECIFIED
    MESSAGE_SIZE_EXCEEDED RESOURCE_NOT_FOUND SECRET_RESOLUTION_ERROR TASK_LISTENER_NO_RETRIES UNHANDLED_ERROR_EVENT
"""


def _nothing(_: Any) -> None:
    return None


def _instance_columns(instance: str) -> dict[str, Column]:
    """The columns that name a record's process instance. `instance` is the path to it, with its last dot."""
    return {
        "processInstanceKey": key(f"{instance}key"),
        "rootProcessInstanceKey": key(f"{instance}root_key"),
        "processDefinitionKey": key(f"{instance}definition.key"),
        "processDefinitionId": text(f"{instance}definition.id"),
        "tenantId": text(f"{instance}definition.tenant_id"),
    }


_TOKEN_COLUMNS = {
    **_instance_columns("token.instance."),
    "elementId": text("token.element.id"),
    "elementInstanceKey": key("token.key"),
}


def _has_incident(token: Token) -> bool:
    """An incident shows on every scope around it, calling processes included."""
    stack = [token]
    while stack:
        current = stack.pop()
        if current.incidents:
            return True
        stack += current.children.values()
    return False


def _all_variables(instance: Instance) -> list[tuple[str, Any]]:
    return [pair for token in instance.tokens for pair in token.variables.items()]


def _callers(instance: Instance) -> list[int]:
    """The keys of an instance and of all the instances above it."""
    keys = [instance.key]
    while instance.caller is not None:
        instance = instance.caller.instance
        keys.append(instance.key)
    return keys


def _taken_flows(instance: Instance) -> list[str]:
    return list(dict.fromkeys(entry.element_id for entry in instance.history if entry.event == "taken"))


INSTANCES = View(
    "Process instance",
    by_key=attrgetter("instances"),
    of_instance=lambda _, instance: [instance],
    sortable="""
        processInstanceKey processDefinitionId processDefinitionName processDefinitionVersion processDefinitionKey
        processDefinitionVersionTag parentProcessInstanceKey parentElementInstanceKey startDate endDate suspendedDate
        state hasIncident tenantId businessId
    """,
    shown={
        **_instance_columns(""),
        "processDefinitionName": text(optional("definition.process.name")),
        "processDefinitionVersion": integer("definition.version"),
        "processDefinitionVersionTag": text(optional("definition.version_tag")),
        "startDate": date("root.started"),
        "endDate": date("root.ended"),
        "suspendedDate": date(_nothing),
        "state": enum("state", f"{_SCOPE_STATES} SUSPENDED"),
        "hasIncident": boolean(lambda instance: _has_incident(instance.root)),
        "parentProcessInstanceKey": key(optional("caller.instance.key")),
        "parentElementInstanceKey": key(optional("caller.key")),
        "tags": text("tags"),
        "businessId": text("business_id"),
    },
    filter_only={
        "variables": Column("variables", _all_variables),
        "elementId": text(lambda instance: [token.element.id for token in instance.tokens[1:]]),
        "elementInstanceState": text(lambda instance: [token.state for token in instance.tokens[1:]]),
        "hasElementInstanceIncident": boolean(lambda instance: bool(instance.active_incidents)),
        "errorMessage": text(lambda instance: [incident.message for incident in instance.active_incidents]),
        "hasRetriesLeft": boolean(lambda instance: any(map(_failed_with_retries_left, instance.jobs))),
    },
    internal={"takenFlows": json_value(_taken_flows)},
)


def _elements(_: Engine, instance: Instance) -> list[Token]:
    """A cluster does not list the process itself among the element instances."""
    return instance.tokens[1:]


def _find_element(engine: Engine, element_key: int) -> Token | None:
    token = engine.runtime.tokens.get(element_key)
    return None if token is None or token.kind is Kind.PROCESS else token


ELEMENTS = View(
    "Element instance",
    of_instance=_elements,
    sortable="""
        elementInstanceKey processInstanceKey processDefinitionKey processDefinitionId startDate endDate elementId
        elementName type state incidentKey tenantId
    """,
    shown={
        **_instance_columns("instance."),
        "elementInstanceKey": key("key"),
        "elementId": text("element.id"),
        "elementName": text(lambda token: token.element.name or token.element.id),
        "type": enum("kind", " ".join([*Kind, "SEQUENCE_FLOW", "UNSPECIFIED"])),
        "state": enum("state", _SCOPE_STATES),
        "startDate": date("started"),
        "endDate": date("ended"),
        "hasIncident": boolean(_has_incident),
        "incidentKey": key(lambda token: token.incidents[0].key if token.incidents else None),
    },
    filter_only={"elementInstanceScopeKey": key("parent.key")},
    find=_find_element,
)

INCIDENTS = View(
    "Incident",
    by_key=attrgetter("incidents"),
    of_instance=lambda _, instance: instance.incidents,
    sortable="""
        incidentKey processDefinitionKey processDefinitionId processInstanceKey errorType elementId elementInstanceKey
        creationTime state jobKey tenantId
    """,
    internal={"callers": key(lambda incident: _callers(incident.token.instance))},
    shown={
        **_TOKEN_COLUMNS,
        "incidentKey": key("key"),
        "errorType": enum("error_type", _ERROR_TYPES),
        "errorMessage": text("message"),
        "creationTime": date("created"),
        "state": enum(
            lambda incident: "ACTIVE" if incident.active else "RESOLVED", "ACTIVE RESOLVED MIGRATED PENDING UNKNOWN"
        ),
        "jobKey": key(optional("job.key")),
    },
)


def _attribute(name: str) -> Callable[[Any], Any]:
    return lambda task: task.attributes[name]


def _date_attribute(name: str) -> Column:
    return date(lambda task: task.attributes[name] and to_milliseconds(parse_date(task.attributes[name])))


USER_TASKS = View(
    "User task",
    by_key=attrgetter("user_tasks"),
    of_instance=lambda _, instance: instance.user_tasks,
    sortable="creationDate completionDate followUpDate dueDate priority name businessId",
    internal={"scopes": key(lambda task: [scope.key for scope in task.token.scopes()])},
    shown={
        **_TOKEN_COLUMNS,
        "userTaskKey": key("key"),
        "name": text(optional("token.element.name")),
        "state": enum("state", _TASK_STATES),
        "assignee": text(_attribute("assignee")),
        "candidateGroups": json_value(_attribute("candidateGroups")),
        "candidateUsers": json_value(_attribute("candidateUsers")),
        "priority": integer(_attribute("priority")),
        "dueDate": _date_attribute("dueDate"),
        "followUpDate": _date_attribute("followUpDate"),
        "creationDate": date("created"),
        "completionDate": date("ended"),
        "formKey": key("form_key"),
        "externalFormReference": text("external_form"),
        "customHeaders": json_value("token.element.headers"),
        "processName": text(optional("token.instance.definition.process.name")),
        "processDefinitionVersion": integer("token.instance.definition.version"),
        "businessId": text("token.instance.business_id"),
        "tags": text("token.instance.tags"),
    },
    filter_only={
        "candidateGroup": text(_attribute("candidateGroups")),
        "candidateUser": text(_attribute("candidateUsers")),
        "processInstanceVariables": Column("variables", lambda task: list(task.token.instance.variables.items())),
        "localVariables": Column("variables", lambda task: list(task.token.variables.items())),
    },
)


def _failed_with_retries_left(job: Job) -> bool:
    return job.last_event == JobState.FAILED and job.retries > 0


def _result(name: str) -> Callable[[Job], Any]:
    return lambda job: job.report.result.get(name) if job.report and job.report.result else None


JOBS = View(
    "Job",
    by_key=attrgetter("jobs"),
    of_instance=lambda _, instance: instance.jobs,
    sortable="""
        creationTime deadline deniedReason elementId elementInstanceKey endTime errorCode errorMessage isDenied jobKey
        hasFailedWithRetriesLeft kind listenerEventType priority processDefinitionId processDefinitionKey
        processInstanceKey retries state tenantId type worker
    """,
    shown={
        **_TOKEN_COLUMNS,
        "jobKey": key("key"),
        "type": text("type"),
        "kind": enum("kind", " ".join(JOB_KINDS)),
        "listenerEventType": enum("listener_event", _LISTENER_EVENTS),
        "state": enum("last_event", _JOB_STATES),
        "retries": integer("retries"),
        "priority": integer("priority"),
        "worker": text("worker"),
        "customHeaders": json_value("headers"),
        "deadline": date("deadline"),
        "creationTime": date("created"),
        "lastUpdateTime": date("updated"),
        "endTime": date("ended"),
        "errorCode": text(optional("report.error_code")),
        "errorMessage": text(optional("report.message")),
        "hasFailedWithRetriesLeft": boolean(_failed_with_retries_left),
        "isDenied": boolean(_result("denied")),
        "deniedReason": text(_result("deniedReason")),
        "businessId": text("token.instance.business_id"),
    },
)


def _definition_state(definition: Definition) -> str:
    return "ACTIVE" if not definition.deleted else "DRAINING" if definition.running else "DELETED"


def _has_start_form(definition: Definition) -> bool:
    return any("formDefinition" in start.extensions for start in definition.process.start_events)


def _start_form_id(definition: Definition) -> str | None:
    start = definition.process.none_start_event
    return start.setting("formDefinition", "formId") or None if start else None


DEFINITIONS = View(
    "Process definition",
    by_key=attrgetter("definitions"),
    deployed=lambda engine: engine.definitions.values(),
    sortable="processDefinitionKey name resourceName version versionTag processDefinitionId tenantId",
    internal={"xml": text("xml"), "startFormId": text(_start_form_id)},
    shown={
        "processDefinitionKey": key("key"),
        "processDefinitionId": text("id"),
        "name": text(optional("process.name")),
        "resourceName": text("resource_name"),
        "version": integer("version"),
        "versionTag": text(optional("version_tag")),
        "tenantId": text("tenant_id"),
        "hasStartForm": boolean(_has_start_form),
        "state": enum(_definition_state, "ACTIVE DRAINING DELETED"),
    },
    filter_only={"isLatestVersion": boolean("latest")},
)


FORMS = View(
    "Form",
    by_key=attrgetter("runtime.repository.forms.by_key"),
    deployed=lambda engine: engine.runtime.repository.forms.by_key.values(),
    internal={"deleted": boolean("deleted")},
    shown={
        "formKey": key("key"),
        "formId": text("id"),
        "version": integer("version"),
        "schema": text(lambda form: form.content.decode("utf-8-sig", errors="replace")),
        "tenantId": text("tenant_id"),
    },
)


class Variable(NamedTuple):
    """One variable of one scope."""

    key: int
    token: Token
    name: str

    @property
    def text(self) -> str:
        return json_text(self.token.variables[self.name])


def _variables(engine: Engine, instance: Instance) -> Iterator[Variable]:
    """A variable gets its key when it is first searched for; the engine itself has no use for one."""
    for token in instance.tokens:
        for name in token.variables:
            keys = token.variable_keys = token.variable_keys or {}
            if name not in keys:
                keys[name] = engine.runtime.new_key()
            yield Variable(keys[name], token, name)


VARIABLES = View(
    "Variable",
    of_instance=_variables,
    sortable="value name tenantId variableKey scopeKey processInstanceKey",
    shown={
        "variableKey": key("key"),
        "name": text("name"),
        "value": text("text"),
        "scopeKey": key("token.key"),
        **{name: _TOKEN_COLUMNS[name] for name in ("processInstanceKey", "rootProcessInstanceKey", "tenantId")},
    },
    filter_only={"isTruncated": boolean(lambda variable: len(variable.text) > PREVIEW_LENGTH)},
)


def _subscription_state(subscription: Subscription) -> str:
    return "CORRELATED" if subscription.correlated else "CREATED" if subscription.open else "DELETED"


def _message_starts(engine: Engine) -> Iterator[Subscription]:
    for definition in engine.definitions.values():
        yield from (start for start in definition.start_subscriptions if start.element.event.kind is EventKind.MESSAGE)


SUBSCRIPTIONS = View(
    "Message subscription",
    of_instance=lambda _, instance: instance.message_subscriptions,
    deployed=_message_starts,
    sortable="""
        messageSubscriptionKey processDefinitionId processDefinitionName processDefinitionVersion processInstanceKey
        elementId elementInstanceKey messageSubscriptionState messageSubscriptionType lastUpdatedDate messageName
        correlationKey tenantId toolName inboundConnectorType
    """,
    shown={
        "messageSubscriptionKey": key("key"),
        "messageSubscriptionState": enum(_subscription_state, "CREATED CORRELATED DELETED MIGRATED"),
        "messageSubscriptionType": text(lambda subscription: "PROCESS_EVENT" if subscription.token else "START_EVENT"),
        "messageName": text("name"),
        "correlationKey": text(lambda subscription: subscription.correlation_key if subscription.token else None),
        "lastUpdatedDate": date("updated"),
        "elementId": text("element.id"),
        "elementInstanceKey": key(optional("token.key")),
        "processInstanceKey": key(optional("token.instance.key")),
        "rootProcessInstanceKey": key(optional("token.instance.root_key")),
        "businessId": text(optional("token.instance.business_id")),
        "processDefinitionKey": key("definition.key"),
        "processDefinitionId": text("definition.id"),
        "processDefinitionName": text(optional("definition.process.name")),
        "processDefinitionVersion": integer("definition.version"),
        "tenantId": text("definition.tenant_id"),
        "toolProperties": json_value(lambda _: {}),
        "toolName": text(_nothing),
        "inboundConnectorType": text(_nothing),
    },
)

CLUSTER_VARIABLES = View(
    "Cluster variable",
    deployed=lambda engine: engine.runtime.cluster_variables.by_name.values(),
    sortable="name value tenantId scope",
    shown={
        "name": text("name"),
        "value": text(lambda variable: json_text(variable.value)),
        "scope": enum(lambda variable: "TENANT" if variable.tenant_id else "GLOBAL", "GLOBAL TENANT"),
        "tenantId": text("tenant_id"),
        "metadata": json_value("metadata"),
        "kind": enum(lambda _: "JSON", "JSON SECRET_REFERENCE"),
    },
)

FILES = View(
    "Resource",
    by_key=attrgetter("runtime.repository.files.by_key"),
    deployed=lambda engine: engine.runtime.repository.files.by_key.values(),
    internal={"content": json_value("content")},
    shown={
        "resourceKey": key("key"),
        "resourceId": text("id"),
        "resourceName": text("resource_name"),
        "version": integer("version"),
        "versionTag": text(optional("version_tag")),
        "tenantId": text("tenant_id"),
    },
)

VIEWS = (
    CLUSTER_VARIABLES,
    FILES,
    INSTANCES,
    ELEMENTS,
    VARIABLES,
    INCIDENTS,
    USER_TASKS,
    JOBS,
    SUBSCRIPTIONS,
    DEFINITIONS,
    FORMS,
)
