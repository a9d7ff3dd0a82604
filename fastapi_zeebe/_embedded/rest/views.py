"""The engine's records as the REST API shows them: for each field, its type and how to read it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json

from fastapi_zeebe._embedded.bpmn import EventKind, Kind
from fastapi_zeebe._embedded.engine.clock import to_datetime, to_milliseconds
from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.engine.jobs import JOB_KINDS
from fastapi_zeebe._embedded.engine.records import Definition, Instance, Job, JobState, Subscription, Token
from fastapi_zeebe._embedded.rest.bodies import parse_date

FieldType = Literal["key", "text", "int", "bool", "date", "json", "variables"]
PREVIEW_LENGTH = 8191


class Column(NamedTuple):
    type: FieldType
    read: Callable[[Any], Any]
    """Keys are read as integers and dates as epoch milliseconds. A list matches a filter if one of its items does."""
    allowed: frozenset[str] = frozenset()
    """For an enum, the values that a filter may name."""


@dataclass(frozen=True, eq=False)
class View:
    name: str
    shown: dict[str, Column]
    filter_only: dict[str, Column]
    everything: Callable[[Engine], Iterable[Any]]
    of_instance: Callable[[Engine, Instance], Iterable[Any]] | None = None
    by_key: Callable[[Engine], Mapping[int, Any]] | None = None

    def render(self, record: Any) -> dict[str, Any]:
        return {name: _on_the_wire(column.type, column.read(record)) for name, column in self.shown.items()}


def _on_the_wire(kind: FieldType, value: Any) -> Any:
    if value is None:
        return None
    if kind == "date":
        return to_datetime(value).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return str(value) if kind == "key" else value


def json_text(value: Any) -> str:
    return to_json(value).decode()


def _column(kind: FieldType) -> Callable[[str | Callable[[Any], Any]], Column]:
    return lambda read: Column(kind, attrgetter(read) if isinstance(read, str) else read)


_key, _text, _int = _column("key"), _column("text"), _column("int")
_bool, _date, _json = _column("bool"), _column("date"), _column("json")


def _enum(read: str | Callable[[Any], Any], values: str) -> Column:
    return _text(read)._replace(allowed=frozenset(values.split()))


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


def _optional(path: str) -> Callable[[Any], Any]:
    """Read a dotted path, with null for a missing step or an empty string."""
    names = path.split(".")

    def read(record: Any) -> Any:
        for name in names:
            record = None if record is None else getattr(record, name)
        return None if record == "" else record

    return read


def _place(instance: str) -> dict[str, Column]:
    return {
        "processInstanceKey": _key(f"{instance}key"),
        "rootProcessInstanceKey": _key(f"{instance}root_key"),
        "processDefinitionKey": _key(f"{instance}definition.key"),
        "processDefinitionId": _text(f"{instance}definition.id"),
        "tenantId": _text(f"{instance}definition.tenant_id"),
    }


_AT_TOKEN = {
    **_place("token.instance."),
    "elementId": _text("token.element.id"),
    "elementInstanceKey": _key("token.key"),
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


def _of_instances(of_instance: Callable[[Engine, Instance], Iterable[Any]]) -> Callable[[Engine], Iterable[Any]]:
    return lambda engine: (found for instance in engine.instances.values() for found in of_instance(engine, instance))


def _keyed(
    name: str,
    by_key: Callable[[Engine], Mapping[int, Any]],
    of_instance: Callable[[Engine, Instance], Iterable[Any]] | None,
    shown: dict[str, Column],
    **filter_only: Column,
) -> View:
    return View(name, shown, filter_only, lambda engine: by_key(engine).values(), of_instance, by_key)


INSTANCES = _keyed(
    "Process instance",
    attrgetter("instances"),
    lambda _, instance: [instance],
    {
        **_place(""),
        "processDefinitionName": _text(_optional("definition.process.name")),
        "processDefinitionVersion": _int("definition.version"),
        "processDefinitionVersionTag": _text(_optional("definition.version_tag")),
        "startDate": _date("root.started"),
        "endDate": _date("root.ended"),
        "suspendedDate": _date(_nothing),
        "state": _enum("state", f"{_SCOPE_STATES} SUSPENDED"),
        "hasIncident": _bool(lambda instance: _has_incident(instance.root)),
        "parentProcessInstanceKey": _key(_optional("caller.instance.key")),
        "parentElementInstanceKey": _key(_optional("caller.key")),
        "tags": _text("tags"),
        "businessId": _text("business_id"),
    },
    variables=Column("variables", _all_variables),
    elementId=_text(lambda instance: [token.element.id for token in instance.tokens[1:]]),
    elementInstanceState=_text(lambda instance: [token.state for token in instance.tokens[1:]]),
    hasElementInstanceIncident=_bool(lambda instance: bool(instance.active_incidents)),
    errorMessage=_text(lambda instance: [incident.message for incident in instance.active_incidents]),
    hasRetriesLeft=_bool(lambda instance: any(map(_failed_with_retries_left, instance.jobs))),
)


def _elements(_: Engine, instance: Instance) -> list[Token]:
    """A cluster does not list the process itself among the element instances."""
    return instance.tokens[1:]


ELEMENTS = View(
    "Element instance",
    {
        **_place("instance."),
        "elementInstanceKey": _key("key"),
        "elementId": _text("element.id"),
        "elementName": _text(lambda token: token.element.name or token.element.id),
        "type": _enum("kind", " ".join([*Kind, "SEQUENCE_FLOW", "UNSPECIFIED"])),
        "state": _enum("state", _SCOPE_STATES),
        "startDate": _date("started"),
        "endDate": _date("ended"),
        "hasIncident": _bool(_has_incident),
        "incidentKey": _key(lambda token: token.incidents[0].key if token.incidents else None),
    },
    {"elementInstanceScopeKey": _key("parent.key")},
    _of_instances(_elements),
    _elements,
    attrgetter("runtime.tokens"),
)

INCIDENTS = _keyed(
    "Incident",
    attrgetter("incidents"),
    lambda _, instance: instance.incidents,
    {
        **_AT_TOKEN,
        "incidentKey": _key("key"),
        "errorType": _enum("error_type", _ERROR_TYPES),
        "errorMessage": _text("message"),
        "creationTime": _date("created"),
        "state": _enum(
            lambda found: "ACTIVE" if found.active else "RESOLVED", "ACTIVE RESOLVED MIGRATED PENDING UNKNOWN"
        ),
        "jobKey": _key(_optional("job.key")),
    },
)


def _attribute(name: str) -> Callable[[Any], Any]:
    return lambda task: task.attributes[name]


def _date_attribute(name: str) -> Column:
    return _date(lambda task: task.attributes[name] and to_milliseconds(parse_date(task.attributes[name])))


USER_TASKS = _keyed(
    "User task",
    attrgetter("user_tasks"),
    lambda _, instance: instance.user_tasks,
    {
        **_AT_TOKEN,
        "userTaskKey": _key("key"),
        "name": _text(_optional("token.element.name")),
        "state": _enum("state", _TASK_STATES),
        "assignee": _text(_attribute("assignee")),
        "candidateGroups": _json(_attribute("candidateGroups")),
        "candidateUsers": _json(_attribute("candidateUsers")),
        "priority": _int(_attribute("priority")),
        "dueDate": _date_attribute("dueDate"),
        "followUpDate": _date_attribute("followUpDate"),
        "creationDate": _date("created"),
        "completionDate": _date("ended"),
        "formKey": _key("form_key"),
        "externalFormReference": _text("external_form"),
        "customHeaders": _json("token.element.headers"),
        "processName": _text(_optional("token.instance.definition.process.name")),
        "processDefinitionVersion": _int("token.instance.definition.version"),
        "businessId": _text("token.instance.business_id"),
        "tags": _text("token.instance.tags"),
    },
    candidateGroup=_text(_attribute("candidateGroups")),
    candidateUser=_text(_attribute("candidateUsers")),
    processInstanceVariables=Column("variables", lambda task: task.token.instance.variables.items()),
    localVariables=Column("variables", lambda task: task.token.variables.items()),
)


def _failed_with_retries_left(job: Job) -> bool:
    return job.last_event == JobState.FAILED and job.retries > 0


def _result(name: str) -> Callable[[Job], Any]:
    return lambda job: job.report.result.get(name) if job.report and job.report.result else None


JOBS = _keyed(
    "Job",
    attrgetter("jobs"),
    lambda _, instance: instance.jobs,
    {
        **_AT_TOKEN,
        "jobKey": _key("key"),
        "type": _text("type"),
        "kind": _enum("kind", " ".join(JOB_KINDS)),
        "listenerEventType": _enum("listener_event", _LISTENER_EVENTS),
        "state": _enum("last_event", _JOB_STATES),
        "retries": _int("retries"),
        "priority": _int("priority"),
        "worker": _text("worker"),
        "customHeaders": _json("headers"),
        "deadline": _date("deadline"),
        "creationTime": _date("created"),
        "lastUpdateTime": _date("updated"),
        "endTime": _date("ended"),
        "errorCode": _text(_optional("report.error_code")),
        "errorMessage": _text(_optional("report.message")),
        "hasFailedWithRetriesLeft": _bool(_failed_with_retries_left),
        "isDenied": _bool(_result("denied")),
        "deniedReason": _text(_result("deniedReason")),
        "businessId": _text("token.instance.business_id"),
    },
)


def _definition_state(definition: Definition) -> str:
    return "ACTIVE" if not definition.deleted else "DRAINING" if definition.running else "DELETED"


def _has_start_form(definition: Definition) -> bool:
    return any("formDefinition" in start.extensions for start in definition.process.start_events)


DEFINITIONS = _keyed(
    "Process definition",
    attrgetter("definitions"),
    None,
    {
        "processDefinitionKey": _key("key"),
        "processDefinitionId": _text("id"),
        "name": _text(_optional("process.name")),
        "resourceName": _text("resource_name"),
        "version": _int("version"),
        "versionTag": _text(_optional("version_tag")),
        "tenantId": _text("tenant_id"),
        "hasStartForm": _bool(_has_start_form),
        "state": _enum(_definition_state, "ACTIVE DRAINING DELETED"),
    },
    isLatestVersion=_bool("latest"),
)


class Variable(NamedTuple):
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
    {
        "variableKey": _key("key"),
        "name": _text("name"),
        "value": _text("text"),
        "scopeKey": _key("token.key"),
        **{name: _AT_TOKEN[name] for name in ("processInstanceKey", "rootProcessInstanceKey", "tenantId")},
    },
    {"isTruncated": _bool(lambda variable: len(variable.text) > PREVIEW_LENGTH)},
    _of_instances(_variables),
    _variables,
)


def _subscription_state(subscription: Subscription) -> str:
    return "CORRELATED" if subscription.correlated else "CREATED" if subscription.open else "DELETED"


def _subscriptions(engine: Engine) -> Iterator[Subscription]:
    for definition in engine.definitions.values():
        yield from (found for found in definition.start_subscriptions if found.element.event.kind is EventKind.MESSAGE)
    for instance in engine.instances.values():
        yield from instance.message_subscriptions


SUBSCRIPTIONS = View(
    "Message subscription",
    {
        "messageSubscriptionKey": _key("key"),
        "messageSubscriptionState": _enum(_subscription_state, "CREATED CORRELATED DELETED MIGRATED"),
        "messageSubscriptionType": _text(lambda found: "PROCESS_EVENT" if found.token else "START_EVENT"),
        "messageName": _text("name"),
        "correlationKey": _text(lambda found: found.correlation_key if found.token else None),
        "lastUpdatedDate": _date("updated"),
        "elementId": _text("element.id"),
        "elementInstanceKey": _key(_optional("token.key")),
        "processInstanceKey": _key(_optional("token.instance.key")),
        "rootProcessInstanceKey": _key(_optional("token.instance.root_key")),
        "businessId": _text(_optional("token.instance.business_id")),
        "processDefinitionKey": _key("definition.key"),
        "processDefinitionId": _text("definition.id"),
        "processDefinitionName": _text(_optional("definition.process.name")),
        "processDefinitionVersion": _int("definition.version"),
        "tenantId": _text("definition.tenant_id"),
        "toolProperties": _json(lambda _: {}),
        "toolName": _text(_nothing),
        "inboundConnectorType": _text(_nothing),
    },
    {},
    _subscriptions,
    lambda _, instance: instance.message_subscriptions,
)

VIEWS = {
    "process-instances": INSTANCES,
    "element-instances": ELEMENTS,
    "variables": VARIABLES,
    "incidents": INCIDENTS,
    "user-tasks": USER_TASKS,
    "jobs": JOBS,
    "message-subscriptions": SUBSCRIPTIONS,
    "process-definitions": DEFINITIONS,
}
