"""`fastapi-zeebe dev` or `engine`, run as a developer runs it: in a project's folder, in processes of its own."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

COMMAND = str(Path(sys.executable).with_name("fastapi-zeebe"))


def eventually(condition, within=40):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + within
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.03)
    return value


class Running:
    """`page` is an HTTP client for the engine's port. All that the command prints is in `output()`."""

    def __init__(self, process, log):
        self.process, self._log = process, log
        self.address = self.printed(r"its page are at (\S+)")[1]
        self.page = httpx.Client(base_url=self.address, trust_env=False, timeout=30)

    def output(self):
        return self._log.read_text()

    def printed(self, pattern):
        return eventually(lambda: re.search(pattern, self.output()))

    def get(self, path, **query):
        return self.page.get(path, params=query).raise_for_status().json()

    def app_is_up(self, after=None):
        """Waits for a run of the app other than `after`, and gives its id."""
        return eventually(lambda: (run := self.get("state")["run_id"]) != after and run)

    def start(self, process_id, variables=None, **query):
        [model] = [found for found in self.get("models") if found["process_id"] == process_id and found["latest"]]
        started = self.page.post(f"models/{model['key']}/start", json=variables or {}, params=query)
        return started.raise_for_status().json()["instance_key"]

    def reaches(self, key, state):
        return eventually(lambda: (instance := self.get(f"instances/{key}"))["state"] == state and instance)


@contextmanager
def running_command(folder, *arguments, **variables):
    """Keywords are environment variables."""
    log = folder / "output.log"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ZEEBE_", "CAMUNDA_"))}
    with log.open("wb") as output:
        process = subprocess.Popen(
            [COMMAND, *arguments],
            cwd=folder,
            env=inherited | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        running = Running(process, log)
        with running.page:
            yield running
    finally:
        print(log.read_text())
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def developing(folder, app="main:app", **variables):
    return running_command(folder, "dev", app, "--port", "0", "--engine-port", "0", **variables)
