"""The jobs of one type that this process holds, and the slots that they run in."""

import asyncio
from collections import deque

from fastapi_zeebe._model.cancellation import Cause
from fastapi_zeebe._model.clock import Alarm
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.protocols import Handler
from fastapi_zeebe._telemetry.metrics import JobMetrics
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.limits.gate import Limits
from fastapi_zeebe._worker.limits.serial import Lines
from fastapi_zeebe._worker.run import Run, Stage

_SMOOTHING = 0.1


class Runner:
    """`alarm` wakes the type's poller whenever more jobs might be wanted.

    `completed_late` has the jobs that were completed past their lease since the latest poll was sent. The engine
    may have given them to that poll just before.
    """

    def __init__(self, handler: Handler, limits: Limits, alarm: Alarm, context: WorkerContext) -> None:
        self.handler = handler
        self.options = handler.options
        self.limits = limits
        self.context = context
        self.metrics = JobMetrics(context.metrics, handler.type)
        self.task_name = f"zeebe job {handler.type}"
        self.stopping = False
        self.reporting = self.abandoned = 0
        self.running: set[Run] = set()
        self.completed_late: set[str] = set()
        self.run_time: float | None = None
        self._round_trip = 0.0
        self._alarm = alarm
        self._held: dict[str, Run] = {}
        self._queue: deque[Run] = deque()
        self._lines = Lines(self) if self.options.serialize_by else None
        self._emptied = asyncio.Event()

    @property
    def waiting(self) -> int:
        return sum(run.stage is Stage.WAITING for run in list(self._held.values()))

    @property
    def unadmitted(self) -> int:
        """Jobs that will start soon, and that the limits have not counted yet."""
        return len(self._queue) + len(self.running) - self.abandoned - self.limits.admitted

    def wanted(self, *, backlog: bool) -> int:
        """How many jobs can start soon. With a `backlog` in the engine, some are fetched ahead."""
        slots = self.options.concurrency
        ahead = 0
        if backlog and self.run_time is not None and self.options.rate_limit is None:
            # One round trip's worth finishes while the poll is under way, and another until the next poll answers.
            finishing = (slots - self.abandoned) * self._round_trip / max(self.run_time, 1e-6)
            ahead = int(min(2 * finishing, slots - self.abandoned))
        # Reports go before new jobs: once more wait than there are slots, each takes a job's place.
        return slots + ahead - len(self.running) - len(self._queue) - max(0, self.reporting - slots - ahead)

    def accept(self, jobs: list[Job], *, may_run: bool) -> None:
        self.metrics.count("activated", len(jobs))
        now = self.context.clock.now()
        namespace = self.context.settings.idempotency_namespace
        for job in jobs:
            if (earlier := self._held.get(job.key)) is not None:
                if not earlier.lease.given_up and earlier.stage is not Stage.ABANDONED:
                    earlier.lease.take_over(job)
                    earlier.watch()
                    continue
                earlier.lease.lose()  # Whatever it has still to send would hit this delivery.
            elif job.key in self.completed_late:
                continue
            job.namespace = namespace
            self._held[job.key] = run = Run(job, self, now)
            if self.stopping or not may_run:
                run.hand_back()
            elif self._lines is None or not self._lines.join(run):
                self.enqueue(run, now, max(1, 2 * (self.run_time or 0)))

    def enqueue(self, run: Run, now: float, patience: float) -> None:
        if len(self.running) < self.options.concurrency:
            self.running.add(run)
            run.start(now)
        else:
            self._queue.append(run)
            run.wait(patience)

    def free_slot(self, run: Run, *, abandoned: bool) -> None:
        now = self.context.clock.now()
        self.running.discard(run)
        self.abandoned -= abandoned
        took = now - run.started_at
        self.run_time = took if self.run_time is None else self.run_time + (took - self.run_time) * _SMOOTHING
        if self._lines is not None:
            self._lines.leave(run)
        if self._queue:
            self.running.add(following := self._queue.popleft())
            following.start(now)
        self._alarm.wake()

    def reported(self, run: Run, took: float) -> None:
        self.reporting -= 1
        self._round_trip += (min(took, 1) - self._round_trip) * _SMOOTHING
        if self._held.get(run.job.key) is run:
            del self._held[run.job.key]
        if self.reporting >= self.options.concurrency:
            self._alarm.wake()
        if self.stopping:
            self._emptied.set()

    def waited_too_long(self, run: Run) -> None:
        self.run_time = None  # Handlers have become slower than they were, so nothing more is fetched ahead.
        self._return(run)

    def return_waiting(self) -> None:
        self._queue.clear()
        for run in list(self._held.values()):
            if run.stage is Stage.WAITING:
                self._return(run)

    def interrupt(self) -> None:
        for run in self.running:
            if run.stage is Stage.RUNNING and not run.job.cancelled:
                run.job.cancellation.request(Cause.SHUTDOWN)
                self.metrics.left_over("cancelled")

    async def emptied(self) -> None:
        while self._held or self.reporting:
            self._emptied.clear()
            await self._emptied.wait()

    def close(self) -> list[asyncio.Task[None]]:
        """Leave what is still held to its lease. Gives the reports to cancel: a run itself is never cut short."""
        for run in self._held.values():
            run.stop_watching()
            self.metrics.left_over("left_to_lease")
        return [run.task for run in self._held.values() if run.task and run.stage is Stage.REPORTING]

    def _return(self, run: Run) -> None:
        if run in self._queue:
            self._queue.remove(run)
        if self._lines is not None:
            self._lines.leave(run)
        run.hand_back()
        self._alarm.wake()
