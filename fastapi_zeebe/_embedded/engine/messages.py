"""Publishes and correlates messages. A start event runs only one instance at a time for each correlation key."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from fastapi_zeebe._embedded.engine.errors import AlreadyExists
from fastapi_zeebe._embedded.engine.records import Definition, Instance, Subscription, Token, Variables, appended

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime

Address = tuple[str, str, str]
"""Tenant, message name and correlation key."""


@dataclass(eq=False, slots=True)
class Message:
    """A published message."""

    key: int
    address: Address
    variables: Variables
    id: str | None = None
    business_id: str | None = None
    reached: dict[str, Instance] = field(default_factory=dict)
    """The instances that it was correlated to, by process id. A message reaches each process once."""


class Messages:
    """The buffered messages and the open message subscriptions of one engine."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._waiting: dict[Address, dict[str, OrderedDict[Subscription, None]]] = {}
        self._starts: dict[tuple[str, str], dict[Subscription, None]] = {}
        self._buffer: dict[Address, dict[Message, None]] = {}
        self._ids: set[tuple[Address, str]] = set()
        self._started: set[tuple[str, str, str]] = set()

    def publish(self, message: Message, time_to_live: int) -> None:
        if message.id and (message.address, message.id) in self._ids:
            raise AlreadyExists(
                f"Expected to publish a new message with id '{message.id}', "
                "but a message with that id was already published"
            )
        for waiting in list(self._waiting.get(message.address, {}).values()):
            if waiting:
                self._deliver(message, next(iter(waiting)))
        for subscription in self._starts.get(message.address[:2], ()):
            self._try_start(message, subscription)
        if time_to_live > 0:
            self._buffer.setdefault(message.address, {})[message] = None
            if message.id:
                self._ids.add((message.address, message.id))
            clock = self._runtime.clock
            clock.at(clock.now() + time_to_live, partial(self._expire, message))

    def _expire(self, message: Message) -> None:
        self._ids.discard((message.address, message.id or ""))
        del self._buffer[message.address][message]
        if not self._buffer[message.address]:
            del self._buffer[message.address]

    def _deliver(self, message: Message, subscription: Subscription) -> Instance:
        subscription.correlated, subscription.updated = True, self._runtime.clock.now()
        instance = self._runtime.events.trigger(subscription, message.variables)
        message.reached[subscription.definition.id] = instance
        return instance

    def _try_start(self, message: Message, subscription: Subscription) -> None:
        tenant_id, _, correlation_key = message.address
        lock = (tenant_id, subscription.definition.id, correlation_key)
        if subscription.definition.id in message.reached or lock in self._started:
            return
        instance = self._deliver(message, subscription)
        instance.business_id = message.business_id
        if correlation_key:
            instance.start_correlation_key = correlation_key
            self._started.add(lock)

    def release_start(self, instance: Instance) -> None:
        """After an instance ends, let the oldest buffered message with its correlation key start the next one."""
        tenant_id, key = instance.tenant_id, instance.start_correlation_key
        self._started.discard((tenant_id, instance.process_id, key))
        latest = self._runtime.repository.processes.latest(tenant_id, instance.process_id)
        held_back = [
            (message, subscription)
            for subscription in (latest.start_subscriptions if latest else ())
            if subscription in self._starts.get((tenant_id, subscription.name), ())
            for message in self._buffer.get((tenant_id, subscription.name, key), ())
            if instance.process_id not in message.reached and message.key > instance.definition.key
        ]
        if held_back:
            self._try_start(*min(held_back, key=lambda pair: pair[0].key))

    def may_move_start(self, instance: Instance, target: Definition) -> bool:
        """Whether a migration would keep to one instance of the target process for each correlation key."""
        lock = (instance.tenant_id, target.id, instance.start_correlation_key)
        return target.id == instance.process_id or lock not in self._started

    def move_start(self, instance: Instance, target: Definition) -> None:
        """An instance that is about to be migrated holds back the target's messages, and no longer its own."""
        if instance.start_correlation_key and target.id != instance.process_id:
            self.release_start(instance)
            self._started.add((instance.tenant_id, target.id, instance.start_correlation_key))

    def move(self, subscription: Subscription, target: Definition) -> None:
        """File a subscription under the process that it is about to be migrated to."""
        if target.id != subscription.definition.id:
            self.unsubscribe(subscription)
            self._wait(subscription, target.id)

    def _wait(self, subscription: Subscription, process_id: str) -> None:
        by_process = self._waiting.setdefault(_address(subscription), {})
        by_process.setdefault(process_id, OrderedDict())[subscription] = None

    def subscribe(self, subscription: Subscription) -> None:
        address, token = _address(subscription), subscription.token
        if token is None:
            self._starts.setdefault(address[:2], {})[subscription] = None
            return
        token.instance.message_subscriptions = appended(token.instance.message_subscriptions, subscription)
        self._wait(subscription, subscription.definition.id)
        if address in self._buffer:
            self._runtime.schedule(partial(self._deliver_buffered, subscription), token)

    def _deliver_buffered(self, subscription: Subscription, _: Token) -> None:
        for message in self._buffer.get(_address(subscription), ()):
            if not subscription.open:
                return
            if subscription.definition.id not in message.reached:
                self._deliver(message, subscription)

    def unsubscribe(self, subscription: Subscription) -> None:
        address, process_id = _address(subscription), subscription.definition.id
        if subscription.token is None:
            del self._starts[address[:2]][subscription]
            return
        by_process = self._waiting[address]
        del by_process[process_id][subscription]
        if not by_process[process_id]:
            del by_process[process_id]
        if not by_process:
            del self._waiting[address]


def _address(subscription: Subscription) -> Address:
    return subscription.definition.tenant_id, subscription.name, subscription.correlation_key
