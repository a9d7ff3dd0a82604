"""Our hold on one job. The engine checks no owner, so this is the only thing that knows when the hold ends."""

import asyncio
import math
from contextvars import Context

from fastapi_zeebe._core.cancellation import Cause
from fastapi_zeebe._core.errors import Conflict, NotFound, ZeebeError
from fastapi_zeebe._core.job import Job
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._worker.context import WorkerContext

# Renewing after a third leaves time for several attempts.
_RENEW_AFTER = 1 / 3


class Lease:
    """`given_up` says that a report which frees the job was sent, so that a delivery of its key is a new run."""

    __slots__ = ("_context", "_deliveries", "_job", "_length", "deadline", "given_up", "renew_at", "renewal")

    def __init__(self, job: Job, length: float, context: WorkerContext, now: float) -> None:
        self._job = job
        self._length = length
        self._context = context
        self._deliveries = 0
        self.given_up = False
        self.renewal: asyncio.Task[None] | None = None
        self._begin(now - job.age)

    def remaining(self) -> float:
        return self.deadline - self._context.clock.now()

    def take_over(self, delivery: Job) -> None:
        """The job was delivered again while we still work on it. Nothing else restores a lost lease."""
        self._deliveries += 1
        self._job.lease_token = delivery.lease_token
        self._job.retries = delivery.retries
        self._begin(self._context.clock.now() - delivery.age)

    def lose(self) -> None:
        self.deadline = -math.inf
        self.renew_at = math.inf

    def renew_if_due(self, now: float, variables: Context) -> None:
        if now >= self.deadline:
            self.lose()
        elif now >= self.renew_at:
            # Until a renewal succeeds, this is when the next attempt is made.
            self.renew_at = now + min(max((self.deadline - now) / 4, 0.01), 2)
            if self.renewal is None and not self.given_up:
                self.renewal = self._context.spawn(self._renew(), "zeebe renewal", variables)

    async def give_up(self) -> bool:
        """Stop renewing, so that no renewal overtakes the report. Says whether the job is still ours to report."""
        while self.renewal is not None:
            await asyncio.wait([self.renewal])
        self.given_up = True
        return self.remaining() > 0

    def _begin(self, at: float) -> None:
        self.deadline = at + self._length
        self.renew_at = at + self._length * _RENEW_AFTER

    async def _renew(self) -> None:
        sent, deliveries = self._context.clock.now(), self._deliveries
        try:
            await self._context.backend.renew(self._job, self._length, max(self.remaining() / 2, 0.05))
        except NotFound:
            self.lose()
            self._job.cancellation.request(Cause.GONE)
        except Conflict:
            if deliveries == self._deliveries:  # Else the answer is about a lease that we have since replaced.
                self.lose()
        except ZeebeError as error:
            log.warning("the lease of job %s was not renewed: %s", self._job.key, type(error).__name__)
        else:
            if deliveries == self._deliveries and self.remaining() > 0:
                self._begin(sent)
        finally:
            self.renewal = None
