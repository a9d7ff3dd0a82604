"""The embedded engine's REST face, on the harness's clock, remembering what passed between it and the workers."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi_zeebe._embedded.engine import Engine, Job
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._embedded.rest.bodies import Activation
from fastapi_zeebe._embedded.rest.gateway import Answer
from fastapi_zeebe._embedded.rest.polls import NO_JOBS, Polls
from fastapi_zeebe._embedded.rest.problems import HttpProblem
from fastapi_zeebe._model.job import running_job
from fastapi_zeebe.testing._clock import MovableClock

_JOB_CALL = re.compile(r"/v2/jobs/([0-9]{1,19})(?:/(completion|failure|error))?")
_DEFAULT_WAIT = 15_000
_RIVAL = "another worker"


class _Polls(Polls):
    def __init__(self, engine: Engine, minor_version: int, clock: MovableClock) -> None:
        super().__init__(engine, minor_version)
        self._clock = clock
        self._batches: defaultdict[str, list[bytes]] = defaultdict(list)

    def activate(
        self, request: Activation, tenant_ids: list[str] | None, *, may_wait: bool
    ) -> bytes | asyncio.Future[bytes]:
        answer = super().activate(request, tenant_ids, may_wait=may_wait)
        if not isinstance(answer, bytes):
            poll: Any = next(reversed(self._by_type[request.type]))
            poll.timeout.cancel()
            wait = (request.request_timeout or _DEFAULT_WAIT) / 1000
            poll.timeout = self._clock.call_later(wait, partial(self._answer, poll, NO_JOBS))
        return answer

    def replay(self, job: Job) -> bool:
        """Give an open poll the job's latest delivery once more, if there are both."""
        deliveries = (each for batch in reversed(self._batches[job.type]) for each in json.loads(batch)["jobs"])
        delivery = next((each for each in deliveries if each["jobKey"] == str(job.key)), None)
        poll = next(iter(self._by_type.get(job.type, ())), None)
        if delivery is None or poll is None:
            return False
        delivery["deadline"] = self._engine.now() + poll.request.timeout
        self._answer(poll, json.dumps({"jobs": [delivery]}).encode())
        return True

    def _take(self, request: Activation, tenant_ids: list[str] | None) -> bytes | None:
        if batch := super()._take(request, tenant_ids):
            self._batches[request.type].append(batch)
        return batch


class HarnessGateway(Gateway):
    """Polls and waits run out on the harness's clock.

    Attributes:
        requests: Goes up as each request begins, and as it ends.
        reports: By job key, the verb and body of the latest report, whether or not the engine took it.
        waiters: For each call that waits for a process or a listener, the key of the job that made it, if one did.
        runs_once: Says of a job's key whether its failure is its end.
    """

    polls: _Polls

    def __init__(self, engine: Engine, clock: MovableClock, runs_once: Callable[[int], bool]) -> None:
        super().__init__(engine)
        self.polls = _Polls(engine, self.minor_version, clock)
        self.requests = 0
        self.reports: dict[int, tuple[str, bytes]] = {}
        self.waiters: dict[asyncio.Future[bool], str | None] = {}
        self._clock = clock
        self._runs_once = runs_once

    async def handle(self, method: str, target: str, content_type: str | None, body: bytes) -> Answer:
        self.requests += 1
        try:
            return self._step_in(target, body) or await super().handle(method, target, content_type, body)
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
                raise HttpProblem(504, "Expected to handle request, but request timed out", "DEADLINE_EXCEEDED")
        finally:
            timer.cancel()
            self.waiters.pop(in_time, None)

    def give_to_rival(self, job: Job, lease: int) -> None:
        self.engine.runtime.jobs.activate(job, _RIVAL, lease, with_lease=job.lease_token is not None)

    def _step_in(self, target: str, body: bytes) -> Answer | None:
        call = _JOB_CALL.fullmatch(target)
        job = self.engine.jobs.get(int(call[1])) if call else None
        if call is None or job is None:
            return None
        if verb := call[2]:
            self.reports[job.key] = verb, body
        if job.ended is not None:
            return None
        if not verb and job.worker == _RIVAL and running_job.get():
            # In earnest the worker's own clock would have told it, since it had been away for longer than the lease.
            problem = {"title": "INVALID_STATE", "status": 409, "detail": "another worker has the job"}
            return 409, "application/problem+json", json.dumps(problem).encode()
        if verb in ("failure", "error") and self._runs_once(job.key):
            self.engine.cancel_instance(job.instance.key)
            return 204, "", b""
        return None
