"""From how a run ended to what the engine is told."""

import sysconfig
import traceback
from dataclasses import replace
from pathlib import Path

from fastapi_zeebe._model.cancellation import Cause, JobInterrupted
from fastapi_zeebe._model.errors import InvalidVariables, VariableNotFetched
from fastapi_zeebe._model.job import FAILURES, Job
from fastapi_zeebe._model.options import JobOptions
from fastapi_zeebe._model.outcomes import (
    CHOSEN,
    BpmnError,
    Fail,
    HandBack,
    Incident,
    Outcome,
    Retry,
    Snooze,
    ThrowError,
)
from fastapi_zeebe._telemetry.tracing import trace_id
from fastapi_zeebe._variables.encoding import Encoder

INTENDED = (*CHOSEN, InvalidVariables)

_PACKAGE = str(Path(__file__).parents[1])


def decide(error: BaseException, job: Job, options: JobOptions, encoder: Encoder, *, details: bool) -> Outcome:
    """The outcome of a run that raised. Only a message that the app wrote for the engine goes verbatim."""
    name = type(error).__name__
    if isinstance(error, BpmnError):
        if job.kind in ("execution_listener", "task_listener"):
            # The engine would refuse it, and deliver the job again for ever.
            return incident(job, f"a listener cannot throw a BPMN error ({error.code})", name)
        try:
            return ThrowError(error.code, str(error.message), encoder.variables(error.variables))
        except InvalidVariables as invalid:
            return incident(job, f"BPMN error {error.code}: {invalid}", type(invalid).__name__)
    if isinstance(error, Snooze):
        return HandBack(error.after)
    if isinstance(error, Incident | InvalidVariables):
        return incident(job, str(error) or name, name)
    if isinstance(error, Retry):
        return retry(job, options, str(error) or name, name, error.after)
    if isinstance(error, VariableNotFetched) and not details:
        return retry(job, options, f"{_describe(error, False)}: {_unfetched(error)}", name)
    return retry(job, options, _describe(error, details), name)


def decide_cancelled(cause: Cause, job: Job, options: JobOptions) -> Outcome | None:
    """`None` where there is no job left to report on."""
    if cause is Cause.TIMED_OUT:
        return retry(job, options, f"the run passed max_runtime ({options.max_runtime:g} s)", "TimeoutError")
    return HandBack() if cause is Cause.SHUTDOWN else None


def retry(job: Job, options: JobOptions, message: str, error_type: str, after: float | None = None) -> Fail:
    delay = options.backoff.delay(job.failures) if after is None else after
    return _failure(job, max(job.retries - 1, 0), message, delay, error_type)


def incident(job: Job, message: str, error_type: str) -> Fail:
    return replace(_failure(job, 0, message, 0, error_type), is_about_the_job=True)


def original(error: BaseException) -> BaseException:
    """What the app raised, where that was no `Exception` and travelled through its dependencies as one."""
    return error.__cause__ if isinstance(error, JobInterrupted) and error.__cause__ else error


def _failure(job: Job, retries: int, message: str, delay: float, error_type: str) -> Fail:
    return Fail(retries, message, delay if retries else 0, {FAILURES: f"{job.key}:{job.failures + 1}"}, error_type)


def _unfetched(error: VariableNotFetched) -> str:
    """The name is told only where the app's source spells it out, since it might else come from the data."""
    frames = traceback.walk_tb(error.__traceback__)
    if any(error.variable in frame.f_code.co_consts for frame, _ in frames):
        return str(error)
    return "a variable was not fetched: add it to fetch_variables"


def _describe(error: BaseException, with_text: bool) -> str:
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    # Code that a library generates has a name in angle brackets.
    libraries = (_PACKAGE, "<", sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))
    own = [each for each in frames if not each[0].co_filename.startswith(libraries)]
    text = type(error).__name__
    for code, line in (own or frames)[-1:]:
        text += f" at {Path(code.co_filename).name}:{line} in {code.co_name}"
    if trace := trace_id():
        text += f" (trace {trace})"
    if with_text:
        # Unlike str(), this survives an exception whose own __str__ raises.
        text += ": " + "".join(traceback.format_exception_only(error)).strip().partition(": ")[2]
    return text
