"""Jobs that were running when a process died. A copy of a live record is what a killed process would leave."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from fastapi_zeebe import Zeebe
from fastapi_zeebe._client.http.in_process import EmbeddedTransport
from fastapi_zeebe._model.runtime import Runtime, current_runtime
from fastapi_zeebe._worker.crash_records import CrashRecords
from tests.support.network import Network, in_virtual_time
from tests.support.running import app_with, running, until
from tests.support.working import completed, record_runs

ADDRESS = "http://127.0.0.1:1"  # Only a name: no test here opens a socket.


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


async def at_address(request):
    return await replace(request, target=request.target.removeprefix(ADDRESS)).apply()


@asynccontextmanager
async def replica(network, zeebe):
    current_runtime.set(Runtime(transport=EmbeddedTransport(network), settings={"rest_address": ADDRESS}))
    async with running(app_with(zeebe)):
        yield


@in_virtual_time
async def test_health_says_why_jobs_wait_while_a_suspect_runs_alone(tmp_path):
    network, first, second, gate = Network(at_address), Zeebe(drain_timeout=1), Zeebe(), asyncio.Event()
    first_runs, second_runs = record_runs(first, gate=gate), record_runs(second, gate=gate)
    record_runs(second, "other")
    suspect = network.engine.create_job("work")
    async with replica(network, first):
        await until(lambda: first_runs)
        [record] = tmp_path.glob("*/*.running")
        for death in "12":
            os.utime(shutil.copy(record, f"{record}{death}.dead"), (time.time(), time.time()))  # In virtual time.
    async with replica(network, second):
        await until(lambda: second_runs)
        other = network.engine.create_job("other")
        await asyncio.sleep(100)
        assert other.state == "ACTIVATED"
        assert "runs alone" in second.health().reason
        gate.set()
        await completed(suspect, other)
        assert second.health().reason is None
    assert (suspect.retries, other.deliveries) == (3, 1)


@pytest.mark.once
def test_a_forked_child_that_outlives_the_process_does_not_hide_its_death(tmp_path):
    program = f"""
import os
from fastapi_zeebe._worker.crash_records import CrashRecords
records = CrashRecords({ADDRESS!r})
if os.fork() == 0:
    print("forked", flush=True)
    os.read(0, 1)
os._exit(1)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as dead:
        assert dead.stdout.readline()
        dead.wait()
        records = CrashRecords(ADDRESS)
        assert len(records.crashes()) == 1
        records.close()
