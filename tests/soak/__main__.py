"""Three replicas work a stream of jobs under random faults, a slow link, a silent partition, SIGTERM and SIGKILL.

The seed fixes the jobs and the order of the harm; how they interleave is up to the machine. The first replica is
never restarted, so that its memory and descriptors can be followed from start to end.
"""

import argparse
import asyncio
import itertools
import random
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from tests.soak.storm import LEASE, Record, Replica, StormyDoor, streaming_to
from tests.soak.verdict import DESCRIPTOR_GROWTH, RETRIES, judge, read_runs

JOBS_A_SECOND = 150
JOB_TYPES = {"awaits": 0.84, "blocks": 0.15, "stalls": 0.007, "uploads": 0.003}
PATIENCE = 90  # Without any job being completed.


class Soak:
    def __init__(self, seed, folder, streaming):
        self.seed, self.folder, self.streaming = seed, folder, streaming
        self.gateway, self.record, self.jobs = Gateway(Engine()), Record(), []
        self.replicas = []
        self._open = []

    async def run(self, count):
        (self.folder / "runs").touch()
        transports = itertools.islice(itertools.cycle(["auto", "httpx", "fast"]), self.seed % 3, None)
        for number in range(3):
            door = StormyDoor(self.gateway, random.Random(f"{self.seed} door {number}"), self.record)
            self.replicas.append(Replica(number, door, self.folder, self.record, next(transports)))
            await door.open()
        async with streaming_to(self.replicas, self.gateway, self.record) if self.streaming else nullcontext():
            await self._work(count)
        return judge(self.jobs, read_runs(self.folder / "runs"), self.record)

    async def _work(self, count):
        try:
            await asyncio.gather(*(replica.start() for replica in self.replicas))
            await asyncio.sleep(1)  # Its polls and streams open.
            descriptors = self.replicas[0].descriptors()
            async with asyncio.TaskGroup() as tasks:
                feeding = tasks.create_task(self._feed(count))
                for number in range(3):
                    tasks.create_task(self._harm(number, feeding))
            await self._settle()
            self.record.descriptors = descriptors, await self._descriptors_at_rest(descriptors + DESCRIPTOR_GROWTH)
            await asyncio.gather(*(replica.stop() for replica in self.replicas))
        finally:
            for replica in self.replicas:
                if replica.server is not None:
                    replica.server.kill()
                await replica.door.aclose()
            self.gateway.close()

    async def _feed(self, count):
        chance = random.Random(f"{self.seed} jobs")
        while len(self.jobs) < count:
            for _ in range(min(JOBS_A_SECOND // 5, count - len(self.jobs))):
                [job_type] = chance.choices(list(JOB_TYPES), list(JOB_TYPES.values()))
                seconds = LEASE * 1.3 if chance.random() < 0.003 else chance.expovariate(1 / 0.1)
                seconds = chance.uniform(0.1, 0.6) if job_type == "stalls" else seconds
                variables = {"seconds": seconds, "fails": chance.random() < 0.02}
                self.jobs.append(job := self.gateway.engine.create_job(job_type, variables, retries=RETRIES))
                self._open.append(job)
            await asyncio.sleep(0.2)
            self.record.usage.append((len(self.jobs) - self._count_open(), self.replicas[0].memory()))

    async def _harm(self, number, feeding):
        chance, replica = random.Random(f"{self.seed} harm {number}"), self.replicas[number]
        kinds = ["blip", "outage", "silence"] + (["sigterm", "sigterm", "sigkill"] if number else ["blip"])
        planned = [["outage"], ["sigterm", "silence"], ["sigkill"]][number]  # So that even a short soak meets each.
        if self.streaming:
            kinds += ["stream_cut", "stream_stall"] * 2
            planned += [["stream_cut"], [], ["stream_stall"]][number]
        while planned or not feeding.done():
            kind = planned.pop() if planned else chance.choice(kinds)
            await asyncio.wait([feeding], timeout=chance.uniform(1, 6))
            self.record.events[kind] += 1
            await getattr(replica, kind)()

    async def _settle(self):
        for replica in self.replicas:
            replica.door.stormy = False
        left, moved = self._count_open(), time.monotonic()
        while left and time.monotonic() - moved < PATIENCE:
            await asyncio.sleep(0.2)
            if left != (left := self._count_open()):
                moved = time.monotonic()

    async def _descriptors_at_rest(self, too_many):
        """Idle connections are kept for a few seconds, so their number follows the latest burst."""
        deadline = time.monotonic() + 20
        while (count := self.replicas[0].descriptors()) >= too_many and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        return count

    def _count_open(self):
        self._open = [job for job in self._open if job.state not in ("COMPLETED", "FAILED")]
        return len(self._open)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--streaming", action="store_true", help="stream the jobs, and also cut and stall the streams")
    parser.add_argument("--keep", type=Path, help="an empty folder in which to keep the replicas' logs")
    given = parser.parse_args()
    if given.jobs < 1:
        parser.error("--jobs must be 1 or more")
    print(f"seed {given.seed}: {given.jobs} jobs for about {given.jobs // JOBS_A_SECOND + 20} s", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        lines = asyncio.run(Soak(given.seed, given.keep or Path(folder), given.streaming).run(given.jobs))
    for name, figure, passes in lines:
        print(f"{name:<42} {figure}{'' if passes else '   <- FAILS'}")
    return int(not all(passes for _, _, passes in lines))


if __name__ == "__main__":
    sys.exit(main())
