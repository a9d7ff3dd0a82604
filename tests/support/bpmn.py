"""Builds Camunda 8 BPMN for tests. `process` and `definitions` give the XML as text.

Elements in a row are joined by sequence flows. A start event `<id>-start` and an end event `<id>-end` are added
where a row has none. A job's type is its element's id unless `type=` says otherwise.

    process("p", service_task("a", type="pay", retries=3, headers={"region": "eu"}), user_task("review"))

A gateway's branches meet again at `<gateway id>-join`, unless they end, or `goto` another element:

    process("p", exclusive("big", when("=amount > 100", user_task("review")), otherwise()), service_task("ship"))
    process("p", parallel("both", service_task("a"), [service_task("b"), service_task("c")]))
    process("p", service_task("try"), exclusive("done", when("=ok"), otherwise(goto("try"))))

Events take a trigger: `message`, `timer`, `signal`, `conditional`, `error`, `escalation`, `link`, `compensation`
and `terminate`.

    process("p", start_event("placed", message("order")), catch_event("paid", message("payment", "=orderId")))
    service_task("pay", boundaries=[boundary("late", timer("PT1H"), service_task("remind"), interrupting=False)])
    sub_process("s", service_task("a"), event_sub_process("e", start_event("on", error("X")), service_task("b")))

Every element takes the options of `element`; mappings are `{target: source}`:

    service_task("a", inputs={"id": "=order.id"}, outputs={"total": "=sum"}, listeners=[("start", "audit")])
    service_task("a", loop=multi_instance("=items", "item", output=("results", "=result"), sequential=True))
    user_task("review", assignee="kim", task_listeners=[("completing", "check")])
    service_task("book", undo=service_task("cancel-booking"))
"""

from copy import deepcopy
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, indent, tostring

NAMESPACES = {
    "xmlns:bpmn": "http://www.omg.org/spec/BPMN/20100524/MODEL",
    "xmlns:zeebe": "http://camunda.org/schema/zeebe/1.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xmlns:modeler": "http://camunda.org/schema/modeler/1.0",
}


def xml(tag, /, *children, text=None, **attributes):
    """One XML element, without the children and attributes that are None."""
    written = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in attributes.items()
        if value is not None
    }
    made = Element(tag, written)
    made.text = text
    made.extend(child for child in children if child is not None)
    return made


def _group(tag, children):
    children = [child for child in children if child is not None]
    return xml(tag, *children) if children else None


def _expression(tag, text):
    return None if text is None else xml(tag, text=text, **{"xsi:type": "bpmn:tFormalExpression"})


@dataclass
class Node:
    tag: str
    id: str
    attributes: dict = field(default_factory=dict)
    extensions: list = field(default_factory=list)
    trigger: "Trigger | None" = None
    loop: Element | None = None
    content: list = field(default_factory=list)
    branches: list = field(default_factory=list)
    boundaries: list = field(default_factory=list)
    undo: "Node | None" = None

    @property
    def linked(self):
        return self.trigger is not None and self.trigger.kind == "link"

    @property
    def begins_row(self):
        return self.tag == "startEvent" or (self.tag == "intermediateCatchEvent" and self.linked)

    @property
    def ends_row(self):
        return self.tag == "endEvent" or (self.tag == "intermediateThrowEvent" and self.linked)


@dataclass
class Trigger:
    kind: str
    attributes: dict = field(default_factory=dict)
    child: Element | None = None
    declaration: Element | None = None
    extension: Element | None = None


@dataclass
class Branch:
    row: tuple
    condition: str | None = None
    default: bool = False


def element(
    tag,
    id,
    *extensions,
    type=None,
    retries=None,
    headers=None,
    inputs=None,
    outputs=None,
    listeners=(),
    trigger=None,
    loop=None,
    boundaries=(),
    undo=None,
    content=(),
    branches=(),
    **attributes,
):
    """Any flow node. `extensions` come from `xml`; `attributes`, such as `name` or `documentation`, are written out."""
    mappings = [
        xml(f"zeebe:{direction}", source=source, target=target)
        for direction, mapping in (("input", inputs), ("output", outputs))
        for target, source in (mapping or {}).items()
    ]
    extensions = [
        *extensions,
        None if type is None else xml("zeebe:taskDefinition", type=type, retries=retries),
        _group("zeebe:taskHeaders", [xml("zeebe:header", key=k, value=v) for k, v in (headers or {}).items()]),
        _group("zeebe:ioMapping", mappings),
        _listeners("execution", listeners),
    ]
    return Node(tag, id, attributes, extensions, trigger, loop, list(content), list(branches), list(boundaries), undo)


