import re
import signal
import socket
import subprocess
from http.client import HTTPConnection

import httpx
import pytest

POLL = '{"type": "a", "timeout": 1000, "maxJobsToActivate": 1, "requestTimeout": 60000, "tenantIds": ["one"]}'


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_serves_and_answers_parked_polls_as_it_stops(command, stop):
    arguments = [command, "engine", "--port", "0", "--multi-tenancy", "--version", "8.9.0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as engine:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", engine.stdout.readline())[0]
            poll = HTTPConnection(address, timeout=20)
            poll.request("POST", "/v2/jobs/activation", POLL, {"content-type": "application/json"})
            topology = httpx.get(f"http://{address}/v2/topology", trust_env=False)
            assert topology.json()["gatewayVersion"] == "8.9.0"
            engine.send_signal(stop)
            with poll.getresponse() as answer:
                assert answer.read() == b'{"jobs":[]}'
            poll.close()
            assert engine.communicate(timeout=20) == ("", "")
        finally:
            engine.kill()


def test_a_port_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("engine", "--port", str(taken.getsockname()[1]))
    assert done.returncode == 2
    assert done.stderr.endswith("(Address already in use): choose another --port\n")
