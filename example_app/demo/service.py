"""The service in a uvicorn process of its own."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

TIMEOUT = 60


class DemoFailed(Exception):
    """A step of the demo did not happen."""


@dataclass
class Service:
    process: subprocess.Popen[bytes]
    http: httpx.Client

    def wait_until(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + TIMEOUT
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if condition():
                    return
            time.sleep(0.02)
        raise DemoFailed(f"it never saw that {what}")


@contextmanager
def serving(variables: Mapping[str, str]) -> Iterator[Service]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # The caller's own telemetry settings would send the spans elsewhere, or sample them away.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    command = [sys.executable, "-m", "uvicorn", "example_app.main:app", "--host=127.0.0.1", f"--port={port}"]
    with (
        subprocess.Popen(
            [*command, "--workers=1", "--log-level=warning"],
            env={**inherited, **variables},
            cwd=Path(__file__).parents[2],
        ) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=TIMEOUT) as http,
    ):
        try:
            yield Service(process, http)
        finally:
            process.kill()
