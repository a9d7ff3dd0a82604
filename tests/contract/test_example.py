"""The example app, as it is and with a fault planted in a copy of it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fastapi_zeebe._cli.files import write_templates
from tests.contract.support import camunda_says
from tests.support.needs import ROOT

EXAMPLE = ROOT / "example_app"
MODEL, STOCK, FULFILMENT = "processes/camunda8/order.bpmn", "jobs/stock.py", "jobs/fulfilment.py"
IMPORTS = "from typing import Annotated\nfrom fastapi_zeebe import Defer, TaskHeader, Variable\n"


def check_copy(folder, *changes):
    shutil.copytree(EXAMPLE, folder / "example_app", ignore=shutil.ignore_patterns("__pycache__"))
    for name, old, new in changes:
        path = folder / "example_app" / name
        assert old in path.read_text()
        path.write_text(IMPORTS * name.endswith(".py") + path.read_text().replace(old, new))
    command = [Path(sys.executable).with_name("fastapi-zeebe"), "check", "example_app.main:app", "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    found = {(each["kind"], each["element_id"], each["name"], each["nearest"]) for each in json.loads(done.stdout)}
    assert done.returncode == bool(found)
    return found


@pytest.mark.parametrize("api", ["camunda8", "camunda7"])
def test_the_check_is_silent(tmp_path, monkeypatch, api):
    monkeypatch.setenv("ZEEBE_API", api)
    assert check_copy(tmp_path) == set()


def test_faults_in_the_model(tmp_path):
    assert check_copy(
        tmp_path,
        (MODEL, 'type="ship-order"', 'type="ship-oder"'),
        (MODEL, 'errorCode="OUT_OF_STOCK"', 'errorCode="NO_STOCK"'),
        (MODEL, 'correlationKey="=orderId"', 'correlationKey="=ordreId"'),
    ) == {
        ("no-handler", "ship-order", "ship-oder", "ship-order"),
        ("no-task", None, "ship-order", "ship-oder"),
        ("uncaught-error", "reserve-stock", "OUT_OF_STOCK", "NO_STOCK"),
        ("misspelt-variable", "await-payment", "ordreId", "orderId"),
    }


def test_faults_in_the_handlers(tmp_path):
    assert check_copy(
        tmp_path,
        (STOCK, "payment_id: str", 'payment_id: Annotated[str, Variable("paymentID")]'),
        (FULFILMENT, "-> Shipment:", "-> Shipment | Defer:"),
        (FULFILMENT, "amount: Decimal,", 'amount: Decimal, via: Annotated[str, TaskHeader("via")],'),
    ) == {
        ("misspelt-variable", "cancel-order", "paymentID", "paymentId"),
        ("missing-input", "cancel-order", "paymentID", None),
        ("no-timer", "ship-order", "ship-order", None),
        ("missing-header", "request-payment", "via", None),
    }


@pytest.mark.once
def test_its_models_pass_camundas_linter(tmp_path):
    assert camunda_says("lint.cjs", *EXAMPLE.glob("processes/*/*.bpmn"), ROOT / "example_agent/support.bpmn") == []
    broken = tmp_path / "broken.bpmn"
    broken.write_text((EXAMPLE / MODEL).read_text().replace('type="ship-order"', ""))
    assert any("camunda-compat" in each for each in camunda_says("lint.cjs", broken))


@pytest.mark.once
def test_its_templates_pass_camundas_schema(tmp_path):
    from example_app.main import app

    write_templates(app, tmp_path, force=False)
    assert list(tmp_path.iterdir())
    assert camunda_says("validate.cjs", *tmp_path.iterdir()) == []
