"""Getting an outcome to the engine, however the network behaves."""

import asyncio
from dataclasses import replace

from fastapi_zeebe._model.backend import Suspended
from fastapi_zeebe._model.clock import Alarm
from fastapi_zeebe._model.errors import (
    Conflict,
    EngineUnavailable,
    NotFound,
    OutcomeUnknown,
    Unauthorized,
    ZeebeError,
)
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._model.outcomes import Complete, Defer, Fail, HandBack, Outcome, ThrowError
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._worker.context import WorkerContext, is_cancellation
from fastapi_zeebe._worker.decide import Decider
from fastapi_zeebe._worker.lease import Lease

_PAUSE = Backoff(initial=0.05, factor=2, max=2)
_LOG_EVERY = 30
# A report that keeps failing while the same job's lease is renewed is itself the trouble, and will never arrive.
_RENEWALS_AS_PROOF = 3
_LOST_FAILURES_AS_PROOF = 2
_GIVE_UP_IF_BLOCKED = 15  # Seconds, if something in front of the engine refuses it, as a firewall does.
_GIVE_UP_IF_UNANSWERED = 600
_KEEP_WHILE_SUSPENDED = 900
_PLAIN_FAILURE = "the job failed, and the engine refused the failure's message or variables: see the worker's log"


async def report(job: Job, lease: Lease, outcome: Outcome, decider: Decider, worker: WorkerContext) -> Outcome | None:
    """Give what the engine was told in the end, or `None` if the job was no longer ours.

    Raises `Suspended` if the job's instance stayed suspended for longer than the outcome could be kept.
    """
    if isinstance(outcome, Complete | ThrowError):
        try:
            return await _report_result(job, lease, outcome, worker)
        except Suspended:
            raise
        except ZeebeError as error:
            outcome = decider.refused(job, outcome, error)
    return await _release(job, lease, outcome, decider, worker)


async def _report_result(
    job: Job, lease: Lease, result: Complete | ThrowError, worker: WorkerContext
) -> Outcome | None:
    """The work is done, so this goes on even without a lease: the first completion to arrive wins."""
    resends: _Resends | None = None
    while True:
        redeliveries = lease.redeliveries
        try:
            await worker.backend.report(job, result)
            return result
        except (Exception, asyncio.CancelledError) as error:
            if is_cancellation(error):
                raise
            resends = resends or _Resends(job, lease, worker)
            if isinstance(error, NotFound):
                lease.job_is_gone = True
                return result if resends.may_have_arrived else None
            if not isinstance(error, Conflict) or isinstance(error, Suspended):
                await resends.wait_or_raise(error)
            elif redeliveries == lease.redeliveries:  # Otherwise it is about a lease that we have since replaced.
                # A BPMN error that nothing catches leaves the job in place, whereas a completion never does.
                return result if resends.may_have_arrived and isinstance(result, ThrowError) else None


async def _release(
    job: Job, lease: Lease, outcome: Fail | HandBack | Defer, decider: Decider, worker: WorkerContext
) -> Outcome | None:
    """Send an outcome that frees the job. A failure that does not get through is sent without its text."""
    if _never_arrives(job, outcome, worker):
        log.error("the failures of job %s do not reach the engine", job.key)
    else:
        try:
            return await _send_within_lease(job, lease, outcome, worker)
        except Suspended:
            raise
        except ZeebeError as refusal:
            log.error("the engine refused the report of job %s (%s)", job.key, getattr(refusal, "status", refusal))
            if isinstance(outcome, HandBack) and outcome.variables:
                # Without its variables, the next attempt would do the same work and meet the same refusal.
                return await _release(job, lease, decider.refused(job, outcome, refusal), decider, worker)
    if not isinstance(outcome, Fail) or outcome.message == _PLAIN_FAILURE:
        return None
    # Otherwise no retry would ever be spent, and the job would run again at the end of each lease.
    log.error("job %s failed: %s", job.key, outcome.message)
    return await _release(job, lease, replace(outcome, message=_PLAIN_FAILURE, variables=None), decider, worker)


def _never_arrives(job: Job, outcome: Outcome, worker: WorkerContext) -> bool:
    """Earlier failures got no clear answer, and yet the job came back with the same retries.

    Some firewalls block a request by cutting the connection, or with a page whose status is 200 or 500.
    """
    if not isinstance(outcome, Fail) or outcome.message == _PLAIN_FAILURE:
        return False
    return worker.unanswered_failures.count((job.key, job.retries)) >= _LOST_FAILURES_AS_PROOF


