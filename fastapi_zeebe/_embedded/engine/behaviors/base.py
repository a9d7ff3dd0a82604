"""The base class of behaviours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fastapi_zeebe._embedded.bpmn import Element, Flow
from fastapi_zeebe._embedded.engine.records import Token, Variables

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime


class Behavior:
    """The steps that one kind of element takes in a token's life. By default, the token just passes through.

    `start`, `before_leaving` and `before_child_leaves` may raise `Stuck`. They run again when the incident is
    resolved, so they must evaluate all their expressions before they change anything.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.expressions = runtime.expressions

    def arrive(self, flow: Flow, scope: Token) -> None:
        """A sequence flow that leads here was taken."""
        self.runtime.enter(flow.target, scope)

    def start(self, token: Token) -> None:
        """The token is active: its inputs are mapped, and its start listeners have run."""
        self.runtime.complete(token)

    def receive(self, token: Token, catch: Element, payload: Variables) -> None:
        """An event has happened that `start` subscribed to."""
        self.runtime.complete(token, payload)

    def before_leaving(self, token: Token) -> None:
        """The token is about to complete: its outputs are mapped, and its end listeners have run."""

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
        """A child is about to complete."""

    def child_ended(self, token: Token, child: Token) -> None:
        """A child has completed or was terminated, and what follows it has been entered."""


def named(source: str) -> str:
    """How an incident refers to an id. If an expression gave it, it may be a variable's value, and is not shown."""
    return f"given by the expression '{source[1:].strip()}'" if source.startswith("=") else f"'{source}'"


def describe_binding(settings: Mapping[str, str]) -> str:
    """How an incident refers to the version that a `zeebe:` extension asks for."""
    if settings.get("bindingType") == "versionTag":
        return f" with the version tag {named(settings.get('versionTag', ''))}"
    return " in the same deployment" if settings.get("bindingType") == "deployment" else ""
