"""Events as the app's publisher gets them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, TypeAlias

from fastapi_zeebe._variables.writing import to_json


class Undeliverable(Exception):
    """The error that a publisher raises to park an event which the broker would refuse again. Others are retried."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CloudEvent:
    """An event of the outbox, in the terms of CloudEvents 1.0.

    In JSON, an attribute's name has no underscores, and `aggregate` is both `subject` and `partitionkey`. Outside a
    job, what would come from the job is left out.

    Attributes:
        id: A UUID, the same in every delivery: a consumer drops repeats by it.
        type: By default the `event_type` of the event's class, else the class's name.
        source: The store's `event_source`.
        time: When it was emitted.
        data: The fields, named and checked as variables are. Decimals and dates keep their types.
        aggregate: The id of what it is about. Events of one aggregate are published in order, one at a time. By default
            the job's business id, else its instance's key.
        schema_version: By default the `schema_version` of the event's class, else 1.
        tenant_id: The job's tenant, else the setting.
        process_instance_key: That of the job that emitted it.
        job_key: The key of that job.
        correlation_id: By default the job's `correlation_id`, else the aggregate.
        causation_id: What led to it: by default the `idempotency_key` of the job that emitted it.
        traceparent: The trace of the request or job that emitted it.
        tracestate: The state of that trace.
    """

    content_type: ClassVar[str] = "application/cloudevents+json"

    id: str
    type: str
    source: str
    time: datetime
    data: dict[str, Any] = field(repr=False)
    aggregate: str | None = None
    schema_version: int = 1
    tenant_id: str | None = None
    process_instance_key: str | None = None
    job_key: str | None = None
    correlation_id: str | None = None
    causation_id: str | None = None
    traceparent: str | None = None
    tracestate: str | None = None

    def attributes(self) -> dict[str, str | int]:
        """The context attributes that are set, by their CloudEvents names."""
        named: dict[str, str | int | None] = {
            "specversion": "1.0",
            "id": self.id,
            "type": self.type,
            "source": self.source,
            "time": self.time.isoformat().replace("+00:00", "Z"),
            "datacontenttype": "application/json",
            "subject": self.aggregate,
            "partitionkey": self.aggregate,
            "schemaversion": self.schema_version,
            "tenantid": self.tenant_id,
            "processinstancekey": self.process_instance_key,
            "jobkey": self.job_key,
            "correlationid": self.correlation_id,
            "causationid": self.causation_id,
            "traceparent": self.traceparent,
            "tracestate": self.tracestate,
        }
        return {name: value for name, value in named.items() if value is not None}

    def to_json(self) -> bytes:
        """The whole event in structured mode, to be sent as `content_type`."""
        return to_json({**self.attributes(), "data": self.data}).encode()


Publisher: TypeAlias = Callable[[CloudEvent], Awaitable[object]]
"""An async function that returns once the broker has the event safely. It is called for several aggregates at once."""
