"""Getting an outcome to the engine, however the network behaves."""

import asyncio
from dataclasses import replace

from fastapi_zeebe._model.clock import Alarm
from fastapi_zeebe._model.errors import (
    Conflict,
    EngineRejected,
    EngineUnavailable,
    InvalidVariables,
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
# An engine that renews a job's lease this often, yet takes its result at no attempt for this long, never will.
_HOPELESS_RENEWALS = 3
_HOPELESS_AFTER = 600
_HANDED_BACK = "handed back by the worker, with its retries intact"
_PLAIN_FAILURE = "the job failed, and the engine refused the failure's message or variables: see the worker's log"


async def report(job: Job, lease: Lease, outcome: Outcome, decider: Decider, context: WorkerContext) -> Outcome | None:
    """Gives what the engine was told in the end, or `None` where the job was no longer ours."""
    if isinstance(outcome, Complete | ThrowError):
        try:
            return await _report_result(job, lease, outcome, context)
        except (EngineRejected, InvalidVariables, OutcomeUnknown) as error:
            outcome = decider.refused(job, outcome, error)
    return await _release(job, lease, outcome, context)


async def _report_result(
    job: Job, lease: Lease, outcome: Complete | ThrowError, context: WorkerContext
) -> Outcome | None:
    """The work is done, so this goes on even without a lease: the first completion to arrive wins."""
    failures = renewals = 0
    failing_since: float | None = None  # Set once an attempt may have been applied.
    while True:
        redeliveries = lease.redeliveries
        try:
            await context.backend.report(job, outcome)
            return outcome
        except NotFound:
            lease.job_is_gone = True
            return None if failing_since is None else outcome
        except Conflict:
            if redeliveries == lease.redeliveries:  # Else it is about a lease that we have since replaced.
                # A BPMN error that nothing catches leaves the job in place, whereas a completion never does.
                return outcome if failing_since is not None and isinstance(outcome, ThrowError) else None
        except (EngineUnavailable, Unauthorized) as error:
            if failing_since is not None:  # An outage says nothing against this result.
                failing_since, renewals = context.clock.now(), lease.renewals
            await _pause(job, error, failures, context)
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, EngineRejected | InvalidVariables) or is_cancellation(error):
                raise
            unknown = error if isinstance(error, OutcomeUnknown) else OutcomeUnknown(f"it met {type(error).__name__}")
            now = context.clock.now()
            if failing_since is None or lease.remaining() <= 0:
                failing_since, renewals = now, lease.renewals
            elif now - failing_since > _HOPELESS_AFTER and lease.renewals - renewals >= _HOPELESS_RENEWALS:
                raise unknown from None
            await _pause(job, unknown, failures, context)
        failures += 1


async def _release(job: Job, lease: Lease, outcome: Fail | HandBack | Defer, context: WorkerContext) -> Outcome | None:
    """These would hit the job's next holder, so they go only while the lease is surely ours."""
    failures = 0
    while await lease.give_up():
        sent = context.clock.now()
        if isinstance(outcome, Fail) and lease.redeliveries:  # Another holder may have spent retries in between.
            outcome = replace(outcome, retries=max(min(outcome.retries, job.retries - 1), 0))
        try:
            # The call may wait for its turn or for a token, and must not go out after the lease.
            async with asyncio.timeout(lease.remaining()):
                await _send_release(job, outcome, context)
            return outcome
        except NotFound:
            lease.job_is_gone = True
            return outcome if isinstance(outcome, Defer) else None  # A deferred job may be completed very soon.
        except (Conflict, TimeoutError):
            return None
        except OutcomeUnknown as error:
            if not isinstance(outcome, Defer):
                log.warning("job %s may not have got its failure, and is then left to its lease: %s", job.key, error)
                return outcome
            lease.deadline = min(lease.deadline, sent + outcome.within)
            await _pause(job, error, failures, context)
        except (EngineUnavailable, Unauthorized) as error:
            lease.given_up = False
            await _pause(job, error, failures, context)
        except EngineRejected as error:
            log.error("the engine refused the report of job %s (%d)", job.key, error.status)
            if not isinstance(outcome, Fail) or outcome.message == _PLAIN_FAILURE:
                return None
            # Else no retry would ever be spent, and the job would run again at the end of each lease.
            log.error("job %s failed: %s", job.key, outcome.message)
            outcome = replace(outcome, message=_PLAIN_FAILURE, variables=None)
        failures += 1
    return None


async def _send_release(job: Job, outcome: Fail | HandBack | Defer, context: WorkerContext) -> None:
    if isinstance(outcome, Fail):
        await context.backend.report(job, outcome)
    elif isinstance(outcome, HandBack) and outcome.variables:
        # Only a failure can carry variables. With no retries, it would be an incident.
        await context.backend.report(job, Fail(max(job.retries, 1), _HANDED_BACK, outcome.after, outcome.variables))
    elif isinstance(outcome, HandBack):
        await context.backend.hand_back(job, outcome.after)
    else:
        await context.backend.renew(job, outcome.within)


async def _pause(job: Job, error: ZeebeError, failures: int, context: WorkerContext) -> None:
    if failures % 30 == 0:
        log.warning("the report of job %s will be sent again: %s", job.key, error)
    alarm = Alarm(context.clock)
    context.paused_reports.add(alarm)
    try:
        await alarm.sleep(max(_PAUSE.delay(failures), getattr(error, "retry_after", 0)))
    finally:
        context.paused_reports.discard(alarm)
