"""Handlers' processes under real servers and real signals."""

import os
import signal

import psutil
import pytest

from tests.handlers.process_jobs import is_running, started_pids
from tests.support.running import until
from tests.support.servers import Server

pytestmark = [pytest.mark.anyio, pytest.mark.once]


@pytest.fixture
def start(door, tmp_path):
    servers = []

    def start(kind, job_type):
        servers.append(
            Server("tests.lifecycle.process_app:app", tmp_path / "log", kind, ZEEBE_REST_ADDRESS=door.address)
        )
        return servers[-1], door.engine.create_job(job_type, {"folder": str(tmp_path)})

    yield start
    for server in servers:
        server.kill()


@pytest.mark.parametrize("kind", ["uvicorn", "uvicorn-reload", "gunicorn"])
async def test_a_signal_to_every_process_lets_the_job_finish(start, tmp_path, kind):
    server, job = start(kind, "wait")
    [pid] = await until(lambda: started_pids(tmp_path), 90)
    number = signal.SIGTERM if kind == "gunicorn" else signal.SIGINT  # gunicorn takes Ctrl-C to mean "at once".
    server.signal_all(number)
    os.kill(pid, number)
    await server.answers("/health/ready", 503)
    (tmp_path / "finish").touch()
    await server.exited()
    assert (job.state, job.retries, is_running(pid)) == ("COMPLETED", 3, False)
    assert "Traceback" not in server.log.read_text()


async def test_ctrl_c_while_a_process_starts_costs_no_retry(start):
    server, job = start("uvicorn", "wait")
    app = psutil.Process(server.process.pid)
    await until(lambda: any("spawn_main" in " ".join(child.cmdline()) for child in app.children()), 90)
    children = app.children()
    server.signal_all(signal.SIGINT)
    await server.exited()
    assert (job.state, job.retries) == ("ACTIVATABLE", 3)
    assert "Traceback" not in server.log.read_text()
    await until(lambda: not any(is_running(child.pid) for child in children))


async def test_a_process_that_holds_the_gil_dies_with_an_app_that_is_killed(start, tmp_path):
    server, _ = start("uvicorn", "hold-the-gil")
    [pid] = await until(lambda: started_pids(tmp_path), 90)
    try:
        server.signal(signal.SIGKILL)
        await server.exited()
        await until(lambda: not is_running(pid))
    finally:
        if is_running(pid):
            os.kill(pid, signal.SIGKILL)
