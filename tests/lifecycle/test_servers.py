"""Signals to real server processes, with the probes asked over TCP."""

import asyncio
import signal

import pytest

from tests.support.running import until
from tests.support.servers import Server

pytestmark = pytest.mark.anyio

# Once it has shut down, uvicorn raises the signal again.
CLEAN = (0, -signal.SIGTERM)


@pytest.fixture
def start(door, tmp_path):
    servers = []

    def start(kind="uvicorn", **settings):
        settings = {"rest_address": door.address, "poll_wait": 0.3, "drain_timeout": 60} | settings
        environment = {f"ZEEBE_{name.upper()}": value for name, value in settings.items()}
        servers.append(Server("tests.lifecycle.app:app", tmp_path / "log", kind, NOTES=tmp_path, **environment))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


async def started(notes, count):
    await until(lambda: len(list(notes.glob("started-*"))) == count, 90)


async def exits_cleanly(server, notes, processes=1):
    assert await server.exited() in CLEAN
    log = server.log.read_text()
    assert len(list(notes.glob("closed-*"))) == processes, log
    assert "Traceback" not in log
    assert "never" not in log  # Of a coroutine that was never awaited, or an exception that was never retrieved.


@pytest.mark.parametrize(("kind", "processes"), [("uvicorn", 1), ("uvicorn-workers", 2), ("gunicorn", 2)])
async def test_sigterm_with_jobs_running(door, start, tmp_path, kind, processes):
    jobs = [door.engine.create_job("finishes") for _ in range(2 * processes + 3)]
    server = start(kind)
    await started(tmp_path, 2 * processes)
    await server.answers("/health/ready", 200)
    server.signal()
    await server.answers("/health/ready", 503)
    await until(lambda: not door.gateway.parked_polls, 30)
    assert (await server.get("/health/ready")).json() == {"status": "draining"}
    assert (await server.get("/health/live")).status_code == 200
    assert (await server.get("/ping")).json() == "pong"
    (tmp_path / "finish").touch()
    await exits_cleanly(server, tmp_path, processes)
    assert sorted(job.state for job in jobs) == ["ACTIVATABLE"] * 3 + ["COMPLETED"] * 2 * processes
    assert {job.retries for job in jobs} == {3}
    assert not door.gateway.parked_polls
    if kind == "uvicorn":
        assert "/ping" in server.log.read_text()
        assert "/health/live" not in server.log.read_text()


@pytest.mark.parametrize("kind", ["uvicorn-workers", "gunicorn"])
async def test_sigterm_to_the_whole_group_is_one_signal(door, start, tmp_path, kind):
    jobs = [door.engine.create_job("finishes") for _ in range(4)]
    server = start(kind)
    await started(tmp_path, 4)
    server.signal_all(signal.SIGTERM)
    await asyncio.sleep(1.5)  # By now the supervisor has told its children too.
    assert (await server.get("/health/ready")).status_code == 503
    (tmp_path / "finish").touch()
    await exits_cleanly(server, tmp_path, 2)
    assert {job.state for job in jobs} == {"COMPLETED"}


@pytest.mark.parametrize(("kind", "number"), [("uvicorn", signal.SIGTERM), ("uvicorn-asyncio", signal.SIGINT)])
async def test_hung_thread_does_not_keep_the_process_alive(door, start, tmp_path, kind, number):
    hung, endless = door.engine.create_job("hangs"), door.engine.create_job("endless")
    server = start(kind, drain_timeout=0.2)
    await started(tmp_path, 2)
    server.signal(number)
    await exits_cleanly(server, tmp_path)
    assert (hung.state, hung.retries, endless.state, endless.retries) == ("ACTIVATED", 3, "ACTIVATABLE", 3)


async def test_second_signal_does_not_wait_for_the_drain(door, start, tmp_path):
    job = door.engine.create_job("endless")
    server = start(drain_timeout=600, shutdown_delay=600)
    await started(tmp_path, 1)
    server.signal()
    await server.answers("/health/ready", 503)
    server.signal()
    await exits_cleanly(server, tmp_path)
    assert job.retries == 3


async def test_sigterm_while_the_engine_is_down(door, start, tmp_path):
    jobs = [door.engine.create_job("finishes"), door.engine.create_job("endless")]
    server = start(drain_timeout=0.5)
    await started(tmp_path, 2)
    await door.shut()
    (tmp_path / "finish").touch()
    server.signal()
    await server.answers("/health/ready", 503)
    assert (await server.get("/ping")).json() == "pong"
    await exits_cleanly(server, tmp_path)
    assert {(job.state, job.retries) for job in jobs} == {("ACTIVATED", 3)}
    assert "left to its leases" in server.log.read_text()


async def test_sigterm_before_the_engine_was_ever_reached(door, start, tmp_path):
    await door.shut()
    server = start(startup_timeout=0.1)
    await server.answers("/health/ready", 503)
    server.signal()
    await exits_cleanly(server, tmp_path)


async def test_bad_setting_stops_the_server_by_name(start):
    server = start(lease="soon")
    assert await server.exited(90) > 0
    assert "ZEEBE_LEASE" in server.log.read_text()
