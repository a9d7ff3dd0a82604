"""Process instances: starting them, and forgetting the oldest that have ended."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fastapi_zeebe._embedded.bpmn import Element, Kind
from fastapi_zeebe._embedded.engine import limits
from fastapi_zeebe._embedded.engine.errors import InvalidArgument, InvalidState, NotFound
from fastapi_zeebe._embedded.engine.records import Definition, Instance, Phase, Token

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime

_NO_ENTRY = (Kind.PROCESS, Kind.START_EVENT, Kind.BOUNDARY_EVENT)


class Instances:
    """The process instances of one engine."""

    def __init__(self, runtime: Runtime) -> None:
        self.by_key: dict[int, Instance] = {}
        self.watchers: list[Callable[[Instance], None]] = []
        """Called when an instance starts, ends or is forgotten, and when one of its incidents opens or closes."""
        self._runtime = runtime
        self._ended: deque[Instance] = deque()

    def create(self, definition: Definition, variables: Mapping[str, Any], caller: Token | None = None) -> Instance:
        """Create an instance without starting it."""
        runtime, key = self._runtime, self._runtime.new_key()
        instance = self.by_key[key] = Instance(key, definition, caller, root_key=key)
        behavior = runtime.behaviors.of(Kind.PROCESS, definition.process)
        instance.root = Token(key, definition.process, Kind.PROCESS, behavior, instance, caller)
        instance.root.variables.update(variables)
        if caller is not None:
            caller.children[key] = instance.root
            above = caller.instance
            instance.root_key, instance.depth, instance.business_id = above.root_key, above.depth + 1, above.business_id
        definition.running += 1
        runtime.record_start(instance.root)
        self.changed(instance)
        return instance

    def start(
        self, definition: Definition, variables: Mapping[str, Any], at: Sequence[Element], caller: Token | None = None
    ) -> Instance:
        instance = self.create(definition, variables, caller)
        instance.root.progress = at
        self._runtime.schedule(self._runtime.activate, instance.root)
        return instance

    def start_by_event(self, definition: Definition, start: Element, payload: Mapping[str, Any]) -> Instance:
        instance = self.start(definition, {}, [start])
        instance.root.payload = dict(payload)
        return instance

    def entry_points(self, definition: Definition, element_ids: Sequence[str]) -> list[Element]:
        if element_ids:
            return [_entry_point(find_element(definition, element_id)) for element_id in element_ids]
        start = definition.process.none_start_event
        if start is None:
            raise InvalidState(
                "Expected to create instance of process with none start event, but there is no such event"
            )
        return [start]

    def cancel(self, key: int) -> None:
        instance = self.by_key.get(key)
        if instance is None or instance.root.phase not in (Phase.ACTIVATING, Phase.ACTIVE, Phase.COMPLETING):
            raise NotFound(f"Expected to cancel a process instance with key '{key}', but no such process was found")
        if instance.caller is not None:
            raise InvalidState(
                f"Expected to cancel a process instance with key '{key}', but it is created by a parent process "
                f"instance. Cancel the root process instance '{instance.root_key}' instead."
            )
        self._runtime.terminate(instance.root)

    def changed(self, instance: Instance) -> None:
        for watcher in self.watchers:
            watcher(instance)

    def ended(self, instance: Instance) -> None:
        instance.definition.running -= 1
        self.changed(instance)
        if instance.start_correlation_key:
            self._runtime.messages.release_start(instance)
        for callback in instance.on_end:
            callback()
        instance.on_end = ()
        self._ended.append(instance)
        if len(self._ended) > limits.FINISHED_INSTANCES_KEPT:
            self._forget(self._ended.popleft())

    def forget_ended(self, definition_key: int) -> None:
        for instance in self._ended:
            if instance.definition.key == definition_key:
                self._forget(instance)
        self._ended = deque(instance for instance in self._ended if instance.key in self.by_key)

    def _forget(self, instance: Instance) -> None:
        runtime = self._runtime
        del self.by_key[instance.key]
        runtime.on_change(instance)
        self.changed(instance)
        for token in instance.tokens:
            del runtime.tokens[token.key]
        for job in instance.jobs:
            del runtime.jobs.by_key[job.key]
        for incident in instance.incidents:
            del runtime.incidents[incident.key]
        for task in instance.user_tasks:
            del runtime.user_tasks.by_key[task.key]


def find_element(definition: Definition, element_id: str) -> Element:
    element = next((element for element in definition.process.walk() if element.id == element_id), None)
    if element is None:
        raise InvalidArgument(
            f"Expected to find an element with id '{element_id}' in '{definition.id}', but none exists"
        )
    return element


def _entry_point(element: Element) -> Element:
    refusal = f"Expected to start the process at element '{element.id}', but"
    if element.kind in _NO_ENTRY:
        raise InvalidArgument(f"{refusal} its type {element.kind} is not supported")
    if any(flow.source.kind is Kind.EVENT_BASED_GATEWAY for flow in element.incoming):
        raise InvalidArgument(f"{refusal} it belongs to an event-based gateway")
    scope = element.parent
    while scope is not None:
        if scope.multi_instance or scope.kind is Kind.AD_HOC_SUB_PROCESS:
            raise InvalidArgument(f"{refusal} it is inside a multi-instance or ad-hoc sub-process")
        scope = scope.parent
    return element
