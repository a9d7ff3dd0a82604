from pathlib import Path
from typing import Annotated

import pytest
from fastapi import FastAPI
from pydantic import AliasChoices, BaseModel, Field

from fastapi_zeebe import ConfigurationError, Defer, TaskHeader, Variables, Zeebe
from fastapi_zeebe._app.inspection import findings_for
from fastapi_zeebe.testing import assert_contract
from tests.contract.support import CAMUNDA_7, app_of, findings, found
from tests.support import bpmn as b
from tests.support.needs import shared

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def work() -> None: ...
def wait() -> Defer: ...
def call(url: Annotated[str, TaskHeader("baseUrl")], tries: Annotated[int, TaskHeader("tries")] = 1) -> None: ...


def test_a_typo_in_a_type_is_found_from_both_sides():
    model = b.process("p", b.service_task("pay", "charge-paymnt"), b.service_task("ship"))
    idle, orphan = sorted(findings({"charge-payment": work, "ship": work}, model), key=lambda each: each.name)
    assert (orphan.kind, orphan.file, orphan.element_id) == ("no-handler", "0.bpmn", "pay")
    assert orphan.nearest == "charge-payment"
    assert (idle.kind, Path(idle.file).name, idle.nearest) == ("no-task", "test_check.py", "charge-paymnt")


@pytest.mark.parametrize(
    "element",
    [
        b.send_task("x", "t"),
        b.script_task("x", type="t"),
        b.business_rule_task("x", type="t"),
        b.throw_event("x", b.message(), type="t"),
        b.end_event("x", b.message(), type="t"),
        b.ad_hoc("x", b.task("inner"), type="t"),
        b.task("x", listeners=[("start", "t")]),
        b.user_task("x", task_listeners=[("completing", "t")]),
        b.service_task("x", '="t"'),
        b.sub_process("s", b.event_sub_process("e", b.start_event("on", b.signal("s")), b.service_task("x", "t"))),
    ],
)
def test_every_source_of_jobs_needs_a_handler(element):
    assert found({}, b.process("p", element)) == [("no-handler", "x", "t", None)]
    assert found({"t": lambda: None}, b.process("p", element)) == []


def test_a_listener_of_the_process_counts():
    assert found({}, b.process("p", listeners=[("end", "t")])) == [("no-handler", "p", "t", None)]


def test_types_that_others_work_are_not_reported():
    tasks = b.service_task("a", "io.camunda:http-json:1"), b.user_task("b", job_based=True), b.service_task("mail-send")
    assert found({}, b.process("p", *tasks), external=["mail-*"]) == []
    assert found({"io.camunda.zeebe:userTask": work, "mail-send": work}, b.process("p", *tasks)) == []


def test_a_computed_type_may_mean_any_handler_that_fits():
    handlers = {"ship-dhl": work, "audit": work}
    assert found(handlers, b.process("p", b.service_task("a", "=kind"))) == []
    assert found(handlers, b.process("p", b.service_task("a", '="ship-" + by'))) == [("no-task", None, "audit", None)]
    assert found(handlers, b.process("p", b.service_task("a", "=not feel ("))) == [("invalid-model", "a", "a", None)]


def test_a_drawing_that_is_not_executable_needs_no_handlers():
    assert found({}, b.process("p", b.service_task("a"), executable=False)) == []


def test_a_disabled_handler_needs_no_task():
    assert found({"a": (work, {"enabled": False})}, b.process("p")) == []


THROWER = {"t": (work, {"errors": ["DECLINED"]})}


def catching(code):
    return {"boundaries": [b.boundary("caught", b.error(code))]}


def on_error(code):
    return b.event_sub_process("handle", b.start_event("caught", b.error(code)))


@pytest.mark.parametrize(
    "models",
    [
        lambda code: [b.process("p", b.service_task("t", **catching(code)))],
        lambda code: [b.process("p", b.sub_process("o", b.sub_process("i", b.service_task("t")), **catching(code)))],
        lambda code: [b.process("p", b.sub_process("o", b.service_task("t")), on_error(code))],
        lambda code: [b.process("c", b.service_task("t")), b.process("p", b.call_activity("x", "c", **catching(code)))],
        lambda code: [b.process("c", b.service_task("t")), b.process("p", b.call_activity("x", "=id"), on_error(code))],
    ],
)
def test_an_error_is_caught_by_anything_around_its_task(models):
    assert found(THROWER, *models("DECLINED")) == []
    assert found(THROWER, *models(None)) == []
    assert found(THROWER, *models("DECLINE")) == [("uncaught-error", "t", "DECLINED", "DECLINE")]


def test_a_catch_elsewhere_does_not_count():
    model = b.process("p", b.service_task("t"), b.call_activity("again", "p"), b.task("x", **catching("DECLINED")))
    assert found(THROWER, model) == [("uncaught-error", "t", "DECLINED", None)]


@pytest.mark.parametrize("interrupting", [True, False])
def test_an_interrupted_scope_catches_no_more(interrupting):
    stop = b.event_sub_process(
        "stop", b.start_event("on", b.signal("s"), interrupting=interrupting), b.service_task("t")
    )
    uncaught = [("uncaught-error", "t", "DECLINED", None)] if interrupting else []
    assert found(THROWER, b.process("p", b.task("x"), stop, on_error(None))) == uncaught
    assert found(THROWER, b.process("p", b.sub_process("o", b.task("x"), stop), on_error(None))) == []
    assert found(THROWER, b.process("p", b.sub_process("o", b.task("x"), stop, **catching(None)))) == []


