"""A job that kills its process, under real servers that are restarted as a supervisor would."""

import asyncio
import stat
from collections import Counter

import pytest

from tests.support.running import until
from tests.support.servers import Server

pytestmark = [pytest.mark.anyio, pytest.mark.once]


class Pod:
    """Its temporary folder outlasts its processes."""

    def __init__(self, door, folder):
        self.door, self.folder, self.server, self.deaths = door, folder, None, 0

    def start(self):
        settings = {"ZEEBE_REST_ADDRESS": self.door.address, "ZEEBE_POLL_WAIT": 0.3, "ZEEBE_DRAIN_TIMEOUT": 60}
        self.server = Server(
            "tests.lifecycle.app:app", self.folder / "log", NOTES=self.folder, TMPDIR=self.folder, **settings
        )

    async def restart(self):
        self.server.kill()
        self.deaths += 1
        await until(lambda: not self.door.gateway.parked_polls)
        self.door.engine.advance(70_000)  # Past the leases.
        self.start()

    async def run_until(self, condition, meanwhile=lambda: None):
        async with asyncio.timeout(100):
            while not condition():
                if self.server.process.poll() is not None:
                    await self.restart()
                if any(job.state == "BACKING_OFF" for job in self.door.engine.jobs.values()):
                    self.door.engine.advance(1000)
                meanwhile()
                await asyncio.sleep(0.02)

    def runs(self):
        path = self.folder / "runs"
        return Counter(map(int, path.read_text().split() if path.exists() else ()))


@pytest.fixture
def pod(door, tmp_path):
    pod = Pod(door, tmp_path)
    yield pod
    pod.server.kill()


async def test_only_the_job_that_kills_the_process_spends_retries_even_under_steady_load(door, pod):
    engine = door.engine
    healthy = [engine.create_job("may-kill", {"kills": False, "seconds": 0.2}) for _ in range(5)]
    poison = engine.create_job("may-kill", {"kills": True}, retries=2)

    def keep_busy():
        if sum(job.state == "ACTIVATABLE" for job in healthy) < 2:
            healthy.append(engine.create_job("may-kill", {"kills": False}))

    pod.start()
    await pod.run_until(lambda: poison.state == "FAILED", keep_busy)
    await pod.run_until(lambda: all(job.state == "COMPLETED" for job in healthy))
    assert {job.retries for job in healthy} == {3}
    assert pod.deaths == pod.runs()[poison.key] <= 4
    [incident] = engine.incidents.values()
    assert "the process died" in incident.message
    [folder] = pod.folder.glob("fastapi-zeebe-*")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())} == {0o700, 0o600}


async def test_neither_a_first_death_nor_one_during_a_shutdown_costs_a_retry(door, pod):
    job = door.engine.create_job("may-kill", {"kills": False, "seconds": 100})
    pod.start()
    await until(lambda: pod.runs()[job.key] == 1, 60)
    await pod.restart()
    await until(lambda: pod.runs()[job.key] == 2, 60)
    pod.server.signal()
    await pod.server.answers("/health/ready", 503)
    await pod.restart()
    await until(lambda: pod.runs()[job.key] == 3, 60)
    assert job.retries == 3


async def test_a_clean_end_leaves_no_record_and_a_folder_that_is_not_private_is_not_used(door, pod):
    pod.start()
    job = door.engine.create_job("may-kill", {"kills": False})
    await pod.run_until(lambda: job.state == "COMPLETED")
    [folder] = pod.folder.glob("fastapi-zeebe-*")
    assert len(list(folder.iterdir())) == 1
    pod.server.signal()
    await pod.server.exited()
    assert not list(folder.iterdir())

    folder.chmod(0o777)
    pod.start()
    later_job = door.engine.create_job("may-kill", {"kills": False})
    await pod.run_until(lambda: later_job.state == "COMPLETED")
    assert not list(folder.iterdir())
