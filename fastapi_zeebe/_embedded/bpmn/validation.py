"""Zeebe's rules for a model at deployment, and what the embedded engine does not implement."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from fastapi_zeebe._embedded.bpmn.model import BpmnModelError, Element, EventKind, Kind, Listener, Model, Problem

Reasons = Iterator[str]

_NAME = re.compile(r"[^\W\d][\w.-]*")
_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
_KEYWORDS = {"null", "true", "false", "function", "if", "then", "else", "for", "between", "instance", "of"}

_NONE, _MESSAGE, _TIMER, _SIGNAL = EventKind.NONE, EventKind.MESSAGE, EventKind.TIMER, EventKind.SIGNAL
_ERROR, _ESCALATION, _LINK = EventKind.ERROR, EventKind.ESCALATION, EventKind.LINK
_COMPENSATION = EventKind.COMPENSATION
_STARTS = {
    Kind.PROCESS: {_NONE, _MESSAGE, _TIMER, _SIGNAL},
    Kind.SUB_PROCESS: {_NONE},
    Kind.EVENT_SUB_PROCESS: {_MESSAGE, _TIMER, _SIGNAL, _ERROR, _ESCALATION},
}
_EVENTS = {
    Kind.INTERMEDIATE_CATCH_EVENT: {_MESSAGE, _TIMER, _SIGNAL, _LINK},
    Kind.BOUNDARY_EVENT: {_MESSAGE, _TIMER, _SIGNAL, _ERROR, _ESCALATION, _COMPENSATION},
    Kind.INTERMEDIATE_THROW_EVENT: {_NONE, _MESSAGE, _SIGNAL, _ESCALATION, _LINK, _COMPENSATION},
    Kind.END_EVENT: {_NONE, _MESSAGE, _SIGNAL, _ERROR, _ESCALATION, _COMPENSATION, EventKind.TERMINATE},
}
_THROWING = (Kind.INTERMEDIATE_THROW_EVENT, Kind.END_EVENT)
_CHOOSING = (Kind.EXCLUSIVE_GATEWAY, Kind.INCLUSIVE_GATEWAY)
_TASK_EVENTS = {"creating", "assigning", "updating", "completing", "canceling"}
_EXTENSIONS = {
    *("taskDefinition", "taskHeaders", "ioMapping", "properties", "executionListeners", "jobPriorityDefinition"),
    *("userTask", "taskListeners", "assignmentDefinition", "taskSchedule", "priorityDefinition", "formDefinition"),
    *("userTaskForm", "script", "calledDecision", "calledElement", "adHoc", "versionTag", "agentDefinition"),
}


def check_deployable(model: Model, more_rules: Iterable[Callable[[Element], Reasons]] = ()) -> None:
    """Raise `BpmnModelError` with every reason why the model cannot be deployed."""
    problems = list(model.problems)
    if not model.executable_processes:
        problems.append(Problem(None, 'the file must contain at least one process with isExecutable="true"'))
    for process in model.executable_processes:
        for element in process.walk():
            rules = (*_FOR_ALL, *_BY_KIND.get(element.kind, ()), *more_rules)
            problems += [Problem(element.id, reason) for rule in rules for reason in rule(element)]
            problems += _flow_problems(element)
    if problems:
        raise BpmnModelError(model.name, problems)


def _label(kind: Kind) -> str:
    return kind.lower().replace("_", " ")


def _repeated(values: Iterable[str]) -> list[str]:
    return [value for value, count in Counter(values).items() if count > 1]


def _expression(what: str, source: str, *, required: bool = True) -> Reasons:
    if not source.strip():
        if required:
            yield f"{what} is missing"
    elif not source.startswith("="):
        yield f"{what} must be a FEEL expression, which starts with '=', but is '{source}'"


def _required(element: Element, extension: str, *attributes: str) -> Reasons:
    for attribute in attributes:
        if not element.setting(extension, attribute).strip():
            yield f"zeebe:{extension} must have the attribute {attribute}"


def _flow_problems(element: Element) -> Iterator[Problem]:
    for flow in element.outgoing:
        if flow is element.default_flow and element.kind in _CHOOSING:
            continue
        if element.kind in _CHOOSING:
            if flow.condition:
                yield from (Problem(flow.id, reason) for reason in _expression("the condition", flow.condition))
            elif len(element.outgoing) > 1:
                yield Problem(flow.id, f"a flow out of '{element.id}' must have a condition or be the default flow")
        elif flow.condition:
            yield Problem(flow.id, "a condition is supported only on a flow out of an exclusive or inclusive gateway")


def _basics(element: Element) -> Reasons:
    if element.id and not _NAME.fullmatch(element.id):
        yield "the id is not a valid XML name"
    for name in sorted(element.extensions.keys() - _EXTENSIONS):
        yield f"zeebe:{name} is not implemented by the embedded engine"
    for mapping in (*element.inputs, *element.outputs):
        if not _PATH.fullmatch(mapping.target) or not _KEYWORDS.isdisjoint(mapping.target.split(".")):
            yield f"the target of a mapping must be a variable name or a path such as a.b, but is '{mapping.target}'"
    for mapping in element.outputs:
        if not mapping.source:
            yield f"the output mapping to '{mapping.target}' has no source"
    if element.incoming and element.kind in (Kind.START_EVENT, Kind.BOUNDARY_EVENT, Kind.EVENT_SUB_PROCESS):
        yield f"no sequence flow may lead to this {_label(element.kind)}"
    if element.outgoing and element.kind in (Kind.END_EVENT, Kind.EVENT_SUB_PROCESS):
        yield f"no sequence flow may leave this {_label(element.kind)}"
    if element.for_compensation and (element.incoming or element.outgoing or element.boundary_events):
        yield "a compensation handler may have no sequence flows and no boundary events"


def _job(element: Element) -> Reasons:
    if element.job_type is None:
        if element.throws_message or element.kind in (Kind.SERVICE_TASK, Kind.SEND_TASK):
            yield "it must have a zeebe:taskDefinition with a job type"
    elif not element.job_type.strip():
        yield "the job type of its zeebe:taskDefinition is empty"


def _listeners(element: Element) -> Reasons:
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
    yield from _listeners_of("execution", element.execution_listeners, allowed)
    yield from _listeners_of("task", element.task_listeners, _TASK_EVENTS)
    if element.task_listeners and "userTask" not in element.extensions:
        yield "task listeners need a Camunda user task (zeebe:userTask)"
    for repeated in _repeated(f"{found.event_type} '{found.job_type}'" for found in element.execution_listeners):
        yield f"the execution listener {repeated} is defined more than once"


def _listeners_of(what: str, listeners: list[Listener], allowed: set[str]) -> Reasons:
    for listener in listeners:
        if listener.event_type not in allowed:
            yield f"{what} listeners of event type '{listener.event_type}' are not supported on this element"
        if not listener.job_type.strip():
            yield f"one of its {what} listeners has no job type"


def _multi_instance(element: Element) -> Reasons:
    if loop := element.multi_instance:
        if not element.kind.is_activity:
            yield "only an activity can be multi-instance"
        yield from _expression("the inputCollection of zeebe:loopCharacteristics", loop.input_collection)
        yield from _expression("the completion condition", loop.completion_condition, required=False)
        yield from _collected_output(loop.output_collection, loop.output_element)


def _collected_output(collection: str, element: str) -> Reasons:
    if bool(collection) != bool(element):
        yield "outputCollection and outputElement must be set together"
    yield from _expression("outputElement", element, required=False)


def _distinct_catches(element: Element) -> Reasons:
    """Of the events that wait side by side, no two may be triggered by the same thing."""
    groups = [element.boundary_events, element.event_sub_process_starts, element.start_events]
    if element.kind is Kind.EVENT_BASED_GATEWAY:
        groups.append([flow.target for flow in element.outgoing])
    if element.kind is Kind.RECEIVE_TASK:
        groups[0] = [element, *element.boundary_events]
    for group in groups:
        events = [catch.event for catch in group]
        caught = [f"the {e.kind} '{e.name}'" for e in events if e.kind in (_MESSAGE, _SIGNAL) and e.name]
        caught += [
            f"the {e.kind} code '{e.code}'" if e.code else f"every {e.kind}"
            for e in events
            if e.kind in (_ERROR, _ESCALATION)
        ]
        for repeated in _repeated(caught):
            yield f"more than one of its events catches {repeated}"
    if sum(boundary.event.kind is _COMPENSATION for boundary in element.boundary_events) > 1:
        yield "it has more than one compensation boundary event"


def _event(element: Element) -> Reasons:
    assert element.parent is not None
    kind = element.event.kind
    allowed = _STARTS.get(element.parent.kind, set()) if element.kind is Kind.START_EVENT else _EVENTS[element.kind]
    if kind is EventKind.CONDITIONAL:
        yield "conditional events are not implemented by the embedded engine"
    elif kind not in allowed:
        yield f"a {_label(element.kind)} of type {kind} is not supported in this {_label(element.parent.kind)}"
    elif rule := _BY_EVENT.get(kind):
        yield from rule(element)


def _starts_process(element: Element) -> bool:
    return element.kind is Kind.START_EVENT and element.parent is not None and element.parent.kind is Kind.PROCESS


def _message(element: Element) -> Reasons:
    if element.kind in _THROWING:
        return
    if not element.event.name.strip():
        yield "it must refer to a message that has a name"
    elif not _starts_process(element):
        yield from _expression("the correlationKey of its message (zeebe:subscription)", element.event.correlation_key)


def _signal(element: Element) -> Reasons:
    if not element.event.name.strip():
        yield "it must refer to a signal that has a name"


def _timer(element: Element) -> Reasons:
    kind = element.event.timer_kind
    if not kind:
        yield "a timer must have exactly one of timeDate, timeDuration and timeCycle"
    elif _starts_process(element):
        if kind == "timeDuration":
            yield "the timer of a process's start event must be a timeDate or a timeCycle"
    elif kind == "timeCycle" and element.interrupting:
        yield "only a non-interrupting event can have a timeCycle"


def _coded(element: Element) -> Reasons:
    kind, code = element.event.kind, element.event.code
    if element.kind in _THROWING:
        if not code.strip():
            yield f"it must refer to an {kind} that has an {kind}Code"
    elif code.startswith("="):
        yield f"the {kind}Code of a catch event cannot be an expression"
    if kind is _ERROR and not element.interrupting:
        yield "an error event must be interrupting"
    if kind is _ESCALATION and element.attached_to and element.attached_to.kind.endswith("TASK"):
        yield "an escalation boundary event must be attached to a sub-process or a call activity"


def _link(element: Element) -> Reasons:
    if not element.event.name.strip():
        yield "a link event must have a name"
    elif element.kind in _THROWING and element.link_target is None:
        yield f"no link catch event in the same scope is named '{element.event.name}'"
    if element.kind in _THROWING and element.outgoing:
        yield "no sequence flow may leave a link throw event"


def _compensation(element: Element) -> Reasons:
    if element.kind is Kind.BOUNDARY_EVENT:
        handler = element.compensation_handler
        if handler is None or not handler.for_compensation or not handler.kind.is_activity:
            yield "a compensation boundary event needs one association, to an activity marked isForCompensation"
        if element.outgoing:
            yield "no sequence flow may leave a compensation boundary event"
    elif wanted := element.event.activity_id:
        scope = element.parent
        assert scope is not None
        near = scope.children + (scope.parent.children if scope.parent and scope.kind is Kind.EVENT_SUB_PROCESS else [])
        activity = next((found for found in near if found.id == wanted), None)
        if activity is None:
            yield f"the activity to compensate, '{wanted}', is not in the same scope"
        elif not activity.children and all(b.event.kind is not _COMPENSATION for b in activity.boundary_events):
            yield f"the activity to compensate, '{wanted}', has no compensation boundary event"


def _process(element: Element) -> Reasons:
    if not element.start_events:
        yield "a process must have at least one start event"
    if sum(start.event.kind is _NONE for start in element.start_events) > 1:
        yield "a process may have only one none start event"


def _sub_process(element: Element) -> Reasons:
    if len(element.start_events) != 1:
        yield "a sub-process must have exactly one start event"


def _distinct_links(element: Element) -> Reasons:
    catches = [child for child in element.children if child.kind is Kind.INTERMEDIATE_CATCH_EVENT]
    for name in _repeated(catch.event.name for catch in catches if catch.event.kind is _LINK):
        yield f"more than one link catch event is named '{name}'"


def _ad_hoc(element: Element) -> Reasons:
    if not any(child.kind.is_activity for child in element.children):
        yield "an ad-hoc sub-process must have at least one activity"
    if any(child.kind in (Kind.START_EVENT, Kind.END_EVENT) for child in element.children):
        yield "an ad-hoc sub-process may have no start or end events"
    active = element.setting("adHoc", "activeElementsCollection")
    yield from _expression("activeElementsCollection", active, required=False)
    yield from _expression("the completion condition", element.completion_condition, required=False)
    yield from _collected_output(
        element.setting("adHoc", "outputCollection"), element.setting("adHoc", "outputElement")
    )
    if element.job_type and (active or element.completion_condition):
        yield "with a job worker, an ad-hoc sub-process may have no activeElementsCollection or completion condition"


def _event_based_gateway(element: Element) -> Reasons:
    if len(element.outgoing) < 2:
        yield "an event-based gateway must have at least two outgoing flows"
    for target in (flow.target for flow in element.outgoing):
        if target.kind is not Kind.INTERMEDIATE_CATCH_EVENT or target.event.kind is _LINK:
            yield f"it may lead only to message, timer and signal catch events, not to '{target.id}'"
        elif len(target.incoming) > 1:
            yield f"'{target.id}' follows it, and so may have no other incoming flow"


def _job_or(extension: str, *attributes: str) -> Callable[[Element], Reasons]:
    def rule(element: Element) -> Reasons:
        if (element.job_type is None) == (extension not in element.extensions):
            yield f"it must have exactly one of zeebe:{extension} and zeebe:taskDefinition"
        elif element.job_type is None:
            yield from _required(element, extension, *attributes)

    return rule


def _script(element: Element) -> Reasons:
    yield from _expression("the script", element.setting("script", "expression"), required=False)


def _call_activity(element: Element) -> Reasons:
    yield from _required(element, "calledElement", "processId")


def _bindings(element: Element) -> Reasons:
    for extension in ("calledElement", "calledDecision", "formDefinition"):
        binding = element.setting(extension, "bindingType")
        if binding not in ("", "latest", "deployment", "versionTag"):
            yield f"the bindingType must be latest, deployment or versionTag, but is '{binding}'"
        elif binding == "versionTag":
            yield from _required(element, extension, "versionTag")
        elif element.setting(extension, "versionTag").strip():
            yield f'the versionTag of zeebe:{extension} needs bindingType="versionTag"'


def _agent(element: Element) -> Reasons:
    if "agentDefinition" in element.extensions:
        agent_type = element.setting("agentDefinition", "agentType")
        if element.kind not in _AGENT_TYPES.get(agent_type, ()):
            yield f"the agentType '{agent_type}' is not allowed on a {_label(element.kind)}"


_AGENT_TYPES = {
    "aiAgentSubProcess": (Kind.AD_HOC_SUB_PROCESS,),
    "aiAgentTask": (Kind.SERVICE_TASK,),
    "external": (Kind.AD_HOC_SUB_PROCESS, Kind.SERVICE_TASK),
}
_FOR_ALL = (_basics, _job, _listeners, _multi_instance, _distinct_catches, _distinct_links, _bindings, _agent)
_BY_KIND: dict[Kind, tuple[Callable[[Element], Reasons], ...]] = {
    Kind.PROCESS: (_process,),
    Kind.SUB_PROCESS: (_sub_process,),
    Kind.EVENT_SUB_PROCESS: (_sub_process,),
    Kind.AD_HOC_SUB_PROCESS: (_ad_hoc,),
    Kind.CALL_ACTIVITY: (_call_activity,),
    Kind.RECEIVE_TASK: (_message,),
    Kind.SCRIPT_TASK: (_job_or("script", "expression", "resultVariable"), _script),
    Kind.BUSINESS_RULE_TASK: (_job_or("calledDecision", "decisionId", "resultVariable"),),
    Kind.EVENT_BASED_GATEWAY: (_event_based_gateway,),
    **dict.fromkeys((Kind.START_EVENT, *_EVENTS), (_event,)),
}
_BY_EVENT: dict[EventKind, Callable[[Element], Reasons]] = {
    _MESSAGE: _message,
    _SIGNAL: _signal,
    _TIMER: _timer,
    _ERROR: _coded,
    _ESCALATION: _coded,
    _LINK: _link,
    _COMPENSATION: _compensation,
}