def test_a_listener_is_not_asked_for_boundaries():
    model = b.process("p", b.task("x", listeners=[("start", "t")]))
    assert found({"t": (wait, {"errors": ["DECLINED"]})}, model) == []


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"baseUrl": "x"}, []),
        ({}, [("missing-header", "t", "baseUrl", None)]),
        ({"baseUrl": ""}, [("missing-header", "t", "baseUrl", None)]),
        ({"base_url": "x"}, [("missing-header", "t", "baseUrl", "base_url")]),
    ],
)
def test_required_headers(headers, expected):
    assert found({"t": call}, b.process("p", b.service_task("t", headers=headers))) == expected


def test_a_deferred_job_needs_a_timer_around_it():
    late = {"boundaries": [b.boundary("late", b.timer("PT1H"))]}
    on_timer = b.event_sub_process("e", b.start_event("late", b.timer("PT1H")))
    assert found({"t": wait}, b.process("p", b.service_task("t"))) == [("no-timer", "t", "t", None)]
    assert found({"t": wait}, b.process("p", b.service_task("t", **late))) == []
    assert found({"t": wait}, b.process("p", b.sub_process("s", b.service_task("t"), **late))) == []
    assert found({"t": wait}, b.process("p", b.service_task("t"), on_timer)) == []


def test_camunda_7_models():
    handlers = {"t": (call, {"errors": ["DECLINED"]}), "ship-dhl": work}
    assert found(handlers, CAMUNDA_7.format(code="DECLINED", header="baseUrl")) == []
    assert found(handlers, CAMUNDA_7.format(code="DECLINE", header="baseURL")) == [
        ("missing-header", "x", "baseUrl", "baseURL"),
        ("uncaught-error", "x", "DECLINED", "DECLINE"),
    ]
    assert found({}, CAMUNDA_7.format(code="X", header="y")) == [("no-handler", "x", "t", None)]


def test_the_assertion_reads_what_the_app_deploys():
    Path("order.bpmn").write_text(b.process("p", b.service_task("a"), b.service_task("b")))
    Path("notes.txt").write_text("not a model")
    app = app_of({"a": work, "audit-log": work}, deploy=["*.*"])
    with pytest.raises(AssertionError, match=r"(?s)'audit-log' \[no-task\].*order.bpmn: b: .*\[no-handler\]"):
        assert_contract(app)
    with pytest.raises(AssertionError, match="no-handler"):
        assert_contract(app, external="x*", ignore="no-task:audit-*")
    assert_contract(app, Path(), external=["b"], ignore=["no-task:audit-*"])


def test_two_extensions_are_checked_together():
    Path("0.bpmn").write_text(b.process("p", b.service_task("a"), b.service_task("both")))
    app, other = app_of({"both": call}, deploy=["0.bpmn"]), Zeebe()
    other.job("a")(work)
    other.job("both")(work)
    app.include_router(other.router)
    assert_contract(app)


def test_a_check_of_nothing_is_an_error():
    with pytest.raises(ConfigurationError, match="no BPMN model"):
        assert_contract(app_of({"a": work}))
    with pytest.raises(ConfigurationError, match="no Zeebe"):
        assert_contract(FastAPI())


def test_other_peoples_models_have_only_tasks_without_handlers():
    results = findings_for(app_of({}), [shared("models")], external=(), ignore=())
    assert {each.kind for each in results} == {"no-handler"}


def test_an_error_must_be_caught_under_every_call_that_is_sure():
    def check(called):
        caught = b.call_activity("one", "q", boundaries=[b.boundary("b", b.error("E"))])
        models = b.process("p", caught, b.call_activity("two", called)), b.process("q", b.service_task("t"))
        return findings({"t": (work, {"errors": ["E"]})}, *models)

    [finding] = check("q")
    assert (finding.kind, finding.element_id, finding.nearest) == ("uncaught-error", "t", None)
    assert "under one of the calls" in finding.message
    assert check("=next") == []


def test_a_timer_that_terminates_the_scope_bounds_a_deferred_job():
    def defers() -> dict[str, int] | Defer:
        return Defer(5)

    def model(*ending):
        return b.process("p", b.parallel("g", b.service_task("t"), [b.catch_event("late", b.timer("P1D")), *ending]))

    assert found({"t": defers}, model(b.end_event("x", b.terminate()))) == []
    assert found({"t": defers}, model()) == [("no-timer", "t", "t", None)]


def test_any_of_a_fields_aliases_may_be_set():
    class Paid(BaseModel):
        payment: str = Field(validation_alias=AliasChoices("paymentId", "paymentID"))

    def ship(paid: Annotated[Paid, Variables()]) -> None: ...
    def pay() -> str: ...

    pay = pay, {"result": "paymentID"}
    assert found({"pay": pay, "ship": ship}, b.process("p", b.service_task("pay"), b.service_task("ship"))) == []


def test_a_mounted_apps_handlers_are_checked():
    Path("p.bpmn").write_text(b.process("p", b.service_task("t"), b.service_task("u")))
    outer = FastAPI()
    outer.mount("/v1", app_of({"t": work}))
    assert [each.name for each in findings_for(outer, ["p.bpmn"], external=(), ignore=())] == ["u"]
