"""One delivery of a job, from its arrival to its report."""

import asyncio
import logging
import math
from enum import Enum, auto
from typing import TYPE_CHECKING

from opentelemetry.trace import Span

from fastapi_zeebe._model.cancellation import Cause
from fastapi_zeebe._model.clock import Timer
from fastapi_zeebe._model.job import Job, running_job
from fastapi_zeebe._model.outcomes import Complete, Defer, Fail, HandBack, Outcome, ThrowError
from fastapi_zeebe._telemetry.logs import app_log, log
from fastapi_zeebe._telemetry.tracing import mark_failed
from fastapi_zeebe._worker.decide import INTENDED, decide, decide_cancelled, original, retry
from fastapi_zeebe._worker.lease import Lease
from fastapi_zeebe._worker.report import report

if TYPE_CHECKING:
    from fastapi_zeebe._worker.slots import Runner

# By the type of what was reported: the run's outcome in logs and spans, and its counter.
_NAMES: dict[type, tuple[str, str]] = {
    Complete: ("completed", "completed"),
    ThrowError: ("bpmn_error", "bpmn_errors"),
    HandBack: ("handed_back", "handed_back"),
    Defer: ("deferred", "deferred"),
    type(None): ("lease_lost", "leases_lost"),
}


class Stage(Enum):
    WAITING = auto()  # For a slot, or for its turn among the jobs with its value of serialize_by.
    RUNNING = auto()
    REPORTING = auto()
    ABANDONED = auto()  # Still running, but failed already.
    DONE = auto()


