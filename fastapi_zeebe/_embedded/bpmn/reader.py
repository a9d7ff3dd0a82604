"""Reads XML into a `Model`. Names are matched by namespace, so prefixes do not matter."""

from functools import lru_cache
from xml.etree.ElementTree import Element as Node
from xml.etree.ElementTree import ParseError, tostring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from fastapi_zeebe._embedded.bpmn.model import (
    TASK_LISTENER_EVENTS,
    BpmnModelError,
    Element,
    EventDefinition,
    EventKind,
    Flow,
    Kind,
    Listener,
    Model,
    MultiInstance,
    Problem,
    VariableMapping,
)
from fastapi_zeebe._embedded.bpmn.schema import BPMN, EXTENSIONS, ZEEBE, find_all, is_true, schema_problems

MAX_MODEL_BYTES = 4 * 1024 * 1024
MAX_NESTING = 100

_CAMUNDA_7 = "{http://camunda.org/schema/1.0/bpmn}"
_PLATFORM = "{http://camunda.org/schema/modeler/1.0}executionPlatform"

_KINDS = {
    "subProcess": Kind.SUB_PROCESS,
    "adHocSubProcess": Kind.AD_HOC_SUB_PROCESS,
    "callActivity": Kind.CALL_ACTIVITY,
    "task": Kind.TASK,
    "manualTask": Kind.MANUAL_TASK,
    "serviceTask": Kind.SERVICE_TASK,
    "sendTask": Kind.SEND_TASK,
    "receiveTask": Kind.RECEIVE_TASK,
    "scriptTask": Kind.SCRIPT_TASK,
    "businessRuleTask": Kind.BUSINESS_RULE_TASK,
    "userTask": Kind.USER_TASK,
    "exclusiveGateway": Kind.EXCLUSIVE_GATEWAY,
    "inclusiveGateway": Kind.INCLUSIVE_GATEWAY,
    "parallelGateway": Kind.PARALLEL_GATEWAY,
    "eventBasedGateway": Kind.EVENT_BASED_GATEWAY,
    "startEvent": Kind.START_EVENT,
    "intermediateCatchEvent": Kind.INTERMEDIATE_CATCH_EVENT,
    "intermediateThrowEvent": Kind.INTERMEDIATE_THROW_EVENT,
    "boundaryEvent": Kind.BOUNDARY_EVENT,
    "endEvent": Kind.END_EVENT,
}
_EVENT_KINDS = {f"{BPMN}{kind}EventDefinition": kind for kind in EventKind if kind is not EventKind.NONE}
_MAY_BE_JOBS = (Kind.SERVICE_TASK, Kind.SEND_TASK, Kind.SCRIPT_TASK, Kind.BUSINESS_RULE_TASK, Kind.AD_HOC_SUB_PROCESS)
# Children of a process or sub-process that no token ever visits.
_NOT_NODES = {
    *("sequenceFlow", "association", "incoming", "outgoing", "extensionElements", "completionCondition"),
    *("multiInstanceLoopCharacteristics", "standardLoopCharacteristics"),
    *("documentation", "textAnnotation", "group", "laneSet", "auditing", "monitoring", "property", "ioSpecification"),
    *("dataObject", "dataObjectReference", "dataStoreReference", "dataInputAssociation", "dataOutputAssociation"),
}
# Camunda 7 settings that change what a process does. Converted models keep others, such as asyncBefore, harmlessly.
_CAMUNDA_7_BEHAVIOUR = {
    _CAMUNDA_7 + name
    for name in (
        *("class", "delegateExpression", "expression", "topic", "decisionRef", "collection"),
        *("inputOutput", "executionListener", "taskListener", "connector", "in", "out"),
    )
}


@lru_cache(maxsize=128)
def read_bpmn(content: bytes, name: str) -> Model:
    """Read a model, which need not be deployable. Raises `BpmnModelError` for what is not BPMN at all."""
    root = _parse(content, name)
    reader = _Reader(root)
    processes = [reader.process(node) for node in root.iterfind(BPMN + "process")]
    return Model(
        name, _as_text(content, root), root, processes, reader.problems, reader.camunda_7_hints, reader.warnings
    )


