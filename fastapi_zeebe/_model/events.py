"""What the worker publishes about each run. Logs, metrics, spans, the jobs page and the harness all observe it."""

from typing import Literal, Protocol, TypeAlias

from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.outcomes import Outcome

RunStatus: TypeAlias = Literal[
    "completed", "bpmn_error", "failed", "incident", "handed_back", "deferred", "lease_lost", "replaced", "unreported"
]


class RunRecord:
    """The facts of one run. Times are readings of the worker's clock.

    Attributes:
        error: What the handler, a dependency or middleware raised, before any exception handler mapped it.
        outcome: What the engine was told in the end, if anything.
        status: The usual word for that outcome. It is `unreported` if the worker closed first.
    """

    __slots__ = ("activated_at", "ended_at", "error", "job", "outcome", "started_at", "status")

    def __init__(self, job: Job, now: float) -> None:
        self.job = job
        self.activated_at = now - job.age
        self.started_at = self.ended_at = now
        self.error: BaseException | None = None
        self.outcome: Outcome | None = None
        self.status: RunStatus = "unreported"


class RunObserver(Protocol):
    """Hears of each run. Both methods are called in the job's context, and must neither block nor raise."""

    def started(self, run: RunRecord) -> None:
        """The handler is about to be called."""

    def ended(self, run: RunRecord) -> None:
        """The report is over. This also comes for a job that went back without being started."""
