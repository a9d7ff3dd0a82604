"""Getting jobs by long polling."""

import asyncio

from fastapi_zeebe._model.backend import Poll
from fastapi_zeebe._model.clock import Alarm
from fastapi_zeebe._model.errors import ZeebeError
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._model.protocols import Handler
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._telemetry.tracing import stay_quiet
from fastapi_zeebe._worker.context import WorkerContext, is_cancellation
from fastapi_zeebe._worker.limits.gate import Credit
from fastapi_zeebe._worker.slots import Slots

_AFTER_ERROR = Backoff(initial=0.1, factor=2, max=5)
# A gateway may have long polling turned off, and then answers at once that it has no jobs.
_AFTER_EARLY_ANSWER = Backoff(initial=0.05, factor=2, max=0.5)
_LOG_EVERY = 12


class Poller:
    """A `JobSource` that long-polls one job type, and passes its jobs to the slots.

    A stop lets an open poll run to its end, because the gateway would go on giving jobs to one that was cut.

    Attributes:
        engine_has_backlog: The latest poll brought as many jobs as it asked for.
        backoff: The length of the pause after the latest poll, if that poll failed.
    """

    def __init__(self, handler: Handler, slots: Slots, worker: WorkerContext) -> None:
        self.backoff = 0.0
        self._handler = handler
        self._slots = slots
        self._worker = worker
        self._alarm = Alarm(worker.clock)
        self._failures = self._early_answers = 0
        self.engine_has_backlog = self._jobs_seem_old = self._is_overdue = False
        self._loops = asyncio.TaskGroup()
        self._current_loop: asyncio.Task[None] | None = None
        self._open_loops: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> bool:
        return not self._alarm.sleeping

    @property
    def problem(self) -> str | None:
        if self.backoff:
            return "its polls fail"
        return "its polls are not answered in time" if self._is_overdue else None

    @property
    def keeps_failing(self) -> bool:
        """Several polls in a row have failed, so this is more than a blip."""
        return self.backoff > 0 and self._failures >= 3

    def wake(self) -> None:
        self._alarm.wake()

    async def run(self) -> None:
        stay_quiet()
        async with self._loops:
            self._start_loop()

    def _start_loop(self) -> None:
        self._current_loop = self._loops.create_task(self._keep_polling(), name=f"zeebe poll {self._handler.type}")
        self._open_loops.add(self._current_loop)
        self._current_loop.add_done_callback(self._open_loops.discard)

    def _poll_is_overdue(self) -> None:
        """Either the connection is dead, or the gateway waits for a silent partition and will bring jobs yet.

        Nothing tells which, so that poll stays open while a new loop takes over.
        """
        if not self._is_overdue:
            log.warning("a poll for %r is not answered in time, so another is sent", self._handler.type)
        self._is_overdue = True
        self._start_loop()

    @property
    def _is_current_loop(self) -> bool:
        return asyncio.current_task() is self._current_loop

    async def _keep_polling(self) -> None:
        while not self._slots.stopping and self._is_current_loop:
            try:
                credit = await self._slots.credit(backlog=self.engine_has_backlog)
                if credit.jobs:
                    await self._poll(credit)
                else:
                    self.backoff = 0
                    # Always use a timeout, so that a missed wake-up cannot stop polling.
                    await self._alarm.sleep(self._wait_for(credit))
            except (Exception, asyncio.CancelledError) as error:
                if is_cancellation(error):
                    raise
                if self._is_current_loop:
                    await self._back_off(error)
        if self._is_current_loop and not self._is_overdue:
            # Later polls were answered in time, so the overdue ones are on dead connections. The drain need not wait.
            for loop in self._open_loops - {self._current_loop}:
                loop.cancel()

    async def _poll(self, credit: Credit) -> None:
        handler, clock = self._handler, self._worker.clock
        options, wait = handler.options, 0 if credit.at_once else self._wait_for(credit)
        if self._jobs_seem_old:
            # The engine's clock may only be behind. That shows once a job seems older than the poll that brought it.
            wait = min(wait, options.lease / 4)
        poll = Poll(
            handler.type, credit.jobs, options.lease, wait, handler.fetch(), credit.tenants, options.use_priority
        )
        poll.on_overdue = self._poll_is_overdue
        sent_at = clock.now()
        jobs = await self._worker.backend.activate(poll)
        if self._failures:
            log.info("polls for %r work again", poll.type)
        self._failures, self.backoff, self._is_overdue = 0, 0, not self._is_current_loop and self._is_overdue
        self.engine_has_backlog = len(jobs) >= poll.count
        if jobs:
            self._early_answers = 0
            self._jobs_seem_old = jobs[0].age > options.lease / 2
            await self._slots.deliver(jobs)
            await asyncio.sleep(0)  # An engine in this process answers without ever yielding.
        elif clock.now() - sent_at < wait / 2:
            await self._pause(_AFTER_EARLY_ANSWER.delay(self._early_answers))
            self._early_answers += 1

    def _wait_for(self, credit: Credit) -> float:
        longest = self._worker.settings.poll_wait
        return min(longest, credit.changes_in or longest)

    async def _back_off(self, error: BaseException) -> None:
        if self._failures % _LOG_EVERY == 0:
            expected = isinstance(error, ZeebeError)
            log.warning("polls for %r fail, and go on: %s", self._handler.type, error, exc_info=not expected)
        self.backoff = max(_AFTER_ERROR.delay(self._failures), getattr(error, "retry_after", 0))
        self._failures += 1
        await self._pause(self.backoff)

    async def _pause(self, seconds: float) -> None:
        """Sleep through changes of the credit, but not through a stop."""
        await self._alarm.sleep_through(seconds, unless=lambda: self._slots.stopping)
