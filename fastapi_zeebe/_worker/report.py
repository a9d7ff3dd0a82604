"""Getting an outcome to the engine, however the network behaves."""

import asyncio

from fastapi_zeebe._core.clock import Alarm
from fastapi_zeebe._core.errors import (
    Conflict,
    EngineRejected,
    EngineUnavailable,
    NotFound,
    OutcomeUnknown,
    Unauthorized,
    ZeebeError,
)
from fastapi_zeebe._core.job import Job
from fastapi_zeebe._core.options import Backoff
from fastapi_zeebe._core.outcomes import Complete, Defer, Fail, HandBack, Outcome, ThrowError
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.decide import incident
from fastapi_zeebe._worker.lease import Lease

_PAUSE = Backoff(initial=0.05, factor=2, max=2)
# An engine that renews a job's lease, yet answers its result with 500 for this long, will never take that result.
_HOPELESS_AFTER = 600


async def report(job: Job, lease: Lease, outcome: Outcome, context: WorkerContext) -> Outcome | None:
    """Gives what the engine was told in the end, or `None` where the job was no longer ours."""
    if isinstance(outcome, Complete | ThrowError):
        try:
            return await _report_result(job, lease, outcome, context)
        except (EngineRejected, OutcomeUnknown) as error:
            outcome = incident(job, f"the result was not accepted: {error}", type(error).__name__)
    return await _release(job, lease, outcome, context)


async def _report_result(
    job: Job, lease: Lease, outcome: Complete | ThrowError, context: WorkerContext
) -> Outcome | None:
    """The work is done, so this goes on even without a lease: the first completion to arrive wins."""
    failures, maybe_applied = 0, False
    broken_since: float | None = None
    while True:
        try:
            await context.backend.report(job, outcome)
            return outcome
        except (NotFound, Conflict):
            return outcome if maybe_applied else None
        except OutcomeUnknown as error:
            maybe_applied = True
            now = context.clock.now()
            broken_since = (broken_since or now) if error.status == 500 and lease.remaining() > 0 else None
            if broken_since and now - broken_since > _HOPELESS_AFTER:
                raise
            await _pause(job, error, failures, context)
        except (EngineUnavailable, Unauthorized) as error:
            await _pause(job, error, failures, context)
        failures += 1


async def _release(job: Job, lease: Lease, outcome: Fail | HandBack | Defer, context: WorkerContext) -> Outcome | None:
    """These would hit the job's next holder, so they go only while the lease is surely ours."""
    failures = 0
    while await lease.give_up():
        try:
            # The call may wait for its turn or for a token, and must not go out after the lease.
            async with asyncio.timeout(lease.remaining()):
                if isinstance(outcome, Fail):
                    await context.backend.report(job, outcome)
                elif isinstance(outcome, HandBack):
                    await context.backend.hand_back(job, outcome.after)
                else:
                    await context.backend.renew(job, outcome.within)
            return outcome
        except NotFound:
            return outcome if isinstance(outcome, Defer) else None  # A deferred job may be completed very soon.
        except (Conflict, TimeoutError):
            return None
        except OutcomeUnknown as error:
            if not isinstance(outcome, Defer):
                log.warning("job %s may not have got its failure, and is then left to its lease: %s", job.key, error)
                return outcome
            await _pause(job, error, failures, context)
        except (EngineUnavailable, Unauthorized) as error:
            lease.given_up = False
            await _pause(job, error, failures, context)
        except EngineRejected as error:
            log.error("job %s is left to its lease, as the engine refused its report (%d)", job.key, error.status)
            return None
        failures += 1
    return None


async def _pause(job: Job, error: ZeebeError, failures: int, context: WorkerContext) -> None:
    if failures % 30 == 0:
        log.warning("the report of job %s will be sent again: %s", job.key, error)
    await Alarm(context.clock).sleep(max(_PAUSE.delay(failures), getattr(error, "retry_after", 0)))
