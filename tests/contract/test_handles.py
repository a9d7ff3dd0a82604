from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import BaseModel

from fastapi_zeebe import JobRouter, Zeebe
from fastapi_zeebe._app.inspection import findings_for
from tests.contract.test_deployment import DMN
from tests.support import bpmn as b
from tests.support.running import app_with

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@dataclass
class Claim:
    claim_id: str


class AnyClaim(BaseModel, extra="allow"):
    claim_id: str


def check(declare, *elements):
    zeebe, router = Zeebe(), JobRouter()
    declare(router)

    @router.job("pay")
    def pay(claim_id: str, amount: int, note: str = "") -> None: ...

    @router.job("assess", result="amount")
    def assess() -> int: ...

    @router.job("log")
    def log() -> None: ...

    zeebe.include_jobs(router)
    Path("p.bpmn").write_text(b.process("claim", *elements))
    Path("a.dmn").write_text(DMN.format("1"))
    results = findings_for(app_with(zeebe), ["."], external=["other"], ignore=["no-task:*"])
    return [(finding.kind, finding.element_id, finding.name, finding.nearest) for finding in results]


def test_a_handle_must_name_something_in_the_models():
    def declare(router):
        for kind, name in [("process", "claim"), ("message", "settled"), ("decision", "discount")]:
            getattr(router, kind)(name)
            getattr(router, kind)(f"{name}s")
        router.message("reply-7")

    waits = [b.receive_task("a", b.message("settled", "=id")), b.receive_task("b", b.message('="reply-" + n', "=id"))]
    assert check(declare, *waits) == [
        ("no-process", None, "claims", "claim"),
        ("no-message", None, "settleds", "settled"),
        ("no-decision", None, "discounts", "discount"),
    ]


def task(name, **options):
    return b.service_task(name, **options)


@pytest.mark.parametrize(
    "row",
    [
        lambda: [task("pay")],
        lambda: [task("log"), b.sub_process("s", task("pay"))],
        lambda: [task("pay"), task("assess"), b.exclusive("g", b.when("=again", b.goto("pay")), b.otherwise())],
        lambda: [b.exclusive("g", b.when("=quick", task("pay")), b.otherwise(task("assess")))],
    ],
)
def test_an_input_lacks_what_a_first_handler_requires(row):
    assert check(lambda router: router.process("claim", input=Claim), *row()) == [
        ("missing-input", "pay", "amount", None)
    ]
    assert check(lambda router: router.process("claim", input=AnyClaim), *row()) == []
    assert check(lambda router: router.process("claim"), *row()) == []


@pytest.mark.parametrize(
    "row",
    [
        lambda: [task("assess"), task("pay")],
        lambda: [task("other"), task("pay")],
        lambda: [b.catch_event("wait", b.timer("P1D")), task("pay")],
        lambda: [b.user_task("review"), task("pay")],
        lambda: [b.script_task("s", "=1", "amount"), task("pay")],
        lambda: [task("pay", inputs={"amount": "=1"})],
        lambda: [task("pay", loop=b.multi_instance("=[1]", "amount"))],
        lambda: [b.parallel("g", task("assess"), task("log")), task("pay")],
        lambda: [b.parallel("g", task("other"), task("log")), task("pay")],
        lambda: [task("log"), b.start_event("on", b.message("m")), task("pay")],
    ],
)
def test_a_variable_that_may_come_from_elsewhere_is_not_missing(row):
    assert check(lambda router: router.process("claim", input=Claim), *row()) == []


def test_a_message_that_starts_a_process_is_its_input():
    found = check(lambda router: router.message("filed", Claim), b.start_event("on", b.message("filed")), task("pay"))
    assert found == [("missing-input", "pay", "amount", None)]
