"""The long polls of one job type. Nothing but a stop ends them."""

import asyncio

from fastapi_zeebe._model.backend import Poll
from fastapi_zeebe._model.clock import Alarm
from fastapi_zeebe._model.errors import ZeebeError
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._telemetry.tracing import stay_quiet
from fastapi_zeebe._worker.context import is_cancellation
from fastapi_zeebe._worker.slots import Runner

_AFTER_ERROR = Backoff(initial=0.1, factor=2, max=5)
# A gateway may have long polling turned off.
_AFTER_HASTY_ANSWER = Backoff(initial=0.05, factor=2, max=0.5)
_LOG_EVERY = 12


class Poller:
    """`backing_off` is the length of the pause after the latest poll, if that one failed."""

    def __init__(self, runner: Runner, alarm: Alarm) -> None:
        self.runner = runner
        self.backing_off = 0.0
        self.task: asyncio.Task[None] | None = None
        self._alarm = alarm
        self._failures = self._hasty_answers = 0
        self._backlog = self._came_too_late = False

    @property
    def busy(self) -> bool:
        return self.task is not None and not self.task.done() and not self._alarm.sleeping

    @property
    def died(self) -> bool:
        return self.task is not None and self.task.done() and not self.runner.stopping

    def start(self) -> None:
        self.task = self.runner.context.spawn(self._keep_polling(), f"zeebe poll {self.runner.handler.type}")

    def reconsider(self) -> None:
        """A pause, a breaker or the coordinator has changed."""
        if self.runner.limits.paused:
            self.runner.return_waiting()
        self._alarm.wake()

    def stop(self) -> None:
        """An open poll runs to its end: the gateway would go on giving jobs to one that we cut."""
        self.runner.stopping = True
        self.runner.return_waiting()
        self._alarm.wake()

    async def drained(self) -> None:
        if self.task is not None:
            await asyncio.wait([self.task])
        await self.runner.emptied()

    async def _keep_polling(self) -> None:
        stay_quiet()
        job_type = self.runner.handler.type
        while not self.runner.stopping:
            try:
                await self._poll()
            except (Exception, asyncio.CancelledError) as error:
                if is_cancellation(error):
                    raise
                if self._failures % _LOG_EVERY == 0:
                    expected = isinstance(error, ZeebeError)
                    log.warning("polls for %r fail, and go on: %s", job_type, error, exc_info=not expected)
                self.backing_off = max(_AFTER_ERROR.delay(self._failures), getattr(error, "retry_after", 0))
                self._failures += 1
                await self._rest(self.backing_off)

    async def _poll(self) -> None:
        runner, context = self.runner, self.runner.context
        wanted = runner.wanted(backlog=self._backlog)
        if wanted <= 0:
            return await self._alarm.sleep()
        allowance = await runner.limits.allowance(wanted, runner.unadmitted)
        wait = min(context.settings.poll_wait, allowance.changes_in or context.settings.poll_wait)
        if not allowance.jobs or runner.stopping:
            self.backing_off = 0
            if not runner.limits.enabled:
                runner.return_waiting()
            return await self._alarm.sleep(wait)  # Never for good, so that no lost wake can end a type's work.
        options = runner.options
        if self._came_too_late:
            # The engine's clock may only be behind. That shows once a job seems older than the poll that brought it.
            wait = min(wait, options.lease / 4)
        fetch = runner.handler.fetch()
        poll = Poll(
            runner.handler.type, allowance.jobs, options.lease, wait, fetch, allowance.tenants, options.use_priority
        )
        sent = context.clock.now()
        runner.completed_late.clear()
        jobs = await context.backend.activate(poll)
        if self._failures:
            log.info("polls for %r work again", poll.type)
        self._failures, self.backing_off = 0, 0
        self._backlog = len(jobs) >= poll.count
        if jobs:
            self._hasty_answers = 0
            self._came_too_late = jobs[0].age > options.lease / 2
            context.tracing.refresh()
            context.metrics.refresh()
            received = context.clock.now()
            may_run = await runner.limits.is_open()
            if (waited := context.clock.now() - received) > 0.001:
                for job in jobs:
                    job.age += waited
            runner.accept(jobs, may_run=may_run)
            # An engine in this process answers without ever yielding.
            await asyncio.sleep(0)
        elif context.clock.now() - sent < wait / 2:
            await self._rest(_AFTER_HASTY_ANSWER.delay(self._hasty_answers))
            self._hasty_answers += 1
        return None

    async def _rest(self, duration: float) -> None:
        clock = self.runner.context.clock
        until = clock.now() + duration
        while not self.runner.stopping and (left := until - clock.now()) > 0.001:
            await self._alarm.sleep(left)
