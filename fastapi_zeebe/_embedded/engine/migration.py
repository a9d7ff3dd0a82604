"""Moving a running instance to another process definition.

Everything is checked before anything changes, so a refused migration leaves the instance as it was.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastapi_zeebe._embedded.bpmn import Element, EventKind, Flow, Kind
from fastapi_zeebe._embedded.engine.errors import InvalidArgument, InvalidState, NotFound, Stuck
from fastapi_zeebe._embedded.engine.events import AWAITED
from fastapi_zeebe._embedded.engine.records import Definition, Instance, Phase, Subscription, Token
from fastapi_zeebe._embedded.engine.runtime import Runtime

_MIGRATABLE = {
    Kind.PROCESS,
    Kind.SUB_PROCESS,
    Kind.EVENT_SUB_PROCESS,
    Kind.CALL_ACTIVITY,
    Kind.MULTI_INSTANCE_BODY,
    Kind.SERVICE_TASK,
    Kind.SEND_TASK,
    Kind.RECEIVE_TASK,
    Kind.SCRIPT_TASK,
    Kind.BUSINESS_RULE_TASK,
    Kind.USER_TASK,
    Kind.INTERMEDIATE_CATCH_EVENT,
    Kind.EXCLUSIVE_GATEWAY,
    Kind.INCLUSIVE_GATEWAY,
    Kind.PARALLEL_GATEWAY,
    Kind.EVENT_BASED_GATEWAY,
}


class _Move(NamedTuple):
    """All that the migration changes about one token."""

    token: Token
    element: Element
    kept: list[tuple[Subscription, Element]]
    """Subscriptions that stay open, each with its new catch event."""
    opened: list[Subscription]
    joins: dict[Element, Counter[Flow]]


def migrate(runtime: Runtime, key: int, target_key: int, mapping: Sequence[tuple[str, str]]) -> None:
    """`mapping` pairs ids of the instance's elements and sequence flows with ids in the target definition."""
    instance = runtime.instances.by_key.get(key)
    if instance is None or instance.root.ended is not None:
        raise NotFound(f"Expected to migrate process instance but no process instance found with key '{key}'")
    target = runtime.repository.processes.find("process definition", instance.tenant_id, target_key)
    migration = _Migration(runtime, instance, target, mapping)
    migration.apply([migration.plan(token) for token in instance.tokens if token.ended is None])


def _by_id(definition: Definition) -> dict[str, Element | Flow]:
    elements = list(definition.process.walk())
    flows = {flow.id: flow for element in elements for flow in element.outgoing}
    return {**flows, **{element.id: element for element in elements}}


def _catch_events(token: Token, element: Element) -> Iterator[Element]:
    """The events that the token would wait for at that element."""
    if not token.is_iteration:
        yield from element.boundary_events
    if token.kind is not Kind.MULTI_INSTANCE_BODY and not token.interrupted:
        yield from element.event_sub_process_starts
    if token.kind in (Kind.RECEIVE_TASK, Kind.INTERMEDIATE_CATCH_EVENT):
        yield element
    elif token.kind is Kind.EVENT_BASED_GATEWAY:
        yield from (flow.target for flow in element.outgoing)