def _listeners(kind, listeners):
    """Each listener is `(event, job type)` or `(event, job type, retries)`."""
    names = ("eventType", "type", "retries")
    made = [xml(f"zeebe:{kind}Listener", **dict(zip(names, listener, strict=False))) for listener in listeners]
    return _group(f"zeebe:{kind}Listeners", made)


# Tasks


def task(id, **options):
    return element("task", id, **options)


def manual_task(id, **options):
    return element("manualTask", id, **options)


def service_task(id, type=None, **options):
    return element("serviceTask", id, type=id if type is None else type, **options)


def send_task(id, type=None, **options):
    return element("sendTask", id, type=type or id, **options)


def receive_task(id, message, **options):
    return element("receiveTask", id, trigger=message, **options)


def script_task(id, expression=None, result="result", **options):
    """A FEEL script, or a job if given `type=` instead."""
    script = None if expression is None else xml("zeebe:script", expression=expression, resultVariable=result)
    return element("scriptTask", id, script, **options)


def business_rule_task(id, decision=None, result="result", *, binding=None, version_tag=None, **options):
    """A DMN decision, or a job if given `type=` instead."""
    called = xml(
        "zeebe:calledDecision", decisionId=decision, resultVariable=result, bindingType=binding, versionTag=version_tag
    )
    return element("businessRuleTask", id, None if decision is None else called, **options)


def user_task(
    id,
    *,
    job_based=False,
    assignee=None,
    groups=None,
    users=None,
    due=None,
    follow_up=None,
    priority=None,
    task_listeners=(),
    **options,
):
    assignment = xml("zeebe:assignmentDefinition", assignee=assignee, candidateGroups=groups, candidateUsers=users)
    schedule = xml("zeebe:taskSchedule", dueDate=due, followUpDate=follow_up)
    urgency = xml("zeebe:priorityDefinition", priority=priority)
    details = [detail for detail in (assignment, schedule, urgency) if detail.attrib]
    kind = None if job_based else xml("zeebe:userTask")
    return element("userTask", id, kind, *details, _listeners("task", task_listeners), **options)


def call_activity(
    id, process_id, *, child_variables=True, parent_variables=None, binding=None, version_tag=None, **options
):
    called = xml(
        "zeebe:calledElement",
        processId=process_id,
        propagateAllChildVariables=child_variables,
        propagateAllParentVariables=parent_variables,
        bindingType=binding,
        versionTag=version_tag,
    )
    return element("callActivity", id, called, **options)


def multi_instance(collection, item=None, *, output=(None, None), sequential=False, until=None):
    """For `loop=`. `output` is `(collection's name, expression for each element)`."""
    details = xml(
        "zeebe:loopCharacteristics",
        inputCollection=collection,
        inputElement=item,
        outputCollection=output[0],
        outputElement=output[1],
    )
    return xml(
        "bpmn:multiInstanceLoopCharacteristics",
        xml("bpmn:extensionElements", details),
        _expression("bpmn:completionCondition", until),
        isSequential=sequential,
    )


# Sub-processes


def sub_process(id, *row, **options):
    return element("subProcess", id, content=_Scope(id, row).elements(), **options)


def event_sub_process(id, *row, **options):
    """Stands anywhere in a row, and is joined to nothing."""
    return sub_process(id, *row, triggeredByEvent=True, **options)


def ad_hoc(id, *rows, active=None, until=None, cancel_remaining=None, output=(None, None), **options):
    """Each of `rows` is an element or a list of them. With `type=`, a job decides what runs."""
    scope = _Scope(id)
    for row in rows:
        scope.lay(_listed(row), [])
    details = xml("zeebe:adHoc", activeElementsCollection=active, outputCollection=output[0], outputElement=output[1])
    return element(
        "adHocSubProcess",
        id,
        details if details.attrib else None,
        content=[*scope.elements(), _expression("bpmn:completionCondition", until)],
        cancelRemainingInstances=cancel_remaining,
        **options,
    )


