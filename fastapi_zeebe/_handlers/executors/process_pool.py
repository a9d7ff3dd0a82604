"""The processes that all the job types of one app share."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi_zeebe._handlers.executors.cores import usable_cores
from fastapi_zeebe._handlers.executors.handler_process import HandlerProcess
from fastapi_zeebe._handlers.executors.threads import Threads
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.outcomes import Incident, Retry


class ProcessPool:
    """A pool of at most `size` processes. Each is started when it is first needed, and then kept."""

    def __init__(self, size: int | None, threads: Threads) -> None:
        self.size = size or usable_cores()
        self._threads = threads
        self._free_places = asyncio.Semaphore(self.size)
        self._idle: list[HandlerProcess] = []
        self._reserved: dict[Job, HandlerProcess] = {}

    @asynccontextmanager
    async def reserve(self, function: Callable[..., Any], job: Job) -> AsyncIterator[None]:
        """Wait in line until a process is free and has imported the function, and keep it for this job."""
        has_place = False
        try:
            with job.cancellation.interruptible():
                has_place = await self._free_places.acquire()
                with suppress(Incident, Retry):  # The run meets the same error, and reports it.
                    await self.process_for(function, job)
            yield
        finally:
            if job in self._reserved:
                self._idle.append(self._reserved.pop(job))
            if has_place:
                self._free_places.release()

    async def process_for(self, function: Callable[..., Any], job: Job) -> HandlerProcess:
        """The process that is reserved for the job. One that has died is replaced."""
        if job not in self._reserved:
            self._reserved[job] = self._idle.pop() if self._idle else HandlerProcess(self._threads)
        if not self._reserved[job].is_alive:
            await self._reserved[job].stop()
            self._reserved[job] = HandlerProcess(self._threads)
        await self._reserved[job].load(function)
        return self._reserved[job]

    async def aclose(self) -> None:
        """Let the idle processes exit, and kill the others."""
        busy = [process.stop() for process in self._reserved.values()]
        await asyncio.gather(*busy, *(process.stop(gently=True) for process in self._idle))
