from fastapi_zeebe._embedded.bpmn import Element, Kind
from fastapi_zeebe._embedded.engine import limits
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior, binding, named
from fastapi_zeebe._embedded.engine.behaviors.gateways import pass_inclusive_joins
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.records import Phase, Token


class SubProcess(Behavior):
    def start(self, token: Token) -> None:
        self.enter_start_event(token, token.element.start_events[0])

    def enter_start_event(self, token: Token, start: Element) -> None:
        """What triggered the scope is the payload of its start event."""
        self.runtime.enter_triggered(start, token, token.payload)
        token.payload = None

    def child_ended(self, token: Token, child: Token) -> None:
        if token.joins:
            pass_inclusive_joins(self, token)
        # A token that waits at a join keeps its scope alive, even if its partners can never come.
        if not token.children and not token.joins:
            self.runtime.complete(token)


class Process(SubProcess):
    def start(self, token: Token) -> None:
        entry_points: list[Element] = token.progress
        if entry_points[0].kind is Kind.START_EVENT:
            self.enter_start_event(token, entry_points[0])
            return
        self.runtime.events.watch_event_sub_processes(token)
        scopes = {token.element: token}
        for element in entry_points:
            self.runtime.enter(element, self._scope_of(element, scopes))

    def _scope_of(self, element: Element, scopes: dict[Element, Token]) -> Token:
        """Open the sub-processes around an element that an instance starts at, without their start events."""
        around, runtime = element.parent, self.runtime
        assert around is not None
        if around not in scopes:
            scope = scopes[around] = runtime.new_token(around, self._scope_of(around, scopes))
            scope.phase = Phase.ACTIVE
            runtime.record_start(scope)
            for step in (
                self.expressions.map_inputs,
                runtime.events.watch_boundary,
                runtime.events.watch_event_sub_processes,
            ):
                runtime.schedule(step, scope)
        return scopes[around]

    def leave(self, token: Token) -> None:
        pass

    def cancel(self, token: Token) -> None:
        self.runtime.run_listeners(token, "cancel", self.runtime.terminated)


class CallActivity(Behavior):
    def start(self, token: Token) -> None:
        element, source = token.element, token.element.setting("calledElement", "processId")
        definition = self.runtime.repository.processes.bound(
            token, "calledElement", self.expressions.string(source, token)
        )
        expected = f"Expected process with BPMN process id {named(source)}{binding(element, 'calledElement')} to"
        if definition is None:
            raise Stuck("CALLED_ELEMENT_ERROR", f"{expected} be deployed, but not found.")
        start = definition.process.none_start_event
        if start is None:
            raise Stuck("CALLED_ELEMENT_ERROR", f"{expected} have a none start event, but not found.")
        if token.instance.depth >= limits.MAX_CALL_DEPTH:
            depth = f"The call activity has reached the maximum depth of {limits.MAX_CALL_DEPTH}."
            raise Stuck("CALLED_ELEMENT_ERROR", f"{depth} The process may call itself endlessly.")
        variables = token.copy_variables() if _propagates(element, "Parent") else token.variables
        self.runtime.instances.start(definition, variables, [start], caller=token)

    def child_ended(self, token: Token, child: Token) -> None:
        returns = token.element.outputs or _propagates(token.element, "Child")
        self.runtime.complete(token, dict(child.variables) if returns else None)


def _propagates(element: Element, whose: str) -> bool:
    return element.setting("calledElement", f"propagateAll{whose}Variables") not in ("false", "0")
