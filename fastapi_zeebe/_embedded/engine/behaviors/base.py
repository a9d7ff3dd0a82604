from __future__ import annotations

from typing import TYPE_CHECKING

from fastapi_zeebe._embedded.bpmn import Element, Flow
from fastapi_zeebe._embedded.engine.records import Token, Variables

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime


class Behavior:
    """What one kind of element does at each point of a token's life. By default, the token just passes through.

    `start`, `before_leaving` and `before_child_leaves` may raise `Stuck`, and are then run again when the incident is
    resolved: they evaluate all their expressions before they change anything.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.expressions = runtime.expressions

    def arrive(self, flow: Flow, scope: Token) -> None:
        """A sequence flow that leads here was taken."""
        self.runtime.enter(flow.target, scope)

    def start(self, token: Token) -> None:
        self.runtime.complete(token)

    def receive(self, token: Token, catch: Element, payload: Variables) -> None:
        """An event has happened that `start` subscribed to."""
        self.runtime.complete(token, payload)

    def before_leaving(self, token: Token) -> None:
        pass

    def leave(self, token: Token) -> None:
        """The token has completed."""
        if token.compensations or token.element.boundary_events:
            self.runtime.events.remember_for_compensation(token)
        for flow in token.element.outgoing if token.chosen_flows is None else token.chosen_flows:
            self.runtime.take(flow, token.scope)

    def cancel(self, token: Token) -> None:
        """The token is being terminated, and nothing is left inside it."""
        self.runtime.terminated(token)

    def before_child_leaves(self, token: Token, child: Token) -> None:
        pass

    def child_ended(self, token: Token, child: Token) -> None:
        """A child has completed or was terminated, and what follows it has been entered."""


def named(source: str) -> str:
    """An id from the model for a message. One that an expression gave is a value, so only its source is shown."""
    return f"given by the expression '{source[1:].strip()}'" if source.startswith("=") else f"'{source}'"


def binding(element: Element, extension: str) -> str:
    kind = element.setting(extension, "bindingType")
    if kind == "versionTag":
        return f" with the version tag '{element.setting(extension, kind)}'"
    return " in the same deployment" if kind == "deployment" else ""
