import json
import subprocess
import sys

import pytest

from tests.support import bpmn as b

APP = '''
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Annotated

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from pydantic import BaseModel

from fastapi_zeebe import TaskHeader, Zeebe

print("importing")
zeebe = Zeebe(deploy=["*.bpmn"])


class Receipt(BaseModel):
    payment_ids: list[str]


@zeebe.job("charge", errors=["DECLINED"], rate_limit="5/second")
def charge(order_id: str, via: Annotated[str, TaskHeader("via")], amount: Decimal | None = None) -> Receipt:
    """Charge the card."""


@asynccontextmanager
async def lifespan(app):
    raise SystemExit("the app was started")
    yield


def make():
    app = FastAPI(lifespan=lifespan)
    app.include_router(zeebe.router)
    return app


app = make()
wrapped = GZipMiddleware(app)
plain = FastAPI()
'''
BROKEN = {
    "raises": "x = 1\nraise RuntimeError('no\\ndatabase')",
    "exits": "import sys\nsys.exit(0)",
    "syntax": "def (",
    "imports": "import absent_library",
    "handler": "from main import *\nzeebe.job('bad')(lambda *values: None)",
    "secret": "import pydantic\npydantic.create_model('Settings', port=int)(port='hunter2')",
}


@pytest.fixture(autouse=True)
def _project(tmp_path):
    (tmp_path / "main.py").write_text(APP)
    task = b.service_task("pay", "charge", headers={"via": "card"}, boundaries=[b.boundary("no", b.error("DECLINED"))])
    (tmp_path / "order.bpmn").write_text(b.process("order", task))
    (tmp_path / "drifted.xml").write_text(b.process("order", b.service_task("pay", "chrage")))
    for name, source in BROKEN.items():
        (tmp_path / f"{name}_app.py").write_text(source)


@pytest.mark.parametrize("name", ["check", "jobs", "templates", "scaffold", "doctor", "engine"])
def test_help(cli, name):
    done = cli(name, "--help")
    assert done.returncode == 0
    assert done.stdout.startswith(f"Usage: fastapi-zeebe {name}")


@pytest.mark.parametrize("target", [["main:app"], ["main:wrapped"], ["main:make", "--factory"]])
def test_check_is_content(cli, target):
    done = cli("check", *target)
    assert (done.returncode, done.stdout) == (0, "Handlers and models agree.\n")


def test_check_has_findings(cli):
    done = cli("check", "main:app", "drifted.xml", "--ignore", "no-task:*")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "drifted.xml: pay: no handler works the task's type 'chrage'; nearest: 'charge' [no-handler]",
        "1 finding.",
    ]


def test_check_as_json(cli):
    done = cli("check", "main:app", "drifted.xml", "--json", "--external", "chr*")
    (finding,) = json.loads(done.stdout)
    assert done.returncode == 1
    assert finding.pop("message")
    assert finding == {"kind": "no-task", "file": "main.py", "element_id": None, "name": "charge", "nearest": "chrage"}


def test_jobs(cli):
    assert cli("jobs", "main:app").stdout.splitlines() == [
        "charge  (main.charge)",
        "  Charge the card.",
        "  reads    orderId: string",
        "           amount: number or null = null",
        "  headers  via: string",
        "  sets     paymentIds: list of string",
        "  errors   DECLINED",
        "  limits   32 at once, max_runtime 300 s, lease 60 s, 5/second",
    ]
    (entry,) = json.loads(cli("jobs", "main:app", "--json").stdout)
    assert entry["input"]["required"] == ["orderId"]


def test_templates_go_where_the_modeler_looks(cli, tmp_path):
    assert cli("templates", "main:app").returncode == 0
    assert json.loads((tmp_path / ".camunda/element-templates/charge.json").read_text())["name"] == "Charge"


def test_the_scaffold_replaces_a_file_only_when_told_to(cli, tmp_path):
    (tmp_path / "test_order_jobs.py").write_text("mine")
    refused = cli("scaffold", "order.bpmn")
    assert refused.returncode == 2
    assert "test_order_jobs.py" in refused.stderr
    assert (tmp_path / "test_order_jobs.py").read_text() == "mine"
    assert not (tmp_path / "order_jobs.py").exists()
    assert cli("scaffold", "order.bpmn", "--force").returncode == 0
    assert cli("check", "order_jobs:app").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("check main.py", "write module:attribute"),
        ("check absent:app", "there is no module 'absent'"),
        ("jobs main:ap", "did you mean 'app'"),
        ("jobs main:make", "add --factory"),
        ("jobs main:plain", "include_router"),
        ("templates raises_app:app", "RuntimeError: no database (*raises_app.py, line 2)"),
        ("check exits_app:app", "SystemExit"),
        ("doctor syntax_app:app", "syntax_app.py, line 1"),
        ("check imports_app:app", "No module named 'absent_library'"),
        ("check handler_app:app", "job 'bad'"),
        ("jobs secret_app:app", "port: Input should be"),
        ("check main:app absent.bpmn", "there is no model at 'absent.bpmn'"),
        ("check main:app main.py", "'main.py': not well-formed XML"),
        ("scaffold absent/*.bpmn", "there is no model at"),
        ("scaffold order.bpmn -o main.py", "cannot write main.py/"),
        ("doctor --env-file absent.env", "there is no file"),
        ("engine --port 0 --version 7.0", "8.8 or a later"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, cause):
    done = cli(*arguments.split())
    (line,) = [each for each in done.stderr.splitlines() if each != "importing"]
    assert (done.returncode, done.stdout) == (2, "")
    assert line.startswith("Error: ")
    assert all(part in line for part in cause.split("*"))
    assert "hunter2" not in line


@pytest.mark.parametrize(("missing", "arguments"), [("typer", ["--help"]), ("lark", ["check", "main:app"])])
def test_a_missing_extra_is_named(tmp_path, missing, arguments):
    program = f"import sys; sys.modules[{missing!r}] = None; from fastapi_zeebe.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.endswith("install fastapi-zeebe[dev]\n")
    assert "Traceback" not in done.stderr


def test_text_that_the_output_cannot_encode_is_escaped(cli, tmp_path):
    (tmp_path / "polish.py").write_text(APP.replace("Charge the card.", "Obciąż"), encoding="utf-8")
    done = cli("jobs", "polish:app", PYTHONIOENCODING="cp1252")
    assert (done.returncode, r"Obci\u0105\u017c" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("module", ["fastapi_zeebe", "fastapi_zeebe.cli"])
def test_it_runs_as_a_module(tmp_path, module):
    ended = subprocess.run([sys.executable, "-m", module, "check", "nope:app"], cwd=tmp_path, capture_output=True)
    assert (ended.returncode, b"nope" in ended.stderr) == (2, True)