# Gateways. A branch is `when(...)`, `otherwise(...)`, an element, or a list of elements.


def when(condition, *row):
    return Branch(row, condition)


def otherwise(*row):
    return Branch(row, default=True)


def goto(id):
    """Ends a row with a flow to an element that stands elsewhere in the same scope."""
    return Node("goto", id)


def _listed(row):
    return tuple(row) if isinstance(row, list | tuple) else (row,)


def _gateway(tag):
    def build(id, *branches, **options):
        branches = [each if isinstance(each, Branch) else Branch(_listed(each)) for each in branches]
        return element(tag, id, branches=branches, **options)

    return build


exclusive = _gateway("exclusiveGateway")
inclusive = _gateway("inclusiveGateway")
parallel = _gateway("parallelGateway")
event_gateway = _gateway("eventBasedGateway")


# Events


def start_event(id, trigger=None, *, interrupting=None, **options):
    return element("startEvent", id, trigger=trigger, isInterrupting=interrupting, **options)


def end_event(id, trigger=None, **options):
    return element("endEvent", id, trigger=trigger, **options)


def catch_event(id, trigger, **options):
    return element("intermediateCatchEvent", id, trigger=trigger, **options)


def throw_event(id, trigger=None, **options):
    """A message is thrown by a job: `throw_event("tell", message(), type="send")`."""
    return element("intermediateThrowEvent", id, trigger=trigger, **options)


def boundary(id, trigger, *row, interrupting=True, **options):
    return [element("boundaryEvent", id, trigger=trigger, cancelActivity=interrupting, **options), *row]


def _declared(kind, name, *children, **attributes):
    if name is None:
        return Trigger(kind)
    return Trigger(kind, declaration=xml(f"bpmn:{kind}", *children, name=name, **attributes))


def message(name=None, key=None):
    subscription = None if key is None else xml("zeebe:subscription", correlationKey=key)
    return _declared("message", name, _group("bpmn:extensionElements", [subscription]))


def signal(name):
    return _declared("signal", name)


def error(code=None):
    return _declared("error", code, errorCode=code)


def escalation(code=None):
    return _declared("escalation", code, escalationCode=code)


def timer(duration=None, *, date=None, cycle=None):
    tag = "timeDate" if date else "timeCycle" if cycle else "timeDuration"
    return Trigger("timer", child=_expression(f"bpmn:{tag}", date or cycle or duration))


def conditional(condition, events=None):
    """`events` is `"create"`, `"update"` or both."""
    limit = None if events is None else xml("zeebe:conditionalFilter", variableEvents=events)
    return Trigger("conditional", child=_expression("bpmn:condition", condition), extension=limit)


def link(name):
    return Trigger("link", {"name": name})


def compensation(activity=None):
    return Trigger("compensate", {"activityRef": activity})


def terminate():
    return Trigger("terminate")


# Documents


def process(id, *row, **options):
    """A file with one process. A second `start_event`, or a link's `catch_event`, begins another row."""
    return definitions(process_element(id, *row, **options))


def process_element(id, *row, listeners=(), version_tag=None, executable=True, **attributes):
    tag = None if version_tag is None else xml("zeebe:versionTag", value=version_tag)
    extensions = _group("bpmn:extensionElements", [tag, _listeners("execution", listeners)])
    return xml("bpmn:process", extensions, *_Scope(id, row).elements(), id=id, isExecutable=executable, **attributes)


def definitions(*processes):
    """A file with several of `process_element`."""
    processes = deepcopy(processes)
    declared = {}
    for user in [each for one in processes for each in one.iter() if each.find("declare") is not None]:
        holder = user.find("declare")
        user.remove(holder)
        [declaration] = holder
        declaration = declared.setdefault(tostring(declaration), declaration)
        kind = declaration.tag.removeprefix("bpmn:")
        user.set(f"{kind}Ref", declaration.attrib.setdefault("id", f"declared-{kind}-{len(declared)}"))
    platform = {"modeler:executionPlatform": "Camunda Cloud", "modeler:executionPlatformVersion": "8.8.0"}
    attributes = {**NAMESPACES, **platform, "id": "definitions", "targetNamespace": "http://bpmn.io/schema/bpmn"}
    root = xml("bpmn:definitions", *processes, *declared.values(), **attributes)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


