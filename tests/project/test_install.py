"""The package as a stranger gets it: in a clean environment, outside the checkout."""

import os
import subprocess
import sys

import pytest

from tests.support.needs import ROOT, need
from tests.support.quickstart import block, write_model

pytestmark = [pytest.mark.once, pytest.mark.timeout(600)]

MISSING_EXTRAS = """
from fastapi import FastAPI
from fastapi.testclient import TestClient
from fastapi_zeebe import ConfigurationError, Zeebe

def start(**settings):
    app = FastAPI()
    app.include_router(Zeebe(startup_timeout=0, **settings).router)
    TestClient(app).__enter__()

for attempt in (
    lambda: start(rest_address="embedded"),
    lambda: __import__("fastapi_zeebe.testing"),
    lambda: start(redis_url="unix:///nowhere"),
    lambda: __import__("fastapi_zeebe.sql"),
):
    try:
        attempt()
    except ConfigurationError as error:
        print(str(error).rpartition("install ")[2])
"""

RUN_THE_EXAMPLE = """
from fastapi_zeebe.testing import Harness
from main import app

with Harness(app) as h:
    for amount, end in ((20, "paid"), (900, "unpaid")):
        key = h.http.post("/orders", json={"order_id": "A1", "amount": amount}).json()["key"]
        h.instance(key).assert_completed().assert_passed(end)
print("both orders ended")
"""


def run(*command, cwd, expect=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(expect)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_the_readmes_example(tmp_path, source):
    need(os.environ.get("CI"), "it downloads packages, so it runs only where CI is set")
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "venv" / "bin" / "python"
    if source == "wheel":
        run(*uv, "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
        url = next(tmp_path.glob("*.whl")).as_uri()
    else:
        url = f"git+{ROOT.as_uri()}"
    run(*uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    install = (*uv, "pip", "install", "--python", python)

    run(*install, f"fastapi-zeebe @ {url}", cwd=tmp_path)
    installed = run(*uv, "pip", "freeze", "--python", python, cwd=tmp_path).lower()
    assert [name for name in ("grpc", "opentelemetry-sdk", "sqlalchemy") if name in installed] == []
    named = run(python, "-c", MISSING_EXTRAS, cwd=tmp_path).split()
    assert named == [f"fastapi-zeebe[{extra}]" for extra in ("dev", "dev", "redis", "sql")]
    assert "fastapi-zeebe[dev]" in run(python.with_name("fastapi-zeebe"), "--help", cwd=tmp_path, expect=2)

    run(*install, f"fastapi-zeebe[dev] @ {url}", cwd=tmp_path)
    write_model(tmp_path)
    (tmp_path / "main.py").write_text(block("README.md", "python"))
    assert run(python, "-c", RUN_THE_EXAMPLE, cwd=tmp_path) == "both orders ended\n"
    run(python.with_name("fastapi-zeebe"), "check", "main:app", cwd=tmp_path)