def _parse(content: bytes, name: str) -> Node:
    if len(content) > MAX_MODEL_BYTES:
        raise _unreadable(name, f"the file is larger than the limit of {MAX_MODEL_BYTES} bytes")
    try:
        root: Node = fromstring(content)
    except DefusedXmlException:
        raise _unreadable(name, "XML entities are not allowed") from None
    except (ParseError, ValueError, LookupError) as error:
        raise _unreadable(name, f"not well-formed XML: {error}") from None
    if root.tag != BPMN + "definitions":
        raise _unreadable(name, f"not a BPMN 2.0 model: the root element is {root.tag}")
    level = [root]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in node]
        if not level:
            return root
    raise _unreadable(name, f"the XML is nested deeper than the limit of {MAX_NESTING} levels")


def _unreadable(name: str, reason: str) -> BpmnModelError:
    return BpmnModelError(name, [Problem(None, reason)])


def _as_text(content: bytes, root: Node) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:  # The parser has followed the file's own encoding declaration.
        return tostring(root, encoding="unicode")


def _text(node: Node, child: str) -> str:
    return node.findtext(BPMN + child, "").strip()


def _reference(node: Node, attribute: str) -> str:
    """The id that an attribute refers to, without its namespace prefix."""
    return node.get(attribute, "").rpartition(":")[2]


def _extensions(node: Node, *names: str) -> list[Node]:
    """The `zeebe:` elements at a path of local names in a node's extension elements."""
    return find_all(node, EXTENSIONS, *[ZEEBE + name for name in names])


def _headers(nodes: list[Node]) -> dict[str, str]:
    # Zeebe drops a header whose value is empty.
    return {node.attrib["key"]: node.attrib["value"] for node in nodes if node.get("key") and node.get("value")}


def _mappings(nodes: list[Node]) -> list[VariableMapping]:
    return [VariableMapping(node.get("source", ""), node.get("target", "")) for node in nodes]


def _listener(node: Node) -> Listener:
    headers = _headers(find_all(node, ZEEBE + "taskHeaders", ZEEBE + "header"))
    event = node.get("eventType", "")
    if node.tag == ZEEBE + "taskListener":
        event = TASK_LISTENER_EVENTS.get(event, event)
    return Listener(event, node.get("type", ""), node.get("retries", ""), headers)


def _multi_instance(node: Node) -> MultiInstance | None:
    loop = node.find(BPMN + "multiInstanceLoopCharacteristics")
    if loop is None:
        return None
    settings = next((found.attrib for found in _extensions(loop, "loopCharacteristics")), {})
    return MultiInstance(
        sequential=is_true(loop, "isSequential", default=False),
        input_collection=settings.get("inputCollection", ""),
        input_element=settings.get("inputElement", "").strip(),
        output_collection=settings.get("outputCollection", "").strip(),
        output_element=settings.get("outputElement", ""),
        completion_condition=_text(loop, "completionCondition"),
    )


