"""Handlers' processes under real servers and real signals."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.handlers.process_jobs import is_running, started_pids
from tests.support.needs import ROOT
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


SCRIPT = """
import asyncio, multiprocessing, os, sys
from fastapi import FastAPI
from pydantic import BaseModel
from fastapi_zeebe import Zeebe
from tests.support import bpmn

class Answer(BaseModel):
    pid: int

zeebe, app = Zeebe(rest_address="embedded"), FastAPI()
app.include_router(zeebe.router)

@zeebe.job("work", executor="process")
def work() -> Answer:
    return Answer(pid=os.getpid())

async def run_one_job(lifespan):
    await lifespan.__aenter__()
    await zeebe.client.deploy({"p.bpmn": bpmn.process("p", bpmn.service_task("work"))})
    print((await zeebe.client.start_process_and_wait("p", timeout=50)).variables["pid"], flush=True)

def serve_and_never_close():
    asyncio.new_event_loop().run_until_complete(run_one_job(app.router.lifespan_context(app)))

if __name__ == "__main__":
    if sys.argv[1] == "daemon":  # As Hypercorn's workers are.
        worker = multiprocessing.get_context("spawn").Process(target=serve_and_never_close, daemon=True)
        worker.start()
        worker.join()
    else:
        serve_and_never_close()
"""


@pytest.mark.parametrize("host", ["main", "daemon"])
def test_a_handler_in_a_script_whose_lifespan_never_ends(tmp_path, host):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    pid = subprocess.check_output([sys.executable, script, host], env=environment, timeout=60)
    assert not is_running(int(pid))
