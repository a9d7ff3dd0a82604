"""Gateways: choosing flows, and joining them."""

from collections import Counter
from functools import lru_cache, partial

from fastapi_zeebe._embedded.bpmn import Element, Flow
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.records import Token, Variables


class _Choice(Behavior):
    """A gateway that takes flows by their conditions, or else its default flow."""

    def start(self, token: Token) -> None:
        element = token.element
        flows = self.choose(token, [flow for flow in element.outgoing if flow is not element.default_flow])
        if not flows and element.default_flow is not None:
            flows = [element.default_flow]
        if not flows and element.outgoing:
            raise Stuck(
                "CONDITION_ERROR", "Expected at least one condition to evaluate to true, or to have a default flow"
            )
        token.chosen_flows = flows
        self.runtime.complete(token)

    def choose(self, token: Token, flows: list[Flow]) -> list[Flow]:
        return [flow for flow in flows if self.holds(flow, token)]

    def holds(self, flow: Flow, token: Token) -> bool:
        return not flow.condition or self.expressions.boolean(flow.condition, token)


class Exclusive(_Choice):
    """Takes the first flow in the file whose condition is true, as Camunda's documentation says."""

    def choose(self, token: Token, flows: list[Flow]) -> list[Flow]:
        remaining = iter(flows)
        first = next((flow for flow in remaining if self.holds(flow, token)), None)
        if first is None:
            return []
        # Zeebe's source and tests try the flows from the last to the first, so a model must not depend on the order.
        for later in remaining:
            try:
                outcome = self.holds(later, token) and "is true too, so a cluster may take that flow instead"
            except Stuck:
                outcome = "gives no boolean, so a cluster may raise an incident instead"
            if outcome:
                self.runtime.warn(
                    f"The exclusive gateway '{token.element.id}' of '{token.instance.process_id}' takes the flow "
                    f"'{first.id}', but the condition of '{later.id}' {outcome}. Make every other condition false.",
                    cluster_may_differ=True,
                )
        return [first]


class Parallel(Behavior):
    """Waits for a token on each incoming flow."""

    def arrive(self, flow: Flow, scope: Token) -> None:
        if len(_wait_at_join(flow, scope)) == len(flow.target.incoming):
            _pass_join(self, flow.target, scope)


class Inclusive(_Choice):
    """Waits until no token of its scope can reach an incoming flow that has none yet.

    Like Zeebe, it looks only when a token arrives. If the token that it waits for then takes another way, it waits
    for ever.
    """

    def arrive(self, flow: Flow, scope: Token) -> None:
        if len(_wait_at_join(flow, scope)) == len(flow.target.incoming):
            _pass_join(self, flow.target, scope)
        else:  # A step later, when the sender has taken all its flows.
            self.runtime.schedule(partial(self._pass_unless_awaiting, flow.target), scope)

    def _pass_unless_awaiting(self, gateway: Element, scope: Token) -> None:
        if not scope.joins or gateway not in scope.joins:
            return
        upstream = _upstream(gateway, frozenset(scope.joins[gateway]))
        if upstream.isdisjoint(scope.joins) and all(child.element not in upstream for child in scope.children.values()):
            _pass_join(self, gateway, scope)


class EventBased(Behavior):
    """Waits for all the events that follow it, and goes on to the first that happens."""

    def start(self, token: Token) -> None:
        self.runtime.events.watch(token, [flow.target for flow in token.element.outgoing])

    def receive(self, token: Token, catch: Element, payload: Variables) -> None:
        token.progress = (catch, payload)
        self.runtime.complete(token)

    def leave(self, token: Token) -> None:
        catch, payload = token.progress
        self.runtime.record_flow(catch.incoming[0], token.scope)
        self.runtime.enter_triggered(catch, token.scope, payload)


def _wait_at_join(flow: Flow, scope: Token) -> Counter[Flow]:
    """Count a token that has arrived, and return how many wait on each flow."""
    if scope.joins is None:
        scope.joins = {}
    arrived = scope.joins.setdefault(flow.target, Counter())
    arrived[flow] += 1
    return arrived


def _pass_join(behavior: Behavior, gateway: Element, scope: Token) -> None:
    """Take one token from each flow that has one, and enter the gateway."""
    assert scope.joins is not None
    if left := scope.joins[gateway] - Counter(scope.joins[gateway].keys()):
        scope.joins[gateway] = left
    else:
        del scope.joins[gateway]
    behavior.runtime.enter(gateway, scope)


@lru_cache(maxsize=1024)
def _upstream(gateway: Element, arrived: frozenset[Flow]) -> frozenset[Element]:
    """The elements from which a token could come to one of the other flows, without passing the gateway itself."""
    assert gateway.parent is not None
    found: set[Element] = set()
    stack = [flow.source for flow in gateway.incoming if flow not in arrived]
    links = [element for element in gateway.parent.children if element.link_target]
    while stack:
        element = stack.pop()
        if element is not gateway and element not in found:
            found.add(element)
            stack += [flow.source for flow in element.incoming]
            stack += [link for link in links if link.link_target is element]
            if element.attached_to is not None:
                stack.append(element.attached_to)
    return frozenset(found)
