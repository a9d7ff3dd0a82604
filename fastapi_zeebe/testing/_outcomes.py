"""How a run ended, read from what the worker sent to the engine."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from fastapi_zeebe._model.job import FAILURES
from fastapi_zeebe._model.outcomes import Defer
from fastapi_zeebe.testing._mocks import as_shown
from fastapi_zeebe.testing._runs import WatchedRun

Status = Literal["completed", "bpmn_error", "failed", "incident", "handed_back", "deferred", "running", "unreported"]


@dataclass(frozen=True, kw_only=True)
class JobOutcome:
    """What the worker told the engine about one run of a job. Names in mappings are the engine's.

    Attributes:
        status: `completed`, `bpmn_error`, `deferred`, or one of these: `failed` has retries left and `incident` has
            none. `handed_back` is a `Snooze` or a shutdown. `running` is a held job, and `unreported` lost its lease.
        variables: The variables of the completion or the BPMN error.
        error_code: The code of the BPMN error.
        message: The message of the failure or the BPMN error.
        retries: How many retries the job has left.
        backoff: Seconds until a job that failed, or was handed back or deferred, would come again.
        exception: What the handler, a dependency or middleware raised, before any exception handler mapped it.
        denied_reason: The reason, if a task listener denied the change.
        corrections: What a task listener corrected.
        activated: The elements that the job of an ad-hoc sub-process started.
    """

    key: str
    status: Status
    variables: dict[str, Any] = field(default_factory=dict)
    error_code: str | None = None
    message: str | None = None
    retries: int
    backoff: float = 0
    exception: BaseException | None = None
    denied_reason: str | None = None
    corrections: dict[str, Any] = field(default_factory=dict)
    activated: list[str] = field(default_factory=list)

    @property
    def completed(self) -> bool:
        """Whether the job was completed."""
        return self.status == "completed"


def outcome_of(run: WatchedRun, report: tuple[str, bytes] | None) -> JobOutcome:
    facts: dict[str, Any] = {"key": run.job.key, "retries": run.job.retries, "exception": run.error}
    if not run.ended:
        return JobOutcome(status="running", **facts)
    if report is None:
        if isinstance(run.returned, Defer):
            return JobOutcome(status="deferred", backoff=run.returned.within, **facts)
        return JobOutcome(status="unreported", **facts)
    verb, body = report[0], json.loads(report[1] or b"{}")
    variables, result = body.get("variables") or {}, body.get("result") or {}
    status: Status = "completed" if verb == "completion" else "bpmn_error"
    if verb == "failure":
        facts["retries"] = retries = body.get("retries", 0)
        counted = FAILURES in variables or retries < run.job.retries
        status = "incident" if retries <= 0 else "failed" if counted else "handed_back"
    return JobOutcome(
        status=status,
        variables=as_shown(variables),
        error_code=body.get("errorCode"),
        message=body.get("errorMessage"),
        backoff=body.get("retryBackOff", 0) / 1000,
        denied_reason=result.get("deniedReason"),
        corrections=result.get("corrections") or {},
        activated=[activation["elementId"] for activation in result.get("activateElements", ())],
        **facts,
    )
