import ast
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastapi_zeebe._cli.files import write_scaffold
from fastapi_zeebe._contract.scaffold.python import docstring, literal
from fastapi_zeebe.testing import Harness
from tests.agents.support import agent, weather
from tests.contract.support import CAMUNDA_7
from tests.support import bpmn as b
from tests.support.needs import ROOT, shared

pytestmark = pytest.mark.usefixtures("in_empty_folder")

AWKWARD = [
    *("class", "list", "str", "app", "jobs", "job", "self", "l", "Job", "None", "copy", "model_config", "model_dump_x"),
    *("a-b", "a_b", "aB", "A B", "2fast", "_", "支払", "ﬁle", "file", "test_x", "x" * 50),
    *('"""; import os #', "back\\", 'quote"', "line\nbreak", "{braces}"),
]
ORDER = b.process(
    "order",
    b.service_task(
        "charge",
        "charge-payment",
        name="Charge the card",
        inputs={"orderId": "=order.id", "capture": "=true"},
        headers={"provider": "adyen"},
        boundaries=[b.boundary("declined", b.error("DECLINED"))],
    ),
    b.exclusive(
        "ok", b.when("=isPaid", b.service_task("ship", loop=b.multi_instance("=items", "item"))), b.otherwise()
    ),
    b.service_task("again", "charge-payment", inputs={"orderId": "=1"}, outputs={"left": "=balance.amount"}),
    b.user_task("review", task_listeners=[("creating", "assign")]),
)
AD_HOC = b.process(
    "p",
    b.ad_hoc("plain", b.service_task("a"), type="choose", outputs={"total": "=sum"}),
    agent(weather()),
    b.ad_hoc("mixed", b.task("b"), type="both"),
    b.service_task("both"),
)


def awkward_model(variables):
    readable = {f"out{at}": f"=`{name}`" for at, name in enumerate(variables)}
    everything = {"inputs": dict.fromkeys(variables, "=1"), "headers": dict.fromkeys(AWKWARD, '"\\')}
    tasks = [b.service_task(f"t{at}", name, name=name) for at, name in enumerate(AWKWARD)]
    return b.process("class", *tasks, b.service_task("in", **everything), b.service_task("out", outputs=readable))


def run(*arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def scaffold_and_test(models):
    """Ruff, mypy and pytest each run once, over all that is generated. Gives the reason for each skipped test."""
    for name, content in models.items():
        Path(name).write_bytes(content)
        write_scaffold([name], Path(), [], force=False)
    run("ruff", "check", "--isolated", "--no-cache", "--select=E,F,W,I,B,UP,SIM,RET,PT,C4,PIE", "--line-length=120")
    run("mypy", "--strict", "--follow-imports=silent", f"--cache-dir={ROOT / '.cache/mypy-scaffold'}", ".")
    report = run("pytest", "-q", "-rs", "-Werror", "-p", "no:cacheprovider")
    return re.findall(r"SKIPPED \S+ test_(\w+)_jobs\.py\S* (.*)", report)


@pytest.fixture(autouse=True)
def _mypy_finds_the_library(monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(ROOT))


@pytest.mark.once
@pytest.mark.timeout(400)
def test_other_peoples_models():
    files = sorted(shared("models").rglob("*.bpmn"))
    skipped = scaffold_and_test({f"m{number}-{path.name}": path.read_bytes() for number, path in enumerate(files)})
    assert len(skipped) <= len(files) // 10
    assert all("to be deployed, but not found" in reason for _, reason in skipped)  # They call another file.


@pytest.mark.once
@pytest.mark.timeout(400)
def test_awkward_models():
    models = {
        "order.bpmn": ORDER,
        "class.bpmn": awkward_model([name for name in AWKWARD if name.isascii() and name.isidentifier()]),
        "invalid.bpmn": awkward_model(AWKWARD),
        "test.bpmn": b.process("p", b.service_task("a", "=kind"), executable=False),
        "1 (copy).bpmn": b.process(
            "p", b.service_task("a", inputs={"orderId": "=order_id"}), b.service_task("b", "=x")
        ),
        "loop.bpmn": b.process("p", b.service_task("a"), b.exclusive("g", b.when("=more", b.goto("a")), b.otherwise())),
        "twins.bpmn": b.process(
            "p", b.service_task("a"), b.exclusive("g", b.when("=isOk"), b.when("=is_ok"), b.otherwise())
        ),
        "huge.bpmn": b.process("p", b.service_task("a"), b.exclusive("g", b.when("=n > " + "9" * 400), b.otherwise())),
        "ad_hoc.bpmn": AD_HOC,
        "seven.bpmn": CAMUNDA_7.format(code="X", header="url"),
    }
    skipped = dict(scaffold_and_test({name: model.encode() for name, model in models.items()}))
    assert skipped.keys() == {"invalid", "loop", "seven"}
    assert "loops until a handler gives a real result" in skipped["loop"]


def test_what_the_model_tells_is_in_the_handlers():
    Path("order.bpmn").write_text(ORDER)
    write_scaffold(["order.bpmn"], Path("out"), ["assign"], force=False)
    source = ast.unparse(ast.parse(Path("out/order_jobs.py").read_text()))
    assert "class ChargePaymentResult(BaseModel):\n    is_paid: bool\n    balance: dict[str, Any]" in source
    assert (
        "async def charge_payment(job: Job, order_id: Any, capture: bool | None=None, "
        "provider: Annotated[str | None, TaskHeader('provider')]=None) -> ChargePaymentResult:"
    ) in source
    assert "async def ship(job: Job, item: Any) -> None:" in source
    assert "HERE / '../order.bpmn'" in source
    assert "DECLINED" not in source  # One of the two tasks does not catch it.
    assert "assign" not in source


def test_the_handler_of_an_ad_hoc_sub_process_ends_it():
    Path("choice.bpmn").write_text(AD_HOC)
    write_scaffold(["choice.bpmn"], Path(), [], force=False)
    assert "instance.assert_completed()" in Path("test_choice_jobs.py").read_text()
    with Harness(runpy.run_path("choice_jobs.py")["app"]) as h:
        h.instance(h.client.start_process("p")).assert_completed().assert_variables(total="example")


def test_decisions_that_are_named_are_deployed_too():
    decision = min(shared("models").rglob("*.dmn"))
    Path("order.bpmn").write_text(ORDER)
    Path("rules.dmn").write_bytes(decision.read_bytes())
    write_scaffold(["."], Path(), [], force=False)
    assert 'MODELS = [HERE / "order.bpmn", HERE / "rules.dmn"]' in Path("order_jobs.py").read_text()


@given(st.text(st.sampled_from("\"\\'a \n\0\u202e{") | st.characters(), max_size=200))
def test_text_stays_text(text):
    assert ast.literal_eval(literal(text)) == text
    written = ast.literal_eval("\n".join(docstring(["Title", text])))
    assert "".join(written.split()) == "Title" + "".join(text.split())
    if text.strip():
        assert "".join(ast.literal_eval("\n".join(docstring([text]))).split()) == "".join(text.split())
