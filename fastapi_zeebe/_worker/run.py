"""One delivery of a job, from its arrival to its report."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

from fastapi_zeebe._model.backend import Suspended
from fastapi_zeebe._model.cancellation import Cause, as_exception, original_error
from fastapi_zeebe._model.clock import Timer
from fastapi_zeebe._model.errors import ZeebeError
from fastapi_zeebe._model.events import RunObserver, RunRecord, RunStatus
from fastapi_zeebe._model.job import Job, running_job
from fastapi_zeebe._model.options import JobOptions
from fastapi_zeebe._model.outcomes import Complete, Defer, Fail, HandBack, Outcome, ThrowError
from fastapi_zeebe._model.protocols import Handler
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.decide import Decider
from fastapi_zeebe._worker.lease import Lease
from fastapi_zeebe._worker.limits.gate import Gate
from fastapi_zeebe._worker.pacing import Pace
from fastapi_zeebe._worker.report import report
from fastapi_zeebe._worker.timers import SharedTimer

# A job that is handed back is pushed again as soon as it is available. This many seconds later, a stream that was
# closing has gone, and one that is open cannot spin.
STREAMING_HAND_BACK_DELAY = 1

_STATUS_OF: dict[type, RunStatus] = {
    Complete: "completed",
    ThrowError: "bpmn_error",
    HandBack: "handed_back",
    Defer: "deferred",
    type(None): "lease_lost",
}


class Stage(Enum):
    WAITING = auto()  # For a slot, or for its turn among the jobs with its value of serialize_by.
    RUNNING = auto()
    REPORTING = auto()
    REPORTED = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSetup:
    """What all the runs of one job type share.

    Attributes:
        first_timer: Stands in for the timers of new runs, unless something is due for one of them sooner.
        on_decided: Called when a run has its outcome and begins to report it.
        on_ended: Called when its report is over. For an abandoned run, also when its handler returns at last.
    """

    handler: Handler
    loop: asyncio.AbstractEventLoop
    task_name: str
    options: JobOptions
    gate: Gate
    pace: Pace
    decider: Decider
    observers: Sequence[RunObserver]
    worker: WorkerContext
    first_timer: SharedTimer["Run"]
    on_decided: Callable[["Run", Outcome | None], None]
    on_ended: Callable[["Run"], None]


class Run:
    """Takes one job through its stages, and keeps its lease meanwhile.

    Attributes:
        handler_is_running: It is true in the stage `RUNNING`, and stays true for a run that was abandoned.
        awaits_turn: It has a slot, but its handler is held back by pacing, by a suspect, or for lack of a process.
        decided_at: When the run got its outcome.
    """

    __slots__ = (
        "_context",
        "_setup",
        "_stage_ends_at",
        "_task",
        "_timer",
        "_timer_due",
        "awaits_turn",
        "decided_at",
        "handler_is_running",
        "job",
        "lease",
        "record",
        "stage",
    )

    def __init__(self, job: Job, setup: RunSetup, now: float) -> None:
        self.job = job
        self.lease = Lease(job, setup.options.lease, setup.worker, now)
        self.record = RunRecord(job, now)
        self.stage = Stage.WAITING
        self.handler_is_running = self.awaits_turn = False
        self.decided_at = now
        self._setup = setup
        self._task: asyncio.Task[None] | None = None
        self._timer: Timer | None = None
        self._timer_due = setup.first_timer.join(self, now)
        self._stage_ends_at = math.inf
        self._context = setup.worker.context_variables.copy()
        self._context.run(running_job.set, job)

    @property
    def is_waiting(self) -> bool:
        """Its handler has not begun, so it can still be handed back."""
        return self.stage is Stage.WAITING or (self.awaits_turn and self.stage is Stage.RUNNING)

    def wait(self, patience: float) -> None:
        """Keep the lease, and hand the job back unless it is started within `patience` seconds."""
        self._stage_ends_at = self._setup.worker.clock.now() + patience
        self._set_timer()

    def start(self, now: float) -> None:
        setup = self._setup
        self.stage, self.handler_is_running = Stage.RUNNING, True
        self._stage_ends_at = now + setup.options.max_runtime
        self._task = setup.loop.create_task(self._run(), name=setup.task_name, context=self._context)
        self._set_timer()

    def hand_back(self, after: float = 0) -> None:
        """Return a job that has not started. The engine may deliver it again `after` that many seconds."""
        if self.awaits_turn:
            self.job.cancellation.cancel(Cause.SHUTDOWN)
        else:
            self._report_in_background(HandBack(after), "zeebe hand-back")

    def take_over(self, delivery: Job) -> None:
        """The engine has delivered this job again. Carry on under the new lease."""
        self.lease.take_over(delivery)
        self._set_timer()

    def close(self) -> asyncio.Task[None] | None:
        """Leave the job to its lease. If its own task is reporting, give that to be cancelled."""
        self._cancel_timer()
        return self._task if self.stage is Stage.REPORTING and not self.handler_is_running else None

    async def _run(self) -> None:
        setup = self._setup
        must_wait = (
            setup.pace.must_wait or setup.handler.reserve is not None or setup.worker.suspects.must_wait(self.job)
        )
        outcome = await (self._call_handler_in_turn() if must_wait else self._call_handler())
        self.handler_is_running = False
        if self.stage is Stage.RUNNING:
            self._begin_report(outcome)
            await self._report(outcome)
        else:  # It was abandoned, and its failure has been reported without it.
            self._setup.on_ended(self)
        self._task = None

    async def _call_handler_in_turn(self) -> Outcome | None:
        """The wait is no fault of the job's, so it does not count towards `max_runtime`."""
        job, setup = self.job, self._setup
        if setup.worker.suspects.owes_retry(job):
            return setup.decider.killed_process(job)
        self.awaits_turn, self._stage_ends_at = True, math.inf
        try:
            with job.cancellation.interruptible():
                await setup.worker.suspects.wait_for_turn(job)
                await setup.pace.wait_for_turn()
            async with nullcontext() if setup.handler.reserve is None else setup.handler.reserve(job):
                self.awaits_turn = False
                return await self._call_handler()
        except BaseException as error:
            return await self._decide(as_exception(error))

    async def _call_handler(self) -> Outcome | None:
        job, setup = self.job, self._setup
        # The runs before it in its batch may have blocked the event loop since `start`.
        self.record.started_at = now = setup.worker.clock.now()
        self._stage_ends_at = now + setup.options.max_runtime
        self._set_timer()
        if self.lease.deadline <= now:
            return None  # Another worker may have the job by now.
        if not setup.handler.can_run(job):
            return HandBack()
        try:
            if setup.gate.checks_each_start and not await setup.gate.admit(job):
                return HandBack()
            for observer in setup.observers:
                observer.started(self.record)
            return await setup.pace.run(job, setup.handler.run(job))
        except BaseException as error:
            return await self._decide(as_exception(error))

    async def _decide(self, error: Exception) -> Outcome | None:
        job, setup = self.job, self._setup
        self.record.error = error
        if (cause := job.cancellation.cause) is not None:
            return setup.decider.cancelled(job, cause)
        try:
            return await setup.pace.run(job, setup.handler.handle_exception(job, error))
        except BaseException as unhandled:
            return setup.decider.raised(job, original_error(unhandled))

    def _begin_report(self, outcome: Outcome | None) -> None:
        self.stage, self._stage_ends_at = Stage.REPORTING, math.inf
        self.decided_at = self._setup.worker.clock.now()
        self._setup.on_decided(self, outcome)

    def _report_in_background(self, outcome: Outcome, task_name: str) -> None:
        self._begin_report(outcome)
        self._setup.worker.spawn(self._report(outcome), task_name, self._context)
        self._set_timer()

    async def _report(self, outcome: Outcome | None) -> None:
        setup, record = self._setup, self.record
        if setup.options.streaming and type(outcome) is HandBack:
            outcome = replace(outcome, after=max(outcome.after, STREAMING_HAND_BACK_DELAY))
        try:
            if not setup.worker.closed:
                if setup.worker.tracing.enabled and (trace := setup.worker.tracing.trace_to_keep(self.job)):
                    with suppress(ZeebeError):  # The instance's next job would try again.
                        await setup.worker.backend.set_variables(self.job.process_instance_key, trace, local=True)
                record.outcome = outcome and await report(self.job, self.lease, outcome, setup.decider, setup.worker)
                record.status = self._status_of(record.outcome)
        except Suspended:
            log.warning("job %s will run again once its suspended instance is resumed", self.job.key)
        except Exception:
            log.exception("job %s could not be reported, and is left to its lease", self.job.key)
        finally:
            self.stage, record.ended_at = Stage.REPORTED, setup.worker.clock.now()
            self._cancel_timer()
            setup.on_ended(self)
            self.lease.lose()
            for observer in setup.observers:
                observer.ended(record)
            record.error = None  # Its traceback refers to this run, and would keep it until a garbage collection.

    def _status_of(self, reported: Outcome | None) -> RunStatus:
        if isinstance(reported, Fail):
            return "failed" if reported.retries else "incident"
        if reported is None and self.lease.job_is_gone and self.job.kind == "ad_hoc":
            return "replaced"  # The engine makes a new job whenever an element of the sub-process ends.
        return _STATUS_OF[type(reported)]

    def _set_timer(self) -> None:
        """A run has one timer, for the end of its stage or the renewal of its lease, whichever comes first."""
        due = min(self._stage_ends_at, self.lease.renew_at)
        if due < self._timer_due:
            self._cancel_timer()
            clock = self._setup.worker.clock
            self._timer_due = due
            # Event loops round to milliseconds, and would fire just before the time.
            self._timer = clock.call_later(max(due - clock.now(), 0) + 0.001, self.on_timer)

    def _cancel_timer(self) -> None:
        if self._timer is None:
            self._setup.first_timer.leave(self)
        else:
            self._timer.cancel()
        self._timer, self._timer_due = None, math.inf

    def on_timer(self) -> None:
        """Do whatever is due, and set the timer for the next thing."""
        self._timer, self._timer_due = None, math.inf
        now = self._setup.worker.clock.now()
        if now >= self._stage_ends_at:
            if self.stage is Stage.WAITING:
                self.hand_back()
            else:
                self._time_out(now)
        self.lease.renew_if_due(now, self._context)
        self._set_timer()

    def _time_out(self, now: float) -> None:
        """Cancel the run at `max_runtime`, and abandon it if it is still open one lease later."""
        options = self._setup.options
        self.job.cancellation.cancel(Cause.TIMED_OUT)
        self._stage_ends_at = self.record.started_at + options.max_runtime + options.lease
        if now >= self._stage_ends_at:
            self._report_in_background(self._setup.decider.abandoned(self.job), "zeebe abandonment")
