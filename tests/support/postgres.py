"""A PostgreSQL server of the tests' own, in a temporary folder, on a free loopback port."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.needs import need

# PostgreSQL refuses to run as root.
_USER = "nobody" if os.geteuid() == 0 else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _programs():
    """Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    need(found, "PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql")
    return Path(found).resolve().parent


class Postgres:
    def __init__(self, folder, durable):
        self.port = free_port()
        self._folder, self._durable = folder, durable
        self._numbers = itertools.count()
        self._process = None

    def start(self):
        options = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        options |= {"fsync": "on" if self._durable else "off", "max_connections": 200}
        command = [_programs() / "postgres", "-D", "data", *(f"--{name}={value}" for name, value in options.items())]
        log = self._folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(command, cwd=self._folder, user=_USER, stdout=output, stderr=output)
        give_up_at = time.monotonic() + 60
        while True:
            try:
                return self._connect().close()
            except psycopg.OperationalError:
                assert self._process.poll() is None, log.read_text()
                assert time.monotonic() < give_up_at, log.read_text()
                time.sleep(0.05)

    def stop(self):
        """Cuts its clients off."""
        if self._process is not None:
            self._process.send_signal(signal.SIGINT)
            self._process.wait(60)

    def create_database(self):
        """The URL of a new, empty database. psycopg serves sync and async engines alike."""
        name = f"test_{next(self._numbers)}"
        with self._connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql+psycopg://postgres@127.0.0.1:{self.port}/{name}"

    def _connect(self):
        return psycopg.connect(host="127.0.0.1", port=self.port, user="postgres", autocommit=True)


@contextmanager
def running_postgres(*, durable=False):
    """`durable` has commits wait for the disk, as they do in production."""
    initdb = _programs() / "initdb"
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        if _USER:
            shutil.chown(name, _USER)
        command = [initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(command, cwd=name, user=_USER, check=True, stdout=subprocess.DEVNULL)
        server = Postgres(Path(name), durable)
        try:
            server.start()
            yield server
        finally:
            server.stop()
