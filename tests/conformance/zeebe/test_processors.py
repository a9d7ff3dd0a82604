"""Behaviour that was read from the source of Zeebe's processors and validators, rather than from its tests."""

import json
from datetime import datetime

import pytest

from tests.conformance.zeebe.sources import reads
from tests.support import bpmn as b

MAPPED = {"inputs": {"a": "=1"}, "outputs": {"b": "=a"}}


@reads("EndEventProcessor")
@pytest.mark.parametrize(
    ("element", "variables"),
    [
        (b.end_event("x", **MAPPED), {"b": None}),
        (b.end_event("x", b.escalation("E"), **MAPPED), {"b": None}),
        (b.end_event("x", b.signal("s"), **MAPPED), {"b": 1}),
        (b.end_event("x", b.terminate(), **MAPPED), {}),
        (b.end_event("x", b.compensation(), **MAPPED), {}),
        pytest.param(b.throw_event("x", **MAPPED), {"b": None}, marks=reads("IntermediateThrowEventProcessor")),
        pytest.param(b.task("x", **MAPPED), {}, marks=reads("UndefinedTaskProcessor")),
    ],
)
def test_only_some_elements_apply_their_mappings(cluster, element, variables):
    cluster.run(element).completes().has(**variables)


@reads("EndEventProcessor")
def test_error_end_event_passes_no_variables(cluster):
    failing = b.end_event("x", b.error("E"), inputs={"why": "late"})
    cluster.run(b.sub_process("s", failing, boundaries=[b.boundary("on", b.error("E"))])).completes().has()


@reads("UndefinedTaskProcessor")
def test_plain_task_does_not_subscribe_to_its_boundary_events(cluster):
    cluster.run(b.task("x", boundaries=[b.boundary("on", b.message("m", "=missing"))])).completes()


@reads("VariableMappingTransformer")
@pytest.mark.parametrize(
    ("mappings", "expected"),
    [
        ({"a": '=date("2030-03-05")', "b": '=a + duration("P1D")'}, {"a": "2030-03-05", "b": "2030-03-06"}),
        ({"o.a": "=1", "n": "=2", "o.b": "=n"}, {"o": {"a": 1, "b": None}, "n": 2}),
        ({"o.a": "=1", "o.b": "=a + 1"}, {"o": {"a": 1, "b": 2}}),
        ({"o": "={a: 1}", "o.b": "=2"}, {"o": {"b": 2}}),
    ],
    ids=json.dumps,
)
def test_mappings_of_an_element_are_one_context(cluster, mappings, expected):
    cluster.run(b.sub_process("s", outputs=mappings)).completes().has(**expected)


@reads("VariableBehavior")
@pytest.mark.parametrize(("result", "in_process"), [(1, {"a": 1}), (2, {}), (True, {})])
def test_result_that_equals_a_local_variable_goes_further_up(cluster, result, in_process):
    instance = cluster.run(b.service_task("x", inputs={"a": "=1"}))
    cluster.work("x", a=result)
    instance.completes().has(**in_process)


@reads("BpmnStreamProcessor")
def test_end_listeners_variables_stay_in_the_enclosing_scope(cluster):
    instance = cluster.run(b.sub_process("s", b.task("x", listeners=[("end", "audit")]), b.service_task("next")))
    cluster.work("audit", a=1)
    assert cluster.work("next").variables == {"a": 1}
    instance.completes().has()


@reads("CallActivityProcessor")
def test_child_that_is_given_nothing_does_not_get_the_item_either(cluster):
    cluster.deploy(b.process("child"))
    call = b.call_activity("call", "child", parent_variables=False, loop=b.multi_instance("=[7]", "item"))
    cluster.run(call).completes().child().has()


@reads("ExpressionProcessor")
@pytest.mark.parametrize(
    "element",
    [
        b.service_task("x", retries="many"),
        b.user_task("x", assignee='=date("2030-01-01")'),
        b.user_task("x", groups='=[date("2030-01-01")]'),
        b.user_task("x", due='=date("2030-01-01")'),
        b.user_task("x", priority="=1.5"),
        b.element("userTask", "x", b.xml("zeebe:userTask"), b.xml("zeebe:formDefinition", externalReference="=null")),
        b.catch_event("x", b.timer(date='=date("2030-01-01")')),
        b.catch_event("x", b.timer(date='="2030-01-01T10:00:00"')),
        b.catch_event("x", b.message("m", '=duration("P1D")')),
    ],
)
def test_result_of_another_type_raises_an_incident(cluster, element):
    cluster.run(element).incident("EXTRACT_VALUE_ERROR", "x")


@reads("BpmnUserTaskBehavior")
def test_user_task_takes_a_number_as_assignee_and_an_expression_as_form(cluster):
    cluster.deploy_files({"review.form": json.dumps({"id": cluster.name("review")})})
    form = b.xml("zeebe:formDefinition", formId='="review"')
    details = b.xml("zeebe:assignmentDefinition", assignee="1234"), b.xml("zeebe:taskSchedule", dueDate="=null")
    instance = cluster.run(b.element("userTask", "x", b.xml("zeebe:userTask"), form, *details))
    task = instance.one("user-tasks", assignee="1234")
    assert task["formKey"]
    assert task["dueDate"] is None


@reads("BpmnUserTaskBehavior")
def test_due_date_keeps_its_zone_in_a_header(cluster):
    due = '=date and time("2030-01-01T10:00:00@Europe/Berlin")'
    instance = cluster.run(b.user_task("x", due=due), b.user_task("y", job_based=True, due=due))
    task = instance.user_task()
    assert datetime.fromisoformat(task["dueDate"]) == datetime.fromisoformat("2030-01-01T09:00Z")
    cluster.call(f"/user-tasks/{task['userTaskKey']}/completion", {}, 204)
    headers = instance.one("jobs", elementId="y")["customHeaders"]
    assert headers["io.camunda.zeebe:dueDate"] == "2030-01-01T10:00+01:00[Europe/Berlin]"


@reads("BpmnInclusiveGatewayBehavior")
def test_inclusive_join_waits_for_a_token_that_could_come_round_a_loop(cluster):
    choice = b.inclusive("some", b.when("=true", b.task("a")), b.when("=false", b.task("b")))
    again = b.exclusive("again", b.when("=false", b.goto("top")), b.otherwise())
    instance = cluster.run(b.service_task("top"), b.parallel("both", choice, b.service_task("c")), again)
    cluster.work("top")
    cluster.work("c")
    instance.passed("a", "c").never_reached("some-join")


@reads("ZeebeRuntimeValidators")
@pytest.mark.parametrize(
    "element",
    [
        b.service_task("x", headers={"io.camunda.zeebe:assignee": "kim"}),
        b.service_task("x", inputs={"größe": "=1"}),
        b.service_task("x", outputs={"a": "static"}),
        b.user_task("x", groups="a,,b"),
        b.user_task("x", due="2030-01-01"),
        b.user_task("x", type=""),
        b.start_event("x", b.message("m", "static")),
        b.exclusive("x", b.when("=a"), b.Branch((), "${old}", default=True)),
        b.element("task", "x", b.xml("zeebe:taskHeaders", *[b.xml("zeebe:header", key="k", value="v")] * 2)),
    ],
)
def test_attribute_is_checked_wherever_it_stands(cluster, element):
    cluster.refuses(element)
