"""Kafka and RabbitMQ of the tests' own, on free loopback ports."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.needs import ROOT, need, program
from tests.support.postgres import free_port

# The one on Debian's PATH switches to the system's user and folders.
_RABBITMQ = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")


@contextmanager
def _serving(command, port, folder, environment=None):
    log = folder / f"{port}.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        give_up_at = time.monotonic() + 240
        while not _listens(port):
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < give_up_at, log.read_text()
            time.sleep(0.1)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def kafka(folder):
    """Gives its address."""
    jars = ROOT / ".cache" / "kafka"
    need((jars / "pom.xml").exists(), "Kafka is not installed: run tests/sql/install-kafka")
    port, controller = free_port(), free_port()
    properties = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "log.dirs": "data",
        "log.cleaner.enable": "false",
        "num.partitions": 3,
    }
    (folder / "kafka.properties").write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    java = [program("java"), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{jars}/*"]
    formatting = [*java, "kafka.tools.StorageTool", "format", "-t", "A" * 21 + "g", "-c", "kafka.properties"]
    subprocess.run(formatting, cwd=folder, check=True)
    with _serving([*java, "kafka.Kafka", "kafka.properties"], port, folder):
        yield f"127.0.0.1:{port}"


@contextmanager
def rabbitmq(folder):
    """Gives its URL."""
    script = _RABBITMQ if _RABBITMQ.exists() else program("rabbitmq-server")
    port, names = free_port(), free_port()
    environment = os.environ | {
        "HOME": str(folder),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(names),
        "RABBITMQ_NODENAME": "test@localhost",
        "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
        "RABBITMQ_NODE_PORT": str(port),
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_CONF_ENV_FILE": str(folder / "absent-env.conf"),
        "RABBITMQ_CONFIG_FILE": str(folder / "absent"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder / "logs"),
    }
    # Left to itself, Erlang starts its name server as a daemon, which outlives the test.
    with _serving([program("epmd")], names, folder, environment), _serving([script], port, folder, environment):
        yield f"amqp://guest:guest@127.0.0.1:{port}/"
