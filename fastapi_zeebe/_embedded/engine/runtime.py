"""The steps that every token goes through, and the queue that runs them.

    activate: input mappings, start listeners, event subscriptions, then the behaviour's `start`
    complete: output mappings, end listeners, then the behaviour's `leave`
    terminate: children first, then the behaviour's `cancel`

A queued step is dropped if its token has moved to another phase since, so an interruption needs no other clean-up.
"""

from __future__ import annotations

import itertools
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from fastapi_zeebe._embedded.bpmn import Element, Flow, Kind, Listener
from fastapi_zeebe._embedded.engine import limits, mappings
from fastapi_zeebe._embedded.engine.behaviors import Behaviors
from fastapi_zeebe._embedded.engine.clock import Clock
from fastapi_zeebe._embedded.engine.cluster_variables import ClusterVariables
from fastapi_zeebe._embedded.engine.conditions import Conditions
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.events import Events
from fastapi_zeebe._embedded.engine.expressions import Expressions
from fastapi_zeebe._embedded.engine.instances import Instances
from fastapi_zeebe._embedded.engine.jobs import Jobs
from fastapi_zeebe._embedded.engine.messages import Messages
from fastapi_zeebe._embedded.engine.records import (
    Incident,
    Instance,
    Job,
    Phase,
    Report,
    Step,
    Token,
    Variables,
    appended,
    history_entry,
)
from fastapi_zeebe._embedded.engine.repository import Repository
from fastapi_zeebe._embedded.engine.resources import LATEST_MINOR_VERSION
from fastapi_zeebe._embedded.engine.user_tasks import UserTasks

_logger = logging.getLogger("fastapi_zeebe.engine")

_PARTITION_ONE = 1 << 51
_STEPS_PER_TIME_CHECK = 64


