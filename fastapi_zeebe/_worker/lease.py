"""Our hold on one job. The engine checks no owner, so this is the only thing that knows when the hold ends."""

import asyncio
import math
from contextvars import Context, copy_context

from fastapi_zeebe._model.backend import Suspended
from fastapi_zeebe._model.cancellation import Cause
from fastapi_zeebe._model.clock import Alarm
from fastapi_zeebe._model.errors import Conflict, EngineRejected, EngineUnavailable, NotFound, ZeebeError
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._worker.context import WorkerContext

RENEWAL = "zeebe renewal"
# Renewing after a third leaves time for several attempts.
_RENEW_AFTER = 1 / 3
# For this many leases, a renewal that got no answer is thought able to reach the engine still.
_LATE_ARRIVAL = 3


class Lease:
    """The time for which the engine holds one job for us, and the renewals that extend it.

    Attributes:
        deadline: When it ends, on our own clock. That is never later than on the engine's.
        is_suspended: The engine refused the latest report because the job's instance is suspended.
        given_up: A report which frees the job was sent, so a delivery of its key is a new run.
        job_is_gone: The engine has answered that there is no such job any more.
        redeliveries: How often the job came again while we held it.
        renewals: How many renewals the engine has confirmed.
    """

    __slots__ = (
        "_job",
        "_length",
        "_renewal",
        "_unanswered_at",
        "_worker",
        "deadline",
        "given_up",
        "is_suspended",
        "job_is_gone",
        "redeliveries",
        "renew_at",
        "renewals",
    )

    def __init__(self, job: Job, length: float, worker: WorkerContext, now: float) -> None:
        self._job = job
        self._length = length
        self._worker = worker
        self._renewal: asyncio.Task[None] | None = None
        self.redeliveries = self.renewals = 0
        self._unanswered_at = -math.inf
        self.given_up = self.job_is_gone = self.is_suspended = False
        self.deadline = now - job.age + length
        self.renew_at = now - job.age + length * _RENEW_AFTER

    def remaining(self) -> float:
        return self.deadline - self._worker.clock.now()

    def take_over(self, delivery: Job) -> None:
        """The job was delivered again while we still work on it. Nothing else restores a lost lease."""
        self.redeliveries += 1
        self._job.lease_token = delivery.lease_token
        self._job.retries = delivery.retries
        self._extend(self._worker.clock.now() - delivery.age)

    def lose(self) -> None:
        self.deadline = -math.inf
        self.renew_at = math.inf

    def renew_if_due(self, now: float, context: Context) -> None:
        if now >= self.deadline:
            self.lose()
        elif now >= self.renew_at:
            # Until a renewal succeeds, this is when the next attempt is made.
            self.renew_at = now + min(max((self.deadline - now) / 4, 0.01), 2)
            if not self.given_up:
                self._start_renewal(context)

    async def renew_now(self) -> bool:
        """Renew it whether or not that is due, and say whether the engine confirmed."""
        renewals = self.renewals
        if self.remaining() > 0:
            await asyncio.wait([self._start_renewal(copy_context())])
        return self.renewals > renewals

    async def defer(self, seconds: float) -> None:
        """Have the engine hold the job for that long from now."""
        ends_at = self._worker.clock.now() + seconds
        await self._worker.backend.renew(self._job, seconds)
        if self._unanswered_at + _LATE_ARRIVAL * self._length > self._worker.clock.now():
            self._worker.spawn(self._repeat_deferral(ends_at), "zeebe deferral", copy_context())

    async def give_up(self) -> bool:
        """Stop renewing, so that no renewal overtakes the report. Says whether the job is still ours to report."""
        while self._renewal is not None and not self._renewal.done():
            await asyncio.wait([self._renewal])
        self.given_up = True
        # The report takes time to arrive, and must do so before the deadline.
        return self.remaining() > min(self._length / 10, 1)

    def _start_renewal(self, context: Context) -> asyncio.Task[None]:
        if self._renewal is None or self._renewal.done():
            self._renewal = self._worker.spawn(self._renew(), RENEWAL, context)
        return self._renewal

    async def _repeat_deferral(self, ends_at: float) -> None:
        """A renewal that arrives late cuts the deferral to one lease, so set it again before that lease is over."""
        clock, alarm = self._worker.clock, Alarm(self._worker.clock)
        while clock.now() < self._unanswered_at + _LATE_ARRIVAL * self._length:
            await alarm.sleep(self._length * _RENEW_AFTER)
            if ends_at <= clock.now():
                return
            try:
                await self._worker.backend.renew(self._job, ends_at - clock.now())
            except (NotFound, Conflict):
                return
            except ZeebeError as error:
                log.warning("the deferral of job %s was not confirmed: %s", self._job.key, type(error).__name__)

    def _extend(self, since: float) -> None:
        # A delivery that was long on its way may be older than the latest renewal, and the other way round.
        if since + self._length > self.deadline:
            self.deadline = since + self._length
            self.renew_at = since + self._length * _RENEW_AFTER

    async def _renew(self) -> None:
        sent, redeliveries = self._worker.clock.now(), self.redeliveries
        try:
            # The call may wait for its turn or for a token, and must not reach the job's next holder.
            async with asyncio.timeout(self.remaining()):
                await self._worker.backend.renew(self._job, self._length, max(self.remaining() / 2, 0.05))
        except NotFound:
            self.job_is_gone = True
            self.lose()
            self._job.cancellation.cancel(Cause.GONE)
        except Suspended:
            pass  # The instance may be resumed before the lease ends.
        except Conflict:
            if redeliveries == self.redeliveries:  # Else the answer is about a lease that we have since replaced.
                self.lose()
        except Exception as error:
            if not isinstance(error, EngineUnavailable | EngineRejected):
                self._unanswered_at = sent
            log.warning("the lease of job %s was not renewed: %s", self._job.key, type(error).__name__)
        else:
            if self.remaining() > 0:
                self.renewals += 1
                self._extend(sent)
