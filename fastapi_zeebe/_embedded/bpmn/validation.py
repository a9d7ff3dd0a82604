"""Zeebe's rules for the elements of a model at deployment, and what the embedded engine does not implement.

A rule takes an element and yields a reason for each way in which the element breaks it.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from fastapi_zeebe._embedded.bpmn.attributes import attribute_problems
from fastapi_zeebe._embedded.bpmn.loops import loop_problems
from fastapi_zeebe._embedded.bpmn.model import BpmnModelError, Element, EventKind, Kind, Model, Problem

Reasons = Iterator[str]
Rule = Callable[[Element], Reasons]

_XML_NAME = re.compile(r"[^\W\d][\w.-]*")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_SECRET = re.compile(r"camunda\.secrets\.\w")

_NONE, _MESSAGE, _TIMER, _SIGNAL = EventKind.NONE, EventKind.MESSAGE, EventKind.TIMER, EventKind.SIGNAL
_ERROR, _ESCALATION, _LINK = EventKind.ERROR, EventKind.ESCALATION, EventKind.LINK
_COMPENSATION, _CONDITIONAL = EventKind.COMPENSATION, EventKind.CONDITIONAL
_AWAITED = {_MESSAGE, _TIMER, _SIGNAL, _CONDITIONAL}
_START_EVENTS = {
    Kind.PROCESS: set(EventKind) - {EventKind.CANCEL},  # Zeebe deploys them all, though some can never happen.
    Kind.SUB_PROCESS: {_NONE},
    Kind.EVENT_SUB_PROCESS: {*_AWAITED, _ERROR, _ESCALATION},
}
_OTHER_EVENTS = {
    Kind.INTERMEDIATE_CATCH_EVENT: {*_AWAITED, _LINK},
    Kind.BOUNDARY_EVENT: {*_AWAITED, _ERROR, _ESCALATION, _COMPENSATION},
    Kind.INTERMEDIATE_THROW_EVENT: {_NONE, _MESSAGE, _SIGNAL, _ESCALATION, _LINK, _COMPENSATION},
    Kind.END_EVENT: {_NONE, _MESSAGE, _SIGNAL, _ERROR, _ESCALATION, _COMPENSATION, EventKind.TERMINATE},
}
_THROWING = (Kind.INTERMEDIATE_THROW_EVENT, Kind.END_EVENT)
_CHOOSING = (Kind.EXCLUSIVE_GATEWAY, Kind.INCLUSIVE_GATEWAY)
_AGENT_TYPES = {
    "aiAgentSubProcess": (Kind.AD_HOC_SUB_PROCESS,),
    "aiAgentTask": (Kind.SERVICE_TASK,),
    "external": (Kind.AD_HOC_SUB_PROCESS, Kind.SERVICE_TASK),
}
_KNOWN_EXTENSIONS = {
    *("taskDefinition", "taskHeaders", "ioMapping", "properties", "executionListeners", "jobPriorityDefinition"),
    *("userTask", "taskListeners", "assignmentDefinition", "taskSchedule", "priorityDefinition", "formDefinition"),
    *("userTaskForm", "script", "calledDecision", "calledElement", "adHoc", "versionTag", "agentDefinition"),
    *("linkedResources", "loopCharacteristics", "subscription", "conditionalFilter"),
}


def check_deployable(model: Model, minor_version: int, more_rules: Iterable[Rule] = ()) -> None:
    """Raise `BpmnModelError` with every reason why Camunda 8.`minor_version` or this engine refuses the model."""
    problems = [*model.problems, *attribute_problems(model.root), *_shared_start_messages(model)]
    if not model.executable_processes:
        problems.append(Problem(None, 'the file must contain at least one process with isExecutable="true"'))
    for process in model.executable_processes:
        for element in process.walk():
            rules = (*_FOR_ALL, *_BY_KIND.get(element.kind, ()), *more_rules)
            problems += [Problem(element.id, reason) for rule in rules for reason in rule(element)]
            problems += [Problem(element.id, reason) for reason in _depends_on_version(element, minor_version)]
            problems += [Problem(element.id, reason, zeebe_accepts=True) for reason in _not_implemented(element)]
            problems += _flow_problems(element)
    problems += [*_problems_of_other_pools(model), *loop_problems(model)]
    if any(not problem.zeebe_accepts for problem in problems):
        problems = [*model.camunda_7_hints, *problems]
    if problems:
        raise BpmnModelError(model.name, problems)


def _label(kind: Kind) -> str:
    return kind.lower().replace("_", " ")


def _repeated(values: Iterable[str]) -> list[str]:
    is_repeated: dict[str, bool] = {}
    for value in values:
        is_repeated[value] = value in is_repeated
    return [value for value in is_repeated if is_repeated[value]]


def _shared_start_messages(model: Model) -> Iterator[Problem]:
    """Two processes of a file cannot start on the same `bpmn:message`, unless some other event waits for it too."""
    elements = [element for process in model.processes for element in process.walk()]
    users = [element for element in elements if element.event.kind is _MESSAGE and element.event.reference]
    used_elsewhere = {element.event.reference for element in users if not _starts_process(element)}
    for reference in _repeated(element.event.reference for element in users):
        if reference not in used_elsewhere:
            yield Problem(reference, "a message cannot be used by more than one start event")


def _problems_of_other_pools(model: Model) -> Iterator[Problem]:
    """Zeebe skips a process that is not executable, but not the messages and signals that it refers to."""
    for process in model.processes:
        for element in () if process.executable else process.walk():
            if element.event.reference and element.event.kind in (_MESSAGE, _SIGNAL):
                for reason in _BY_EVENT[element.event.kind](element):
                    yield Problem(element.id, f"{reason}, even though its process is not executable")


def _flow_problems(element: Element) -> Iterator[Problem]:
    for flow in element.outgoing:
        if element.kind not in _CHOOSING:
            if flow.condition:
                yield Problem(flow.id, "only a flow out of an exclusive or inclusive gateway can have a condition")
        elif not flow.condition and flow is not element.default_flow and len(element.outgoing) > 1:
            yield Problem(flow.id, f"a flow out of '{element.id}' must have a condition or be the default flow")


def _depends_on_version(element: Element, minor_version: int) -> Reasons:
    if minor_version < 9 and element.event.kind is _CONDITIONAL:
        yield "conditional events need Camunda 8.9"
    is_public = element.kind is Kind.START_EVENT and element.properties.get("publicAccess", "").lower() == "true"
    if minor_version >= 10 and is_public:
        yield "Camunda 8.10 has no public start forms: remove the property publicAccess"
    for source, target in element.inputs if minor_version >= 10 else ():
        if any(map(_SECRET.search, _STRING.findall(source) if source.startswith("=") else [source])):
            yield f"the input mapping to '{target}' names a secret in text; write =camunda.secrets.NAME, without quotes"
    for listener in element.execution_listeners:
        if minor_version < 10 and listener.event_type in ("beforeAll", "cancel"):
            yield f"execution listeners of event type '{listener.event_type}' need Camunda 8.10"


def _not_implemented(element: Element) -> Reasons:
    """What Zeebe deploys, but this engine cannot run."""
    for name in sorted(element.extensions.keys() - _KNOWN_EXTENSIONS):
        yield f"zeebe:{name} is not implemented by the embedded engine"
    if element.incoming and element.kind in (Kind.START_EVENT, Kind.EVENT_SUB_PROCESS):
        yield f"no sequence flow may lead to this {_label(element.kind)}"
    if element.outgoing and element.kind is Kind.EVENT_SUB_PROCESS:
        yield "no sequence flow may leave an event sub-process"
    if sum(boundary.event.kind is _COMPENSATION for boundary in element.boundary_events) > 1:
        yield "it has more than one compensation boundary event"


# Rules for every element


def _id_and_flows(element: Element) -> Reasons:
    if element.id and not _XML_NAME.fullmatch(element.id):
        yield "the id is not a valid XML name"
    if element.incoming and element.kind is Kind.BOUNDARY_EVENT:
        yield "no sequence flow may lead to a boundary event"
    if element.outgoing and element.kind is Kind.END_EVENT:
        yield "no sequence flow may leave an end event"
    is_handler = element.for_compensation and element.kind.endswith("TASK")
    if is_handler and (element.incoming or element.outgoing or element.boundary_events):
        yield "a compensation handler may have no sequence flows and no boundary events"


def _job(element: Element) -> Reasons:
    needs_job = element.throws_message or element.kind in (Kind.SERVICE_TASK, Kind.SEND_TASK)
    if needs_job and "taskDefinition" not in element.extensions:
        yield "it must have a zeebe:taskDefinition with a job type"


def _listeners(element: Element) -> Reasons:
    if element.task_listeners and "userTask" not in element.extensions:
        yield "task listeners need a Camunda user task (zeebe:userTask)"
    listeners = element.execution_listeners
    if not listeners:
        return
    allowed = {"start", "end"}
    if element.multi_instance:
        allowed.add("beforeAll")
    if element.kind is Kind.PROCESS:
        allowed.add("cancel")
    if element.kind in (Kind.START_EVENT, Kind.BOUNDARY_EVENT):
        allowed.remove("start")
    if element.kind.endswith("GATEWAY") or (element.kind is Kind.END_EVENT and element.event.kind is _ERROR):
        allowed.remove("end")
    if element.kind is Kind.BOUNDARY_EVENT and element.event.kind is _COMPENSATION:
        allowed.clear()
    for listener in listeners:
        if listener.event_type and listener.event_type not in allowed:
            yield f"execution listeners of event type '{listener.event_type}' are not supported on this element"
    for repeated in _repeated(f"{listener.event_type} '{listener.job_type}'" for listener in listeners):
        yield f"the execution listener {repeated} is defined more than once"


def _multi_instance(element: Element) -> Reasons:
    if element.multi_instance and not element.kind.is_activity:
        yield "only an activity can be multi-instance"
    elif element.multi_instance and not element.multi_instance.input_collection:
        yield "a multi-instance activity needs a zeebe:loopCharacteristics with an inputCollection"


def _agent(element: Element) -> Reasons:
    agent_type = element.setting("agentDefinition", "agentType")
    if agent_type and element.kind not in _AGENT_TYPES.get(agent_type, ()):
        yield f"the agentType '{agent_type}' is not allowed on this {_label(element.kind)}"


def _distinct_catches(element: Element) -> Reasons:
    """Of the events that wait side by side, no two may be triggered by the same thing."""
    own_message = [element] if element.kind is Kind.RECEIVE_TASK else []
    after_gateway = [flow.target for flow in element.outgoing] if element.kind is Kind.EVENT_BASED_GATEWAY else []
    groups = [own_message + element.boundary_events, element.event_sub_process_starts, element.start_events]
    # Zeebe compares conditions only after a gateway and at the top level of a process.
    compares_conditions = element.kind in (Kind.PROCESS, Kind.EVENT_BASED_GATEWAY)
    for catches in filter(None, (*groups, after_gateway)):
        triggers = [_trigger(catch) for catch in catches if compares_conditions or catch.event.kind is not _CONDITIONAL]
        for repeated in _repeated(filter(None, triggers)):
            yield f"more than one of its events catches {repeated}"


def _trigger(catch: Element) -> str:
    event = catch.event
    if event.kind in (_ERROR, _ESCALATION):
        return f"the {event.kind} code '{event.code}'" if event.code else f"every {event.kind}"
    if event.kind in (_MESSAGE, _SIGNAL) and event.name:
        return f"the {event.kind} '{event.name}'"
    return event.condition and f"the condition '{event.condition}'"


# Events


def _event(element: Element) -> Reasons:
    assert element.parent is not None
    kind, scope = element.event.kind, element.parent.kind
    allowed = _START_EVENTS.get(scope, set()) if element.kind is Kind.START_EVENT else _OTHER_EVENTS[element.kind]
    if kind not in allowed:
        yield f"a {_label(element.kind)} of type {kind} is not supported in this {_label(scope)}"
    elif rule := _BY_EVENT.get(kind):
        yield from rule(element)


def _starts_process(element: Element) -> bool:
    return element.kind is Kind.START_EVENT and element.parent is not None and element.parent.kind is Kind.PROCESS


def _message(element: Element) -> Reasons:
    event, is_thrown = element.event, element.kind in _THROWING
    if not event.name and (event.reference or not is_thrown):
        yield "it must refer to a message that has a name"
    elif not event.correlation_key and not is_thrown and not _starts_process(element):
        yield "its message needs a zeebe:subscription with a correlationKey"


def _signal(element: Element) -> Reasons:
    if not element.event.name:
        yield "it must refer to a signal that has a name"


def _conditional(element: Element) -> Reasons:
    if not element.event.condition:
        yield "a conditional event must have a condition"


def _timer(element: Element) -> Reasons:
    kind = element.event.timer_kind
    if not kind:
        yield "a timer must have exactly one of timeDate, timeDuration and timeCycle"
    elif kind == "timeCycle" and element.interrupting and not _starts_process(element):
        yield "only a non-interrupting event can have a timeCycle"


def _error_or_escalation(element: Element) -> Reasons:
    kind, code = element.event.kind, element.event.code
    if element.kind in _THROWING:
        if not code:
            yield f"it must refer to an {kind} that has an {kind}Code"
    elif code.startswith("="):
        yield f"the {kind}Code of a catch event cannot be an expression"
    if kind is _ERROR and not element.interrupting:
        yield "an error event must be interrupting"
    if kind is _ESCALATION and element.attached_to and element.attached_to.kind.endswith("TASK"):
        yield "an escalation boundary event must be attached to a sub-process or a call activity"


def _link(element: Element) -> Reasons:
    if not element.event.name:
        yield "a link event must have a name"
    elif element.kind in _THROWING and element.link_target is None:
        yield f"no link catch event in the same scope is named '{element.event.name}'"


def _compensation(element: Element) -> Reasons:
    if element.kind is Kind.BOUNDARY_EVENT:
        if element.compensation_handler is None:
            yield "a compensation boundary event needs an association to an activity"
        if element.outgoing:
            yield "no sequence flow may leave a compensation boundary event"
    elif wanted := element.event.activity_id:
        scope = element.parent
        assert scope is not None
        outer = scope.parent.children if scope.parent and scope.kind is Kind.EVENT_SUB_PROCESS else []
        activity = next((candidate for candidate in scope.children + outer if candidate.id == wanted), None)
        if activity is None:
            yield f"the activity to compensate, '{wanted}', is not in the same scope"
        elif activity.kind not in (Kind.SUB_PROCESS, Kind.AD_HOC_SUB_PROCESS) and all(
            boundary.event.kind is not _COMPENSATION for boundary in activity.boundary_events
        ):
            yield f"the activity to compensate, '{wanted}', has no compensation boundary event"


# Processes, activities and gateways


def _process(process: Element) -> Reasons:
    if not process.start_events:
        yield "a process must have at least one start event"
    if sum(start.event.kind is _NONE for start in process.start_events) > 1:
        yield "a process may have only one none start event"
    catches = [element for element in process.walk() if element.kind is Kind.INTERMEDIATE_CATCH_EVENT]
    for name in _repeated(catch.event.name for catch in catches if catch.event.kind is _LINK):
        yield f"more than one link catch event is named '{name}'"


def _sub_process(element: Element) -> Reasons:
    if len(element.start_events) != 1:
        yield "a sub-process must have exactly one start event"


def _ad_hoc(element: Element) -> Reasons:
    if not element.children:
        yield "an ad-hoc sub-process must have at least one activity"
    if any(child.kind in (Kind.START_EVENT, Kind.END_EVENT) for child in element.children):
        yield "an ad-hoc sub-process may have no start or end events"
    if any(start.interrupting for start in element.event_sub_process_starts):
        yield "an ad-hoc sub-process may have no interrupting event sub-process"
    worker_decides = {
        "an activeElementsCollection": element.setting("adHoc", "activeElementsCollection"),
        "a completion condition": element.completion_condition,
        'cancelRemainingInstances="false"': not element.cancel_remaining_instances,
    }
    for setting, is_set in worker_decides.items():
        if is_set and "taskDefinition" in element.extensions:
            yield f"an ad-hoc sub-process with a job worker cannot have {setting}"


def _event_based_gateway(element: Element) -> Reasons:
    if len(element.outgoing) < 2:
        yield "an event-based gateway must have at least two outgoing flows"
    for target in (flow.target for flow in element.outgoing):
        if target.kind is not Kind.INTERMEDIATE_CATCH_EVENT or target.event.kind is _LINK:
            yield f"it may lead only to message, timer, signal and conditional catch events, not to '{target.id}'"
        elif len(target.incoming) > 1:
            yield f"'{target.id}' follows it, and so may have no other incoming flow"


def _job_or(extension: str) -> Rule:
    def rule(element: Element) -> Reasons:
        if ("taskDefinition" in element.extensions) == (extension in element.extensions):
            yield f"it must have exactly one of zeebe:{extension} and zeebe:taskDefinition"

    return rule


def _call_activity(element: Element) -> Reasons:
    if "calledElement" not in element.extensions:
        yield "it must have a zeebe:calledElement with a processId"


_FOR_ALL = (_id_and_flows, _job, _listeners, _multi_instance, _agent, _distinct_catches)
_BY_KIND: dict[Kind, tuple[Rule, ...]] = {
    Kind.PROCESS: (_process,),
    Kind.SUB_PROCESS: (_sub_process,),
    Kind.EVENT_SUB_PROCESS: (_sub_process,),
    Kind.AD_HOC_SUB_PROCESS: (_ad_hoc,),
    Kind.CALL_ACTIVITY: (_call_activity,),
    Kind.RECEIVE_TASK: (_message,),
    Kind.SCRIPT_TASK: (_job_or("script"),),
    Kind.BUSINESS_RULE_TASK: (_job_or("calledDecision"),),
    Kind.EVENT_BASED_GATEWAY: (_event_based_gateway,),
    **dict.fromkeys((Kind.START_EVENT, *_OTHER_EVENTS), (_event,)),
}
_BY_EVENT: dict[EventKind, Rule] = {
    _MESSAGE: _message,
    _SIGNAL: _signal,
    _CONDITIONAL: _conditional,
    _TIMER: _timer,
    _ERROR: _error_or_escalation,
    _ESCALATION: _error_or_escalation,
    _LINK: _link,
    _COMPENSATION: _compensation,
}