class Runtime:
    """The hub of one engine: it owns the other parts, and runs the steps of tokens."""

    def __init__(self) -> None:
        # Zeebe keeps the partition in a key's top bits. A random start keeps keys from repeating between runs.
        self.new_key = itertools.count(_PARTITION_ONE + secrets.randbelow(_PARTITION_ONE // 2)).__next__
        self.clock = Clock()
        self.minor_version = LATEST_MINOR_VERSION
        """Where releases of Camunda 8 differ, the engine follows this one."""
        self.warnings: list[str] = []
        self.doubts: list[str] = []
        self.cluster_variables = ClusterVariables()
        self.expressions = Expressions(self)
        self.tokens: dict[int, Token] = {}
        self.incidents: dict[int, Incident] = {}
        self.repository = Repository(self)
        self.instances = Instances(self)
        self.jobs = Jobs(self)
        self.user_tasks = UserTasks(self)
        self.events = Events(self)
        self.messages = Messages(self)
        self.conditions = Conditions(self)
        self.behaviors = Behaviors(self)
        self.revision = 0
        """A counter that grows with each command and each alarm."""
        self.on_change: Callable[[Instance | None], None] = lambda instance: None
        """Told of each instance that a command changes. `None` stands for the deployed resources."""
        self._queue: deque[tuple[Step, Token, Phase]] = deque()
        self._tokens_made = self._roots_made = 0
        self._looping_since = 0.0

    def schedule(self, step: Step, token: Token) -> None:
        self._queue.append((step, token, token.phase))
        self.on_change(token.instance)

    def drain(self) -> None:
        """Run the queued steps until every token waits."""
        queue = self._queue
        while queue:
            step, token, phase = queue.popleft()
            if token.phase is phase:
                try:
                    step(token)
                except Stuck as stuck:
                    self.raise_incident(token, stuck.error_type, str(stuck), retry=stuck.retry or step)
        self.revision += 1
        self._tokens_made = self._roots_made = 0
        self._looping_since = 0

    def check_room(self, more_tokens: int) -> None:
        if self._tokens_made + more_tokens > limits.MAX_STEPS:
            raise _endless(limits.MAX_STEPS, "in all")

    def count_step(self, scope: Token | None) -> None:
        """Raise `Stuck` for a loop that never waits. One scope has a low limit, and all scopes together a high one."""
        self.check_room(0)
        if scope is None:
            self._roots_made += 1
            if self._roots_made > limits.MAX_STEPS_IN_SCOPE:
                raise _endless(limits.MAX_STEPS_IN_SCOPE, "that each started a process instance")
            return
        if scope.element.multi_instance and not scope.is_iteration:
            return
        if scope.steps_counted_in != self.revision:
            scope.steps_counted_in, scope.steps = self.revision, 0
        scope.steps += 1
        if scope.steps > limits.MAX_STEPS_IN_SCOPE:
            raise _endless(limits.MAX_STEPS_IN_SCOPE, f"in '{scope.element.id}'")
        if scope.steps % _STEPS_PER_TIME_CHECK == 0:  # Heavy expressions would take minutes to get that far.
            self._looping_since = self._looping_since or time.thread_time()
            if time.thread_time() - self._looping_since > limits.MAX_SECONDS_IN_LOOP:
                raise _endless(limits.MAX_SECONDS_IN_LOOP, f"in '{scope.element.id}'", "seconds")

    def raise_incident(
        self, token: Token, error_type: str, message: str, *, retry: Step | None = None, job: Job | None = None
    ) -> None:
        incident = Incident(self.new_key(), error_type, message, token, self.clock.now(), job, retry)
        self.incidents[incident.key] = incident
        token.instance.incidents = appended(token.instance.incidents, incident)
        token.incidents += (incident,)
        self.instances.changed(token.instance)

    def warn(self, text: str, *, cluster_may_differ: bool = False) -> None:
        """Report, once, something that a model's author is unlikely to want. The text holds no variable's value."""
        if text not in self.warnings:
            self.warnings.append(text)
            _logger.warning("%s", text)
            if cluster_may_differ:
                self.doubts.append(text)

    def close_incident(self, incident: Incident) -> None:
        incident.active = False
        self.on_change(incident.token.instance)
        incident.token.incidents = tuple(other for other in incident.token.incidents if other is not incident)
        self.instances.changed(incident.token.instance)

    # Activation

    def new_token(self, element: Element, scope: Token) -> Token:
        is_iteration = scope.element is element
        kind = Kind.MULTI_INSTANCE_BODY if element.multi_instance and not is_iteration else element.kind
        token = Token(self.new_key(), element, kind, self.behaviors.of(kind, element), scope.instance, scope)
        if is_iteration:
            token.is_iteration = True
        scope.children[token.key] = token
        self._tokens_made += 1
        return token

    def enter(self, element: Element, scope: Token) -> Token:
        """Create a token at an element. It is activated in a later step, so the caller can still give it variables."""
        token = self.new_token(element, scope)
        self.schedule(self.activate, token)
        return token

    def enter_triggered(self, element: Element, scope: Token, payload: Variables | None) -> Token:
        token = self.enter(element, scope)
        token.triggered, token.payload = True, payload
        return token

    def record_start(self, token: Token) -> None:
        if token.started is None:
            token.started = self.clock.now()
            self.tokens[token.key] = token
            token.instance.tokens.append(token)
            token.instance.history.append(history_entry("activated", token.element.id, token.kind))

    def activate(self, token: Token) -> None:
        self.record_start(token)
        self.count_step(token.parent)
        element = token.element
        if element.multi_instance and not token.is_iteration:
            self.run_listeners(token, "beforeAll", self._start)
            return
        if element.inputs:
            self.map_inputs(token)
        self.run_listeners(token, "start", self._start)

    def map_inputs(self, token: Token) -> None:
        mappings.map_inputs(self.expressions, token)

    def _start(self, token: Token) -> None:
        token.phase = Phase.ACTIVE
        try:
            if token.element.boundary_events:
                self.events.watch_boundary(token)
            token.behavior.start(token)
        except Stuck as stuck:
            self.events.close_all(token)
            # As in Zeebe, resolving the incident repeats the whole activation, input mappings included.
            token.phase, stuck.retry = Phase.ACTIVATING, self.activate
            raise

    # Completion

    def complete(self, token: Token, payload: Variables | None = None) -> None:
        if payload is not None:
            token.payload = payload
        self._release(token)
        token.phase = Phase.COMPLETING
        self.schedule(self._complete, token)

    def complete_with_report(self, token: Token, report: Report) -> None:
        self.complete(token, report.variables)

    def _complete(self, token: Token) -> None:
        if token.element.multi_instance and not token.is_iteration:
            self._leave(token)
            return
        if token.element.outputs or token.payload:
            mappings.map_outputs(self.expressions, token)
        self.run_listeners(token, "end", self._leave)

    def _leave(self, token: Token) -> None:
        scope = token.parent
        token.behavior.before_leaving(token)
        if scope is not None:
            scope.behavior.before_child_leaves(scope, token)
        self._end(token, Phase.COMPLETED)
        if token.element.id in token.instance.terminate_after and not token.is_iteration:
            self.terminate(token.instance.root)
            return
        if not token.is_iteration:
            token.behavior.leave(token)
        if scope is not None:
            self._child_ended(scope, token)

    def _end(self, token: Token, phase: Phase) -> None:
        token.phase, token.ended = phase, self.clock.now()
        self.on_change(token.instance)
        if token.started is not None:
            event = history_entry(
                "completed" if phase is Phase.COMPLETED else "terminated", token.element.id, token.kind
            )
            token.instance.history.append(event)
        if token.parent is not None:
            del token.parent.children[token.key]
        if token is token.instance.root:
            self.instances.ended(token.instance)

    def _child_ended(self, scope: Token, child: Token) -> None:
        if child.compensating is not None:
            self.events.handler_ended(child.compensating)
        if scope.when_empty is not None:
            self._run_if_empty(scope)
        elif scope.phase is Phase.ACTIVE:
            scope.behavior.child_ended(scope, child)

    def take(self, flow: Flow, scope: Token) -> None:
        self.record_flow(flow, scope)
        self.behaviors.of(flow.target.kind, flow.target).arrive(flow, scope)

    def record_flow(self, flow: Flow, scope: Token) -> None:
        scope.instance.history.append(history_entry("taken", flow.id, "SEQUENCE_FLOW"))

    # Termination

    def terminate(self, token: Token, then: Callable[[], None] | None = None) -> None:
        """Start to terminate a token and all inside it. They end in later steps, since listeners may run first."""
        stack = [token]
        while stack:
            current = stack.pop()
            current.after_termination = None
            if current.phase is not Phase.TERMINATING:
                current.phase = Phase.TERMINATING
                self._release(current)
                current.when_empty = current.behavior.cancel
                self._run_if_empty(current)
            stack += reversed(current.children.values())
        token.after_termination = then

    def discard(self, token: Token) -> None:
        """End a token and all inside it at once, as a modification does. No listener runs. Its scope is not told."""
        tokens = [token]
        for current in tokens:
            tokens += current.children.values()
        for current in reversed(tokens):
            self._release(current)
            if current.user_task is not None and current.user_task.ended is None:
                self.user_tasks.discard(current.user_task)
            self._end(current, Phase.TERMINATED)

    def clear(self, scope: Token, then: Step) -> None:
        """Terminate everything in a scope, and run a step of the scope when it is empty."""
        scope.when_empty, scope.joins = then, None
        for child in scope.children.values():
            self.terminate(child)
        self._run_if_empty(scope)

    def _run_if_empty(self, scope: Token) -> None:
        if not scope.children and scope.when_empty is not None:
            step, scope.when_empty = scope.when_empty, None
            self.schedule(step, scope)

    def terminated(self, token: Token) -> None:
        self._end(token, Phase.TERMINATED)
        then, token.after_termination = token.after_termination, None
        if then is not None:
            then()
        if token.parent is not None:
            self._child_ended(token.parent, token)

    def _release(self, token: Token) -> None:
        if token.job is not None:
            self.jobs.cancel(token.job)
        if token.subscriptions:
            self.events.close_all(token)
        for incident in token.incidents:
            self.close_incident(incident)

    # Execution listeners

    def run_listeners(self, token: Token, event: str, then: Step) -> None:
        """Run a job for each listener of the event, one after another, and then the step `then`."""
        if token.element.execution_listeners:
            listeners = [listener for listener in token.element.execution_listeners if listener.event_type == event]
            self.schedule(partial(self._run_listener, listeners, 0, then), token)
            return
        try:
            then(token)
        except Stuck as stuck:
            stuck.retry = stuck.retry or then
            raise

    def _run_listener(self, listeners: Sequence[Listener], index: int, then: Step, token: Token) -> None:
        if index == len(listeners):
            self.schedule(then, token)
            return
        listener = listeners[index]

        def done(token: Token, report: Report) -> None:
            if listener.event_type == "end" and token.kind is not Kind.PROCESS:
                token.scope.set_local(report.variables)
            else:
                token.set_local(report.variables)
            self.schedule(partial(self._run_listener, listeners, index + 1, then), token)

        try:
            self.jobs.create_for_listener(token, listener, "EXECUTION_LISTENER", done)
        except Stuck as stuck:
            stuck.retry = partial(self._run_listener, listeners, 0, then)
            raise


def _endless(limit: int, where: str, unit: str = "steps") -> Stuck:
    return Stuck(
        "UNKNOWN",
        f"The embedded engine stopped at its limit of {limit} {unit} {where} without a wait state. "
        "The model may loop endlessly.",
    )
