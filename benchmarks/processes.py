"""Child processes: starting them, talking to them, reading what they have used, and ending them."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import venv
from functools import cache
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
_START_TIMEOUT = 60


class Unavailable(Exception):
    """A measurement needs a program or a package that this machine lacks."""


class Failed(Exception):
    """A measurement went wrong, so it has no figure."""


class Child:
    """A child process, without our engine, telemetry and proxy settings.

    If it `talks`, `say` and `hear` exchange lines with it. Otherwise its output is dropped.
    """

    def __init__(self, *command, talks=True, **environment):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith(("ZEEBE_", "CAMUNDA_", "OTEL_", "PYTHONDONTWRITE"))
            and not name.upper().endswith("_PROXY")
        }
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [str(argument) for argument in command],
            cwd=ROOT,
            env=inherited | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if talks else subprocess.DEVNULL,
            stderr=self._errors,
            text=True,
        )
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._process, self._errors:
            self._process.kill()

    def say(self, line):
        print(line, file=self._process.stdin, flush=True)

    def hear(self):
        if not (line := self._process.stdout.readline()):
            raise self.failure("it ended")
        return line

    def await_port(self, port):
        deadline = time.monotonic() + _START_TIMEOUT
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.002)
        raise self.failure("it never listened")

    def cpu(self):
        """Seconds, of all its threads, in user and kernel mode."""
        if sys.platform == "linux":  # What clock_getcpuclockid(3) gives. psutil would round to 10 ms.
            return time.clock_gettime(~self.pid << 3 | 2)
        return sum(psutil.Process(self.pid).cpu_times()[:2])

    def memory(self):
        return psutil.Process(self.pid).memory_info().rss

    def failure(self, what):
        self._errors.seek(0)
        return Failed(f"{' '.join(self._process.args[1:4])}: {what}\n{self._errors.read()[-2000:]}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def redis_server(port):
    if not (program := shutil.which("redis-server")):
        raise Unavailable("redis-server is not installed")
    return Child(program, "--bind", "127.0.0.1", "--port", port, "--save", "", talks=False)


@cache
def pyzeebe_python():
    """Sets up pyzeebe's environment, once for each change of its pins."""
    pins, folder = ROOT / "benchmarks/workers/pyzeebe.txt", ROOT / ".cache/pyzeebe"
    python, installed = folder / "bin/python", folder / pins.name
    if not installed.exists() or installed.read_text() != pins.read_text():
        print(f"installing pyzeebe in {folder.relative_to(ROOT)}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True, symlinks=True)
        if subprocess.call([python, "-m", "pip", "install", "--quiet", "--no-deps", "--requirement", pins]):
            raise Unavailable("pyzeebe could not be installed")
        shutil.copy(pins, installed)
    return python
