import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conformance.dmn import decisions, table
from tests.support.bpmn import business_rule_task, catch_event, message, process, service_task, user_task


@pytest.fixture
def address():
    """A fresh `fastapi-zeebe engine`, started as a user would."""
    command = [Path(sys.executable).with_name("fastapi-zeebe"), "engine", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as engine:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", engine.stdout.readline())[0]
        finally:
            engine.kill()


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
