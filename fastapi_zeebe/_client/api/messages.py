"""Calls that send messages and signals."""

import uuid
from dataclasses import replace
from typing import Any

from typing_extensions import TypeVar

from fastapi_zeebe._client.api.base import BaseCalls
from fastapi_zeebe._client.commands import Publish
from fastapi_zeebe._client.payloads import encode_payload, name_of
from fastapi_zeebe._client.results import Message
from fastapi_zeebe._model.clock import Duration, seconds
from fastapi_zeebe._model.handles import MessageHandle
from fastapi_zeebe._model.job import MESSAGE_TRACE
from fastapi_zeebe._telemetry.tracing import carrier
from fastapi_zeebe._variables.encoding import enum_value

_Input = TypeVar("_Input", default=Any)


class MessageCalls(BaseCalls):
    """The part of the client for messages and signals."""

    async def publish_message(
        self,
        name: str | MessageHandle[_Input],
        correlation_key: str | int | uuid.UUID = "",
        variables: _Input | None = None,
        *,
        time_to_live: Duration = 3600,
        message_id: str | None = None,
    ) -> Message:
        """Publish a message, which waits `time_to_live` for an instance. The engine drops a repeat of its id.

        Camunda 7 keeps no messages, so there it raises `NotFound` if no instance waits.
        """
        connection = self._link.get()
        with connection.tracing.call("publish_message", name_of(name, MessageHandle), sends=True):
            message = self._message(name, correlation_key, variables)
            message.id = str(uuid.uuid4() if message_id in (None, "") else message_id)
            message.time_to_live = seconds(time_to_live, "time_to_live")
            # The engine remembers an id only while the message lives, which must outlast our attempts.
            remembered = message.time_to_live >= 2 * connection.settings.request_timeout
            idempotent = remembered and connection.backend.drops_repeated_messages
            sent = await connection.repeat(lambda: connection.backend.publish_message(message), idempotent=idempotent)
            # Only an earlier attempt of this same call can have used an id that we generated.
            return replace(sent, duplicate=False) if sent.duplicate and message_id in (None, "") else sent

    async def correlate_message(
        self,
        name: str | MessageHandle[_Input],
        correlation_key: str | int | uuid.UUID = "",
        variables: _Input | None = None,
    ) -> Message:
        """Give a message to an instance that waits for it now. Raises `NotFound` if none does."""
        connection = self._link.get()
        with connection.tracing.call("correlate_message", name_of(name, MessageHandle), sends=True):
            message = self._message(name, correlation_key, variables)
            return await connection.repeat(lambda: connection.backend.correlate_message(message), idempotent=False)

    async def broadcast_signal(self, name: str, variables: Any = None) -> None:
        """Send a signal to everything that waits for it. It is no error if nothing does."""
        connection = self._link.get()
        with connection.tracing.call("broadcast_signal", name, sends=True):
            signal = self._message(name, "", variables)
            await connection.repeat(
                lambda: connection.backend.broadcast_signal(name, signal.variables, signal.tenant), idempotent=False
            )

    def _message(self, name: str | MessageHandle[Any], correlation_key: object, variables: Any) -> Publish:
        correlation_key = enum_value(correlation_key)
        if isinstance(correlation_key, bool) or not isinstance(correlation_key, str | int | uuid.UUID):
            raise TypeError(
                f"a correlation key is a string, an integer or a UUID, not {type(correlation_key).__name__}"
            )
        values = encode_payload(name, variables, self._link.get().encoder)
        if trace := carrier():
            values[MESSAGE_TRACE] = trace
        return Publish(
            name=name_of(name, MessageHandle),
            correlation_key=str(correlation_key),
            variables=values,
            tenant=self.tenant_id,
        )
