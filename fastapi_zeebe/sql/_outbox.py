"""What the app writes to the outbox. Anything that could never be sent raises here, before the commit."""

import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from sqlalchemy.orm import Session
from typing_extensions import TypeVar

from fastapi_zeebe._client.payloads import encode_payload, name_of
from fastapi_zeebe._model.clock import Clock, Duration, seconds
from fastapi_zeebe._model.errors import ConfigurationError, InvalidVariables, NoCounterpart
from fastapi_zeebe._model.handles import MessageHandle, ProcessHandle
from fastapi_zeebe._model.job import running_job
from fastapi_zeebe._telemetry.tracing import carrier
from fastapi_zeebe._variables.encoding import Encoder, enum_value
from fastapi_zeebe.sql import _stored
from fastapi_zeebe.sql._schema import AT_ONCE, EVENT, MESSAGE, START
from fastapi_zeebe.sql._transaction import Destination, add_row

_Input = TypeVar("_Input", default=Any)

Id: TypeAlias = str | int | uuid.UUID

# The engine's limits, as it is configured by default.
_LARGEST_ROW = 4 * 1024 * 1024
_LONGEST_ID = 256
_MOST_TAGS = 10
_TAG = re.compile(r"[A-Za-z][A-Za-z0-9_\-:.]{0,99}")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True, slots=True, kw_only=True)
class RowSettings:
    """The settings that new rows are written with. `event_source` is `None` if the store has no publisher."""

    encoder: Encoder
    clock: Clock
    tenant_id: str
    has_tags: bool
    event_source: str | None


