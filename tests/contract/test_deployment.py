"""What a deployment would refuse, and decisions and forms that no file has."""

import json
from pathlib import Path

import pytest

from fastapi_zeebe._app.inspection import findings_for
from tests.contract.support import CAMUNDA_7, app_of, findings
from tests.contract.variables import sets
from tests.support import bpmn as b

pytestmark = pytest.mark.usefixtures("in_empty_folder")

DMN = """<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" id="rules" name="Rules" namespace="shop">
  <decision id="discount" name="Discount"><literalExpression><text>{}</text></literalExpression></decision>
</definitions>"""


def check_folder(files, *, deployed=False, **settings):
    for name, content in files.items():
        Path(name).write_text(content)
    app = app_of({}, deploy=list(files), **settings)
    results = findings_for(app, () if deployed else ["."], external=["*"], ignore=())
    return [(finding.kind, finding.file, finding.name, finding.nearest) for finding in results]


@pytest.mark.parametrize(
    "model",
    [
        b.process("p", b.element("serviceTask", "x")),
        b.process("p", b.script_task("x", "=1 +")),
        b.process("p", b.catch_event("x", b.message("paid"))),
        b.process("p", b.catch_event("x", b.timer("soon"))),
        b.process("p", b.start_event("x", b.message("=name"))),
        b.process("p", b.task("x")).replace('targetRef="p-end"', 'targetRef="nowhere"'),
    ],
    ids=["no job type", "bad FEEL", "no correlation key", "bad timer", "variable in a start event", "dangling flow"],
)
def test_what_the_engine_refuses_is_a_finding(model):
    results = findings({}, model)
    assert {(finding.kind, finding.file) for finding in results} == {("invalid-model", "0.bpmn")}
    assert results[0].element_id in ("x", "p-flow-2")


def test_start_event_may_read_a_cluster_variable():
    assert findings({}, b.process("p", b.start_event("x", b.timer(cycle="=camunda.vars.env.cycle")))) == []


def test_mapping_that_zeebe_ignores_reads_nothing():
    def misspelt(reader):
        return findings({"charge": sets("paymentId")}, b.process("p", b.service_task("charge"), reader))

    outputs = {"receipt": "=paymentID"}
    assert [finding.kind for finding in misspelt(b.sub_process("x", outputs=outputs))] == ["misspelt-variable"]
    assert misspelt(b.task("x", outputs=outputs)) == []


def test_every_problem_of_a_file_is_reported():
    assert len(findings({}, b.process("p", *(b.script_task(f"x{number}", "=(") for number in range(30))))) == 30


@pytest.mark.parametrize(("name", "content"), [("a.dmn", DMN.format("1 +")), ("a.dmn", "<"), ("a.form", "[]")])
def test_decisions_and_forms_are_validated_too(name, content):
    assert check_folder({"p.bpmn": b.process("p"), name: content}) == [("invalid-model", name, name, None)]


def test_files_must_fit_together_only_if_the_app_deploys_them_together():
    files = {"a.bpmn": b.process("p"), "b.bpmn": b.process("p", b.task("x"))}
    assert check_folder(files) == []
    assert [kind for kind, *_ in check_folder(files, deployed=True)] == ["invalid-model"]


def test_a_model_for_camunda_7_is_refused_only_on_its_way_to_camunda_8():
    files = {"old.bpmn": CAMUNDA_7.format(code="X", header="y")}
    assert check_folder(files) == check_folder(files, deployed=True, api="camunda7") == []
    assert {kind for kind, *_ in check_folder(files, deployed=True)} == {"invalid-model"}


def test_a_decision_or_a_form_is_missing_only_if_some_of_its_kind_are_given():
    form = b.element("userTask", "review", b.xml("zeebe:userTask"), b.xml("zeebe:formDefinition", formId="reviw"))
    rules = [b.business_rule_task(f"t{index}", id) for index, id in enumerate(["discount", "discont", "=which"])]
    assert check_folder({"p.bpmn": b.process("p", form, *rules)}) == []
    assert check_folder({"a.dmn": DMN.format("1"), "a.form": json.dumps({"id": "review"})}) == [
        ("no-decision", "p.bpmn", "discont", "discount"),
        ("no-form", "p.bpmn", "reviw", "review"),
    ]


def test_an_external_task_of_camunda_7_needs_a_topic():
    model = CAMUNDA_7.format(code="X", header="y").replace(' c:topic="t"', "")
    assert check_folder({"old.bpmn": model}, api="camunda7") == [("invalid-model", "old.bpmn", "x", None)]
