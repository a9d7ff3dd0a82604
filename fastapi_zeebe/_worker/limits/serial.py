"""`serialize_by`: the jobs with one value stand in a line, outside the slots, and run one at a time."""

import asyncio
import hashlib
import json
import math
import random
from functools import partial
from typing import TYPE_CHECKING

from fastapi_zeebe._worker.run import Run

if TYPE_CHECKING:
    from fastapi_zeebe._worker.slots import Runner

# Beyond these a job goes back for a while, so that a hot value neither fills memory nor hides the jobs behind it.
_LONGEST_LINE = 128
_MOST_WAITING = 1024
_LONGEST_ABSENCE = 30


class _Line:
    def __init__(self) -> None:
        self.runs: dict[Run, None] = {}
        self.moved = asyncio.Event()
        self.task: asyncio.Task[None] | None = None
        self.has_lock = False
        self.booked_until = 0.0


class Lines:
    def __init__(self, runner: "Runner") -> None:
        self._runner = runner
        self._lines: dict[str, _Line] = {}
        self._names: dict[Run, str] = {}

    def join(self, run: Run) -> bool:
        """Take charge of a run, unless it has no valid value: then it is to start, and raise its incident."""
        runner, job = self._runner, run.job
        value = runner.handler.serial_value(job)
        if value is None:
            return False
        # The name may go to Redis, which is never to hold business data.
        name = hashlib.sha256(json.dumps([job.type, job.tenant_id, value]).encode()).hexdigest()
        line = self._lines.get(name)
        if line is None:
            line = self._lines[name] = _Line()
            runner.limits.reserve(name)
            line.task = runner.context.spawn(self._serve(name, line), "zeebe serialize_by")
        elif len(line.runs) >= _LONGEST_LINE or len(self._names) >= _MOST_WAITING + runner.options.concurrency:
            run.hand_back(self._absence(line))
            return True
        line.runs[run] = None
        self._names[run] = name
        run.wait(runner.options.max_runtime + runner.options.lease)
        return True

    def leave(self, run: Run) -> None:
        if (name := self._names.pop(run, None)) is None:
            return
        line = self._lines[name]
        del line.runs[run]
        line.moved.set()
        if not line.runs and not line.has_lock and line.task is not None:
            del self._lines[name]
            self._runner.limits.unreserve(name)
            line.task.cancel()

    async def _serve(self, name: str, line: _Line) -> None:
        context, unreserve = self._runner.context, partial(self._runner.limits.unreserve, name)
        while line.runs:
            # Locked anew for each job, so that other replicas get turns too.
            async with context.coordinator.lock(name, unreserve):
                line.has_lock = True
                run = next(iter(line.runs))
                self._runner.enqueue(run, context.clock.now(), math.inf)
                unreserve()
                while run in line.runs:
                    line.moved.clear()
                    await line.moved.wait()
            line.has_lock = False
        del self._lines[name]

    def _absence(self, line: _Line) -> float:
        """Book the job for when the line will have room, so that it does not come back only to be sent away."""
        now, each = self._runner.context.clock.now(), max(self._runner.run_time or 0.01, 0.002)
        line.booked_until = min(max(line.booked_until, now + each * len(line.runs) / 2) + each, now + _LONGEST_ABSENCE)
        return max((line.booked_until - now) * random.uniform(0.8, 1), 0.1)