async def _send_within_lease(
    job: Job, lease: Lease, outcome: Fail | HandBack | Defer, worker: WorkerContext
) -> Outcome | None:
    """These would hit the job's next holder, so they are sent only while the lease is surely ours."""
    resends = _Resends(job, lease, worker)
    while await lease.give_up():
        sent_at = worker.clock.now()
        if isinstance(outcome, Fail) and lease.redeliveries:  # Another holder may have spent retries in between.
            outcome = replace(outcome, retries=max(min(outcome.retries, job.retries - 1), 0))
        try:
            # The call may wait for its turn or for a token, and must not go out after the lease.
            async with asyncio.timeout(lease.remaining()):
                await _send_release(job, lease, outcome, worker)
            return outcome
        except (EngineUnavailable, Unauthorized, Suspended) as error:
            lease.given_up = False
            await resends.wait_or_raise(error)
        except NotFound:
            lease.job_is_gone = True
            return outcome if isinstance(outcome, Defer) else None  # A deferred job may be completed very soon.
        except (Conflict, TimeoutError):
            return None
        except OutcomeUnknown as error:
            if not isinstance(outcome, Defer):
                log.warning("job %s may not have got its failure, and is then left to its lease: %s", job.key, error)
                if isinstance(outcome, Fail):
                    worker.unanswered_failures.append((job.key, job.retries))
                return outcome
            lease.deadline = min(lease.deadline, sent_at + outcome.within)
            await resends.wait_or_raise(error)
    if isinstance(resends.last_error, Suspended):
        raise resends.last_error
    return None


async def _send_release(job: Job, lease: Lease, outcome: Fail | HandBack | Defer, worker: WorkerContext) -> None:
    if isinstance(outcome, Fail):
        await worker.backend.report(job, outcome)
    elif isinstance(outcome, HandBack) and outcome.variables:
        await worker.backend.report(job, outcome.as_failure(job.retries))  # Only a failure can carry variables.
    elif isinstance(outcome, HandBack):
        await worker.backend.hand_back(job, outcome.after)
    else:
        await lease.defer(outcome.within)


class _Resends:
    """The failed attempts at one report. It paces the next, and sees when none will ever succeed.

    Attributes:
        may_have_arrived: One of them ended without a clear answer.
    """

    def __init__(self, job: Job, lease: Lease, worker: WorkerContext) -> None:
        self.may_have_arrived = False
        self.last_error: ZeebeError | None = None
        self._job = job
        self._lease = lease
        self._worker = worker
        self._count = 0
        # The attempts that have failed in the same way in a row: when they began, and the lease's renewals by then.
        self._streak_began_at = 0.0
        self._renewals_before = 0

    async def wait_or_raise(self, cause: BaseException) -> None:
        """Wait until the next attempt is due. If there is no point in one, raise the error."""
        error = cause if isinstance(cause, ZeebeError) else OutcomeUnknown(f"it met {type(cause).__name__}")
        self.may_have_arrived |= isinstance(error, OutcomeUnknown)
        if type(error) is not type(self.last_error):
            self._begin_streak()
        self.last_error = error
        self._lease.is_suspended = isinstance(error, Suspended)
        if await self._is_hopeless(error):
            raise error from None
        if self._count % _LOG_EVERY == 0:
            log.warning("the report of job %s will be sent again: %s", self._job.key, error)
        alarm = Alarm(self._worker.clock)
        self._worker.paused_reports[alarm] = error
        try:
            await alarm.sleep(max(_PAUSE.delay(self._count), getattr(error, "retry_after", 0)))
        finally:
            del self._worker.paused_reports[alarm]
        self._count += 1

    async def _is_hopeless(self, error: ZeebeError) -> bool:
        lease, lasted = self._lease, self._worker.clock.now() - self._streak_began_at
        if isinstance(error, Suspended):
            return lasted > _KEEP_WHILE_SUSPENDED
        if isinstance(error, OutcomeUnknown):
            other_calls_work, patience = lease.remaining() > 0, _GIVE_UP_IF_UNANSWERED
        elif isinstance(error, Unauthorized) or getattr(error, "reason", None) == "not_the_engine":
            # A blip is not worth a test.
            other_calls_work, patience = lasted < 1 or await lease.renew_now(), _GIVE_UP_IF_BLOCKED
        else:
            return not isinstance(error, EngineUnavailable)
        if not other_calls_work:  # An outage says nothing against this report.
            self._begin_streak()
            return False
        return lasted > patience and lease.renewals - self._renewals_before >= _RENEWALS_AS_PROOF

    def _begin_streak(self) -> None:
        self._streak_began_at, self._renewals_before = self._worker.clock.now(), self._lease.renewals
