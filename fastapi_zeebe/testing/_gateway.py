"""The embedded engine's REST gateway on the harness's clock. It records what the workers send."""

import asyncio
import json
import re
from collections.abc import AsyncIterable, Callable
from functools import partial

from fastapi_zeebe._embedded.engine import Engine, Job
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._embedded.service.deliveries import Activator, Delivery, JobRequest
from fastapi_zeebe._embedded.service.errors import TimedOut
from fastapi_zeebe._embedded.service.polls import Polls
from fastapi_zeebe._model.job import running_job
from fastapi_zeebe.testing._clock import MovableClock

Answer = tuple[int, str, bytes]

_JOB_CALL = re.compile(r"/v2/jobs/([0-9]{1,19})(?:/(completion|failure|error))?")
_DEFAULT_WAIT = 15_000
_OTHER_WORKER = "another worker"


class _RecordingActivator(Activator):
    """Remembers the latest delivery of each job, so that it can be delivered again."""

    def __init__(self, engine: Engine, minor_version: int) -> None:
        super().__init__(engine, minor_version)
        self.latest: dict[str, Delivery] = {}

    def activate(self, request: JobRequest, limit: int, among: list[Job] | None = None) -> list[Delivery]:
        deliveries = super().activate(request, limit, among)
        self.latest.update((delivery.fields["jobKey"], delivery) for delivery in deliveries)
        return deliveries


class _Polls(Polls):
    """Polls that time out on the harness's clock, and can be given a job a second time."""

    def __init__(self, engine: Engine, minor_version: int, clock: MovableClock) -> None:
        self._engine = engine
        self._recorder = _RecordingActivator(engine, minor_version)
        super().__init__(self._recorder, clock.call_later)

    def replay(self, job: Job) -> bool:
        """Give a parked poll the job's latest delivery once more. Returns False if either is missing."""
        delivery, polls = self._recorder.latest.get(str(job.key)), self.of_type(job.type)
        if delivery is None or not polls:
            return False
        deadline = self._engine.now() + polls[0].request.timeout
        self.answer(polls[0], [delivery._replace(fields=delivery.fields | {"deadline": deadline})])
        return True


class HarnessGateway(Gateway):
    """A gateway whose polls and waits time out on the harness's clock.

    Attributes:
        requests: Goes up as each request begins, and as it ends.
        reports: By job key, the verb and body of the latest report, whether or not the engine took it.
        waiters: For each call that waits for a process or a listener, the key of the job that made it, if one did.
        runs_once: Whether the job with this key came from `run_job`, so that a failure ends it.
    """

    polls: _Polls

    def __init__(
        self, engine: Engine, clock: MovableClock, runs_once: Callable[[int], bool], search_lag: float = 0
    ) -> None:
        super().__init__(engine, search_lag=search_lag)
        self.polls = _Polls(engine, self.minor_version, clock)
        self.requests = 0
        self.reports: dict[int, tuple[str, bytes]] = {}
        self.waiters: dict[asyncio.Future[bool], str | None] = {}
        self._clock = clock
        self._runs_once = runs_once

    async def handle(
        self, method: str, target: str, content_type: str | None, body: bytes | AsyncIterable[bytes]
    ) -> Answer:
        self.requests += 1
        try:
            answer = self._intercept(target, body) if isinstance(body, bytes) else None
            return answer or await super().handle(method, target, content_type, body)
        finally:
            self.requests += 1

    async def wait_for(self, callbacks: list[Callable[[], None]], timeout: int | None) -> None:
        in_time: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def end(result: bool) -> None:
            if self.waiters.pop(in_time, False) is not False and not in_time.done():
                in_time.set_result(result)

        job = running_job.get()
        self.waiters[in_time] = job.key if job else None
        callbacks.append(partial(end, True))
        timer = self._clock.call_later((max(timeout or 0, 0) or _DEFAULT_WAIT) / 1000, partial(end, False))
        try:
            if not await in_time:
                raise TimedOut
        finally:
            timer.cancel()
            self.waiters.pop(in_time, None)

    def give_to_other_worker(self, job: Job, lease: int) -> None:
        self.engine.runtime.jobs.activate(job, _OTHER_WORKER, lease, with_lease=job.lease_token is not None)

    def _intercept(self, target: str, body: bytes) -> Answer | None:
        call = _JOB_CALL.fullmatch(target)
        job = self.engine.jobs.get(int(call[1])) if call else None
        if call is None or job is None:
            return None
        if verb := call[2]:
            self.reports[job.key] = verb, body
        if job.ended is not None:
            return None
        if not verb and job.worker == _OTHER_WORKER and running_job.get():
            # A real engine accepts this renewal. But there the worker's own clock would show that the lease is over.
            problem = {"title": "INVALID_STATE", "status": 409, "detail": "another worker has the job"}
            return 409, "application/problem+json", json.dumps(problem).encode()
        if verb in ("failure", "error") and self._runs_once(job.key):
            self.engine.cancel_instance(job.instance.key)
            return 204, "", b""
        return None
