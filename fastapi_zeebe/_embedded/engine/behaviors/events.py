"""Events that catch and throw."""

from functools import partial

from fastapi_zeebe._embedded.bpmn import EventKind
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior, named
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.records import Phase, Token


class Start(Behavior):
    """A start event."""

    def before_leaving(self, token: Token) -> None:
        # Subscribe only now, so that a correlation key can use the variables of the message that started the scope.
        self.runtime.events.watch_scope(token.scope)


class Catch(Behavior):
    """An intermediate catch event or a receive task."""

    def start(self, token: Token) -> None:
        if token.triggered or token.element.event.kind is EventKind.LINK:
            self.runtime.complete(token)
        else:
            self.runtime.events.watch(token, [token.element])


class Boundary(Behavior):
    """A boundary event. A compensation boundary event leads to its handler instead of along flows."""

    def start(self, token: Token) -> None:
        element = token.element
        if token.payload and element.event.kind is EventKind.ERROR and not element.outputs:
            token.set_local(token.payload)
            token.payload = None
            self.runtime.warn(
                f"The error boundary event '{element.id}' of '{token.instance.process_id}' has no output mapping, so, "
                "as on a cluster, the error's variables do not reach the process."
            )
        self.runtime.complete(token)

    def leave(self, token: Token) -> None:
        handler = token.element.compensation_handler
        if handler is None:
            super().leave(token)
        else:
            self.runtime.enter(handler, token.scope).compensating = token.compensating
            token.compensating = None


class SignalThrow(Behavior):
    """Broadcasts a signal with the event's local variables."""

    def start(self, token: Token) -> None:
        name = self.expressions.string(token.element.event.name, token)
        # A step later, as in Zeebe, so that a catch event that was entered together with this one is waiting by then.
        self.runtime.schedule(partial(self._broadcast, name), token)

    def _broadcast(self, name: str, token: Token) -> None:
        self.runtime.events.broadcast(token.instance.tenant_id, name, dict(token.variables))
        if token.phase is Phase.ACTIVE:
            self.runtime.complete(token)


class ErrorThrow(Behavior):
    """An error end event. It passes no variables to the event that catches it."""

    def start(self, token: Token) -> None:
        events, source = self.runtime.events, token.element.event.code
        catcher = events.find_catcher(token, EventKind.ERROR, self.expressions.text(source, token))
        if catcher is None:
            raise Stuck("UNHANDLED_ERROR_EVENT", events.uncaught(token, f"the code {named(source)}"))
        events.catch(*catcher, {})


class EscalationThrow(Behavior):
    """Throws an escalation, and goes on unless the event that catches it interrupts."""

    def start(self, token: Token) -> None:
        events, code = self.runtime.events, self.expressions.text(token.element.event.code, token)
        if catcher := events.find_catcher(token, EventKind.ESCALATION, code):
            events.catch(*catcher, {})
        if token.phase is Phase.ACTIVE:
            self.runtime.complete(token)


class LinkThrow(Behavior):
    """Continues at the link catch event of the same name."""

    def leave(self, token: Token) -> None:
        assert token.element.link_target is not None
        self.runtime.enter(token.element.link_target, token.scope)


class Terminate(Behavior):
    """Terminates everything else in its scope, which then completes."""

    def leave(self, token: Token) -> None:
        self.runtime.events.close_event_sub_processes(token.scope)
        self.runtime.clear(token.scope, self.runtime.complete)


class CompensationThrow(Behavior):
    """Runs compensation handlers, and waits for them."""

    def start(self, token: Token) -> None:
        self.runtime.events.compensate(token)
