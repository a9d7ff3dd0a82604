"""Finding the job that kills its process, for example by running out of memory, without blaming the others.

The jobs that were running when a process died are suspects, and run one at a time. One that was there at two deaths
also runs with no other job beside it. A suspect that was alone when the process died spends a retry.
"""

import asyncio
import math
from collections import Counter
from contextlib import suppress

from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe._model.events import RunRecord
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._worker.crash_records import CrashRecords, id_of

# A sibling under the same supervisor may die at any time, and its jobs may then come here.
_LOOK_EVERY = 1
# How long all types are held up, for the jobs that are running to end before a suspect runs alone.
_CLEARING_TIME = 10


class Suspects:
    """A `RunObserver` that keeps the crash record, and holds suspects back. One serves all types of a worker.

    With no `engine_address`, or no folder to write to, it does nothing.
    """

    def __init__(self, engine_address: str | None, clock: Clock) -> None:
        self._engine_address = engine_address
        self._clock = clock
        self._records: CrashRecords | None = None
        self._looked_at = -math.inf
        self._deaths: Counter[str] = Counter()  # By job id.
        self._culprits: set[tuple[str, int]] = set()
        self._running: set[Job] = set()
        self._on_trial: Job | None = None
        self._trial_is_alone = False
        self._changed = asyncio.Event()

    def refresh(self) -> None:
        """Called when jobs arrive. The record is made for the first of them, so a replica without jobs has none."""
        now = self._clock.now()
        if self._engine_address is None or now - self._looked_at < _LOOK_EVERY:
            return
        self._looked_at = now
        try:
            self._records = self._records or CrashRecords(self._engine_address)
            crashes = self._records.crashes()
        except OSError as error:
            log.info("jobs that kill the process cannot be tracked in the temporary folder: %s", error.strerror)
            self._engine_address = None
            return
        deaths = Counter(job_id for crash in crashes for job_id in crash.jobs)
        if new := deaths - self._deaths:
            log.warning("a process died while %d jobs were running: those now run one at a time", len(new))
        self._deaths, self._culprits = deaths, {crash.culprit for crash in crashes if crash.culprit}

    @property
    def problem(self) -> str | None:
        return "a job that may have killed a process runs alone, and the others wait" if self._trial_is_alone else None

    def must_wait(self, job: Job) -> bool:
        return self._trial_is_alone or (bool(self._deaths) and id_of(job) in self._deaths)

    def owes_retry(self, job: Job) -> bool:
        """It killed a process, and has not failed since. The failure that this causes settles it for every replica."""
        return (id_of(job), job.failures) in self._culprits

    async def wait_for_turn(self, job: Job) -> None:
        deaths = self._deaths[id_of(job)]
        while self._on_trial is not None and (deaths or self._trial_is_alone):
            await self._next_change()
        if deaths:
            self._on_trial, self._trial_is_alone = job, deaths > 1
        if deaths > 1:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLEARING_TIME):
                    while self._running:
                        await self._next_change()

    def started(self, run: RunRecord) -> None:
        if self._records is not None:
            self._running.add(run.job)
            self._records.add(run.job, is_suspect=run.job is self._on_trial)

    def ended(self, run: RunRecord) -> None:
        if self._records is not None:
            self._running.discard(run.job)
            self._records.remove(run.job)
        if self._on_trial is not None:
            if run.job is self._on_trial:
                self._on_trial, self._trial_is_alone = None, False
            self._changed.set()

    def mark_shutdown(self) -> None:
        """A death from here on may be a supervisor's impatience, and is no job's fault."""
        if self._records is not None:
            self._records.mark_shutdown()

    def close(self) -> None:
        records, self._records, self._engine_address = self._records, None, None
        if records is not None:
            records.close()

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
