"""The engine's state. Callers may read these records; only the engine changes them.

Scopes share the values of their variables, so nothing may change a value in place.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from fastapi_zeebe._embedded.bpmn import Element, Flow, Kind
from fastapi_zeebe._embedded.dmn import DecisionGraph
from fastapi_zeebe._embedded.engine.clock import Alarm

_T = TypeVar("_T")

DEFAULT_TENANT = "<default>"

Variables = dict[str, Any]
Step = Callable[["Token"], None]


@dataclass(eq=False, slots=True, kw_only=True)
class Resource:
    """One version of a deployed process, decision, form or file."""

    key: int
    id: str
    version: int
    tenant_id: str
    resource_name: str
    content: bytes = field(repr=False)
    version_tag: str = ""
    deployment_key: int = 0
    deleted: bool = False
    latest: bool = True


@dataclass(eq=False, slots=True, kw_only=True)
class Definition(Resource):
    """A deployed process."""

    process: Element
    xml: str = field(repr=False)
    running: int = 0
    start_subscriptions: list[Subscription] = field(default_factory=list, repr=False)

    @property
    def element_ids(self) -> list[str]:
        """Every node inside the process, in document order; sequence flows are in `flow_ids`."""
        return [element.id for element in self.process.walk() if element is not self.process]

    @property
    def flow_ids(self) -> list[str]:
        return [flow.id for element in self.process.walk() for flow in element.outgoing]


@dataclass(eq=False, slots=True, kw_only=True)
class Requirements(Resource):
    """A deployed DMN file."""

    name: str
    graph: DecisionGraph = field(repr=False)
    decisions: list[Decision] = field(default_factory=list, repr=False)


@dataclass(eq=False, slots=True, kw_only=True)
class Decision(Resource):
    """A deployed decision."""

    name: str
    requirements: Requirements


@dataclass(eq=False, slots=True, kw_only=True)
class Form(Resource):
    """A deployed form."""


@dataclass(eq=False, slots=True, kw_only=True)
class File(Resource):
    """Any other deployed file, such as an RPA script. A task can link it."""


class HistoryEntry(NamedTuple):
    """One step in the history of an instance."""

    event: Literal["activated", "completed", "terminated", "taken"]
    element_id: str
    """The id of a sequence flow for `taken`."""
    kind: str
    """A `Kind`, or `SEQUENCE_FLOW`."""


# Instances of one process share their entries, which keeps the garbage collector's work down.
history_entry = lru_cache(maxsize=4096)(HistoryEntry)


def appended(items: Sequence[_T], item: _T) -> list[_T]:
    """Append to a list that starts as an empty tuple, and return the list."""
    grown = items if isinstance(items, list) else list(items)
    grown.append(item)
    return grown


@dataclass(eq=False, slots=True, repr=False)
class Instance:
    """A process instance. Its lists also keep the tokens, jobs and incidents that have ended."""

    key: int
    definition: Definition
    root: Token = field(init=False)
    caller: Token | None = None
    """The call activity that started it."""
    root_key: int = 0
    depth: int = 0
    business_id: str | None = None
    tags: Sequence[str] = ()
    start_correlation_key: str = ""
    terminate_after: tuple[str, ...] = ()
    history: list[HistoryEntry] = field(default_factory=list)
    tokens: list[Token] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    # These start as tuples: most instances have none, and empty lists would slow the garbage collector.
    incidents: Sequence[Incident] = ()
    user_tasks: Sequence[UserTask] = ()
    message_subscriptions: Sequence[Subscription] = ()
    on_end: Sequence[Callable[[], None]] = ()
    on_variables_changed: Callable[[list[VariableChange]], None] | None = None
    """Set only while a conditional event waits, so that other instances pay nothing for it."""

    def __repr__(self) -> str:
        return f"<Instance {self.key} of {self.process_id}: {self.state}>"

    @property
    def process_id(self) -> str:
        return self.definition.id

    @property
    def tenant_id(self) -> str:
        return self.definition.tenant_id

    @property
    def state(self) -> str:
        """`ACTIVE`, `COMPLETED` or `TERMINATED`."""
        return self.root.state

    @property
    def variables(self) -> Variables:
        """The variables of the root scope."""
        return self.root.variables

    @property
    def active_elements(self) -> list[str]:
        """The id of each element instance that has not ended, sub-processes included."""
        return [token.element.id for token in self.tokens if token.ended is None and token is not self.root]

    @property
    def active_incidents(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.active]


class Phase(Enum):
    """The stage of its life that a token is in."""

    ACTIVATING = auto()
    ACTIVE = auto()
    COMPLETING = auto()
    TERMINATING = auto()
    COMPLETED = auto()
    TERMINATED = auto()


class TokenBehavior(Protocol):
    """The steps that the runtime asks of a token's element. `behaviors.base.Behavior` describes each."""

    def start(self, token: Token) -> None: ...
    def receive(self, token: Token, catch: Element, payload: Variables) -> None: ...
    def before_leaving(self, token: Token) -> None: ...
    def leave(self, token: Token) -> None: ...
    def cancel(self, token: Token) -> None: ...
    def before_child_leaves(self, token: Token, child: Token) -> None: ...
    def child_ended(self, token: Token, child: Token) -> None: ...


