from functools import partial

from fastapi_zeebe._embedded.bpmn import EventKind
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior, named
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.records import Phase, Token


class Start(Behavior):
    def before_leaving(self, token: Token) -> None:
        # Only now, so that a correlation key can use the variables of the message that started the scope.
        self.runtime.events.watch_event_sub_processes(token.scope)


class Catch(Behavior):
    def start(self, token: Token) -> None:
        if token.triggered or token.element.event.kind is EventKind.LINK:
            self.runtime.complete(token)
        else:
            self.runtime.events.watch(token, [token.element])


class Boundary(Behavior):
    def leave(self, token: Token) -> None:
        handler = token.element.compensation_handler
        if handler is None:
            super().leave(token)
        else:
            self.runtime.enter(handler, token.scope).compensating = token.compensating
            token.compensating = None


class SignalThrow(Behavior):
    def start(self, token: Token) -> None:
        name = self.expressions.string(token.element.event.name, token)
        # A step later, as in Zeebe, so that a catch event that was entered together with this one is waiting by then.
        self.runtime.schedule(partial(self._broadcast, name), token)

    def _broadcast(self, name: str, token: Token) -> None:
        self.runtime.events.broadcast(token.instance.tenant_id, name, dict(token.variables))
        if token.phase is Phase.ACTIVE:
            self.runtime.complete(token)


class ErrorThrow(Behavior):
    def start(self, token: Token) -> None:
        events, source = self.runtime.events, token.element.event.code
        catcher = events.find_catcher(token, EventKind.ERROR, self.expressions.string(source, token))
        if catcher is None:
            raise Stuck("UNHANDLED_ERROR_EVENT", events.uncaught(token, f"the code {named(source)}"))
        events.catch(*catcher, dict(token.variables))


class EscalationThrow(Behavior):
    def start(self, token: Token) -> None:
        events, code = self.runtime.events, self.expressions.string(token.element.event.code, token)
        if catcher := events.find_catcher(token, EventKind.ESCALATION, code):
            events.catch(*catcher, {})
        if token.phase is Phase.ACTIVE:
            self.runtime.complete(token)


class LinkThrow(Behavior):
    def leave(self, token: Token) -> None:
        assert token.element.link_target is not None
        self.runtime.enter(token.element.link_target, token.scope)


class Terminate(Behavior):
    def leave(self, token: Token) -> None:
        self.runtime.events.close_event_sub_processes(token.scope)
        self.runtime.clear(token.scope, self.runtime.complete)


class CompensationThrow(Behavior):
    def start(self, token: Token) -> None:
        self.runtime.events.compensate(token)
