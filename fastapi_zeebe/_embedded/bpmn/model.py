"""The contents of a BPMN file. Models are cached and shared, so nothing may change one after it is read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple
from xml.etree.ElementTree import Element as Node

_PROBLEMS_SHOWN = 20

TASK_LISTENER_EVENTS = {
    **{event: event for event in ("creating", "assigning", "updating", "completing", "canceling")},
    "create": "creating",
    "assignment": "assigning",
    "update": "updating",
    "complete": "completing",
    "cancel": "canceling",
}
"""The event that each name of a task listener stands for. Zeebe still takes the deprecated names."""


class Problem(NamedTuple):
    """One reason why a file cannot be deployed."""

    element_id: str | None
    reason: str
    zeebe_accepts: bool = False
    """Only the embedded engine refuses it, because it does not implement it."""

    def __str__(self) -> str:
        return f"element '{self.element_id}': {self.reason}" if self.element_id else self.reason


class BpmnModelError(ValueError):
    """A model cannot be read or deployed. The message names the file, and each element with its reason."""

    def __init__(self, name: str, problems: Sequence[Problem]) -> None:
        shown = [str(problem) for problem in problems[:_PROBLEMS_SHOWN]]
        if len(problems) > _PROBLEMS_SHOWN:
            shown.append(f"and {len(problems) - _PROBLEMS_SHOWN} more")
        super().__init__(f"'{name}': {'; '.join(shown)}")
        self.name = name
        self.problems = list(problems)


class Kind(StrEnum):
    """Element types, spelled as Camunda's REST API spells them."""

    PROCESS = "PROCESS"
    SUB_PROCESS = "SUB_PROCESS"
    EVENT_SUB_PROCESS = "EVENT_SUB_PROCESS"
    AD_HOC_SUB_PROCESS = "AD_HOC_SUB_PROCESS"
    CALL_ACTIVITY = "CALL_ACTIVITY"
    TASK = "TASK"
    MANUAL_TASK = "MANUAL_TASK"
    SERVICE_TASK = "SERVICE_TASK"
    SEND_TASK = "SEND_TASK"
    RECEIVE_TASK = "RECEIVE_TASK"
    SCRIPT_TASK = "SCRIPT_TASK"
    BUSINESS_RULE_TASK = "BUSINESS_RULE_TASK"
    USER_TASK = "USER_TASK"
    EXCLUSIVE_GATEWAY = "EXCLUSIVE_GATEWAY"
    INCLUSIVE_GATEWAY = "INCLUSIVE_GATEWAY"
    PARALLEL_GATEWAY = "PARALLEL_GATEWAY"
    EVENT_BASED_GATEWAY = "EVENT_BASED_GATEWAY"
    START_EVENT = "START_EVENT"
    INTERMEDIATE_CATCH_EVENT = "INTERMEDIATE_CATCH_EVENT"
    INTERMEDIATE_THROW_EVENT = "INTERMEDIATE_THROW_EVENT"
    BOUNDARY_EVENT = "BOUNDARY_EVENT"
    END_EVENT = "END_EVENT"
    # These two are never drawn: they are scopes that exist only while a process runs.
    MULTI_INSTANCE_BODY = "MULTI_INSTANCE_BODY"
    AD_HOC_SUB_PROCESS_INNER_INSTANCE = "AD_HOC_SUB_PROCESS_INNER_INSTANCE"
    UNKNOWN = "UNKNOWN"

    @property
    def is_activity(self) -> bool:
        return self.endswith("TASK") or self in (Kind.SUB_PROCESS, Kind.AD_HOC_SUB_PROCESS, Kind.CALL_ACTIVITY)


class EventKind(StrEnum):
    """Event types, spelled as the start of the tag of their event definition."""

    NONE = "none"
    MESSAGE = "message"
    TIMER = "timer"
    ERROR = "error"
    ESCALATION = "escalation"
    SIGNAL = "signal"
    LINK = "link"
    TERMINATE = "terminate"
    COMPENSATION = "compensate"
    CONDITIONAL = "conditional"
    CANCEL = "cancel"


@dataclass(frozen=True, slots=True)
class EventDefinition:
    """The trigger that an event or a receive task catches or throws."""

    kind: EventKind = EventKind.NONE
    name: str = ""
    """The name of the message, signal or link."""
    code: str = ""
    """The code of the error or escalation. A catch event without a code catches every one."""
    correlation_key: str = ""
    timer_kind: str = ""
    """`timeDate`, `timeDuration` or `timeCycle`."""
    timer: str = ""
    activity_id: str = ""
    """The activity to compensate, if it is only one."""
    reference: str = ""
    """The id of the `bpmn:message`, `bpmn:signal`, `bpmn:error` or `bpmn:escalation`."""
    condition: str = ""
    variable_events: frozenset[str] = frozenset()
    """The changes that make a condition be checked: `create`, `update`, or both if it is empty."""


class VariableMapping(NamedTuple):
    """An input or output mapping."""

    source: str
    target: str


@dataclass(frozen=True, slots=True)
class Listener:
    """An execution listener or a task listener."""

    event_type: str
    job_type: str
    retries: str
    headers: dict[str, str]