class _Migration:
    def __init__(
        self, runtime: Runtime, instance: Instance, target: Definition, mapping: Sequence[tuple[str, str]]
    ) -> None:
        self._runtime = runtime
        self._instance = instance
        self._target = target
        self._refusal = f"Expected to migrate process instance '{instance.key}' but"
        self._mapped = self._read_mapping(mapping)
        self._mapped_to = set(self._mapped.values())
        if not runtime.messages.may_move_start(instance, target):
            raise self._refused(f"process '{target.id}' already has an instance that the same correlation key started")

    def _refused(self, reason: str) -> InvalidState:
        return InvalidState(f"{self._refusal} {reason}.")

    def _not_implemented(self, what: str) -> InvalidState:
        return self._refused(f"the embedded engine does not implement the migration of {what}")

    def _read_mapping(self, mapping: Sequence[tuple[str, str]]) -> dict[str, Element | Flow]:
        sources, targets = _by_id(self._instance.definition), _by_id(self._target)
        if repeated := [source for source, count in Counter(source for source, _ in mapping).items() if count > 1]:
            raise InvalidArgument(f"{self._refusal} the mapping instructions contain duplicate source ids {repeated}.")
        for source, target in mapping:
            for side, element_id, known in (("source", source, sources), ("target", target, targets)):
                if element_id not in known:
                    raise InvalidArgument(
                        f"{self._refusal} mapping instructions contain a non-existing {side} element id '{element_id}'."
                    )
        return {source: targets[target] for source, target in mapping} | {
            self._instance.process_id: self._target.process
        }

    # Checking

    def plan(self, token: Token) -> _Move:
        """Raises `InvalidState` if the token cannot be migrated."""
        source = token.element
        if token.kind is Kind.AD_HOC_SUB_PROCESS:
            raise self._not_implemented(f"an active ad-hoc sub-process, such as '{source.id}'")
        if token.kind not in _MIGRATABLE:
            raise self._refused(f"active element with id '{source.id}' has the unsupported type {token.kind}")
        if token.phase is Phase.TERMINATING or token.when_empty is not None:
            raise self._refused(f"element '{source.id}' is being terminated. Please retry the migration")
        target = self._target_of(source)
        self._check_same_implementation(token, target)
        kept = self._map_catch_events(token, target)
        # Only an active token has subscriptions. One that is still activating opens the target's when it goes on.
        opened = self._new_subscriptions(token, target) if token.phase is Phase.ACTIVE else []
        joins = {
            self._target_of(gateway): self._map_join(gateway, flows) for gateway, flows in (token.joins or {}).items()
        }
        return _Move(token, target, kept, opened, joins)

    def _target_of(self, source: Element) -> Element:
        """The target of an active element, which must be of the same type and in the same scope."""
        target = self._mapped.get(source.id)
        if target is None:
            raise self._refused(f"no mapping instruction defined for active element with id '{source.id}'")
        if isinstance(target, Flow) or _type_of(target) != _type_of(source):
            other = "SEQUENCE_FLOW" if isinstance(target, Flow) else _type_of(target)
            raise self._refused(
                f"active element with id '{source.id}' and type '{_type_of(source)}' is mapped to an element with id "
                f"'{target.id}' and different type '{other}'"
            )
        if source.parent is not None and self._mapped.get(source.parent.id) is not target.parent:
            raise self._refused(f"the flow scope of active element with id '{source.id}' is changed")
        return target

    def _check_same_implementation(self, token: Token, target: Element) -> None:
        source = token.element
        if source.kind is Kind.USER_TASK and ("userTask" in source.extensions) != ("userTask" in target.extensions):
            if "userTask" in target.extensions:
                raise self._not_implemented(f"a job-based user task, such as '{source.id}', to a Camunda user task")
            raise self._refused(f"active user task with id '{source.id}' is mapped to a different implementation")
        if token.kind is Kind.PROCESS and token.phase is Phase.ACTIVATING:
            raise self._not_implemented("an instance whose start listeners have not finished")
        in_listeners = token.phase is not Phase.ACTIVE and source.execution_listeners
        in_task_listeners = token.user_task is not None and token.user_task.transition is not None
        if (in_listeners and source.execution_listeners != target.execution_listeners) or (
            in_task_listeners and source.task_listeners != target.task_listeners
        ):
            raise self._not_implemented(f"an element whose listeners change while they run, such as '{source.id}'")

    def _map_catch_events(self, token: Token, target: Element) -> list[tuple[Subscription, Element]]:
        attached, mapped = list(_catch_events(token, target)), dict[Element, Element]()
        for catch in _catch_events(token, token.element):
            new = self._mapped.get(catch.id)
            if new is None:
                continue
            if not isinstance(new, Element) or new not in attached:
                raise self._refused(
                    f"catch event '{catch.id}' is mapped to '{new.id}', which is not attached to '{target.id}'. "
                    "A mapping cannot detach a catch event from its active element"
                )
            if new.event.kind is not catch.event.kind:
                raise self._refused(f"catch event '{catch.id}' is mapped to '{new.id}', which has another event type")
            if new in mapped.values():
                raise self._refused(f"more than one catch event of '{token.element.id}' is mapped to '{new.id}'")
            mapped[catch] = new
        return [(old, mapped[old.element]) for old in token.subscriptions if old.open and old.element in mapped]

    def _new_subscriptions(self, token: Token, target: Element) -> list[Subscription]:
        opened = []
        messages = {old.name for old in token.subscriptions if old.open and old.element.event.kind is EventKind.MESSAGE}
        for catch in _catch_events(token, target):
            if catch.event.kind not in AWAITED or catch in self._mapped_to:
                continue
            try:
                opened.append(self._runtime.events.prepare(catch, self._target, token))
            except Stuck as stuck:
                raise self._refused(f"it cannot subscribe to the catch event '{catch.id}'. {stuck}") from None
            if catch.event.kind is EventKind.MESSAGE and opened[-1].name in messages:
                raise self._refused(
                    f"active element with id '{token.element.id}' is already subscribed to the message of "
                    f"'{catch.id}'. Map the two catch events to each other"
                )
        return opened

    def _map_join(self, gateway: Element, taken: Counter[Flow]) -> Counter[Flow]:
        """The taken flows of a gateway that waits for more."""
        target, mapped = self._target_of(gateway), Counter[Flow]()
        if len(target.incoming) < len(gateway.incoming):
            raise self._refused(f"the joining gateway '{gateway.id}' is mapped to one with fewer incoming flows")
        for flow, count in taken.items():
            new = self._mapped.get(flow.id)
            if not isinstance(new, Flow) or new.target is not target or new in mapped:
                raise self._refused(
                    f"the taken sequence flow '{flow.id}' is not mapped to an incoming flow of '{target.id}' of its own"
                )
            mapped[new] = count
        return mapped

    # Changing

    def apply(self, moves: list[_Move]) -> None:
        runtime, instance = self._runtime, self._instance
        for token, element, kept, opened, joins in moves:
            staying = dict(kept)
            for subscription in token.subscriptions:
                if subscription in staying:
                    runtime.events.move(subscription, staying[subscription], self._target)
                else:
                    runtime.events.close(subscription)
            token.element, token.joins, token.subscriptions = element, joins or None, (*staying, *opened)
            token.compensations = list(self._map_compensations(token)) or None
        runtime.messages.move_start(instance, self._target)
        instance.definition.running -= 1
        instance.definition = self._target
        instance.definition.running += 1
        for move in moves:
            for subscription in move.opened:
                runtime.events.open(subscription)
        runtime.on_change(instance)

    def _map_compensations(self, scope: Token) -> Iterator[tuple[Element, Element]]:
        """What has completed can still be undone if its compensation event is mapped."""
        for _, old in scope.compensations or ():
            event = self._mapped.get(old.id)
            if isinstance(event, Element) and event.compensation_handler:
                child = event.attached_to
                while child is not None and scope.element not in (child, child.parent):
                    child = child.parent
                if child is not None:
                    yield child, event


def _type_of(element: Element) -> str:
    """An element's type, with what else a migration cannot change about it."""
    if loop := element.multi_instance:
        return f"{'sequential' if loop.sequential else 'parallel'} multi-instance {element.kind}"
    return element.kind
