"""pyzeebe against the served engine, over gRPC."""

import os
import shutil
import subprocess
from functools import partial

import pytest

from tests.support.needs import ROOT, need

pytestmark = pytest.mark.once

FOLDER = ROOT / ".cache" / "pyzeebe-tests"
# It cancels an instance while its own worker completes that instance, and fails whenever the worker wins.
RACING_TEST = "tests/integration/cancel_process_test.py"
# pyzeebe's tests start Zeebe in a container. In its place, this gives them the engine's address.
CONTAINER = """
import os

class DockerContainer:
    def __init__(self, *args, **kwargs): pass
    def __getattr__(self, name): return lambda *args, **kwargs: self
    def __enter__(self): return self
    def __exit__(self, *error): pass
    def get_container_host_ip(self): return "127.0.0.1"
    def get_exposed_port(self, port): return os.environ["ENGINE_GRPC_PORT"]

LogMessageWaitStrategy = DockerContainer
"""
BESIDE_US = """
import runpy, sys
import pyzeebe
from pyzeebe.proto import gateway_pb2 as theirs

ours = runpy.run_path(sys.argv[1])
fields = {"type": "a", "worker": "w", "timeout": 5, "fetchVariable": ["x"], "tenantIds": ["t"]}
assert ours["write_request"](fields) == theirs.StreamActivatedJobsRequest(**fields).SerializeToString()
job = theirs.ActivatedJob(
    key=1, processInstanceKey=2, bpmnProcessId="p", processDefinitionVersion=3, processDefinitionKey=4, elementId="e",
    elementInstanceKey=5, customHeaders='{"h": "ü"}', retries=6, deadline=7, variables='{"x": 8}', tenantId="t",
)
print(*ours["read_pushed_job"](job.SerializeToString()).values())
"""


@pytest.fixture
def python():
    need((FOLDER / "pins.txt").exists(), "pyzeebe is not installed: run tests/clients/install-pyzeebe")
    return FOLDER / "bin" / "python"


def test_pyzeebes_own_integration_tests_pass(python, grpc_address, tmp_path):
    shutil.copytree(FOLDER / "source" / "tests" / "integration", tmp_path / "tests" / "integration")
    (tmp_path / "tests" / "__init__.py").touch()
    (core := tmp_path / "testcontainers" / "core").mkdir(parents=True)
    for module in ("container", "wait_strategies"):
        (core / f"{module}.py").write_text(CONTAINER)
    environment = os.environ | {"ENGINE_GRPC_PORT": grpc_address.rpartition(":")[2]}
    command = [python, "-m", "pytest", "-q", "-o", "markers=e2e", "tests/integration"]
    run = partial(subprocess.run, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    done = run([*command, "--deselect", RACING_TEST])
    assert "11 passed, 1 deselected" in done.stdout, done.stdout + done.stderr
    assert any(run([*command[:-1], RACING_TEST]).returncode == 0 for _ in range(5))


def test_our_stream_messages_load_beside_pyzeebes_and_agree_with_them(python):
    command = [python, "-c", BESIDE_US, ROOT / "fastapi_zeebe/_client/grpc/messages.py"]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", timeout=60)
    assert done.stdout.startswith("1 2 p 3 4 e 5 {'h': 'ü'} 6 7 {'x': 8} t BPMN_ELEMENT None None"), done.stderr