@dataclass
class _Exit:
    """A flow that has a source and awaits its target."""

    source: str
    branch: Branch = field(default_factory=lambda: Branch(()))


class _Scope:
    """Lays rows out as the nodes and flows of one process or sub-process."""

    def __init__(self, id, row=None):
        self.id, self.nodes, self.flows, self.associations = id, [], [], []
        self.incoming, self.outgoing, self.defaults = {}, {}, {}
        if row is not None:
            joined = [node for node in row if not node.attributes.get("triggeredByEvent")]
            start = [] if joined and joined[0].tag == "startEvent" else [start_event(f"{id}-start")]
            self.finish(self.lay([*start, *row], []), id)

    def lay(self, row, exits):
        for node in row:
            if node.attributes.get("triggeredByEvent"):
                self.nodes.append(node)
                continue
            if node.begins_row:
                self.finish(exits, f"before-{node.id}")
            else:
                self.connect(exits, node.id)
            exits = [] if node.tag == "goto" else self.add(node)
        return exits

    def add(self, node):
        self.nodes.append(node)
        for event, *row in node.boundaries:
            event.attributes["attachedToRef"] = node.id
            self.finish(self.lay([event, *row], []), event.id)
        if node.undo:
            event = element("boundaryEvent", f"{node.id}-undo", trigger=compensation(), attachedToRef=node.id)
            node.undo.attributes["isForCompensation"] = True
            self.nodes += [event, node.undo]
            ends = {"sourceRef": event.id, "targetRef": node.undo.id}
            self.associations.append(xml("bpmn:association", id=f"{event.id}-by", associationDirection="One", **ends))
        if not node.branches:
            return [] if node.ends_row else [_Exit(node.id)]
        exits = [exit for branch in node.branches for exit in self.lay(branch.row, [_Exit(node.id, branch)])]
        if len(exits) < 2:
            return exits
        tag = "exclusiveGateway" if node.tag == "eventBasedGateway" else node.tag
        return self.lay([element(tag, f"{node.id}-join")], exits)

    def finish(self, exits, name):
        if exits:
            self.lay([end_event(f"{name}-end")], exits)

    def connect(self, exits, target):
        for exit in exits:
            id = f"{self.id}-flow-{len(self.flows) + 1}"
            condition = _expression("bpmn:conditionExpression", exit.branch.condition)
            self.flows.append(xml("bpmn:sequenceFlow", condition, id=id, sourceRef=exit.source, targetRef=target))
            self.outgoing.setdefault(exit.source, []).append(xml("bpmn:outgoing", text=id))
            self.incoming.setdefault(target, []).append(xml("bpmn:incoming", text=id))
            if exit.branch.default:
                self.defaults[exit.source] = id

    def elements(self):
        return [*map(self.write, self.nodes), *self.flows, *self.associations]

    def write(self, node):
        """Children stand in the order that BPMN's schema demands."""
        attributes = dict(node.attributes)
        documentation = attributes.pop("documentation", None)
        return xml(
            f"bpmn:{node.tag}",
            documentation and xml("bpmn:documentation", text=documentation),
            _group("bpmn:extensionElements", node.extensions),
            *self.incoming.get(node.id, ()),
            *self.outgoing.get(node.id, ()),
            node.trigger and _write_trigger(node),
            node.loop,
            *node.content,
            **{"id": node.id, "default": self.defaults.get(node.id), **attributes},
        )


def _write_trigger(node):
    """`definitions` later moves what is under <declare> to the top of the file, and refers to it."""
    trigger = node.trigger
    declare = _group("declare", [deepcopy(trigger.declaration)])
    if node.tag == "receiveTask":
        return declare
    attributes = {"id": f"{node.id}-definition", **trigger.attributes}
    extensions = _group("bpmn:extensionElements", [trigger.extension])
    return xml(f"bpmn:{trigger.kind}EventDefinition", extensions, trigger.child, declare, **attributes)
