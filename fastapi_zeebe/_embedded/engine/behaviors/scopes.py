"""Elements that contain others: processes, sub-processes and call activities."""

from fastapi_zeebe._embedded.bpmn import Element, Kind
from fastapi_zeebe._embedded.engine import limits
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior, describe_binding, named
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.expressions import unusable
from fastapi_zeebe._embedded.engine.records import Phase, Token


class SubProcess(Behavior):
    """An embedded sub-process, and the base of other scopes. It completes when no token is left in it."""

    def start(self, token: Token) -> None:
        self.enter_start_event(token, token.element.start_events[0])

    def enter_start_event(self, token: Token, start: Element) -> None:
        """The variables of the event that triggered the scope become the payload of its start event."""
        self.runtime.enter_triggered(start, token, token.payload)
        token.payload = None

    def child_ended(self, token: Token, child: Token) -> None:
        if token.children:
            return
        if token.joins:  # A token that waits at a join keeps its scope alive, even if no other can come.
            self.runtime.schedule(self._warn_if_deadlocked, token)
        else:
            self.runtime.complete(token)

    def _warn_if_deadlocked(self, token: Token) -> None:
        for gateway in () if token.children else token.joins or ():
            self.runtime.warn(
                f"An instance of '{token.instance.process_id}' waits for ever at the joining gateway '{gateway.id}', "
                "as it would on a cluster: no token is left that could arrive."
            )


class EventSubProcess(SubProcess):
    """An event sub-process. Once it has completed, its activities can no longer be compensated."""

    def leave(self, token: Token) -> None:
        pass


class Process(SubProcess):
    """The root of an instance. Its token's `progress` lists the elements that the instance starts at."""

    def start(self, token: Token) -> None:
        entry_points: list[Element] = token.progress
        if entry_points[0].kind is Kind.START_EVENT:
            self.enter_start_event(token, entry_points[0])
            return
        self.runtime.events.watch_scope(token)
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
            for step in (runtime.map_inputs, runtime.events.watch_boundary, runtime.events.watch_scope):
                runtime.schedule(step, scope)
        return scopes[around]

    def leave(self, token: Token) -> None:
        pass

    def cancel(self, token: Token) -> None:
        self.runtime.run_listeners(token, "cancel", self.runtime.terminated)


class CallActivity(Behavior):
    """Starts another process, and waits for it."""

    def start(self, token: Token) -> None:
        element, settings = token.element, token.element.extensions["calledElement"]
        repository, source = self.runtime.repository, settings["processId"]
        definition = repository.bound(repository.processes, self.expressions.string(source, token), settings, token)
        expected = f"Expected process with BPMN process id {named(source)}{describe_binding(settings)} to"
        if definition is None:
            raise Stuck("CALLED_ELEMENT_ERROR", f"{expected} be deployed, but not found.")
        start = definition.process.none_start_event
        if start is None:
            raise Stuck("CALLED_ELEMENT_ERROR", f"{expected} have a none start event, but not found.")
        if token.instance.depth >= limits.MAX_CALL_DEPTH:
            depth = f"The call activity has reached the maximum depth of {limits.MAX_CALL_DEPTH}."
            raise Stuck("CALLED_ELEMENT_ERROR", f"{depth} The process may call itself endlessly.")
        business_id = self._business_id(token, settings.get("businessId"))
        if _propagates(element, "Parent"):
            variables = token.copy_variables()
        else:  # Without input mappings, not even the item of a multi-instance activity is passed on.
            variables = token.variables if element.inputs else {}
        self.runtime.instances.start(definition, variables, [start], caller=token).business_id = business_id

    def _business_id(self, token: Token, source: str | None) -> str | None:
        """The caller's, unless the model gives another. An empty one, or a deliberate null, gives the child none."""
        if source is None or self.runtime.minor_version < 10:
            return token.instance.business_id
        failures: list[str] = []
        if self.expressions.evaluate(source, token, warnings=failures) is None and not failures:
            return None
        business_id = self.expressions.text(source, token)
        if len(business_id) > limits.MAX_BUSINESS_ID:
            raise unusable(source, f"a business id of at most {limits.MAX_BUSINESS_ID} characters")
        return business_id or None

    def child_ended(self, token: Token, child: Token) -> None:
        returns_variables = token.element.outputs or _propagates(token.element, "Child")
        self.runtime.complete(token, dict(child.variables) if returns_variables else None)


def _propagates(element: Element, whose: str) -> bool:
    return element.setting("calledElement", f"propagateAll{whose}Variables") not in ("false", "0")
