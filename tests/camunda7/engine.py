"""Starts the Camunda 7 that `install` built, on loopback and a free port."""

import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

BUILT = Path(__file__).parents[2] / ".cache" / "camunda7"
USER, PASSWORD = "demo", "demo-password"

_PROPERTIES = {
    "server.address": "127.0.0.1",
    "server.port": 0,
    "spring.datasource.url": "jdbc:h2:mem:engine;DB_CLOSE_DELAY=-1;LOCK_TIMEOUT=10000",
    "spring.main.banner-mode": "off",
    "logging.level.root": "OFF",
    "camunda.bpm.admin-user.id": USER,
    "camunda.bpm.admin-user.password": PASSWORD,
}
# A second waiting poll with one worker id then cancels the first, as on the strictest servers.
STRICT = {"server.servlet.context-parameters.fetch-and-lock-unique-worker-request": "true"}


def is_built():
    return (BUILT / "installed").exists()


@contextmanager
def started(properties=STRICT, java_options=("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")):
    """Gives the address of the REST API and the id of the process."""
    with tempfile.TemporaryDirectory() as folder:
        port, log = Path(folder, "port"), Path(folder, "log")
        command = ["java", "-Xmx2g", *java_options, "-cp", f"{BUILT}/classes:{BUILT}/jars/*", "engine.Engine", port]
        command += [f"--{name}={value}" for name, value in (_PROPERTIES | properties).items()]
        with (
            log.open("w") as output,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, cwd=folder) as process,
        ):
            try:
                give_up_at = time.monotonic() + 110
                while not (port.exists() and port.read_text().endswith("\n")):
                    if process.poll() is not None or time.monotonic() > give_up_at:
                        raise RuntimeError(f"Camunda 7 did not start:\n{log.read_text()[-4000:]}")
                    time.sleep(0.1)
                yield f"http://127.0.0.1:{port.read_text().strip()}/engine-rest", process.pid
            finally:
                process.kill()
