"""A model that cannot run is refused at deployment, by file, element and reason."""

import re

import pytest

from fastapi_zeebe._embedded.bpmn import MAX_MODEL_BYTES, MAX_NESTING, read_bpmn
from fastapi_zeebe._embedded.engine import InvalidArgument
from tests.support import bpmn as b

GOOD = b.process("p", b.service_task("a", name="Größe"))
CAMUNDA_7 = {"xmlns:camunda": "http://camunda.org/schema/1.0/bpmn"}


def refusal(engine, content, name="order.bpmn"):
    with pytest.raises(InvalidArgument) as caught:
        engine.deploy([("good.bpmn", b.process("good").encode()), (name, content)])
    assert not engine.definitions
    assert f"'{name}'" in str(caught.value)
    return str(caught.value)


BAD_ELEMENTS = [
    (b.element("complexGateway", "x"), "complexGateway"),
    (b.element("transaction", "x"), "transaction"),
    (b.element("serviceTask", "x"), "zeebe:taskDefinition"),
    (b.element("task", "x", b.xml("zeebe:future")), "zeebe:future is not implemented"),
    (b.element("serviceTask", "x", **CAMUNDA_7, **{"camunda:class": "Pay"}), "Camunda 7"),
    (b.catch_event("x", b.Trigger("conditional")), "must have a condition"),
    (b.end_event("x", b.Trigger("cancel")), "of type cancel"),
    (b.catch_event("x", b.timer("1 hour")), "ISO 8601 duration"),
    (b.catch_event("x", b.timer(date="2030-01-01T00:00:00")), "with an offset"),
    (b.catch_event("x", b.timer(date="2030-01-01T00:00:00[Mars/Olympus]")), "with an offset"),
    (b.start_event("x", b.timer(cycle="R/PT0S")), "longer than zero"),
    (b.start_event("x", b.timer(cycle="* * * * *")), "six fields"),
    (b.start_event("x", b.message("=missing")), "No variable found with name 'missing'"),
    (b.catch_event("x", b.message("m")), "correlationKey"),
    (b.script_task("x", "=1 +"), "not valid FEEL"),
    (b.user_task("x", priority="high"), "whole number"),
    *((b.catch_event("x", b.timer(text)), "ISO 8601 duration") for text in ("PT0.5H", "P0.5D", "P", "PT", "P1Dt1H")),
    *((b.catch_event("x", b.timer(date=f"2030-01-01T10:00:00{zone}")), "with an offset") for zone in ("+0200", "@UTC")),
    *((b.start_event("x", b.timer(cycle=f"0 0 0 {days}")), "six fields") for days in ("32 * *", "1,L * *", "? * ?")),
    (b.service_task("x", inputs={"a": "=1 // one", "b": "=2"}), "joined into one context"),
    (b.ad_hoc("x", b.service_task("a", inputs={"a": '=fromAi("a")'})), "must be a variable"),
    (b.ad_hoc("x", b.service_task("a", inputs={"a": "=fromAi(a, text)"})), "must be a string literal"),
    (b.element("task", "x", b.xml("zeebe:agentDefinition", agentType="external")), "not allowed on this task"),
    (b.element("task", "x", content=[b.xml("bpmn:documentation")]), "to come before"),
    (b.service_task("x", loop=b.multi_instance("items")), "starts with '='"),
    (b.user_task("x", priority=101), "from 0 to 100"),
    (b.throw_event("x", b.link("nowhere")), "'nowhere'"),
    (b.call_activity("x", "child", binding="deployment"), "bound to this deployment"),
]


@pytest.mark.parametrize(("element", "reason"), BAD_ELEMENTS, ids=[reason for _, reason in BAD_ELEMENTS])
def test_bad_element_is_named_with_its_reason(engine, element, reason):
    assert re.search(f"element 'x': [^;]*{re.escape(reason)}", refusal(engine, b.process("p", element).encode()))


def test_every_problem_is_reported_at_once(engine):
    message = refusal(engine, b.process("p", b.element("serviceTask", "x"), b.script_task("y", "=(")).encode())
    assert "element 'x'" in message
    assert "element 'y'" in message


def nested(depth):
    element = b.task("innermost")
    for level in range(depth):
        element = b.sub_process(f"s{level}", element)
    return b.process("p", element)


BAD_FILES = {
    "not well-formed": GOOD[:-30],
    "no element found": "",
    "not a BPMN 2.0 model": "<html/>",
    "entities": GOOD.replace("?>", '?><!DOCTYPE d [<!ENTITY e "x">]>'),
    "unknown encoding": GOOD.replace("UTF-8", "klingon"),
    "Camunda 7": b.process("p", b.element("serviceTask", "x")).replace("Camunda Cloud", "Camunda Platform"),
    "isExecutable": b.process("p", executable=False),
    "true or false": b.process("p", executable="yes"),
    "more than once": b.process("p", b.task("a"), b.task("a")),
    "'gone' is not an element": GOOD.replace('targetRef="a"', 'targetRef="gone"'),
    "'p-flow-2' is not in the file": re.sub('<bpmn:sequenceFlow id="p-flow-2"[^>]*>', "", GOOD),
    "also in 'good.bpmn'": b.process("good"),
    "larger than the limit": GOOD + " " * MAX_MODEL_BYTES,
    "nested deeper": nested(MAX_NESTING),
}


@pytest.mark.parametrize("reason", BAD_FILES)
def test_bad_file_is_refused(engine, reason):
    assert reason in refusal(engine, BAD_FILES[reason].encode())


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [("a.rpa", b"{}", "id"), ("a.form", b"{", "JSON"), ("a.form", b"[]", "id"), ("a.dmn", b"<", "XML")],
)
def test_other_bad_resources_are_refused(engine, name, content, reason):
    assert reason in refusal(engine, content, name)


def test_deep_nesting_within_the_limit_runs(run):
    assert run(nested(MAX_NESTING - 10)).state == "COMPLETED"


SAVED = {
    "BOM and CRLF": GOOD.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": GOOD.replace("UTF-8", "UTF-16").encode("utf-16"),
    "Latin-1": GOOD.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "other prefixes": re.sub(r"(<|</|xmlns:)(bpmn|zeebe)\b", r"\1my-\2", GOOD).encode(),
    "no prefix": re.sub(r"(</?)bpmn:", r"\1", GOOD).replace("xmlns:bpmn", "xmlns").encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_model_runs_however_it_was_saved(engine, how):
    [definition] = engine.deploy([("ORDER.BPMN", SAVED[how])]).resources
    assert definition.element_ids == ["p-start", "a", "p-end"]
    assert "Größe" in definition.xml
    assert [job.type for job in engine.create_instance("p").jobs] == ["a"]


def test_reading_does_not_need_a_deployable_model():
    task = b.service_task("a", headers={"k": "v"}, inputs={"x": "=y"}, boundaries=[b.boundary("on", b.error("E"))])
    content = b.process("p", task, b.element("serviceTask", "unfinished")).encode()
    [process] = read_bpmn(content, "draft.bpmn").processes
    found = {element.id: element for element in process.walk()}
    assert (found["a"].job_type, found["a"].headers, found["a"].inputs) == ("a", {"k": "v"}, [("=y", "x")])
    assert [event.event.code for event in found["a"].boundary_events] == ["E"]
    assert found["unfinished"].job_type is None
