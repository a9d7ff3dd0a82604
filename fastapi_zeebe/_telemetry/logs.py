"""The library's loggers, and the job's fields on every record that is made during a job."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from fastapi_zeebe._model.job import Job, running_job
from fastapi_zeebe._telemetry.tracing import trace_id

log = logging.getLogger("fastapi_zeebe")
# Tracebacks of the app's own code, which may hold its data, as a route's would.
app_log = logging.getLogger("fastapi_zeebe.app")


class JobFields:
    def __init__(self, worker_name: str, variables: Sequence[str]) -> None:
        self._worker_name = worker_name
        self._variables = variables

    def of(self, job: Job) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "job_key": job.key,
            "job_type": job.type,
            "worker_name": self._worker_name,
            "process_id": job.process_id,
            "process_version": job.process_version,
            "process_definition_key": job.process_definition_key,
            "process_instance_key": job.process_instance_key,
            "element_id": job.element_id,
            "element_instance_key": job.element_instance_key,
            "business_id": job.business_id,
            "correlation_id": job.correlation_id,
            "tenant_id": job.tenant_id,
            "trace_id": trace_id(),
            "retries": job.retries,
        }
        if self._variables:
            raw = job.variables.raw
            fields["variables"] = {name: raw.get(name) for name in self._variables if name in raw}
        return fields


job_fields: ContextVar[JobFields | None] = ContextVar("fastapi_zeebe.job_fields", default=None)


class _Attributes(dict[str, Any]):
    """A record's attributes, of which the app's own `extra={...}` may replace the ones that we added."""

    added: Any = ()

    def __contains__(self, name: object) -> bool:
        # makeRecord raises KeyError for an `extra` that the record has, so `extra={"tenant_id": ...}` would fail jobs.
        if name in self.added and sys._getframe(1).f_code.co_name == "makeRecord":
            return False
        return super().__contains__(name)


class _RecordFactory:
    installed = False

    def __init__(self, inner: Callable[..., logging.LogRecord]) -> None:
        self._inner = inner

    def __call__(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = self._inner(*args, **kwargs)
        job, fields = running_job.get(), job_fields.get()
        if job is not None and fields is not None:
            added = fields.of(job)
            record.__dict__ = attributes = _Attributes(added | record.__dict__)
            attributes.added = tuple(added)  # A handler may pickle the record.
        return record


def add_job_fields_to_records() -> None:
    """A factory, since a filter would reach only the handlers that exist now. It changes nothing outside a job."""
    current = logging.getLogRecordFactory()
    if not _RecordFactory.installed or current is logging.LogRecord:
        _RecordFactory.installed = True
        logging.setLogRecordFactory(_RecordFactory(current))
