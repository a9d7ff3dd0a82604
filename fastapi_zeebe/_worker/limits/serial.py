"""`serialize_by`: the jobs with one value wait in a queue, outside the slots, and run one at a time."""

import asyncio
import hashlib
import json
import random
from collections.abc import Callable
from functools import partial

from fastapi_zeebe._model.cancellation import Cause
from fastapi_zeebe._model.protocols import Handler
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.run import Run

# Beyond these a job goes back for a while, so that a busy value neither fills memory nor hides the jobs behind it.
_MAX_PER_QUEUE = 128
_MAX_IN_ALL_QUEUES = 1024
_MAX_RETURN_DELAY = 30


class _Queue:
    """The runs that share one value, oldest first.

    Attributes:
        booked_until: When the last job that was sent back for lack of room will return.
    """

    def __init__(self) -> None:
        self.runs: dict[Run, None] = {}
        self.moved = asyncio.Event()
        self.task: asyncio.Task[None] | None = None
        self.has_lock = False
        self.booked_until = 0.0

    def lock_lost(self) -> None:
        """Another replica may start a job with this value, so ours must stop."""
        for run in list(self.runs)[:1]:
            run.job.cancellation.cancel(Cause.LOCK_LOST)


class SerialQueues:
    """The queues of one job type. `start` is given each run when its turn has come and its value is locked."""

    def __init__(
        self, handler: Handler, worker: WorkerContext, start: Callable[[Run], None], on_change: Callable[[], None]
    ) -> None:
        self._handler = handler
        self._worker = worker
        self._start = start
        self._on_change = on_change
        self._queues: dict[str, _Queue] = {}
        self._lock_names: dict[Run, str] = {}
        self._taking_lock: set[str] = set()

    @property
    def taking_lock(self) -> int:
        """How many jobs only have to take a lock that is probably free. A slot is kept for each of them."""
        return len(self._taking_lock)

    def add(self, run: Run, usual_run_time: float | None) -> bool:
        """Take charge of a run. Gives `False` if it has no valid value: it must then start, and raise its incident."""
        job, options = run.job, self._handler.options
        value = self._handler.serial_value(job)
        if value is None:
            return False
        # The name may go to Redis, which must never hold business data.
        name = hashlib.sha256(json.dumps([job.type, job.tenant_id, value]).encode()).hexdigest()
        queue = self._queues.get(name)
        if queue is None:
            queue = self._queues[name] = _Queue()
            self._taking_lock.add(name)
            queue.task = self._worker.spawn(self._serve(name, queue), "zeebe serialize_by")
        elif len(queue.runs) >= _MAX_PER_QUEUE or len(self._lock_names) >= _MAX_IN_ALL_QUEUES + options.concurrency:
            run.hand_back(self._book_return(queue, usual_run_time))
            return True
        queue.runs[run] = None
        self._lock_names[run] = name
        run.wait(options.max_runtime + options.lease)
        return True

    def remove(self, run: Run) -> None:
        """The run has ended or gone back. Nothing happens if it was in no queue."""
        if (name := self._lock_names.pop(run, None)) is None:
            return
        queue = self._queues[name]
        del queue.runs[run]
        queue.moved.set()
        if not queue.runs and not queue.has_lock and queue.task is not None:
            del self._queues[name]
            self._stop_keeping_slot(name)
            queue.task.cancel()

    async def _serve(self, name: str, queue: _Queue) -> None:
        while queue.runs:
            # Locked anew for each job, so that other replicas get turns too.
            async with self._worker.coordinator.lock(name, partial(self._stop_keeping_slot, name), queue.lock_lost):
                queue.has_lock = True
                run = next(iter(queue.runs))
                self._start(run)
                self._stop_keeping_slot(name)
                while run in queue.runs:
                    queue.moved.clear()
                    await queue.moved.wait()
            queue.has_lock = False
        del self._queues[name]

    def _stop_keeping_slot(self, name: str) -> None:
        if name in self._taking_lock:
            self._taking_lock.remove(name)
            self._on_change()

    def _book_return(self, queue: _Queue, usual_run_time: float | None) -> float:
        """The seconds until the queue will have room, so that the job does not return only to be sent back again."""
        now, per_job = self._worker.clock.now(), max(usual_run_time or 0.01, 0.002)
        half_empty_at = now + per_job * len(queue.runs) / 2
        queue.booked_until = min(max(queue.booked_until, half_empty_at) + per_job, now + _MAX_RETURN_DELAY)
        return max((queue.booked_until - now) * random.uniform(0.8, 1), 0.1)
