"""Activating and terminating elements of a running instance, apart from its sequence flows.

As in Zeebe, activations come first. A scope that the terminations leave empty is terminated too, up to the process.
A refused modification leaves the instance as it was.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastapi_zeebe._embedded.bpmn import Element, Kind
from fastapi_zeebe._embedded.engine.errors import InvalidArgument, InvalidState, NotFound, Stuck
from fastapi_zeebe._embedded.engine.events import AWAITED
from fastapi_zeebe._embedded.engine.records import Instance, Phase, Subscription, Token, Variables
from fastapi_zeebe._embedded.engine.runtime import Runtime


class Activation(NamedTuple):
    """An instruction to activate an element."""

    element_id: str
    variables: Sequence[tuple[str, Variables]] = ()
    """Variables to set, each after the id of their scope. An empty id stands for the process."""
    ancestor_key: int | None = None
    """The scope to activate it in. Sub-processes between that scope and the element are opened anew."""


def modify(runtime: Runtime, key: int, activate: Sequence[Activation], terminate: Sequence[int | str]) -> None:
    """`terminate` has keys of element instances, and ids that stand for all active instances of an element."""
    instance = runtime.instances.by_key.get(key)
    if instance is None or instance.root.ended is not None:
        raise NotFound(f"Expected to modify process instance but no process instance found with key '{key}'")
    _Modification(runtime, instance).run(activate, terminate)


class _Modification:
    def __init__(self, runtime: Runtime, instance: Instance) -> None:
        self._runtime = runtime
        self._instance = instance
        self._elements = {element.id: element for element in instance.definition.process.walk()}
        self._new_scopes: list[Token] = []
        self._new_tokens: list[Token] = []
        self._old_variables: dict[Token, Variables] = {}

    def _refused(self, reason: str) -> InvalidArgument:
        return InvalidArgument(f"Expected to modify instance of process '{self._instance.process_id}' but {reason}.")

    def run(self, activate: Sequence[Activation], terminate: Sequence[int | str]) -> None:
        named = [token for key_or_id in terminate for token in self._tokens_named(key_or_id)]
        # Later instructions see the tokens and variables of earlier ones, so those are added now, and removed again
        # on a refusal. No new token moves until all is checked.
        try:
            for activation in activate:
                self._add_token(activation)
            subscriptions = [subscription for scope in self._new_scopes for subscription in self._prepare(scope)]
            terminated = self._with_emptied_scopes(named)
        except (InvalidArgument, InvalidState):
            self._undo()
            raise
        self._apply(subscriptions, terminated)

    def _element(self, element_id: str, role: str) -> Element:
        if element_id not in self._elements:
            raise self._refused(f"the element '{element_id}' {role} could not be found")
        return self._elements[element_id]

    def _active_token(self, key: int, role: str) -> Token:
        token = self._runtime.tokens.get(key)
        if token is None or token.ended is not None or token.instance is not self._instance:
            raise self._refused(f"the element instance '{key}' {role} is not an active one of this process instance")
        return token

    # Activating

    def _add_token(self, activation: Activation) -> None:
        element = self._element(activation.element_id, "to activate")
        if element.kind in (Kind.PROCESS, Kind.START_EVENT, Kind.BOUNDARY_EVENT):
            raise self._refused(f"the activation of '{element.id}' is unsupported, since it is a {element.kind}")
        if any(flow.source.kind is Kind.EVENT_BASED_GATEWAY for flow in element.incoming):
            raise self._refused(f"the activation of '{element.id}' is unsupported: it follows an event-based gateway")
        if self._instance.root.phase is not Phase.ACTIVE:
            raise InvalidState(f"Expected to activate '{element.id}', but the process instance is not active")
        assert element.parent is not None
        scope = self._scope_of(element.parent, self._ancestor(activation, element))
        token = self._runtime.new_token(element, scope)
        self._new_tokens.append(token)
        for scope_id, variables in activation.variables:
            owner = self._element(scope_id or self._instance.process_id, "to set variables in")
            holders = [around for around in token.scopes() if around.element is owner]
            if not holders:
                raise self._refused(f"the variables' scope '{owner.id}' is not '{element.id}' or a scope around it")
            for holder in holders:
                self._old_variables.setdefault(holder, dict(holder.variables))
                holder.set_local(variables)

    def _ancestor(self, activation: Activation, element: Element) -> Token | None:
        if activation.ancestor_key is None:
            return None
        ancestor = self._active_token(activation.ancestor_key, "given as an ancestor")
        around = element.parent
        while around is not None and around is not ancestor.element:
            around = around.parent
        if around is None or ancestor.phase is not Phase.ACTIVE:
            raise self._refused(f"the element instance '{ancestor.key}' is not an active ancestor of '{element.id}'")
        return ancestor

    def _scope_of(self, element: Element, ancestor: Token | None) -> Token:
        """The instance of a process or sub-process to activate something in, which is opened if there is none."""
        if element.kind is Kind.AD_HOC_SUB_PROCESS:
            raise self._refused(f"the embedded engine does not implement activation in the ad-hoc '{element.id}'")
        if ancestor is not None and ancestor.element is element and ancestor.kind is not Kind.MULTI_INSTANCE_BODY:
            return ancestor
        if element.parent is None:
            return self._instance.root
        if ancestor is not None and ancestor.element is element:
            raise self._multi_instance_refused(element)
        around = self._scope_of(element.parent, ancestor)
        existing = [] if ancestor else _active_children(around, element)
        if element.multi_instance and len(existing) == 1:
            existing = _active_children(existing[0], element)
        if len(existing) > 1:
            raise self._refused(f"the flow scope '{element.id}' has more than one active instance. Name an ancestor")
        if existing:
            return existing[0]
        if element.multi_instance:
            raise self._multi_instance_refused(element)
        scope = self._runtime.new_token(element, around)
        scope.phase = Phase.ACTIVE
        self._new_scopes.append(scope)
        return scope

    def _multi_instance_refused(self, element: Element) -> InvalidArgument:
        return self._refused(f"it would result in the activation of multi-instance element '{element.id}'")

    def _prepare(self, scope: Token) -> Iterator[Subscription]:
        """A sub-process that is opened this way gets its subscriptions, but no input mappings and no listeners."""
        for catch in (*scope.element.boundary_events, *scope.element.event_sub_process_starts):
            if catch.event.kind in AWAITED:
                try:
                    yield self._runtime.events.prepare(catch, self._instance.definition, scope)
                except Stuck as stuck:
                    raise self._refused(f"it cannot subscribe to the catch event '{catch.id}'. {stuck}") from None

    # Terminating

    def _tokens_named(self, key_or_id: int | str) -> list[Token]:
        if isinstance(key_or_id, int):
            return [self._active_token(key_or_id, "to terminate")]
        element = self._element(key_or_id, "to terminate")
        return [token for token in self._instance.tokens if token.ended is None and token.element is element]

    def _with_emptied_scopes(self, named: list[Token]) -> list[Token]:
        terminated = dict.fromkeys(named)
        for token in self._new_tokens:
            for scope in token.scopes():
                if scope in terminated:
                    raise self._refused(f"'{token.element.id}' needs the flow scope '{scope.key}', which is terminated")
        remaining: dict[Token, int] = {}
        for token in list(terminated):
            while token.kind is not Kind.PROCESS and (scope := token.scope) not in terminated:
                remaining[scope] = remaining.get(scope, len(scope.children)) - 1
                if remaining[scope] or scope.joins:
                    break
                terminated[token := scope] = None
        if self._instance.root in terminated and self._instance.caller is not None:
            raise self._refused(
                "it would terminate an instance that a call activity created. Modify the parent instead"
            )
        return list(terminated)

    # Finishing

    def _undo(self) -> None:
        for token in (*self._new_tokens, *self._new_scopes):
            del token.scope.children[token.key]
        for token, variables in self._old_variables.items():
            token.variables.clear()
            token.variables.update(variables)

    def _apply(self, subscriptions: list[Subscription], terminated: list[Token]) -> None:
        runtime = self._runtime
        for scope in self._new_scopes:
            runtime.record_start(scope)
        for token in self._new_tokens:
            runtime.schedule(runtime.activate, token)
        for subscription in subscriptions:
            assert subscription.token is not None
            subscription.token.subscriptions += (subscription,)
            runtime.events.open(subscription)
        for token in terminated:
            if token.ended is None:
                runtime.discard(token)


def _active_children(scope: Token, element: Element) -> list[Token]:
    return [child for child in scope.children.values() if child.element is element and child.phase is Phase.ACTIVE]
