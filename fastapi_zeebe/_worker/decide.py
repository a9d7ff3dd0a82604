"""Deciding what the engine is told about a run that did not return a result. Nothing here does any I/O."""

import traceback
from collections.abc import Callable
from dataclasses import replace

from fastapi_zeebe._model.cancellation import Cause
from fastapi_zeebe._model.errors import EngineRejected, InvalidVariables, VariableNotFetched, ZeebeError
from fastapi_zeebe._model.job import FAILURES, Job
from fastapi_zeebe._model.options import JobOptions
from fastapi_zeebe._model.outcomes import (
    CHOSEN,
    BpmnError,
    Complete,
    Fail,
    HandBack,
    Incident,
    Outcome,
    Retry,
    Snooze,
    ThrowError,
)
from fastapi_zeebe._model.tracebacks import place_of
from fastapi_zeebe._telemetry.logs import app_log
from fastapi_zeebe._telemetry.tracing import trace_id
from fastapi_zeebe._variables.encoding import Encoder
from fastapi_zeebe._worker.masking import masked


class Decider:
    """The one place where an exception, a cancellation or a refusal becomes an outcome, for one job type.

    Only a message that the app wrote for the engine is sent as it is, unless `error_details` is on.
    """

    def __init__(
        self, options: JobOptions, encoder: Encoder, *, error_details: bool, app_is_ending: Callable[[], bool]
    ) -> None:
        self._app_is_ending = app_is_ending
        self._options = options
        self._encoder = encoder
        self._error_details = error_details

    def raised(self, job: Job, error: BaseException) -> Outcome:
        """The handler, a dependency or middleware raised, and no exception handler gave a result instead."""
        if not isinstance(error, (*CHOSEN, InvalidVariables)):
            app_log.error("job %s of type %r raised %s", job.key, job.type, type(error).__name__, exc_info=error)
        try:
            outcome = self._outcome_of(job, error)
        except Exception as unreadable:  # The app's own subclass of an outcome can break in any way.
            app_log.exception("job %s of type %r raised an exception that cannot be read", job.key, job.type)
            return self._retry(job, _describe(unreadable, with_text=False), type(unreadable).__name__)
        # The lifespans of later routers end before ours, so the cause may be a resource that they have closed.
        is_retry = isinstance(outcome, Fail) and not outcome.is_permanent
        return HandBack() if is_retry and self._app_is_ending() else outcome

    def cancelled(self, job: Job, cause: Cause) -> Outcome | None:
        """The worker interrupted the run. `None` means that there is no job left to report on."""
        if cause is Cause.TIMED_OUT:
            return self._retry(job, f"the run passed max_runtime ({self._options.max_runtime:g} s)", "TimeoutError")
        return None if cause is Cause.GONE else HandBack()

    def abandoned(self, job: Job) -> Fail:
        """The run could not be interrupted, and has not ended."""
        limit = self._options.max_runtime
        message = f"the run was abandoned: it was still open one lease after max_runtime ({limit:g} s)"
        return self._retry(job, message, "TimeoutError")

    def killed_process(self, job: Job) -> Fail:
        """An earlier run of the job was the only one under way when its process died."""
        message = "the process died while this job ran alone, for example of lack of memory or a crash in an extension"
        return self._retry(job, message, "ProcessDied")

    def refused(self, job: Job, result: Complete | ThrowError | HandBack, error: ZeebeError) -> Fail:
        """The engine, or something in front of it, will never take the result, or the variables of a snooze."""
        reason = str(error)
        if isinstance(error, EngineRejected) and error.detail:
            reason = reason.replace(error.detail, masked(error.detail, result.variables or {}))
        subject = "the variables for the next attempt were" if isinstance(result, HandBack) else "the result was"
        return _incident(job, f"{subject} not accepted: {reason}", type(error).__name__)

    def _outcome_of(self, job: Job, error: BaseException) -> Outcome:
        name = type(error).__name__
        if isinstance(error, BpmnError) and job.kind in ("execution_listener", "task_listener"):
            # The engine would refuse it, and deliver the job again for ever.
            return _incident(job, f"a listener cannot throw a BPMN error ({error.code})", name)
        if isinstance(error, BpmnError | Retry | Snooze):
            return self._with_variables(job, error)
        if isinstance(error, Incident | InvalidVariables):
            return _incident(job, str(error) or name, name)
        if isinstance(error, VariableNotFetched) and not self._error_details:
            return self._retry(job, f"{_describe(error, with_text=False)}: {_describe_unfetched(error)}", name)
        return self._retry(job, _describe(error, with_text=self._error_details), name)

    def _with_variables(self, job: Job, error: BpmnError | Retry | Snooze) -> Outcome:
        name = type(error).__name__
        try:
            variables = self._encoder.variables(error.variables)
        except InvalidVariables as invalid:
            subject = f"BPMN error {error.code}" if isinstance(error, BpmnError) else name
            return _incident(job, f"{subject}: {invalid}", type(invalid).__name__)
        if isinstance(error, BpmnError):
            return ThrowError(error.code, str(error.message), variables)
        if isinstance(error, Snooze):
            return HandBack(error.after, variables or None)
        failure = self._retry(job, str(error) or name, name, error.after)
        return replace(failure, variables=variables | (failure.variables or {}))

    def _retry(self, job: Job, message: str, error_type: str, after: float | None = None) -> Fail:
        delay = self._options.backoff.delay(job.failures) if after is None else after
        return _failure(job, max(job.retries - 1, 0), message, delay, error_type)


def _incident(job: Job, message: str, error_type: str) -> Fail:
    return replace(_failure(job, 0, message, 0, error_type), is_permanent=True)


def _failure(job: Job, retries: int, message: str, delay: float, error_type: str) -> Fail:
    return Fail(retries, message, delay if retries else 0, {FAILURES: f"{job.key}:{job.failures + 1}"}, error_type)


def _describe_unfetched(error: VariableNotFetched) -> str:
    """Name the variable only if the app's source spells it out. Otherwise the name might come from the data."""
    frames = traceback.walk_tb(error.__traceback__)
    if error.variable is None or any(error.variable in frame.f_code.co_consts for frame, _ in frames):
        return str(error)
    return "a variable was not fetched: add it to fetch_variables"


def _describe(error: BaseException, *, with_text: bool) -> str:
    """The exception's class, the last place in the app's own code that it passed through, and the trace id."""
    text = type(error).__name__
    if place := place_of(error):
        text += f" at {place}"
    if trace := trace_id():
        text += f" (trace {trace})"
    if with_text:
        # Unlike str(), this survives an exception whose own __str__ raises.
        text += ": " + "".join(traceback.format_exception_only(error)).strip().partition(": ")[2]
    return text
