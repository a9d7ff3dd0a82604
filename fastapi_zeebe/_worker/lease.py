"""Our hold on one job. The engine checks no owner, so this is the only thing that knows when the hold ends."""

import asyncio
import math
from contextvars import Context

from fastapi_zeebe._model.cancellation import Cause
from fastapi_zeebe._model.errors import Conflict, NotFound
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._worker.context import WorkerContext

RENEWAL = "zeebe renewal"
# Renewing after a third leaves time for several attempts.
_RENEW_AFTER = 1 / 3


class Lease:
    """Its `deadline` is on our own clock, and never later than the engine's.

    Attributes:
        given_up: A report which frees the job was sent, so a delivery of its key is a new run.
        job_is_gone: The engine has answered that there is no such job any more.
        redeliveries: How often the job came again while we held it.
        renewals: How many renewals the engine has confirmed.
    """

    __slots__ = (
        "_context",
        "_job",
        "_length",
        "_renewal",
        "deadline",
        "given_up",
        "job_is_gone",
        "redeliveries",
        "renew_at",
        "renewals",
    )

    def __init__(self, job: Job, length: float, context: WorkerContext, now: float) -> None:
        self._job = job
        self._length = length
        self._context = context
        self._renewal: asyncio.Task[None] | None = None
        self.redeliveries = self.renewals = 0
        self.given_up = self.job_is_gone = False
        self.deadline = now - job.age + length
        self.renew_at = now - job.age + length * _RENEW_AFTER

    def remaining(self) -> float:
        return self.deadline - self._context.clock.now()

    def take_over(self, delivery: Job) -> None:
        """The job was delivered again while we still work on it. Nothing else restores a lost lease."""
        self.redeliveries += 1
        self._job.lease_token = delivery.lease_token
        self._job.retries = delivery.retries
        self._extend(self._context.clock.now() - delivery.age)

    def lose(self) -> None:
        self.deadline = -math.inf
        self.renew_at = math.inf

    def renew_if_due(self, now: float, variables: Context) -> None:
        if now >= self.deadline:
            self.lose()
        elif now >= self.renew_at:
            # Until a renewal succeeds, this is when the next attempt is made.
            self.renew_at = now + min(max((self.deadline - now) / 4, 0.01), 2)
            if not self.given_up and (self._renewal is None or self._renewal.done()):
                self._renewal = self._context.spawn(self._renew(), RENEWAL, variables)

    async def give_up(self) -> bool:
        """Stop renewing, so that no renewal overtakes the report. Says whether the job is still ours to report."""
        while self._renewal is not None and not self._renewal.done():
            await asyncio.wait([self._renewal])
        self.given_up = True
        # The report takes time to arrive, and must do so before the deadline.
        return self.remaining() > min(self._length / 10, 1)

    def _extend(self, since: float) -> None:
        # A delivery that was long on its way may be older than the latest renewal, and the other way round.
        if since + self._length > self.deadline:
            self.deadline = since + self._length
            self.renew_at = since + self._length * _RENEW_AFTER

    async def _renew(self) -> None:
        sent, redeliveries = self._context.clock.now(), self.redeliveries
        try:
            # The call may wait for its turn or for a token, and must not reach the job's next holder.
            async with asyncio.timeout(self.remaining()):
                await self._context.backend.renew(self._job, self._length, max(self.remaining() / 2, 0.05))
        except NotFound:
            self.job_is_gone = True
            self.lose()
            self._job.cancellation.cancel(Cause.GONE)
        except Conflict:
            if redeliveries == self.redeliveries:  # Else the answer is about a lease that we have since replaced.
                self.lose()
        except Exception as error:
            log.warning("the lease of job %s was not renewed: %s", self._job.key, type(error).__name__)
        else:
            if self.remaining() > 0:
                self.renewals += 1
                self._extend(sent)
