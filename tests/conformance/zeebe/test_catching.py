"""Which event catches, when it starts to wait, and where its variables go."""

import pytest

from tests.conformance.zeebe.sources import ZeebeTest, reads
from tests.support import bpmn as b

job_errors = ZeebeTest("JobThrowErrorTest")
errors = ZeebeTest("ErrorEventTest")

UNKEYED = [b.boundary("on", b.message("m", "=missing"))]


def guarded(activity, **options):
    boundaries = [b.boundary("on", b.error("E"), **options)]
    if activity == "task":
        return b.service_task("x", boundaries=boundaries)
    return b.sub_process("s", b.service_task("x"), boundaries=boundaries)


def handler(id, trigger, *row, **options):
    return b.event_sub_process(f"{id}-handler", b.start_event(id, trigger, **options), *row)


@job_errors.restates("shouldThrowErrorWithVariables", "shouldThrowErrorWithSubProcessVariables")
@pytest.mark.parametrize("activity", ["task", "sub-process"])
def test_errors_variables_stay_at_the_boundary_event(cluster, activity):
    instance = cluster.run(guarded(activity))
    cluster.job("x").throw("E", variables={"why": "late"})
    instance.completes().has()
    event = instance.one("element-instances", elementId="on")
    assert instance.variables(event["elementInstanceKey"]) == {"why": "late"}


@job_errors.restates(
    "shouldThrowErrorWithVariablesAndOutputMapping", "shouldThrowErrorWithSubProcessVariablesWithOutputMapping"
)
@pytest.mark.parametrize("activity", ["task", "sub-process"])
def test_output_mapping_passes_an_errors_variables_on(cluster, activity):
    instance = cluster.run(guarded(activity, outputs={"reason": "=why"}))
    cluster.job("x").throw("E", variables={"why": "late"})
    instance.completes().has(reason="late")


@job_errors.restates("shouldThrowErrorWithVariablesWithEventSubProcess")
def test_event_sub_process_passes_an_errors_variables_on(cluster):
    instance = cluster.run(b.service_task("x"), handler("on", b.error("E")))
    cluster.job("x").throw("E", variables={"why": "late"})
    instance.completes().has(why="late")


@errors.restates("shouldCatchErrorEventsByNumericErrorCode")
def test_error_code_may_look_like_a_number(cluster):
    instance = cluster.run(b.service_task("x", boundaries=[b.boundary("on", b.error("404"))]))
    cluster.job("x").throw("404")
    instance.completes().passed("on")


@errors.restates("shouldCatchErrorEventsOnErrorStartEventWithSpecificErrorCode")
def test_event_sub_process_with_the_code_beats_a_catch_all(cluster):
    instance = cluster.run(b.service_task("x"), handler("any", b.error()), handler("exact", b.error("E")))
    cluster.job("x").throw("E")
    instance.completes().passed("exact").never_reached("any")


@errors.restates("shouldCatchErrorInsideMultiInstanceSubprocess")
def test_iteration_catches_its_own_error(cluster):
    instance = cluster.run(
        b.sub_process("s", b.service_task("x"), handler("on", b.error("E")), loop=b.multi_instance("=[1]"))
    )
    cluster.job("x").throw("E")
    instance.completes().passed("on").cut_short("x")


@reads("CatchEventAnalyzer")
@pytest.mark.parametrize("trigger", [b.error, b.escalation])
@pytest.mark.parametrize(
    ("inside", "outside", "taken"),
    [(None, "E", "outside"), ("E", None, "inside"), ("E", "E", "inside"), (None, None, "inside")],
)
def test_code_decides_between_an_event_sub_process_and_a_boundary_event(cluster, trigger, inside, outside, taken):
    row = b.end_event("x", trigger("E")), handler("inside", trigger(inside))
    instance = cluster.run(b.sub_process("s", *row, boundaries=[b.boundary("outside", trigger(outside))]))
    instance.completes().passed(taken).never_reached(*{"inside", "outside"} - {taken})


@reads("ScriptTaskProcessor")
def test_feel_script_does_not_subscribe_to_its_boundary_events(cluster):
    cluster.run(b.script_task("x", "=1", boundaries=UNKEYED)).completes().has(result=1)


@reads("BusinessRuleTaskProcessor")
def test_decision_does_not_subscribe_to_its_boundary_events(cluster):
    cluster.run(b.business_rule_task("x", "absent", boundaries=UNKEYED)).incident("CALLED_DECISION_ERROR", "x")


@reads("ScriptTaskProcessor")
def test_script_job_subscribes_to_its_boundary_events(cluster):
    cluster.run(b.script_task("x", type="x", boundaries=UNKEYED)).incident("EXTRACT_VALUE_ERROR", "x")


@reads("SubProcessProcessor")
def test_sub_process_subscribes_to_its_boundary_events_after_its_start_event(cluster):
    start = b.start_event("start", outputs={"missing": '="k"'})
    instance = cluster.run(b.sub_process("s", start, b.service_task("x"), boundaries=UNKEYED)).waits_at("x")
    cluster.send("m", "k")
    instance.completes().passed("on")


@reads("StartEventProcessor")
def test_incident_of_a_sub_processes_boundary_event_is_at_its_start_event(cluster):
    instance = cluster.run(b.sub_process("s", b.start_event("start"), b.service_task("x"), boundaries=UNKEYED))
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "start"), missing="k").waits_at("x")
    cluster.send("m", "k")
    instance.completes().passed("on")


@reads("EventTriggerBehavior")
def test_event_after_a_gateway_runs_only_its_end_listeners(cluster):
    listeners = [("start", "before"), ("end", "after")]
    events = b.catch_event("go", b.signal("go"), listeners=listeners), b.catch_event("late", b.timer("P1D"))
    instance = cluster.run(b.event_gateway("g", *events)).waits_at("g")
    cluster.broadcast("go")
    cluster.work("after")
    instance.completes()


@reads("EventSubProcessProcessor")
def test_work_of_a_finished_event_sub_process_is_not_compensated(cluster):
    side = handler("on", b.signal("go"), b.service_task("book", undo=b.service_task("undo")), interrupting=False)
    instance = cluster.run(b.service_task("x"), b.throw_event("throw", b.compensation()), side).waits_at("x")
    cluster.broadcast("go")
    cluster.work("book")
    instance.passed("on-handler")
    cluster.work("x")
    instance.completes().never_reached("undo")