class Token:
    """An element instance, which is also a scope of variables.

    Most tokens use few of these attributes, so the rare ones have their defaults on the class.
    """

    started: int | None = None
    ended: int | None = None
    payload: Variables | None = None
    """The result of its job, message or script, until it is mapped to the scopes above."""
    triggered = False
    """Its event has happened already, so it does not wait for it."""
    job: Job | None = None
    user_task: UserTask | None = None
    subscriptions: tuple[Subscription, ...] = ()
    incidents: tuple[Incident, ...] = ()
    chosen_flows: list[Flow] | None = None
    """The flows that a gateway has chosen. Other elements take all their flows."""
    after_termination: Callable[[], None] | None = None
    compensating: Token | None = None
    """The throw event that waits for this compensation handler."""
    is_iteration = False
    """It is one run of a multi-instance activity, so its parent is the activity's body."""
    index = 0
    """An iteration's position in its body."""
    progress: Any = None
    """Whatever its behaviour needs to remember."""
    variable_keys: dict[str, int] | None = None

    # As a scope:
    interrupted = False
    when_empty: Step | None = None
    joins: dict[Element, Counter[Flow]] | None = None
    compensations: list[tuple[Element, Element]] | None = None
    """The completed activities that can be compensated. Each pair is the child of this scope that is or contains the
    activity, and the activity's compensation boundary event.
    """
    steps = 0
    steps_counted_in = 0

    def __init__(
        self, key: int, element: Element, kind: Kind, behavior: TokenBehavior, instance: Instance, parent: Token | None
    ) -> None:
        self.key = key
        self.element = element
        self.kind = kind
        self.behavior = behavior
        self.instance = instance
        self.parent = parent
        """The parent of a called process is its call activity."""
        self.phase = Phase.ACTIVATING
        self.variables: Variables = {}
        self.children: dict[int, Token] = {}

    def __repr__(self) -> str:
        return f"<Token {self.key} at {self.element.id}: {self.phase.name}>"

    @property
    def state(self) -> str:
        return "ACTIVE" if self.ended is None else self.phase.name

    @property
    def scope(self) -> Token:
        """The token of the enclosing element."""
        assert self.parent is not None
        return self.parent

    def scopes(self) -> list[Token]:
        """This token and those around it, as far as its own process."""
        token, root, scopes = self, self.instance.root, [self]
        while token is not root and token.parent is not None:
            token = token.parent
            scopes.append(token)
        return scopes

    def visible_variables(self) -> ChainMap[str, Any]:
        return ChainMap(*[scope.variables for scope in self.scopes() if scope.variables])

    def copy_variables(self, names: Collection[str] | None = None) -> Variables:
        """All visible variables, or those of them that are named."""
        found: Variables = {}
        for scope in reversed(self.scopes()):
            local = scope.variables
            if not names:
                found.update(local)
            elif local:
                for name in names:
                    if name in local:
                        found[name] = local[name]
        return found

    def set_local(self, variables: Mapping[str, Any]) -> None:
        """Write variables to this scope."""
        if self.instance.on_variables_changed is None:
            self.variables.update(variables)
        else:
            self._write([(self, name, value) for name, value in variables.items()])

    def propagate(self, variables: Mapping[str, Any]) -> None:
        """Write each variable to the nearest scope that has its name, or else to the root.

        As in Zeebe, a scope that already has the same value does not stop a variable from going further up.
        """
        *inner, root = self.scopes()
        scopes = [scope for scope in inner if scope.variables and not scope.variables.keys().isdisjoint(variables)]
        if not scopes:
            root.set_local(variables)
            return
        writes = []
        for name, value in variables.items():
            owners = (scope for scope in scopes if name in scope.variables and not _same(scope.variables[name], value))
            writes.append((next(owners, root), name, value))
        self._write(writes)

    def _write(self, writes: list[tuple[Token, str, Any]]) -> None:
        notify, changes = self.instance.on_variables_changed, []
        for scope, name, value in writes:
            if notify and not (name in scope.variables and _same(scope.variables[name], value)):
                changes.append(VariableChange(scope, name, "update" if name in scope.variables else "create"))
            scope.variables[name] = value
        if notify and changes:
            notify(changes)


