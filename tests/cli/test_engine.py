import re
import signal
import socket
import subprocess
from http.client import HTTPConnection

import grpc
import httpx
import pytest

from tests.support.bpmn import process, service_task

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


@pytest.mark.parametrize("option", ["--port", "--grpc-port"])
def test_each_port_is_named_when_it_is_in_use(cli, option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("engine", "--port", "0", option, str(taken.getsockname()[1]))
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.endswith(f"(Address already in use): choose another {option}\n")


def test_it_deploys_and_serves_grpc_and_warns_beyond_loopback(command, tmp_path):
    (tmp_path / "a.bpmn").write_text(process("order", service_task("a")))
    options = ["--port", "0", "--grpc-port", "0", "--host", "0.0.0.0", "--deploy", f"{tmp_path}/*"]
    with subprocess.Popen(
        [command, "engine", *options], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as engine:
        try:
            _, deployed, grpc_line = (engine.stdout.readline() for _ in range(3))
            port = re.fullmatch(r"Its gRPC port is 0\.0\.0\.0:(\d+)\n", grpc_line)[1]
            with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
                create = channel.unary_unary("/gateway_protocol.Gateway/CreateProcessInstance")
                assert b"order" in create(b"\x12\x05order", timeout=20)
            engine.send_signal(signal.SIGTERM)
            assert (deployed, "no authentication" in engine.communicate(timeout=20)[1]) == ("Deployed order\n", True)
        finally:
            engine.kill()


@pytest.mark.parametrize(("pattern", "words"), [("a.bpmn", "element 'a'"), ("none/*", "none/*")])
def test_models_that_cannot_be_deployed_stop_it(cli, tmp_path, pattern, words):
    (tmp_path / "a.bpmn").write_text(process("order", service_task("a", type="=1 +")))
    done = cli("engine", "--port", "0", "--deploy", str(tmp_path / pattern))
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
