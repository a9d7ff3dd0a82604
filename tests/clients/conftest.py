import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.conformance.dmn import decisions, table
from tests.support.bpmn import business_rule_task, catch_event, message, process, service_task, user_task


@contextmanager
def served(*options):
    """A fresh `fastapi-zeebe engine`, started as a user would. Gives its output."""
    command = [Path(sys.executable).with_name("fastapi-zeebe"), "engine", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as engine:
        try:
            yield engine.stdout
        finally:
            engine.kill()


@pytest.fixture
def address():
    with served() as output:
        yield re.search(r"http://127\.0\.0\.1:\d+", output.readline())[0]


@pytest.fixture
def grpc_address():
    with served("--grpc-port", "0") as output:
        yield next(re.search(r"127\.0\.0\.1:\d+", line)[0] for line in output if "gRPC" in line)


@pytest.fixture
def files(tmp_path):
    order = process(
        "order",
        business_rule_task("price", "fee", "fee"),
        service_task("charge", headers={"psp": "acme"}),
        user_task("review", assignee="kim"),
        catch_event("shipped-event", message("shipped", "=orderId")),
    )
    texts = {"order.bpmn": order, "fee.dmn": decisions(table("fee", ["amount"], [("< 100", "5"), (">= 100", "2")]))}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return [tmp_path / name for name in texts]
