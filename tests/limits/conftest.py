import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.needs import program
from tests.support.stage import Stage


@pytest.fixture
async def stage():
    stage = Stage()
    yield stage
    stage.gateway.close()


class RedisServer:
    """Keeps nothing on disk, so a restart empties it."""

    def __init__(self, folder):
        self._socket = folder / "redis.sock"
        self.url = f"unix://{self._socket}"
        self._process = None

    def start(self, *options):
        command = [program("redis-server"), "--port", "0", "--unixsocket", self._socket, "--save", "", *options]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=self._socket.parent)
        while self._process.poll() is None:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(str(self._socket)) == 0:
                    return
            time.sleep(0.005)
        raise RuntimeError("redis-server did not start")

    def stop(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture
def redis():
    folder = Path(tempfile.mkdtemp())  # A socket's path must be short.
    server = RedisServer(folder)
    server.start()
    yield server
    server.stop()
    shutil.rmtree(folder)
