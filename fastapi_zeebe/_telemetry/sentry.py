"""Sentry, for an app that has set it up. Its SDK isolates requests by itself, but knows nothing of jobs."""

import sys
from contextlib import ExitStack
from typing import Any

from fastapi_zeebe._model.cancellation import JobInterrupted
from fastapi_zeebe._model.errors import InvalidVariables
from fastapi_zeebe._model.events import RunRecord
from fastapi_zeebe._model.outcomes import CHOSEN, Fail, Retry
from fastapi_zeebe._telemetry.logs import app_log, log


class SentryScopes:
    """A `RunObserver` that gives each run a Sentry scope of its own, and sends one event if it fails."""

    def __init__(self) -> None:
        self._open: dict[RunRecord, _RunScope] = {}

    def started(self, run: RunRecord) -> None:
        sdk = sys.modules.get("sentry_sdk")
        if sdk is not None and hasattr(sdk, "isolation_scope") and sdk.is_initialized():
            self._open[run] = _RunScope(sdk, run)

    def ended(self, run: RunRecord) -> None:
        if self._open and (scope := self._open.pop(run, None)):
            scope.close(run)


class _RunScope:
    def __init__(self, sdk: Any, run: RunRecord) -> None:
        self._sdk = sdk
        self._job_type = run.job.type
        self._has_reported = False
        self._exit = ExitStack()
        scope = self._exit.enter_context(sdk.isolation_scope())
        scope.clear_breadcrumbs()
        scope.set_new_propagation_context()  # With sentry-sdk 2, all jobs would share one trace.
        scope.set_tag("job_type", run.job.type)
        scope.set_context("job", {"key": run.job.key, "process_instance_key": run.job.process_instance_key})
        scope.add_event_processor(self._process_event)

    def close(self, run: RunRecord) -> None:
        with self._exit:
            failure, error = run.outcome, run.error
            if self._has_reported or not isinstance(failure, Fail):
                return
            if failure.retries and (isinstance(error, Retry) or failure.error_type == Retry.__name__):
                return  # The app asked for it.
            if error is None or isinstance(error, (*CHOSEN, InvalidVariables, JobInterrupted)):
                self._sdk.capture_message(f"job of type {run.job.type!r}: {failure.message}", "error")
            else:
                self._sdk.capture_exception(error)

    def _process_event(self, event: dict[str, Any], hint: object) -> dict[str, Any] | None:
        """With its logging integration, Sentry also makes events of our traceback and of our closing record."""
        if event.get("logger") == log.name and "outcome" in event.get("extra", ()):
            return None  # The closing record. `close` sends the event, if the traceback has not done so.
        self._has_reported |= event.get("logger") == app_log.name
        if event.get("type") != "transaction":
            # Its FastAPI integration takes the solving of dependencies for a "generic FastAPI request".
            event["transaction"] = self._job_type
        return event