class _Reader:
    """Builds the elements of one file, and collects its problems."""

    def __init__(self, root: Node) -> None:
        self.problems = list(schema_problems(root))
        self.camunda_7_hints: list[Problem] = []
        self.warnings: list[Problem] = []
        self._root = root
        self._shared = {(node.tag, node.get("id")): node for node in root}
        self._associations: dict[str, list[str]] = {}
        self._executable = True
        for node in root.iter(BPMN + "association"):
            self._associations.setdefault(_reference(node, "sourceRef"), []).append(_reference(node, "targetRef"))

    def process(self, node: Node) -> Element:
        self._executable = is_true(node, "isExecutable", default=False)
        if self._root.get(_PLATFORM) == "Camunda Platform":
            self._note(node, "the model is made for Camunda 7, not Camunda 8", self.camunda_7_hints)
        process = self._element(node, Kind.PROCESS, None)
        process.executable = self._executable
        self._drop_what_zeebe_ignores(node, process)
        return process

    def _note(self, node: Node, reason: str, notes: list[Problem] | None = None) -> None:
        """Record a problem, or one of the other `notes`, unless the process is not executable."""
        if self._executable:
            (self.problems if notes is None else notes).append(Problem(node.get("id"), reason))

    def _element(self, node: Node, kind: Kind, parent: Element | None) -> Element:
        if kind is Kind.SUB_PROCESS and is_true(node, "triggeredByEvent", default=False):
            kind = Kind.EVENT_SUB_PROCESS
        element = Element(
            id=node.get("id", ""),
            kind=kind,
            name=node.get("name", ""),
            documentation=_text(node, "documentation"),
            parent=parent,
            multi_instance=_multi_instance(node),
            event=self._event(node, kind),
            interrupting=is_true(
                node, "isInterrupting" if kind is Kind.START_EVENT else "cancelActivity", default=True
            ),
            for_compensation=is_true(node, "isForCompensation", default=False),
            completion_condition=_text(node, "completionCondition"),
            cancel_remaining_instances=is_true(node, "cancelRemainingInstances", default=True),
        )
        if not element.id:
            self._note(node, f"a {node.tag.removeprefix(BPMN)} has no id")
        if node.find(BPMN + "standardLoopCharacteristics") is not None:
            self._note(node, "Zeebe ignores loop markers; use a gateway or a multi-instance marker", self.warnings)
        self._read_extensions(node, element)
        self._read_camunda_7(node, element)
        if kind.endswith("PROCESS"):
            self._read_children(node, element)
        return element

    def _read_extensions(self, node: Node, element: Element) -> None:
        extensions = [child for child in find_all(node, EXTENSIONS, "*") if child.tag.startswith(ZEEBE)]
        if not extensions:
            return
        element.extensions = {extension.tag.removeprefix(ZEEBE): extension.attrib for extension in extensions}

        def entries(group: str, name: str) -> list[Node]:
            return _extensions(node, group, name) if group in element.extensions else []

        # Zeebe deploys a task definition that is left over on any other element, and makes no job of it.
        if "taskDefinition" in element.extensions and (element.throws_message or element.kind in _MAY_BE_JOBS):
            element.job_type = element.setting("taskDefinition", "type")
            element.retries = element.setting("taskDefinition", "retries")
        element.headers = _headers(entries("taskHeaders", "header"))
        element.linked_resources = [link.attrib for link in entries("linkedResources", "linkedResource")]
        element.properties = {
            found.attrib["name"]: found.get("value", "")
            for found in entries("properties", "property")
            if found.get("name")
        }
        element.inputs = _mappings(entries("ioMapping", "input"))
        element.outputs = _mappings(entries("ioMapping", "output"))
        element.execution_listeners = [*map(_listener, entries("executionListeners", "executionListener"))]
        element.task_listeners = [*map(_listener, entries("taskListeners", "taskListener"))]

    def _read_camunda_7(self, node: Node, element: Element) -> None:
        holders = [node, *(child for child in node if child.tag in _EVENT_KINDS or "Loop" in child.tag)]
        names = [name for holder in holders for name in holder.attrib]
        names += [extension.tag for extension in find_all(node, EXTENSIONS, "*")]
        if used := sorted(_CAMUNDA_7_BEHAVIOUR.intersection(names)):
            hint = f"camunda:{used[0].removeprefix(_CAMUNDA_7)} is made for Camunda 7, and Camunda 8 ignores it"
            self._note(node, hint, self.camunda_7_hints)
        for holder in () if element.extensions else holders:
            element.job_type = element.job_type or holder.get(_CAMUNDA_7 + "topic", element.job_type)

    def _read_children(self, node: Node, scope: Element) -> None:
        nodes: dict[Element, Node] = {}
        for child in node:
            tag = child.tag.removeprefix(BPMN)
            if tag in _NOT_NODES:
                continue
            if tag not in _KINDS:
                self._note(child if child.get("id") else node, f"elements of type {tag} are not supported")
            nodes[self._element(child, _KINDS.get(tag, Kind.UNKNOWN), scope)] = child
        scope.children = list(nodes)
        scope.start_events = [child for child in nodes if child.kind is Kind.START_EVENT]
        scope.event_sub_processes = [child for child in nodes if child.kind is Kind.EVENT_SUB_PROCESS]
        by_id = {child.id: child for child in nodes}
        for flow in node.iterfind(BPMN + "sequenceFlow"):
            self._connect(flow, by_id)
        links = {
            child.event.name: child
            for child in nodes
            if child.kind is Kind.INTERMEDIATE_CATCH_EVENT and child.event.kind is EventKind.LINK
        }
        for element, child in nodes.items():
            self._find_default_flow(child, element)
            self._drop_what_zeebe_ignores(child, element)
            if element.kind is Kind.BOUNDARY_EVENT:
                self._attach(child, element, by_id)
            elif element.kind is Kind.INTERMEDIATE_THROW_EVENT and element.event.kind is EventKind.LINK:
                element.link_target = links.get(element.event.name)

    def _drop_what_zeebe_ignores(self, node: Node, element: Element) -> None:
        """So the engine, the check and the scaffold all see only what has an effect."""
        if element.inputs and not element.applies_inputs:
            element.inputs, element.ignored_inputs = [], element.inputs
            self._note(node, "Zeebe ignores the input mappings of such an element", self.warnings)
        if element.outputs and not element.applies_outputs:
            element.outputs = []
            self._note(node, "Zeebe ignores the output mappings of such an element", self.warnings)
        listeners = element.execution_listeners
        if any(listener.event_type == "start" for listener in listeners) and element.follows_event_gateway:
            element.execution_listeners = [listener for listener in listeners if listener.event_type != "start"]
            self._note(node, "Zeebe ignores the start listeners of an event after a gateway", self.warnings)

    def _connect(self, node: Node, by_id: dict[str, Element]) -> None:
        source, target = by_id.get(_reference(node, "sourceRef")), by_id.get(_reference(node, "targetRef"))
        if source is None or target is None:
            end = "sourceRef" if source is None else "targetRef"
            self._note(node, f"its {end} '{node.get(end, '')}' is not an element of the same scope")
            return
        flow = Flow(node.get("id", ""), node.get("name", ""), source, target, _text(node, "conditionExpression"))
        source.outgoing.append(flow)
        target.incoming.append(flow)

    def _find_default_flow(self, node: Node, element: Element) -> None:
        if default := node.get("default"):
            element.default_flow = next((flow for flow in element.outgoing if flow.id == default), None)
            if element.default_flow is None:
                self._note(node, f"its default flow '{default}' does not start here")

    def _attach(self, node: Node, boundary: Element, by_id: dict[str, Element]) -> None:
        activity = by_id.get(_reference(node, "attachedToRef"))
        if activity is None or not activity.kind.is_activity:
            self._note(node, "a boundary event must be attached to an activity of the same scope")
            return
        boundary.attached_to = activity
        activity.boundary_events.append(boundary)
        if boundary.event.kind is EventKind.COMPENSATION:
            handlers = [by_id[target] for target in self._associations.get(boundary.id, ()) if target in by_id]
            boundary.compensation_handler = next((handler for handler in handlers if handler.kind.is_activity), None)

    def _event(self, node: Node, kind: Kind) -> EventDefinition:
        if kind is Kind.RECEIVE_TASK:
            return self._definition(node, node, EventKind.MESSAGE)
        definitions = [child for child in node if child.tag in _EVENT_KINDS]
        if len(definitions) > 1:
            self._note(node, "an event may have only one event definition")
        if node.find(BPMN + "eventDefinitionRef") is not None:
            self._note(node, "eventDefinitionRef is not supported; put the definition inside the event")
        if not definitions:
            return EventDefinition()
        return self._definition(node, definitions[0], _EVENT_KINDS[definitions[0].tag])

    def _definition(self, owner: Node, node: Node, kind: EventKind) -> EventDefinition:
        if kind is EventKind.TIMER:
            given = [name for name in ("timeDate", "timeDuration", "timeCycle") if _text(node, name)]
            if len(given) != 1:
                return EventDefinition(kind)
            return EventDefinition(kind, timer_kind=given[0], timer=_text(node, given[0]))
        if kind is EventKind.CONDITIONAL:
            filters = ",".join(found.get("variableEvents", "") for found in _extensions(node, "conditionalFilter"))
            events = frozenset(filters.replace(",", " ").split())
            return EventDefinition(kind, condition=_text(node, "condition"), variable_events=events)
        reference = _reference(node, f"{kind}Ref")
        if not reference:
            return EventDefinition(
                kind,
                name=node.get("name", "") if kind is EventKind.LINK else "",
                activity_id=_reference(node, "activityRef"),
            )
        shared = self._shared.get((BPMN + kind, reference))
        if shared is None:
            self._note(owner, f"it refers to the {kind} '{reference}', which the file does not define")
            return EventDefinition(kind)
        key = next((found.get("correlationKey", "") for found in _extensions(shared, "subscription")), "")
        return EventDefinition(kind, shared.get("name", ""), shared.get(f"{kind}Code", ""), key, reference=reference)
