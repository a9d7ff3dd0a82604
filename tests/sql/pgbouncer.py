"""A pgbouncer of the tests' own, in transaction mode, in front of their PostgreSQL."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.needs import need
from tests.support.postgres import free_port

_CONFIGURATION = """
[databases]
* = host=127.0.0.1 port={upstream_port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
"""


@contextmanager
def running_pgbouncer(upstream_port):
    """Gives its port."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    need(program, "pgbouncer is not installed")
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="pgbouncer-") as folder:
        Path(folder).chmod(0o755)
        (Path(folder) / "pgbouncer.ini").write_text(_CONFIGURATION.format(upstream_port=upstream_port, port=port))
        process = subprocess.Popen([program, "--quiet", "pgbouncer.ini"], cwd=folder, user=user)
        try:
            while not _is_listening(port):
                assert process.poll() is None
                time.sleep(0.02)
            yield port
        finally:
            process.kill()
            process.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
