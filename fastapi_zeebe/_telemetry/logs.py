"""The library's loggers, and the job's fields on every record that is made during a job."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from contextvars import Context, ContextVar
from functools import cache, wraps
from typing import Any

from fastapi_zeebe._model.events import RunRecord
from fastapi_zeebe._model.job import Job, running_job
from fastapi_zeebe._model.outcomes import Fail
from fastapi_zeebe._telemetry.tracing import trace_id

log = logging.getLogger("fastapi_zeebe")
# Tracebacks of the app's own code, which may hold its data, as a route's would.
app_log = logging.getLogger("fastapi_zeebe.app")


_LEVELS = {"failed": logging.WARNING, "lease_lost": logging.WARNING, "incident": logging.ERROR}


def start_task(work: Coroutine[Any, Any, None], name: str, context: Context | None = None) -> asyncio.Task[None]:
    """Start a background task. If it dies of an exception, that is logged."""
    task = asyncio.create_task(work, name=name, context=context)
    task.add_done_callback(_log_death)
    return task


def _log_death(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("the task %r died", task.get_name(), exc_info=error)


class RunLog:
    """A `RunObserver` that writes one closing record for each run."""

    def started(self, run: RunRecord) -> None:
        """Only the end is logged."""

    def ended(self, run: RunRecord) -> None:
        level = _LEVELS.get(run.status, logging.INFO)
        if log.isEnabledFor(level) and run.status != "unreported":
            reason = f": {run.outcome.message}" if isinstance(run.outcome, Fail) else ""
            extra = {"outcome": run.status, "duration": run.ended_at - run.started_at}
            log.log(level, "job %s of type %r: %s%s", run.job.key, run.job.type, run.status, reason, extra=extra)


class JobFields:
    """Picks the fields of a job that go on log records. `variables` is the setting `log_variables`."""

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


@cache
def add_job_fields_to_records() -> None:
    """From now on, a record that is made during a job carries its fields. Nothing changes outside a job.

    A filter would reach only the handlers that exist now. And if a record factory had set a field, logging would
    raise `KeyError` for an app's own `extra={"tenant_id": ...}`. So the fields are added after `makeRecord`.
    """
    make_record = logging.Logger.makeRecord

    @wraps(make_record)
    def make_record_with_job_fields(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        job, fields = running_job.get(), job_fields.get()
        if job is not None and fields is not None:
            record.__dict__ = fields.of(job) | record.__dict__
        return record

    logging.Logger.makeRecord = make_record_with_job_fields  # type: ignore[method-assign]
