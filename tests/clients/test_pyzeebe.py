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
