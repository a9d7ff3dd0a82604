"""Waiting for events, and what happens when one arrives or is thrown."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from fastapi_zeebe._embedded.bpmn import Element, EventKind, Kind
from fastapi_zeebe._embedded.engine.expressions import unusable
from fastapi_zeebe._embedded.engine.records import Definition, Instance, Phase, Subscription, Token, Variables
from fastapi_zeebe._embedded.engine.timers import EXPECTED, due_dates

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime

AWAITED = (EventKind.MESSAGE, EventKind.SIGNAL, EventKind.TIMER, EventKind.CONDITIONAL)
"""The kinds of event that need a subscription. The others are thrown straight at their catch event."""
# Unless they are jobs, these tasks never subscribe. A sub-process does so when its start event completes.
_UNWATCHED_AT_START = {Kind.TASK, Kind.MANUAL_TASK, Kind.SCRIPT_TASK, Kind.BUSINESS_RULE_TASK, Kind.SUB_PROCESS}
_TIMER_TYPES = {
    "timeDate": ("DATE_TIME", "STRING"),
    "timeDuration": ("DURATION", "PERIOD", "STRING"),
    "timeCycle": ("STRING",),
}


class Events:
    """Opens and closes subscriptions, and routes each event to what catches it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._signals: dict[tuple[str, str], dict[Subscription, None]] = {}

    # Subscriptions

    def watch_boundary(self, token: Token) -> None:
        """Subscribe to the boundary events of an activity that starts. Those of an iteration belong to its body."""
        if not token.is_iteration and (token.element.job_type or token.kind not in _UNWATCHED_AT_START):
            self.watch(token, token.element.boundary_events)

    def watch_scope(self, scope: Token) -> None:
        """Subscribe to a scope's event sub-processes, and to the boundary events of an embedded sub-process."""
        element = scope.element
        if element.event_sub_processes or element.boundary_events:
            has_boundary = scope.kind is Kind.SUB_PROCESS and not scope.is_iteration
            self.watch(scope, element.event_sub_process_starts + (element.boundary_events if has_boundary else []))

    def watch(self, token: Token, catches: Iterable[Element]) -> None:
        """Subscribe to all the catch events, or to none if an expression fails."""
        definition = token.instance.definition
        subscriptions = [self.prepare(catch, definition, token) for catch in catches if catch.event.kind in AWAITED]
        token.subscriptions += tuple(subscriptions)
        for subscription in subscriptions:
            self.open(subscription)

    def prepare(self, catch: Element, definition: Definition, token: Token | None) -> Subscription:
        """A subscription that is not open yet. Raises `Stuck` if one of the event's expressions fails."""
        runtime, event, scope = self._runtime, catch.event, token or definition
        subscription = Subscription(runtime.new_key(), catch, definition, token, runtime.clock.now())
        if event.kind is EventKind.TIMER:
            timer = runtime.expressions.typed(event.timer, scope, *_TIMER_TYPES[event.timer_kind])
            try:
                subscription.due_dates = due_dates(event.timer_kind, timer, runtime.clock.now())
            except ValueError:
                raise unusable(event.timer, EXPECTED[event.timer_kind]) from None
        elif event.kind is not EventKind.CONDITIONAL:
            subscription.name = runtime.expressions.string(event.name, scope)
        if event.kind is EventKind.MESSAGE and token is not None:
            # Before 8.10, the key of a boundary event does not see the variables of its activity.
            is_outside = catch.kind is Kind.BOUNDARY_EVENT and runtime.minor_version < 10
            subscription.correlation_key = runtime.expressions.correlation_key(
                event.correlation_key, token.scope if is_outside else token
            )
        return subscription

    def open(self, subscription: Subscription) -> None:
        kind = subscription.element.event.kind
        if kind is EventKind.MESSAGE:
            self._runtime.messages.subscribe(subscription)
        elif kind is EventKind.SIGNAL:
            self._signals.setdefault((subscription.definition.tenant_id, subscription.name), {})[subscription] = None
        elif kind is EventKind.CONDITIONAL:
            self._runtime.conditions.subscribe(subscription)
        else:
            self._set_timer(subscription)

    def close(self, subscription: Subscription) -> None:
        if not subscription.open:
            return
        subscription.open, subscription.updated = False, self._runtime.clock.now()
        kind = subscription.element.event.kind
        if kind is EventKind.MESSAGE:
            self._runtime.messages.unsubscribe(subscription)
        elif kind is EventKind.SIGNAL:
            address = (subscription.definition.tenant_id, subscription.name)
            del self._signals[address][subscription]
            if not self._signals[address]:
                del self._signals[address]
        elif kind is EventKind.CONDITIONAL:
            self._runtime.conditions.unsubscribe(subscription)
        else:
            self._runtime.clock.cancel(subscription.alarm)

    def move(self, subscription: Subscription, catch: Element, definition: Definition) -> None:
        """Give an open subscription to another catch event. It keeps its name, correlation key and due date."""
        if catch.event.kind is EventKind.MESSAGE:
            self._runtime.messages.move(subscription, definition)
        subscription.element, subscription.definition = catch, definition

    def close_all(self, token: Token) -> None:
        if token.subscriptions:
            for subscription in token.subscriptions:
                self.close(subscription)
            token.subscriptions = ()

    def close_event_sub_processes(self, scope: Token) -> None:
        scope.interrupted = True
        for subscription in scope.subscriptions:
            if subscription.element.kind is Kind.START_EVENT:
                self.close(subscription)

    def _set_timer(self, subscription: Subscription) -> None:
        assert subscription.due_dates is not None
        clock, due = self._runtime.clock, next(subscription.due_dates, None)
        if due is None:
            return
        if due <= clock.now() and subscription.token is not None:
            # Fire it as a step, so that a loop through a timer that is already due counts as a loop that never waits.
            self._runtime.schedule(lambda _: self._ring(subscription), subscription.token)
        else:
            subscription.alarm = clock.at(max(due, clock.now()), partial(self._ring, subscription))

    def _ring(self, subscription: Subscription) -> None:
        if subscription.open:
            self.trigger(subscription, {})
        if subscription.open:
            self._set_timer(subscription)

    def broadcast(self, tenant_id: str, name: str, variables: Variables) -> None:
        for subscription in list(self._signals.get((tenant_id, name), ())):
            if subscription.open:
                self.trigger(subscription, variables)

    # Catching

    def trigger(self, subscription: Subscription, payload: Variables) -> Instance:
        token, catch = subscription.token, subscription.element
        if token is None:
            return self._runtime.instances.start_by_event(subscription.definition, catch, payload)
        if catch.kind in (Kind.BOUNDARY_EVENT, Kind.START_EVENT):
            self.catch(token, catch, payload)
        else:
            token.behavior.receive(token, catch, payload)
        return token.instance

    def catch(self, token: Token, catch: Element, payload: Variables) -> None:
        """Trigger a boundary event of the token, or an event sub-process in it."""
        runtime = self._runtime
        if catch.kind is Kind.BOUNDARY_EVENT:

            def leave_by_boundary() -> None:
                runtime.enter_triggered(catch, token.scope, payload)

            if catch.interrupting:
                runtime.terminate(token, leave_by_boundary)
            else:
                leave_by_boundary()
            return

        def start_sub_process(scope: Token) -> None:
            assert catch.parent is not None
            runtime.enter_triggered(catch.parent, scope, payload)

        if catch.interrupting:
            self.close_event_sub_processes(token)
            runtime.clear(token, start_sub_process)
        else:
            start_sub_process(token)

    def _catch_groups(self, thrower: Token) -> Iterable[tuple[Token, list[Element]]]:
        """Each scope around a token with its catch events, innermost first, including the calling processes."""
        token: Token | None = thrower
        while token is not None:
            if token.phase is Phase.ACTIVE:
                is_open = token.kind is not Kind.MULTI_INSTANCE_BODY and not token.interrupted
                starts = token.element.event_sub_process_starts if is_open else []
                yield token, starts if token.is_iteration else starts + token.element.boundary_events
            token = token.parent

    def find_catcher(self, thrower: Token, kind: EventKind, code: str) -> tuple[Token, Element] | None:
        """Within one scope, the code beats a catch-all, and then an event sub-process beats a boundary event."""
        interrupted: dict[Instance, Token] = {}
        for token, catches in self._catch_groups(thrower):
            if token.interrupted:
                interrupted.setdefault(token.instance, token)
            by_code = {catch.event.code: catch for catch in reversed(catches) if catch.event.kind is kind}
            if catch := by_code.get(code) or by_code.get(""):
                if token.instance in interrupted:
                    self._warn_of_interrupted_scope(interrupted[token.instance], catch)
                return token, catch
        return None

    def _warn_of_interrupted_scope(self, scope: Token, catch: Element) -> None:
        """Camunda's documentation says that the event rises on, but Zeebe's source skips the rest of the process."""
        if catch.event.kind is EventKind.ERROR or catch.attached_to is not scope.element:
            self._runtime.warn(
                f"The event '{catch.id}' of '{scope.instance.process_id}' catches an {catch.event.kind} from an event "
                f"sub-process that has interrupted '{scope.element.id}', but on a cluster it may not be caught. Move "
                f"'{scope.element.id}' into a called process, and catch it at the call activity.",
                cluster_may_differ=True,
            )

    def uncaught(self, thrower: Token, what: str) -> str:
        """The message of the incident for an error that nothing catches."""
        catches = [catch for _, group in self._catch_groups(thrower) for catch in group]
        codes = ", ".join(dict.fromkeys(catch.event.code for catch in catches if catch.event.kind is EventKind.ERROR))
        available = f"Available error events are [{codes}]" if codes else "No error events are available in the scope."
        return f"Expected to throw an error event with {what}, but it was not caught. {available}"

    # Compensation

    def remember_for_compensation(self, token: Token) -> None:
        element = token.element
        events = [event for _, event in token.compensations or ()]
        events += [event for event in element.boundary_events if event.compensation_handler]
        if events:
            self.add_compensations(token.scope, element, events)

    def add_compensations(self, scope: Token, child: Element, events: Iterable[Element]) -> None:
        if scope.compensations is None:
            scope.compensations = []
        scope.compensations += [(child, event) for event in events]

    def compensate(self, thrower: Token) -> None:
        """Run the handler of each completed activity in the thrower's scope, and then complete the thrower."""
        scopes = [thrower.scope]
        if thrower.scope.kind is Kind.EVENT_SUB_PROCESS:
            scopes.append(thrower.scope.scope)
        wanted, thrower.progress = thrower.element.event.activity_id, 0
        for scope in scopes:
            pending, scope.compensations = scope.compensations or [], []
            for child, event in pending:
                if wanted and child.id != wanted:
                    scope.compensations.append((child, event))
                else:
                    self._runtime.enter_triggered(event, thrower.scope, None).compensating = thrower
                    thrower.progress += 1
        if not thrower.progress:
            self._runtime.complete(thrower)

    def handler_ended(self, thrower: Token) -> None:
        thrower.progress -= 1
        if not thrower.progress and thrower.phase is Phase.ACTIVE:
            self._runtime.complete(thrower)
