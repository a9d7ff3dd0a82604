"""The harness's view of each run: it holds runs before their handlers, and remembers how each ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from fastapi_zeebe._model.cancellation import as_exception
from fastapi_zeebe._model.events import RunRecord
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.outcomes import Outcome
from fastapi_zeebe._model.protocols import Handler


class Settling:
    """The base of holds and mocks, which take effect at once. Awaiting one also waits until all is idle again."""

    _settle: Callable[[], Awaitable[None]]

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._settle().__await__()
        return self


class Hold(Settling):
    """A hold on a job type, from `hold`. Each job that starts is parked until `release`, with its slot and lease."""

    def __init__(self, job_type: str, settle: Callable[[], Awaitable[None]]) -> None:
        self.type = job_type
        self._settle = settle
        self._parked: dict[asyncio.Future[None], Job] = {}

    @property
    def jobs(self) -> list[Job]:
        """The jobs that are parked now, the oldest first."""
        return [job for gate, job in list(self._parked.items()) if not gate.done()]

    async def _park(self, job: Job) -> None:
        gate = asyncio.get_running_loop().create_future()
        self._parked[gate] = job
        try:
            with job.cancellation.interruptible():
                await gate
        finally:
            del self._parked[gate]

    def _open(self, key: str | None) -> None:
        for gate, job in self._parked.items():
            if key in (None, job.key) and not gate.done():
                gate.set_result(None)


@dataclass(eq=False)
class WatchedRun:
    """One run, as the harness sees it.

    Attributes:
        began: When its handler began, on the real clock.
        coroutine: The handler's, to show where it is stuck.
        ended: The handler has returned or raised.
    """

    job: Job
    began: float = field(default_factory=time.monotonic)
    coroutine: Awaitable[Outcome] | None = None
    returned: Outcome | None = None
    error: BaseException | None = None
    ended: bool = False


class Runs:
    """A `RunObserver` that remembers the latest run of each job. `on_start` is given the key of each that starts.

    Attributes:
        latest: By job key, in the order that the runs began.
        working: The runs that are in their handlers, and not parked by a hold.
        errors: By job key, the latest exception.
    """

    def __init__(self, on_start: Callable[[int], object]) -> None:
        self.holds: dict[str, Hold] = {}
        self.latest: dict[int, WatchedRun] = {}
        self.working: set[WatchedRun] = set()
        self.errors: dict[int, BaseException] = {}
        self._on_start = on_start

    @property
    def parked(self) -> int:
        return sum(len(hold.jobs) for hold in self.holds.values())

    def started(self, run: RunRecord) -> None:
        key = int(run.job.key)
        self._on_start(key)
        self.latest.pop(key, None)
        self.latest[key] = WatchedRun(run.job)

    def ended(self, run: RunRecord) -> None:
        """The outcome is read from what the engine was sent."""

    def wrap(self, handler: Handler) -> Any:
        return _WatchedHandler(handler, partial(self._watch, handler))

    async def _watch(self, handler: Handler, job: Job) -> Outcome:
        run = self.latest[int(job.key)]
        try:
            if hold := self.holds.get(job.type):
                await hold._park(job)
                run.began = time.monotonic()
            self.working.add(run)
            run.coroutine = handler.run(job)
            run.returned = await run.coroutine
            return run.returned
        except BaseException as error:
            run.error = self.errors[int(job.key)] = as_exception(error)
            raise
        finally:
            run.ended = True
            self.working.discard(run)


class _WatchedHandler:
    """A `Handler` that is the same as another, except for `run`."""

    def __init__(self, handler: Handler, run: Callable[[Job], Awaitable[Outcome]]) -> None:
        self._handler = handler
        self.run = run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._handler, name)