class Outbox:
    """The outbox of one session, as `SqlStore.outbox` gives it. Its rows are sent if and only if the session commits.

    The methods do no I/O, so none is awaited. Each returns the id that the row is sent with. Rows of one `aggregate`
    are sent one after another, in order.

    Every method raises `InvalidVariables` for values that cannot be sent or take more than 4 MiB, and `TypeError` or
    `ValueError` for a bad id or name.

    Rows are inserted as the session commits. A rollback drops them, and so does a savepoint's. A session that has
    joined a connection's transaction must commit before the connection does, or that commit is refused. The trace of
    the request or job that wrote a row continues when it is sent.
    """

    def __init__(
        self, session: Session, destination: Destination, settings: RowSettings, tenant: str | None = None
    ) -> None:
        self._session = session
        self._destination = destination
        self._settings = settings
        self._tenant = tenant

    def for_tenant(self, tenant_id: str) -> Self:
        """The same outbox for another tenant. The default is the running job's tenant, or else the setting."""
        return type(self)(self._session, self._destination, self._settings, _text(tenant_id, "tenant_id"))

    def start_process(
        self,
        process_id: str | ProcessHandle[_Input, Any],
        variables: _Input | None = None,
        *,
        business_id: Id | None = None,
        version: int | None = None,
        tags: Sequence[str] = (),
        aggregate: Id | None = None,
    ) -> str:
        """Start one instance. `ZeebeClient.find_process` finds it by the id that this returns.

        `aggregate` defaults to `business_id`. Raises `NoCounterpart` for tags on Camunda 7.
        """
        tags = [tags] if isinstance(tags, str) else list(tags)
        if len(tags) > _MOST_TAGS or not all(isinstance(tag, str) and _TAG.fullmatch(tag) for tag in tags):
            raise ValueError(f"tags are at most {_MOST_TAGS} names that match {_TAG.pattern}")
        if tags and not self._settings.has_tags:
            raise NoCounterpart("this engine has no counterpart of an instance's tags")
        business = _optional(business_id, "business_id")
        payload = {
            "variables": encode_payload(process_id, variables, self._settings.encoder),
            "business_id": business,
            "version": None if version is None else _positive(version, "version"),
            "tags": tags,
        }
        return self._add(
            START,
            _text(name_of(process_id, ProcessHandle), "process_id"),
            _optional(aggregate, "aggregate") or business,
            payload,
        )

    def publish_message(
        self,
        name: str | MessageHandle[_Input],
        correlation_key: Id = "",
        variables: _Input | None = None,
        *,
        time_to_live: Duration = 3600,
        message_id: Id | None = None,
        aggregate: Id | None = None,
    ) -> str:
        """Publish a message, which waits `time_to_live` for an instance. `aggregate` defaults to `correlation_key`."""
        key = "" if correlation_key == "" else _text(correlation_key, "correlation_key")
        given_id = _optional(message_id, "message_id")
        payload = {
            "variables": encode_payload(name, variables, self._settings.encoder),
            "correlation_key": key,
            "time_to_live": seconds(time_to_live, "time_to_live"),
            "message_id": given_id,
        }
        row_id = self._add(
            MESSAGE,
            _text(name_of(name, MessageHandle), "name"),
            _optional(aggregate, "aggregate") or key or None,
            payload,
        )
        return given_id or row_id

    def emit(
        self,
        event: Any,
        *,
        type: str | None = None,
        aggregate: Id | None = None,
        schema_version: int | None = None,
        correlation_id: Id | None = None,
        causation_id: Id | None = None,
    ) -> str:
        """Give a model, a dataclass or a mapping to the store's publisher, as the data of a `CloudEvent`.

        `type` defaults to the class's `event_type`, else its name, and `schema_version` to the class's, else 1. In a
        job, `aggregate` defaults to the business id, else the instance's key, and the other ids come from the job.
        Raises `ConfigurationError` if the store has no publisher.
        """
        if self._settings.event_source is None:
            raise ConfigurationError("emit needs a publisher: give one to SqlStore(publisher=...)")
        if type is None and (event is None or isinstance(event, Mapping)):
            raise ValueError("an event that is no model or dataclass needs type='...'")
        job, subject = running_job.get(), _optional(aggregate, "aggregate")
        if subject is None and job is not None:
            subject = job.business_id or job.process_instance_key
        version = getattr(event, "schema_version", 1) if schema_version is None else schema_version
        payload = {
            "data": Encoder(camel=self._settings.encoder.camel).variables(event),
            "source": self._settings.event_source,
            "schema_version": _positive(version, "schema_version"),
            "process_instance_key": job and job.process_instance_key,
            "job_key": job and job.key,
            "correlation_id": _optional(correlation_id, "correlation_id") or (job and job.correlation_id) or subject,
            "causation_id": _optional(causation_id, "causation_id") or (job and job.idempotency_key),
        }
        name = getattr(event, "event_type", event.__class__.__name__) if type is None else type
        return self._add(EVENT, _text(name, "type"), subject, payload)

    def _add(self, kind: str, name: str, aggregate: str | None, payload: dict[str, Any]) -> str:
        text = _stored.dump(payload | {"trace": carrier()})
        if len(text) > _LARGEST_ROW:
            raise InvalidVariables(f"{name!r} cannot be sent: its values take more than 4 MiB")
        job, row_id = running_job.get(), uuid.uuid4()
        tenant = self._tenant or (job.tenant_id if job else self._settings.tenant_id)
        add_row(
            self._session,
            self._destination,
            {
                "uuid": str(row_id),
                "kind": kind,
                "name": name,
                "tenant_id": tenant,
                "aggregate": aggregate,
                "lane": row_id.hex if aggregate is None else _stored.digest([tenant, aggregate])[:32],
                "payload": text,
                "created_at": self._settings.clock.utcnow(),
                "due_at": AT_ONCE,
                "failures": 0,
            },
        )
        return str(row_id)


def _text(value: object, what: str) -> str:
    value = enum_value(value)
    if isinstance(value, bool) or not isinstance(value, Id):
        raise TypeError(f"{what} is a string, an integer or a UUID, not {type(value).__name__}")
    text = str(value)
    if not text.strip() or len(text) > _LONGEST_ID or _UNSTORABLE.search(text):
        raise ValueError(f"{what} must be 1 to {_LONGEST_ID} characters of text, not blank and without NUL")
    return text


def _optional(value: object, what: str) -> str | None:
    return None if value is None else _text(value, what)


def _positive(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 < value < 2**31:
        raise ValueError(f"{what} must be a positive integer")
    return value
