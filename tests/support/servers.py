"""An app under a real server, in processes of its own."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import httpx

from tests.support.needs import ROOT

COMMANDS = {
    "uvicorn": "uvicorn {app} --host 127.0.0.1 --port {port}",
    "uvicorn-asyncio": "uvicorn {app} --host 127.0.0.1 --port {port} --loop asyncio --http h11",
    "uvicorn-workers": "uvicorn {app} --host 127.0.0.1 --port {port} --workers 2",
    "uvicorn-reload": "uvicorn {app} --host 127.0.0.1 --port {port} --reload --reload-dir tests/lifecycle",
    "gunicorn": "gunicorn {app} --bind 127.0.0.1:{port} --preload --workers 2 -k uvicorn_worker.UvicornWorker",
}


class Server:
    """It leads a process group of its own, which `kill` ends. All that it prints goes to the file `log`."""

    def __init__(self, app, log, kind="uvicorn", **environment):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.address, self.log = f"http://127.0.0.1:{port}", log
        command = [sys.executable, "-m", *COMMANDS[kind].format(app=app, port=port).split()]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ZEEBE_", "CAMUNDA_"))}
        # gunicorn keeps a control socket in the user's home or runtime directory.
        inherited |= {"HOME": str(log.parent), "XDG_RUNTIME_DIR": str(log.parent)}
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=inherited | {name: str(value) for name, value in environment.items()},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    async def get(self, path):
        """On a new connection, as a probe does. None if there is no answer."""
        async with httpx.AsyncClient(verify=False, trust_env=False, timeout=30) as http:
            with suppress(httpx.TransportError):
                return await http.get(self.address + path)

    async def answers(self, path, status, within=90):
        async with asyncio.timeout(within):
            while (response := await self.get(path)) is None or response.status_code != status:
                assert self.process.poll() is None, self.log.read_text()
                await asyncio.sleep(0.05)
        return response

    def signal(self, number=signal.SIGTERM):
        self.process.send_signal(number)

    def signal_all(self, number):
        os.killpg(self.process.pid, number)

    async def exited(self, within=60):
        return await asyncio.to_thread(self.process.wait, within)

    def kill(self):
        if self.process.poll() is None:
            self.signal_all(signal.SIGKILL)
            self.process.wait()
