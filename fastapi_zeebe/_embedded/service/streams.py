"""Job streams. As in Zeebe, a job is pushed only at the moment at which it becomes available."""

from __future__ import annotations

import asyncio
import random
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi_zeebe._embedded.engine.records import Job, JobState
from fastapi_zeebe._embedded.service.deliveries import JOB_OVERHEAD, Activator, Delivery, JobRequest

# gRPC's Java server calls a client blocked once this many bytes wait to be sent to it.
_BUFFER_BYTES = 32 * 1024


class Stream:
    """One client's stream, with the jobs that were pushed to it and are not sent yet."""

    def __init__(self, request: JobRequest) -> None:
        self.request = request
        self._buffer: deque[Delivery] = deque()
        self._buffered_bytes = 0
        self._changed = asyncio.Event()
        self._ended = False

    @property
    def is_full(self) -> bool:
        return self._buffered_bytes >= _BUFFER_BYTES

    def accepts(self, job: Job) -> bool:
        tenant_ids = self.request.tenant_ids
        in_tenants = tenant_ids is None or job.instance.tenant_id in tenant_ids
        return in_tenants and (self.request.with_lease or job.lease_token is None)

    def push(self, delivery: Delivery) -> None:
        self._buffer.append(delivery)
        self._buffered_bytes += len(delivery.variables) + JOB_OVERHEAD
        self._changed.set()

    def end(self) -> None:
        self._ended = True
        self._changed.set()

    async def next(self) -> Delivery | None:
        """Wait for the next job. Returns None once the stream has ended."""
        while not self._buffer:
            if self._ended:
                return None
            self._changed.clear()
            await self._changed.wait()
        delivery = self._buffer.popleft()
        self._buffered_bytes -= len(delivery.variables) + JOB_OVERHEAD
        return delivery


class Streams:
    """The open streams of each job type. A job that no stream takes is left to polls."""

    def __init__(self, activator: Activator) -> None:
        self._activator = activator
        self._by_type: dict[str, list[Stream]] = {}
        self._offered: deque[Job] = deque()

    def of_type(self, job_type: str) -> list[Stream]:
        return self._by_type.get(job_type, [])

    @contextmanager
    def open(self, request: JobRequest) -> Iterator[Stream]:
        """Jobs that are still in the stream's buffer when it closes stay activated until they time out."""
        stream = Stream(request)
        self._by_type.setdefault(request.job_type, []).append(stream)
        try:
            yield stream
        finally:
            self._by_type[request.job_type].remove(stream)
            if not self._by_type[request.job_type]:
                del self._by_type[request.job_type]

    def end_all(self) -> None:
        for streams in self._by_type.values():
            for stream in streams:
                stream.end()

    def note_offer(self, job: Job) -> None:
        """The job has become available. One that timed out is not pushed again."""
        if job.type in self._by_type and job.last_event != "TIMED_OUT":
            self._offered.append(job)

    def push_offered(self) -> None:
        while self._offered:
            job = self._offered.popleft()
            if job.state is JobState.ACTIVATABLE and (stream := self._choose(job)):
                for delivery in self._activator.activate(stream.request, 1, among=[job]):
                    stream.push(delivery)

    def _choose(self, job: Job) -> Stream | None:
        """A matching stream, at random. If that one is full, only a stream with an equal request stands in for it."""
        matching = [stream for stream in self.of_type(job.type) if stream.accepts(job)]
        random.shuffle(matching)
        return next(
            (stream for stream in matching if stream.request == matching[0].request and not stream.is_full), None
        )
