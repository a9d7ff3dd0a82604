"""Replicas under uvicorn, each behind a door of its own, and the harm that is done to them."""

import asyncio
import json
import signal
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from unittest import mock

import psutil

from fastapi_zeebe._embedded.service.streams import Stream
from tests.support.gateway import REFUSALS, Door, answer_late, lose_answer, never_answer
from tests.support.servers import Server
from tests.support.streams import serving_grpc

LEASE = 6
FAULT_RATE = 0.02
LINK_BYTES_A_SECOND = 1_000_000
# Longer than the worker waits before it calls a poll overdue, as a real gateway's 15 s are with the default settings.
SILENT_PARTITION = 4.5
_FAULTS = [*REFUSALS.values(), lose_answer, lose_answer, answer_late(0.5), answer_late(2), never_answer]
_SETTINGS = {"ZEEBE_LEASE": LEASE, "ZEEBE_POLL_WAIT": 1, "ZEEBE_REQUEST_TIMEOUT": 3}


@dataclass
class Record:
    """Times are monotonic, which is one clock for all processes. A worker is one process's name."""

    deliveries: dict = field(default_factory=lambda: defaultdict(list))  # By job: its time and worker.
    harmed: dict = field(default_factory=lambda: defaultdict(list))  # By job: when a fault met a call about it.
    outages: dict = field(default_factory=lambda: defaultdict(list))  # By worker: start and end.
    killed: set = field(default_factory=set)
    unclean_exits: list = field(default_factory=list)
    events: Counter = field(default_factory=Counter)
    usage: list = field(default_factory=list)  # Of the steady replica: jobs done by all, and its bytes.
    descriptors: tuple = ()  # Of the steady replica, before the first job and after the last.


class StormyDoor(Door):
    def __init__(self, gateway, chance, record):
        super().__init__(gateway)
        self.stormy = True
        self.partition_is_silent = False
        self._link = asyncio.Lock()
        self._chance, self._record = chance, record

    async def respond(self, request):
        if request.kind == "activation":
            request.apply = self._noting_deliveries(request.apply, request.body["worker"])
            if self.partition_is_silent:
                await asyncio.sleep(SILENT_PARTITION)
        elif len(request.content) > 100_000:
            async with self._link:
                await asyncio.sleep(len(request.content) / LINK_BYTES_A_SECOND)
            self._record.events["results over a slow link"] += 1
        if not self.stormy or self._chance.random() > FAULT_RATE:
            return await request.apply()
        self._record.events["faulty answers"] += 1
        self._record.harmed[request.key].append(time.monotonic())
        reply = await self._chance.choice(_FAULTS)(request)
        if reply and request.kind == "activation" and reply[2].endswith(b"]}"):
            for job in json.loads(reply[2])["jobs"]:
                self._record.harmed[int(job["jobKey"])].append(time.monotonic())
        return reply

    def _noting_deliveries(self, apply, worker):
        async def noting():
            reply = await apply()
            for job in json.loads(reply[2])["jobs"]:
                self._record.deliveries[int(job["jobKey"])].append((time.monotonic(), worker))
            return reply

        return noting


@asynccontextmanager
async def streaming_to(replicas, gateway, record):
    """Serve gRPC, give each replica a relay of its own, and record each push as a delivery."""
    push = Stream.push

    def noting(stream, delivery):
        record.events["pushed jobs"] += 1
        record.deliveries[int(delivery.fields["jobKey"])].append((time.monotonic(), stream.request.worker))
        push(stream, delivery)

    async with AsyncExitStack() as stack:
        stack.enter_context(mock.patch.object(Stream, "push", noting))
        for replica in replicas:
            replica.relay = await stack.enter_async_context(serving_grpc(gateway))
        yield


class Replica:
    def __init__(self, number, door, folder, record, transport):
        self.door, self.name, self.server = door, None, None
        self.relay = None  # Its way to the engine's gRPC port, if it streams.
        self._number, self._folder, self._record, self._transport = number, folder, record, transport
        self._starts = 0
        (folder / f"replica-{number}").mkdir()

    async def start(self):
        self._starts += 1
        self.name = f"replica-{self._number}.{self._starts}"
        self.server = Server(
            "tests.soak.app:app",
            self._folder / f"{self.name}.log",
            RUNS=self._folder / "runs",
            TMPDIR=self._folder / f"replica-{self._number}",
            ZEEBE_REST_ADDRESS=self.door.address,
            ZEEBE_WORKER_NAME=self.name,
            ZEEBE_TRANSPORT=self._transport,
            **_SETTINGS,
            **({"ZEEBE_STREAMING": "true", "ZEEBE_GRPC_ADDRESS": self.relay.address} if self.relay else {}),
        )
        await self.server.answers("/health/ready", 200)

    async def stop(self):
        self.server.signal()
        if (code := await self.server.exited()) not in (0, -signal.SIGTERM):
            self._record.unclean_exits.append((self.name, code))

    async def sigterm(self):
        await self.stop()
        await self.start()

    async def sigkill(self):
        self._record.killed.add(self.name)
        self.server.kill()
        await self.start()

    async def blip(self, seconds=1):
        began = time.monotonic()
        await self.door.shut()
        await asyncio.sleep(seconds)
        await self.door.open()
        self._record.outages[self.name].append((began, time.monotonic()))

    async def outage(self):
        await self.blip(LEASE + 2)

    async def silence(self):
        self.door.partition_is_silent = True
        await asyncio.sleep(2 * SILENT_PARTITION)
        self.door.partition_is_silent = False

    async def stream_cut(self):
        self.relay.down = True
        self.relay.cut()
        await asyncio.sleep(1)
        self.relay.down = False

    async def stream_stall(self):
        """Some of the jobs in its buffers outlive their leases, and the others do not."""
        self.relay.stall()
        await asyncio.sleep(LEASE + 1)
        self.relay.resume()

    def memory(self):
        return psutil.Process(self.server.process.pid).memory_info().rss

    def descriptors(self):
        return psutil.Process(self.server.process.pid).num_fds()
