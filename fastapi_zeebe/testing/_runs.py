"""The outermost middleware of every job: it holds runs, and remembers how each ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass, field
from typing import Any, Self

from fastapi_zeebe._model.job import Job


class Settling:
    """It takes effect at once. In an async test, awaiting it also waits for what it has set going."""

    _settle: Callable[[], Awaitable[None]]

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._settle().__await__()
        return self


class Hold(Settling):
    """Parks each job of a type that starts, until `release(type)`. It has its slot and its lease meanwhile."""

    def __init__(self, job_type: str, settle: Callable[[], Awaitable[None]]) -> None:
        self.type = job_type
        self._settle = settle
        self._parked: dict[asyncio.Future[None], Job] = {}

    @property
    def jobs(self) -> list[Job]:
        """Those that are parked now, the oldest first."""
        return [job for gate, job in list(self._parked.items()) if not gate.done()]

    async def _park(self, job: Job) -> None:
        gate = asyncio.get_running_loop().create_future()
        self._parked[gate] = job
        try:
            await gate
        finally:
            del self._parked[gate]

    def _open(self, key: str | None) -> None:
        for gate, job in self._parked.items():
            if key in (None, job.key) and not gate.done():
                gate.set_result(None)


@dataclass(eq=False)
class RunRecord:
    job: Job
    task: asyncio.Task[Any] | None
    began: float = field(default_factory=time.monotonic)
    returned: Any = None
    error: BaseException | None = None
    ended: bool = False


class Runs:
    """`latest` is by job key, in the order that the runs began. `working` leaves out those that are parked."""

    def __init__(self) -> None:
        self.holds: dict[str, Hold] = {}
        self.latest: dict[int, RunRecord] = {}
        self.working: set[RunRecord] = set()
        self.errors: dict[int, BaseException] = {}

    @property
    def parked(self) -> int:
        return sum(len(hold.jobs) for hold in self.holds.values())

    async def __call__(self, job: Job, call_next: Callable[..., Awaitable[Any]]) -> Any:
        key = int(job.key)
        self.latest.pop(key, None)
        record = self.latest[key] = RunRecord(job, asyncio.current_task())
        try:
            if hold := self.holds.get(job.type):
                await hold._park(job)
                record.began = time.monotonic()
            self.working.add(record)
            record.returned = await call_next(job)
            return record.returned
        except Exception as error:
            record.error = self.errors[key] = error
            raise
        finally:
            record.ended = True
            self.working.discard(record)
