"""Conditional events. A condition is checked when its scope starts, and then whenever a variable that it names changes.

A condition that fails, or gives anything but a boolean, is false. It never causes an incident.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from fastapi_zeebe._embedded.engine.expressions import compiled
from fastapi_zeebe._embedded.engine.records import Instance, Subscription, Token, VariableChange, Variables

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime


class Conditions:
    """The open subscriptions of conditional events."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._waiting: dict[Instance | None, dict[Subscription, None]] = {None: {}}
        """By instance. Those under None start a process."""

    def subscribe(self, subscription: Subscription) -> None:
        token = subscription.token
        self._waiting.setdefault(token.instance if token else None, {})[subscription] = None
        if token is not None:
            token.instance.on_variables_changed = self._check_changes
            self._check(subscription, token)

    def unsubscribe(self, subscription: Subscription) -> None:
        instance = subscription.token.instance if subscription.token else None
        del self._waiting[instance][subscription]
        if instance is not None and not self._waiting[instance]:
            del self._waiting[instance]
            instance.on_variables_changed = None

    def start_instances(self, variables: Variables, tenant_id: str, definition_key: int | None) -> list[Instance]:
        """Start an instance at each conditional start event that the variables satisfy."""
        started = []
        for subscription in self._waiting[None]:
            definition, condition = subscription.definition, subscription.element.event.condition
            names = compiled(condition).names
            if (
                definition.tenant_id == tenant_id
                and definition_key in (None, definition.key)
                and (not names or not names.isdisjoint(variables))
                and self._runtime.expressions.is_true(condition, definition, variables)
            ):
                started.append(self._runtime.events.trigger(subscription, variables))
        return started

    def _check_changes(self, changes: list[VariableChange]) -> None:
        """Each subscription is checked once, and those of outer scopes first, since they may interrupt the others."""
        affected = [
            (subscription, subscription.token)
            for subscription in self._waiting[changes[0].scope.instance]
            if subscription.token is not None
            and any(_affects(change, subscription, subscription.token) for change in changes)
        ]
        for subscription, token in sorted(affected, key=lambda pair: len(pair[1].scopes())):
            self._check(subscription, token)

    def _check(self, subscription: Subscription, token: Token) -> None:
        if self._runtime.expressions.is_true(subscription.element.event.condition, token):
            self._runtime.schedule(partial(self._fire, subscription), token)

    def _fire(self, subscription: Subscription, _: Token) -> None:
        if subscription.open:
            self._runtime.events.trigger(subscription, {})


def _affects(change: VariableChange, subscription: Subscription, token: Token) -> bool:
    event = subscription.element.event
    names = compiled(event.condition).names
    return (
        (not names or change.name in names)
        and (not event.variable_events or change.event in event.variable_events)
        and change.scope in token.scopes()
    )
