import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = str(Path(sys.executable).with_name("fastapi-zeebe"))


@pytest.fixture
def command():
    return COMMAND


@pytest.fixture
def cli(tmp_path):
    """Runs the installed command in an empty folder. Keywords are environment variables."""

    def run(*arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        environment |= {name: str(value) for name, value in variables.items()}
        return subprocess.run([COMMAND, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run
