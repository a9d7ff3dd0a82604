"""Replicas, an engine and a bad network between them, in virtual time. It only records; `rules.py` judges."""

import asyncio
import json
import math
import random
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated
from unittest import mock

from fastapi import Depends, Request

from fastapi_zeebe import Backoff, BpmnError, Defer, Incident, Job, Retry, Snooze, Zeebe, current_job
from fastapi_zeebe._embedded.engine import Engine, Rejection
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._model.errors import EngineUnavailable, OutcomeUnknown
from fastapi_zeebe._model.protocols import Response
from tests.support import gateway as wire
from tests.support.running import app_with, running
from tests.support.simulated_grpc import CHANNELS, Link
from tests.support.virtual_time import run_in_virtual_time

LEASE, MAX_RUNTIME, DRAIN_TIMEOUT = 12, 40, 8
TYPES = {"quick": 4, "slow": 3}  # And their slots.
FOR_EVER = 3 * (MAX_RUNTIME + LEASE)
ENDINGS = {
    "returns": 10,
    "refused": 1,
    "bpmn_error": 1,
    "retry": 2,
    "crash": 2,
    "snooze": 2,
    "incident": 1,
    "defer": 1,
    "commit_fails": 1,
    "commit_hangs": 0.5,
    "overruns": 1,
    "swallows_cancellation": 1,
    "hangs": 0.5,
}
FATES = {"answered": 30, "slow": 4, "not_sent": 3, "no_leader": 2, "lost_request": 1, "lost_answer": 2, "500": 1}


@dataclass(eq=False)
class Call:
    """One request, as its sender saw it. `status` is None without an answer; `unsent` says it surely had no effect."""

    replica: "Replica" = field(repr=False)
    kind: str
    key: int | None
    body: dict
    sent: float
    job: Job | None = field(default_factory=current_job)  # The delivery on whose behalf it was sent.
    ended: float = math.inf
    status: int | None = None
    unsent: bool = False
    deadlines: dict[int, float] = field(default_factory=dict)  # The engine's, for each job that it leased hereby.


@dataclass
class Run:
    """From the opening of the handler's dependency to its closing."""

    replica: "Replica" = field(repr=False)
    number: int
    job: Job
    key: int
    type: str
    ending: str
    opened: float
    returned: float = math.inf
    closed: float = math.inf
    cancelled_at: float = math.inf
    committed: bool = False
    interrupted_closing: bool = False


class Replica:
    """One lifespan of an app, and also its transport."""

    def __init__(self, world):
        self.world = world
        self.stopped = self.exited = math.inf
        self.away_until = 0
        self.calls, self.runs, self.left_leased = [], [], []
        self.name = f"replica-{len(world.replicas)}"
        self.stop = asyncio.Event()
        self.link = Link(world.gateway)
        self.link.on_read = self._note_push
        self.zeebe = Zeebe(
            rest_address="http://simulated",
            worker_name=self.name,
            lease=LEASE,
            max_runtime=MAX_RUNTIME,
            drain_timeout=DRAIN_TIMEOUT,
            backoff=Backoff(1),
            fencing=world.fencing,
            streaming=world.streaming,
            grpc_address="simulated:26500",
        )
        for job_type, slots in TYPES.items():
            self.zeebe.job(job_type, concurrency=slots)(work)
        self.task = asyncio.create_task(self._live())

    async def _live(self):
        app = app_with(self.zeebe)
        app.state.replica = self
        self.world.starting[self.name] = self
        async with running(app):
            await self.stop.wait()
            self.stopped = time.monotonic()
        self.exited = time.monotonic()
        jobs = self.world.engine.jobs.values()
        self.left_leased = [job.key for job in jobs if job.state == "ACTIVATED" and job.worker == self.name]

    def _note_push(self, job):
        deadlines = {int(job["jobKey"]): _on_our_clock(job["deadline"])}
        self.calls.append(Call(self, "push", None, {}, time.monotonic(), None, time.monotonic(), 200, False, deadlines))

    async def send(self, method, url, headers, body, timeout):
        request = wire.Request(
            self.world.gateway, method, url.removeprefix("http://simulated"), "application/json", body
        )
        call = Call(self, request.kind, request.key, request.body if body else {}, time.monotonic())
        self.calls.append(call)
        try:
            async with asyncio.timeout(timeout):
                call.status, answer = await self._travel(call, request)
            return Response(call.status, answer)
        except TimeoutError:
            raise OutcomeUnknown("no answer") from None
        finally:
            call.ended = time.monotonic()

    async def _travel(self, call, request):
        world, chance = self.world, self.world.random
        fate = world.pick(FATES) if world.stormy else "answered"
        fate = "not_sent" if world.stormy and call.sent < self.away_until else fate
        await asyncio.sleep(chance.uniform(0.001, 0.02))
        if fate == "not_sent":
            call.unsent = True
            raise EngineUnavailable("refused")
        if fate == "no_leader":
            call.unsent = True
            return 503, b'{"title": "UNAVAILABLE"}'
        if fate == "500":
            return 500, b"{}"
        if fate == "lost_request":
            await asyncio.Event().wait()
        if call.body.get("variables", {}).get("refused"):
            return 413, b""
        status, _, answer = await request.apply()
        deadlines = {}
        if call.kind == "activation":
            deadlines = {int(job["jobKey"]): job["deadline"] for job in json.loads(answer)["jobs"]}
        elif call.kind == "renewal" and status == 204:
            deadlines = {call.key: world.engine.now() + call.body["changeset"]["timeout"]}
        await asyncio.sleep(chance.uniform(0, LEASE * 1.2) if fate == "slow" else chance.uniform(0.001, 0.02))
        if fate == "lost_answer":
            raise OutcomeUnknown("reset")
        call.deadlines = {key: _on_our_clock(deadline) for key, deadline in deadlines.items()}
        return status, answer

    async def aclose(self):
        pass