@dataclass(frozen=True, slots=True)
class MultiInstance:
    """The multi-instance settings of an activity."""

    sequential: bool
    input_collection: str
    input_element: str
    output_collection: str
    output_element: str
    completion_condition: str


@dataclass(eq=False, slots=True)
class Flow:
    """A sequence flow."""

    id: str
    name: str
    source: Element = field(repr=False)
    target: Element = field(repr=False)
    condition: str = ""


@dataclass(eq=False, slots=True, repr=False)
class Element:
    """A process, or an activity, gateway or event in one."""

    id: str
    kind: Kind
    name: str = ""
    documentation: str = ""
    parent: Element | None = None
    children: list[Element] = field(default_factory=list)
    start_events: list[Element] = field(default_factory=list)
    event_sub_processes: list[Element] = field(default_factory=list)
    incoming: list[Flow] = field(default_factory=list)
    outgoing: list[Flow] = field(default_factory=list)
    default_flow: Flow | None = None

    job_type: str | None = None
    """None unless the element has a task definition (or, in a Camunda 7 model, a topic)."""
    retries: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    properties: dict[str, str] = field(default_factory=dict)
    inputs: list[VariableMapping] = field(default_factory=list)
    """Only those that Zeebe applies, as with `outputs` and `execution_listeners`."""
    ignored_inputs: list[VariableMapping] = field(default_factory=list)
    """An ad-hoc sub-process still reads the `fromAi()` parameters in these."""
    outputs: list[VariableMapping] = field(default_factory=list)
    execution_listeners: list[Listener] = field(default_factory=list)
    task_listeners: list[Listener] = field(default_factory=list)
    extensions: dict[str, dict[str, str]] = field(default_factory=dict)
    """The attributes of each `zeebe:` extension element, by its local name."""
    linked_resources: list[dict[str, str]] = field(default_factory=list)
    """The attributes of each `zeebe:linkedResource`."""
    multi_instance: MultiInstance | None = None

    event: EventDefinition = EventDefinition()
    interrupting: bool = True
    attached_to: Element | None = None
    boundary_events: list[Element] = field(default_factory=list)
    link_target: Element | None = None
    compensation_handler: Element | None = None
    for_compensation: bool = False

    executable: bool = True
    completion_condition: str = ""
    cancel_remaining_instances: bool = True

    def __repr__(self) -> str:
        return f"<{self.kind} {self.id}>"

    def setting(self, extension: str, attribute: str) -> str:
        """An attribute of a `zeebe:` extension element, or "" without it."""
        attributes = self.extensions.get(extension)
        return attributes.get(attribute, "") if attributes else ""

    def walk(self) -> Iterator[Element]:
        """This element and all the elements inside it, in document order."""
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def throws_message(self) -> bool:
        return self.event.kind is EventKind.MESSAGE and self.kind in (Kind.INTERMEDIATE_THROW_EVENT, Kind.END_EVENT)

    @property
    def follows_event_gateway(self) -> bool:
        return any(flow.source.kind is Kind.EVENT_BASED_GATEWAY for flow in self.incoming)

    @property
    def applies_inputs(self) -> bool:
        """False where Zeebe deploys input mappings and then ignores them."""
        if self.kind in (Kind.INTERMEDIATE_THROW_EVENT, Kind.END_EVENT):
            return self.event.kind in (EventKind.MESSAGE, EventKind.SIGNAL)
        if self.kind is Kind.INTERMEDIATE_CATCH_EVENT:
            return self.event.kind is not EventKind.LINK and not self.follows_event_gateway
        return self.applies_outputs and self.kind not in (Kind.START_EVENT, Kind.BOUNDARY_EVENT)

    @property
    def applies_outputs(self) -> bool:
        """False where Zeebe deploys output mappings and then ignores them."""
        if self.kind in (Kind.INTERMEDIATE_THROW_EVENT, Kind.END_EVENT):
            return self.event.kind not in (EventKind.ERROR, EventKind.TERMINATE, EventKind.COMPENSATION)
        return self.kind not in (Kind.PROCESS, Kind.TASK, Kind.MANUAL_TASK) and not self.kind.endswith("GATEWAY")

    @property
    def none_start_event(self) -> Element | None:
        return next((start for start in self.start_events if start.event.kind is EventKind.NONE), None)

    @property
    def event_sub_process_starts(self) -> list[Element]:
        return [start for sub_process in self.event_sub_processes for start in sub_process.start_events]


@dataclass(frozen=True, eq=False, slots=True)
class Model:
    """One BPMN file."""

    name: str
    xml: str = field(repr=False)
    root: Node = field(repr=False)
    processes: list[Element]
    """Every process, executable or not."""
    problems: list[Problem]
    """What went wrong while reading it, such as broken references and unknown elements."""
    camunda_7_hints: list[Problem]
    """Its Camunda 7 settings. Zeebe ignores them, but they explain why a model is refused."""
    warnings: list[Problem]
    """What Zeebe deploys and then ignores."""

    @property
    def executable_processes(self) -> list[Element]:
        return [process for process in self.processes if process.executable]