class Run:
    __slots__ = (
        "_activated_at",
        "_due",
        "_runner",
        "_span",
        "_timer",
        "_variables",
        "job",
        "lease",
        "limit_at",
        "stage",
        "started_at",
        "task",
    )

    def __init__(self, job: Job, runner: "Runner", now: float) -> None:
        self.job = job
        self.lease = Lease(job, runner.options.lease, runner.context, now)
        self.stage = Stage.WAITING
        self.task: asyncio.Task[None] | None = None
        self.started_at = now
        self.limit_at = math.inf  # When the current stage has lasted too long.
        self._activated_at = now - job.age
        self._runner = runner
        self._span: Span | None = None
        self._timer: Timer | None = None
        self._due = math.inf
        self._variables = runner.context.variables.copy()
        self._variables.run(running_job.set, job)

    def wait(self, patience: float) -> None:
        """Keep the lease, and go back to the engine unless started within that many seconds."""
        self.limit_at = self._runner.context.clock.now() + patience
        self.watch()

    def start(self, now: float) -> None:
        self.stage = Stage.RUNNING
        self.started_at = now
        self.limit_at = now + self._runner.options.max_runtime
        self.task = asyncio.create_task(self._run(), name=self._runner.task_name, context=self._variables)
        self.watch()

    def hand_back(self, after: float = 0) -> None:
        """Return a job that has not started."""
        self.stage = Stage.REPORTING
        self.limit_at = math.inf
        self._runner.reporting += 1
        self.task = self._runner.context.spawn(self._finish(HandBack(after)), "zeebe hand-back", self._variables)
        self.watch()

    def watch(self) -> None:
        """Make sure that the run's one timer fires no later than the next thing that is due."""
        due = min(self.limit_at, self.lease.renew_at)
        if due < self._due:
            self.stop_watching()
            clock = self._runner.context.clock
            self._due = due
            # Event loops round to milliseconds, and would fire just before the time.
            self._timer = clock.call_later(max(due - clock.now(), 0) + 0.001, self._tick)

    def stop_watching(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._due = None, math.inf

    def _tick(self) -> None:
        self._timer, self._due = None, math.inf
        runner = self._runner
        now = runner.context.clock.now()
        if now >= self.limit_at:
            if self.stage is Stage.WAITING:
                runner.waited_too_long(self)
            elif now < (last := self.started_at + runner.options.max_runtime + runner.options.lease):
                self.limit_at = last
                self.job.cancellation.request(Cause.TIMED_OUT)
            else:
                self._abandon()
        self.lease.renew_if_due(now, self._variables)
        self.watch()

    def _abandon(self) -> None:
        runner = self._runner
        self.stage = Stage.ABANDONED
        self.limit_at = math.inf
        self.job.cancellation.request(Cause.TIMED_OUT)  # A blocked event loop may have slept through max_runtime.
        runner.abandoned += 1
        runner.reporting += 1
        message = (
            f"the run was abandoned: it was still open one lease after max_runtime ({runner.options.max_runtime:g} s)"
        )
        failure = retry(self.job, runner.options, message, "TimeoutError")
        runner.limits.record(self, failure)
        runner.context.spawn(self._finish(failure), "zeebe abandonment", self._variables)

    async def _run(self) -> None:
        runner, context = self._runner, self._runner.context
        outcome: Outcome | None = None
        # The runs before it in its batch may have blocked the event loop since `start`.
        self.started_at = context.clock.now()
        self.limit_at = self.started_at + runner.options.max_runtime
        try:
            if self.lease.deadline <= self.started_at:
                pass  # Another worker may have it by now.
            elif runner.limits.admits_each and not await runner.limits.admit(self):
                outcome = HandBack()
            else:
                if context.tracing.enabled:
                    self._span = context.tracing.start_job(self.job)
                outcome = await runner.handler(self.job)
        except BaseException as error:
            outcome = self._decide(error)
        abandoned = self.stage is Stage.ABANDONED
        if not abandoned:
            self.stage = Stage.REPORTING
            self.limit_at = math.inf
            runner.reporting += 1
            runner.limits.record(self, outcome)
        runner.free_slot(self, abandoned=abandoned)
        if not abandoned:
            await self._finish(outcome)

    def _decide(self, raised: BaseException) -> Outcome | None:
        job, options, context = self.job, self._runner.options, self._runner.context
        job.cancellation.settle()
        if job.cancellation.cause is not None:
            return decide_cancelled(job.cancellation.cause, job, options)
        error = original(raised)
        if not isinstance(error, INTENDED):
            app_log.error("job %s of type %r raised %s", job.key, job.type, type(error).__name__, exc_info=error)
        try:
            return decide(error, job, options, context.encoder, details=context.settings.error_details)
        except Exception as unreadable:  # The app's own subclass of an outcome can break in any way.
            app_log.exception("job %s of type %r raised an exception that cannot be read", job.key, job.type)
            return decide(unreadable, job, options, context.encoder, details=False)

    async def _finish(self, outcome: Outcome | None) -> None:
        runner, context = self._runner, self._runner.context
        sent_at = context.clock.now()
        try:
            if not context.closed:
                reported = outcome and await report(self.job, self.lease, outcome, context)
                if type(reported) is Complete and self.lease.remaining() <= 0:
                    runner.completed_late.add(self.job.key)
                self._record(reported)
        except Exception:
            log.exception("job %s could not be reported, and is left to its lease", self.job.key)
        finally:
            if self._span is not None:
                self._span.end()
            self.stop_watching()
            self.lease.lose()
            if self.stage is not Stage.ABANDONED:
                self.stage, self.task = Stage.DONE, None
            runner.reported(self, context.clock.now() - sent_at)

    def _record(self, reported: Outcome | None) -> None:
        metrics, span = self._runner.metrics, self._span
        level, reason = logging.INFO, ""
        if isinstance(reported, Fail):
            name, level = ("failed", logging.WARNING) if reported.retries else ("incident", logging.ERROR)
            reason = f": {reported.message}"
            metrics.failed(reported.retries)
            if span is not None:
                mark_failed(span, reported.error_type or name, reported.message)
        else:
            name, counter = _NAMES[type(reported)]
            metrics.count(counter)
            if reported is None:
                level = logging.WARNING
        duration = self._runner.context.clock.now() - self.started_at
        metrics.ran(self.started_at - self._activated_at, duration, name)
        if span is not None:
            span.set_attribute("zeebe.job.outcome", name)
            if isinstance(reported, ThrowError):
                span.set_attribute("zeebe.job.error_code", reported.code)
        if log.isEnabledFor(level):
            extra = {"outcome": name, "duration": duration}
            log.log(level, "job %s of type %r: %s%s", self.job.key, self.job.type, name, reason, extra=extra)