def _on_our_clock(deadline):
    return deadline / 1000 - time.time() + time.monotonic()


async def transaction(job: Job, request: Request):
    replica = request.app.state.replica
    world = replica.world
    ending = "returns" if world.settling else world.pick(ENDINGS)
    run = Run(replica, len(world.runs), job, int(job.key), job.type, ending, time.monotonic())
    replica.runs.append(run)
    world.runs.append(run)
    succeeded = False
    try:
        yield run
        succeeded = True
    finally:
        try:
            hangs = succeeded and ending == "commit_hangs"
            await asyncio.sleep(FOR_EVER if hangs else world.random.choice([0, 0, 0, 0.01, 2]) * (job.type == "slow"))
            run.committed = succeeded and ending != "commit_fails"
        except asyncio.CancelledError:
            run.interrupted_closing = True
            raise
        finally:
            run.closed = time.monotonic()
    if ending == "commit_fails":
        raise RuntimeError("the commit failed")


async def work(run: Annotated[Run, Depends(transaction)]):
    chance = run.replica.world.random
    usual = chance.uniform(0, 0.02) if run.type == "quick" else chance.uniform(2, MAX_RUNTIME - 0.1)
    try:
        await asyncio.sleep(FOR_EVER if run.ending in ("overruns", "swallows_cancellation", "hangs") else usual)
    except asyncio.CancelledError:
        run.cancelled_at = time.monotonic()
        if run.ending == "hangs":
            await asyncio.sleep(FOR_EVER)
        elif run.ending != "swallows_cancellation":
            raise
    finally:
        run.returned = time.monotonic()
    errors = {
        "bpmn_error": BpmnError("NO", variables={"run": run.number}),
        "retry": Retry("again"),
        "crash": RuntimeError(),
        "snooze": Snooze(chance.choice([0, 3])),
        "incident": Incident("look"),
    }
    if run.ending in errors:
        raise errors[run.ending]
    if run.ending == "defer":
        return Defer(chance.choice([1, 30]))
    return {"run": run.number, "refused": run.ending == "refused"}


class World:
    """In a third of the seeds the network is sound, and no lease may then be lost."""

    def __init__(self, seed, streaming):
        self.streaming = streaming
        self.random = random.Random(seed)
        self.calm = seed % 3 == 0
        self.fencing = self.random.random() < 0.25
        self.stormy, self.settling = not self.calm, False
        self.replicas, self.runs, self.starting = [], [], {}
        self.unfinished, self.busy_at_rest = [], []

    def pick(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    async def play(self):
        self.engine = Engine()
        self.gateway = Gateway(self.engine)
        for _ in range(self.random.choice([1, 2])):
            self.replicas.append(Replica(self))
        events = {self._add_jobs: 6, self._restart: 1.5, self._cancel_job: 1}
        events |= {} if self.calm else {self._expire_job: 1.5, self._cut_off: 1}
        events |= {self._cut_streams: 1, self._stall_streams: 1} if self.streaming and not self.calm else {}
        for _ in range(25):
            self.pick(events)()
            await asyncio.sleep(self.random.choice([0, 0.005, 0.02, 1, 5, 15]))
        await self._settle()
        for replica in self.replicas:
            replica.stop.set()
        await asyncio.gather(*(replica.task for replica in self.replicas))
        await asyncio.sleep(2 * FOR_EVER)
        self.gateway.close()

    async def _settle(self):
        self.stormy, self.settling = False, True
        for _ in range(100):
            await asyncio.sleep(10)
            self.unfinished = self._jobs_in("ACTIVATABLE", "ACTIVATED", "BACKING_OFF")
            if not self.unfinished and all(run.closed < math.inf for run in self.runs):
                break
        await asyncio.sleep(60)
        self.busy_at_rest = [each.zeebe._live.worker.busy() for each in self._serving()]

    def _serving(self):
        return [each for each in self.replicas if not each.stop.is_set()]

    def _jobs_in(self, *states):
        return [job for job in self.engine.jobs.values() if job.state in states]

    def _add_jobs(self):
        job_type = self.random.choice(list(TYPES))
        for _ in range(self.random.randint(1, 12 if job_type == "quick" else 4)):
            self.engine.create_job(job_type, retries=5)

    def _restart(self):
        self.random.choice(self._serving()).stop.set()
        self.replicas.append(Replica(self))

    def _cut_off(self):
        self.random.choice(self._serving()).away_until = time.monotonic() + self.random.uniform(1, 2.5 * LEASE)

    def _cut_streams(self):
        self.random.choice(self._serving()).link.cut()

    def _stall_streams(self):
        self.random.choice(self._serving()).link.stalled_until = time.monotonic() + self.random.uniform(1, 2.5 * LEASE)

    def _cancel_job(self):
        if held := self._jobs_in("ACTIVATED"):
            self.engine.cancel_instance(self.random.choice(held).instance.key)

    def _expire_job(self):
        if held := self._jobs_in("ACTIVATED"):
            with suppress(Rejection):
                self.engine.expire_job(self.random.choice(held).key)


def simulate(seed, streaming=False):
    world = World(seed, streaming)
    jitter = random.Random(seed)
    with (
        mock.patch("fastapi_zeebe._client.connection.open_transport", lambda each: world.starting[each.worker_name]),
        mock.patch(CHANNELS, lambda settings: world.starting[settings.worker_name].link),
        mock.patch.multiple(random, uniform=jitter.uniform, shuffle=jitter.shuffle),
    ):
        run_in_virtual_time(world.play())
    return world
