"""The jobs of one type that this process holds, and the slots that they run in."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from functools import partial

from fastapi_zeebe._model.cancellation import Cause
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.outcomes import Complete, Outcome
from fastapi_zeebe._model.protocols import Handler
from fastapi_zeebe._telemetry.logs import RunLog
from fastapi_zeebe._telemetry.metrics import JobMetrics
from fastapi_zeebe._telemetry.sentry import SentryScopes
from fastapi_zeebe._telemetry.tracing import RunSpans
from fastapi_zeebe._worker.activity import Activity
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.decide import Decider
from fastapi_zeebe._worker.limits.gate import Credit, Gate
from fastapi_zeebe._worker.limits.serial import SerialQueues
from fastapi_zeebe._worker.limits.shared import SharedSlots
from fastapi_zeebe._worker.pacing import MeasuredPace, Pace
from fastapi_zeebe._worker.run import Run, RunSetup, Stage
from fastapi_zeebe._worker.timers import SharedTimer

_SMOOTHING = 0.1
# A limit on one poll's jobs together with the reports that are under way. The client sends half as many reports at
# once, so further quick jobs would only wait in memory, where the garbage collector goes over them again and again.
_MOST_AT_ONCE = 256
_UNFENCED_RETURNS_AFTER = 5


class Slots:
    """The one owner of a job type's runs and of every count of them.

    A job source asks it for `credit`, and gives it jobs with `deliver`. `on_change` is called whenever there may be
    more credit. A run reports back through two callbacks, `_on_decided` and `_on_ended`. With `shared`, a
    run needs one of those slots as well.
    """

    def __init__(
        self,
        handler: Handler,
        gate: Gate,
        metrics: JobMetrics,
        worker: WorkerContext,
        on_change: Callable[[], None],
        shared: SharedSlots | None = None,
    ) -> None:
        self._handler = handler
        self._size = handler.options.concurrency
        self._gate = gate
        self._metrics = metrics
        self._worker = worker
        self._on_change = on_change
        self.activity = Activity(worker.clock)
        observers = RunLog(), metrics, RunSpans(worker.tracing), SentryScopes(), worker.suspects, self.activity
        self._run_setup = RunSetup(
            handler=handler,
            loop=asyncio.get_running_loop(),
            task_name=f"zeebe job {handler.type}",
            options=handler.options,
            gate=gate,
            pace=Pace() if worker.loop_breaks is None else MeasuredPace(handler, worker.loop_breaks, on_change),
            decider=Decider(
                handler.options,
                worker.encoder,
                error_details=worker.settings.error_details,
                app_is_ending=worker.app_is_ending,
            ),
            observers=(*observers, *worker.observers),
            worker=worker,
            first_timer=SharedTimer(worker.clock, Run.on_timer),
            on_decided=self._on_decided,
            on_ended=self._on_ended,
        )
        self._serial_queues = SerialQueues(handler, worker, partial(self._start_or_queue, patience=math.inf), on_change)

        self._by_key: dict[str, Run] = {}  # Each run from its arrival to the end of its report.
        self._queue: deque[Run] = deque()  # Those that wait for a slot.
        self._running: set[Run] = set()  # Those that have a slot, abandoned ones included.
        self._abandoned: set[Run] = set()
        self._reporting: set[Run] = set()
        # Keys of the jobs that were completed after their lease had ended, since credit was last given. The engine
        # may have put them in the answer to the current poll just before.
        self._completed_late: set[str] = set()

        # Moving averages, in seconds.
        self._run_time: float | None = None
        self._round_trip = 0.0

        self._report_ended = asyncio.Event()
        self._gets_unfenced_jobs = False
        self.stopping = False

        self._shared = shared
        self._expects_jobs = True  # Nothing is known yet, or the latest credit brought jobs.
        if shared is not None:
            shared.add(self)

    @property
    def size(self) -> int:
        """How many runs there can be at once."""
        return self._size if self._shared is None else min(self._size, self._shared.size)

    @property
    def active(self) -> int:
        return len(self._running) - len(self._abandoned)

    @property
    def queued(self) -> int:
        return len(self._queue)

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def in_handler(self) -> int:
        """Runs whose handler has begun and not returned."""
        return sum(not run.awaits_turn for run in list(self._running))

    @property
    def abandoned(self) -> int:
        return len(self._abandoned)

    @property
    def reporting(self) -> int:
        return len(self._reporting)

    @property
    def waiting(self) -> int:
        return sum(run.is_waiting for run in list(self._by_key.values()))

    @property
    def is_empty(self) -> bool:
        """Every job has been reported. An abandoned handler may still be running."""
        return not self._by_key and not self._reporting

    @property
    def problem(self) -> str | None:
        return "its jobs come without a fencing token, and are handed back" if self._gets_unfenced_jobs else None

    @property
    def could_start_job(self) -> bool:
        """A job that came now would get a slot at once, and reports are not piling up."""
        return self._has_room() and not self._queue and len(self._running) + len(self._reporting) < 2 * self._size

    async def credit(self, *, backlog: bool) -> Credit:
        """How many jobs a source may fetch now. With a `backlog` in the engine, some are fetched ahead."""
        ahead = self._ahead() if backlog else 0
        credit = await self._own_credit(ahead)
        if self._shared is not None:
            credit = self._shared.grant(self, credit, ahead=ahead, expects_jobs=self._expects_jobs)
            self._expects_jobs &= not credit.jobs
        return credit

    async def _own_credit(self, ahead: int) -> Credit:
        reports = len(self._reporting)
        if self._worker.paused_reports:  # A suspended instance says nothing of the engine's load.
            reports -= sum(run.lease.is_suspended for run in self._reporting)
        # Reports go before new jobs: once more of them wait than there are slots, each takes a job's place.
        surplus_reports = max(0, reports - self._size - ahead)
        wanted = self._size + ahead - len(self._running) - len(self._queue) - surplus_reports
        wanted = min(wanted, _MOST_AT_ONCE - reports)
        if wanted <= 0 or self._run_setup.pace.queued:
            return Credit(0)
        credit = await self._gate.credit(wanted, self._serial_queues.taking_lock)
        if not self._gate.enabled:
            self.hand_back_waiting()
        self._completed_late.clear()
        return Credit(0) if self.stopping else credit

    async def deliver(self, jobs: list[Job], *, may_run: bool = True) -> None:
        """Take charge of jobs that a source has fetched. Those that may not run go back."""
        worker, self._expects_jobs = self._worker, True
        worker.tracing.refresh()
        worker.metrics.refresh()
        worker.suspects.refresh()
        if worker.app_is_ending():
            self.stop()
        self._metrics.count("activated", len(jobs))
        now = worker.clock.now()  # Leases count from here, however long the gate takes to answer.
        may_run = may_run and await self._gate.is_open() and not self.stopping
        for job in jobs:
            if self._is_known(job):
                continue
            job.namespace = worker.settings.idempotency_namespace
            self._by_key[job.key] = run = Run(job, self._run_setup, now)
            # A partition that is still on 8.9, during an upgrade, gives no token.
            self._gets_unfenced_jobs = worker.settings.fencing and job.lease_token is None
            if self._gets_unfenced_jobs:
                run.hand_back(_UNFENCED_RETURNS_AFTER)
            elif not may_run:
                run.hand_back()
            elif not (self._handler.options.serialize_by and self._serial_queues.add(run, self._run_time)):
                self._start_or_queue(run, patience=max(1, 2 * (self._run_time or 0)))

    def hand_back_waiting(self) -> None:
        """Return every job that has not started, with its retries intact."""
        for run in list(self._by_key.values()):
            if run.is_waiting:
                run.hand_back()

    def stop(self) -> None:
        """Start no more jobs."""
        self.stopping = True
        self.hand_back_waiting()
        if self._shared is not None:
            self._shared.grant(self, Credit(0), ahead=0, expects_jobs=False)

    def fill(self) -> None:
        """Start the queued runs that there is room for, and have the sources ask for credit again."""
        while self._queue and self._has_room():
            self._running.add(following := self._queue.popleft())
            following.start(self._worker.clock.now())
        self._on_change()

    def interrupt(self) -> None:
        """The drain's time is up, so cancel what still runs."""
        for run in self._by_key.values():
            if run.stage is Stage.RUNNING and not run.job.cancelled:
                run.job.cancellation.cancel(Cause.SHUTDOWN)
                self._metrics.left_over("cancelled")

    async def emptied(self) -> None:
        """After `stop`, wait until `is_empty`."""
        while not self.is_empty:
            self._report_ended.clear()
            await self._report_ended.wait()

    def close(self) -> list[asyncio.Task[None]]:
        """Leave what is still held to its lease. Gives the reports to cancel: a handler is never cut short here."""
        for _ in self._by_key:
            self._metrics.left_over("left_to_lease")
        return [task for run in self._by_key.values() if (task := run.close())]

    def _ahead(self) -> int:
        """How many jobs beyond the slots could start soon."""
        if self._run_time is None or self._handler.options.rate_limit is not None:
            return 0
        usable = min(self._size - len(self._abandoned), self.size)
        # One round trip's worth finishes while the poll is under way, and another until the next poll answers.
        finishing = usable * self._round_trip / max(self._run_time, 1e-6)
        return int(min(2 * finishing, usable))

    def _has_room(self) -> bool:
        return len(self._running) < self._size and (self._shared is None or self._shared.has_room)

    def _room_changed(self) -> None:
        if self._shared is None:
            self.fill()
        else:
            self._shared.slot_freed()

    def _is_known(self, delivery: Job) -> bool:
        """Whether this delivery is of a job that we still work on, or have just completed. It then starts no run."""
        earlier = self._by_key.get(delivery.key)
        if earlier is None:
            return delivery.key in self._completed_late
        if earlier.lease.given_up or earlier in self._abandoned:
            earlier.lease.lose()  # Whatever it has still to send would hit the new delivery.
            return False
        earlier.take_over(delivery)
        return True

    def _start_or_queue(self, run: Run, *, patience: float) -> None:
        self._gate.expect(run.job)
        if self._has_room():
            self._running.add(run)
            run.start(self._worker.clock.now())
        else:
            self._queue.append(run)
            run.wait(patience)

    def _on_decided(self, run: Run, outcome: Outcome | None) -> None:
        self._reporting.add(run)
        self._gate.record(run.job, outcome)
        if run.handler_is_running:
            self._abandoned.add(run)
            self._room_changed()
        elif run in self._running:
            self._free_slot(run, run.decided_at)
        else:
            if run in self._queue:
                self._queue.remove(run)
                self._run_time = None  # It was fetched ahead in vain, so stop that until another run has ended.
            self._serial_queues.remove(run)
            self._room_changed()

    def _on_ended(self, run: Run) -> None:
        if run.stage is Stage.REPORTED and run in self._reporting:
            self._forget_report(run)
        if run in self._abandoned and not run.handler_is_running:
            self._abandoned.remove(run)
            self._free_slot(run, self._worker.clock.now())

    def _free_slot(self, run: Run, now: float) -> None:
        self._running.remove(run)
        took = now - run.record.started_at
        self._run_time = took if self._run_time is None else self._run_time + (took - self._run_time) * _SMOOTHING
        self._serial_queues.remove(run)
        self._room_changed()

    def _forget_report(self, run: Run) -> None:
        key, record = run.job.key, run.record
        self._reporting.remove(run)
        if self._by_key.get(key) is run:
            del self._by_key[key]
        if type(record.outcome) is Complete and run.lease.deadline <= record.ended_at:
            self._completed_late.add(key)
        self._round_trip += (min(record.ended_at - run.decided_at, 1) - self._round_trip) * _SMOOTHING
        if (reports := len(self._reporting)) >= self._size or reports >= _MOST_AT_ONCE - 1:
            self._on_change()
        if self.stopping:
            self._report_ended.set()
