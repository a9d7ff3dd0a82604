"""Long polls for jobs."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from fastapi_zeebe._embedded.service.deliveries import Activator, Delivery, JobRequest

_DEFAULT_WAIT = 10_000


class Timer(Protocol):
    def cancel(self) -> None: ...


@dataclass(eq=False, slots=True)
class Poll:
    """A poll that found no job and is parked."""

    request: JobRequest
    limit: int
    answer: asyncio.Future[list[Delivery]]
    timer: Timer | None = None


class Polls:
    """The parked polls of each job type, oldest first."""

    def __init__(self, activator: Activator, call_later: Callable[[float, Callable[[], None]], Timer]) -> None:
        self.parked = 0
        self._activator = activator
        self._call_later = call_later
        self._by_type: dict[str, dict[Poll, None]] = {}

    async def poll(self, request: JobRequest, limit: int, wait: int | None) -> list[Delivery]:
        """Activate jobs. If there are none, wait that many milliseconds for some: 10 s if 0, and not if negative."""
        deliveries, wait = self._activator.activate(request, limit), wait or _DEFAULT_WAIT
        if deliveries or wait < 0:
            return deliveries
        # As at a real gateway, the poll stays parked if its caller goes away, and the jobs that it takes are stuck.
        poll = Poll(request, limit, asyncio.get_running_loop().create_future())
        poll.timer = self._call_later(wait / 1000, partial(self.answer, poll, []))
        self._by_type.setdefault(request.job_type, {})[poll] = None
        self.parked += 1
        return await poll.answer

    def of_type(self, job_type: str) -> list[Poll]:
        return list(self._by_type.get(job_type, ()))

    def serve(self, job_type: str) -> None:
        """Give the new jobs of a type to the polls that have waited longest."""
        for poll in self.of_type(job_type):
            if self._activator.has_job_for(poll.request) and (
                deliveries := self._activator.activate(poll.request, poll.limit)
            ):
                self.answer(poll, deliveries)

    def release(self) -> None:
        """Answer every parked poll with no jobs."""
        for poll in [poll for polls in self._by_type.values() for poll in polls]:
            self.answer(poll, [])

    def answer(self, poll: Poll, deliveries: list[Delivery]) -> None:
        polls = self._by_type[poll.request.job_type]
        del polls[poll]
        if not polls:
            del self._by_type[poll.request.job_type]
        self.parked -= 1
        if poll.timer is not None:
            poll.timer.cancel()
        if not poll.answer.done():
            poll.answer.set_result(deliveries)
