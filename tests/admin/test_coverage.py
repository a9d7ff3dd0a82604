"""`--process-coverage=DIR`, and its files in Chromium."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.admin.browsing import shape
from tests.admin.shop import in_a_row
from tests.support import bpmn

pytestmark = pytest.mark.once

NAME = "</script><b>$ship</b>"
TESTS = """
from fastapi import FastAPI
from fastapi_zeebe import Zeebe
from fastapi_zeebe.testing import Harness

def test_it_waits():
    app = FastAPI()
    app.include_router(Zeebe().router)
    with Harness(app, deploy="order.bpmn") as h:
        h.client.start_process("order")
"""


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n", "1"]])
def test_each_diagram_is_written_with_what_no_test_reached(page, tmp_path, options):
    model = bpmn.process("order", bpmn.user_task("review"), bpmn.task("ship", name=NAME))
    (tmp_path / "order.bpmn").write_text(in_a_row(model))
    (tmp_path / "test_user.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "fastapi_zeebe.testing.plugin", "--process-coverage=out/models"]
    subprocess.run([*command, *options], cwd=tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, check=True)
    [written] = (tmp_path / "out/models").iterdir()
    page.goto(written.as_uri())
    expect(shape(page, "ship")).to_have_class(re.compile("unreached"))
    expect(shape(page, "review")).to_have_class(re.compile("visited"))
    expect(page.locator("main")).to_contain_text(re.compile(rf"3 of 7 reached.*Not reached: {re.escape(NAME)}", re.S))
    assert written.name == "order.html"