def _same(old: Any, new: Any) -> bool:
    """Whether two values are stored as the same bytes. Python alone takes `True` for 1."""
    return old is new or (old == new and repr(old) == repr(new))


class VariableChange(NamedTuple):
    """A variable that was created, or was given another value."""

    scope: Token
    name: str
    event: Literal["create", "update"]


class JobState(StrEnum):
    """The state of a job, which decides the commands that it takes."""

    ACTIVATABLE = "ACTIVATABLE"
    ACTIVATED = "ACTIVATED"
    BACKING_OFF = "BACKING_OFF"
    FAILED = "FAILED"
    """It has an incident."""
    ERROR_THROWN = "ERROR_THROWN"
    COMPLETED = "COMPLETED"
    CANCELED = "CANCELED"


@dataclass(frozen=True, slots=True)
class Report:
    """A worker's report on a job: a completion, a failure or a BPMN error."""

    kind: Literal["completed", "failed", "error"]
    variables: Variables
    result: Variables | None = None
    """The `result` of a completion, with the REST API's field names."""
    retries: int | None = None
    message: str | None = None
    backoff: int = 0
    error_code: str | None = None


@dataclass(eq=False, slots=True, repr=False)
class Job:
    """A job. `then` continues its token when the job is completed."""

    key: int
    type: str
    token: Token
    retries: int
    headers: dict[str, str]
    created: int
    then: Callable[[Token, Report], None]
    kind: str = "BPMN_ELEMENT"
    listener_event: str = "UNSPECIFIED"
    priority: int = 0
    user_task: Variables | None = None
    """For a task listener, the details of its user task, with the REST API's field names."""
    check: Callable[[Variables], None] | None = None
    """Rejects a completion whose result the element cannot use."""
    state: JobState = JobState.ACTIVATABLE
    last_event: str = "CREATED"
    """The state as a search shows it."""
    worker: str = ""
    deadline: int | None = None
    lease_token: str | None = None
    deliveries: int = 0
    report: Report | None = None
    """The latest report."""
    updated: int = 0
    ended: int | None = None
    alarm: Alarm | None = None
    place: int = 0
    """The number of its current entry in the queue. Entries with another number are stale."""

    def __repr__(self) -> str:
        return f"<Job {self.key} of type {self.type}: {self.state}>"

    @property
    def instance(self) -> Instance:
        return self.token.instance

    @property
    def element_id(self) -> str:
        return self.token.element.id

    @property
    def variables(self) -> Variables:
        """All the variables that a worker could fetch now."""
        return self.fetch(None)

    def fetch(self, names: list[str] | None) -> Variables:
        """The named variables, or all. A task listener also sees those that its transition is about to write."""
        found, task = self.token.copy_variables(names), self.token.user_task
        if task is not None and task.transition is not None:
            found.update({name: new for name, new in task.transition.variables.items() if not names or name in names})
        return found


@dataclass(eq=False, slots=True)
class Incident:
    """An incident. Resolving it offers its `job` again, or runs the step `retry`."""

    key: int
    error_type: str
    message: str
    token: Token
    created: int
    job: Job | None = None
    retry: Step | None = field(default=None, repr=False)
    active: bool = True

    @property
    def element_id(self) -> str:
        return self.token.element.id


@dataclass(eq=False, slots=True)
class UserTask:
    """A Camunda user task."""

    key: int
    token: Token
    created: int
    attributes: Variables
    """`assignee`, `candidateGroups`, `candidateUsers`, `dueDate`, `followUpDate` and `priority`."""
    form_key: int | None = None
    external_form: str | None = None
    modelled_assignee: str | None = None
    state: str = "CREATING"
    ended: int | None = None
    transition: Transition | None = field(default=None, repr=False)

    @property
    def element_id(self) -> str:
        return self.token.element.id


@dataclass(eq=False, slots=True)
class Transition:
    """A change to a user task, which stays open while its listeners run."""

    event: str
    action: str
    attributes: Variables
    apply: Callable[[], None]
    variables: Variables = field(default_factory=dict)
    open: bool = True
    rejection: str | None = None
    """Why the change was not made: a listener denied it, or the task was cancelled."""
    on_end: list[Callable[[], None]] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Subscription:
    """A catch event that waits for its message, signal, timer or condition. Without a token, it starts a process."""

    key: int
    element: Element
    definition: Definition
    token: Token | None
    updated: int
    name: str = ""
    correlation_key: str = ""
    due_dates: Iterator[int] | None = None
    alarm: Alarm | None = None
    open: bool = True
    correlated: bool = False
