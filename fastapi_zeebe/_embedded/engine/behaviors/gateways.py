from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from fastapi_zeebe._embedded.bpmn import Element, Flow, Kind
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.records import Token, Variables


class Exclusive(Behavior):
    def start(self, token: Token) -> None:
        element = token.element
        flows = self.choose(self._fulfilled(token))
        if not flows and element.default_flow is not None:
            flows = [element.default_flow]
        if not flows and element.outgoing:
            raise Stuck(
                "CONDITION_ERROR", "Expected at least one condition to evaluate to true, or to have a default flow"
            )
        token.chosen_flows = flows
        self.runtime.complete(token)

    def choose(self, fulfilled: Iterator[Flow]) -> list[Flow]:
        first = next(fulfilled, None)
        return [first] if first else []

    def _fulfilled(self, token: Token) -> Iterator[Flow]:
        for flow in token.element.outgoing:
            if flow is token.element.default_flow:
                continue
            if not flow.condition or self.expressions.boolean(flow.condition, token):
                yield flow


class Parallel(Behavior):
    def arrive(self, flow: Flow, scope: Token) -> None:
        if len(_wait_at_join(flow, scope)) == len(flow.target.incoming):
            _pass_join(self, flow.target, scope)


class Inclusive(Exclusive):
    def arrive(self, flow: Flow, scope: Token) -> None:
        # Otherwise the scope asks `pass_inclusive_joins`, once the sender has taken all its flows.
        if len(_wait_at_join(flow, scope)) == len(flow.target.incoming):
            _pass_join(self, flow.target, scope)

    def choose(self, fulfilled: Iterator[Flow]) -> list[Flow]:
        return list(fulfilled)


class EventBased(Behavior):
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
    if scope.joins is None:
        scope.joins = {}
    arrived = scope.joins.setdefault(flow.target, Counter())
    arrived[flow] += 1
    return arrived


def _pass_join(behavior: Behavior, gateway: Element, scope: Token) -> None:
    """Take one token from each flow that has one."""
    assert scope.joins is not None
    if left := scope.joins[gateway] - Counter(scope.joins[gateway].keys()):
        scope.joins[gateway] = left
    else:
        del scope.joins[gateway]
    behavior.runtime.enter(gateway, scope)


def pass_inclusive_joins(behavior: Behavior, scope: Token) -> None:
    """Let through each inclusive join whose empty flows no token of the scope can reach any more."""
    joins = scope.joins or {}
    for gateway in [waiting for waiting in joins if waiting.kind is Kind.INCLUSIVE_GATEWAY]:
        upstream = _upstream(gateway, frozenset(joins[gateway]))
        if upstream.isdisjoint(joins) and not any(child.element in upstream for child in scope.children.values()):
            _pass_join(behavior, gateway, scope)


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
