"""Embedded and event sub-processes, and call activities."""

import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    call_activity,
    end_event,
    event_sub_process,
    message,
    parallel,
    process,
    service_task,
    signal,
    start_event,
    sub_process,
    task,
    timer,
    user_task,
)


@follows("embedded-subprocesses")
def test_sub_process_completes_with_its_last_path(cluster):
    paths = parallel("g", [service_task("a"), end_event("a-done")], service_task("b"))
    instance = cluster.run(sub_process("s", paths), service_task("after"))
    cluster.work("a")
    instance.waits_at("b")
    cluster.work("b")
    instance.waits_at("after").passed("s")


@follows("embedded-subprocesses")
def test_boundary_event_ends_everything_inside(cluster):
    paths = parallel("g", user_task("a"), sub_process("inner", service_task("b")))
    instance = cluster.run(sub_process("s", paths, boundaries=[boundary("on", signal("stop"))])).waits_at("a", "b")
    cluster.broadcast("stop")
    instance.completes().cut_short("a", "b", "inner", "s").user_task("CANCELED")
    cluster.no_job("b")


@follows("embedded-subprocesses")
@pytest.mark.parametrize(
    "row",
    [[start_event("on", timer(cycle="R/PT1H"))], [start_event("one"), end_event("end"), start_event("two")]],
    ids=["timer", "two"],
)
def test_sub_process_needs_exactly_one_none_start_event(cluster, row):
    cluster.refuses(sub_process("s", *row))


@follows("event-subprocesses")
def test_event_sub_process_needs_a_trigger(cluster):
    cluster.refuses(task("a"), event_sub_process("e", start_event("on")))


@follows("event-subprocesses")
def test_event_sub_process_listens_only_while_its_scope_is_active(cluster):
    handler = event_sub_process("e", start_event("on", signal("go"), interrupting=False))
    instance = cluster.run(service_task("before"), sub_process("s", service_task("in"), handler), service_task("after"))
    for job in ("before", "in", "after"):
        instance.waits_at(job)
        cluster.broadcast("go")
        instance.waits_at(job)
        cluster.work(job)
    instance.completes().passed("e")


@follows("event-subprocesses")
def test_interrupting_event_sub_process_ends_the_others(cluster):
    side = event_sub_process("e1", start_event("on1", signal("side"), interrupting=False), service_task("side"))
    stop = event_sub_process("e2", start_event("on2", signal("stop")), service_task("stop"))
    instance = cluster.run(service_task("a"), side, stop).waits_at("a")
    cluster.broadcast("side")
    instance.waits_at("a", "side")
    cluster.broadcast("stop")
    instance.waits_at("stop").cut_short("a", "side", "e1")
    cluster.broadcast("side")
    instance.waits_at("stop")


@follows("event-subprocesses")
def test_event_sub_process_sees_its_scopes_variables_and_a_boundary_event_does_not(cluster):
    inside = event_sub_process("e", start_event("on", signal("go"), interrupting=False), service_task("inside"))
    outside = boundary("edge", signal("leave"), service_task("outside"), interrupting=False)
    cluster.run(sub_process("s", service_task("a"), inside, inputs={"local": "=1"}, boundaries=[outside])).waits_at("a")
    cluster.broadcast("go")
    cluster.broadcast("leave")
    assert (cluster.job("inside").variables, cluster.job("outside").variables) == ({"local": 1}, {})


@follows("event-subprocesses")
def test_event_sub_process_maps_its_variables(cluster):
    start = start_event("on", message("m", "=1"))
    handler = event_sub_process("e", start, inputs={"own": "=1", "hidden": "=2"}, outputs={"out": "=own + sent"})
    instance = cluster.run(service_task("a"), handler).waits_at("a")
    cluster.send("m", "1", sent=10)
    instance.completes().has(sent=10, out=11)


@follows("call-activities")
def test_call_activity_runs_a_child_from_its_none_start_event(cluster):
    other_start = start_event("ignored", message("m")), end_event("other")
    cluster.deploy(process("child", *other_start, start_event("plain"), service_task("a")))
    instance = cluster.run(call_activity("call", "child")).waits_at("call")
    child = instance.child().waits_at("a").never_reached("ignored")
    call = instance.one("element-instances", elementId="call")
    assert child.fields["parentElementInstanceKey"] == call["elementInstanceKey"]
    assert cluster.work("a")["processInstanceKey"] == child.key
    instance.completes()


@follows("call-activities")
@pytest.mark.parametrize(
    ("options", "given", "kept"),
    [
        ({}, {"n": 1}, {"n": 2, "new": 3}),
        ({"child_variables": None}, {"n": 1}, {"n": 2, "new": 3}),
        ({"child_variables": False}, {"n": 1}, {"n": 1}),
        ({"outputs": {"got": "=new"}}, {"n": 1}, {"n": 1, "got": 3}),
        ({"child_variables": False, "inputs": {"own": "=9"}}, {"n": 1, "own": 9}, {"n": 1}),
        ({"child_variables": False, "parent_variables": False, "inputs": {"own": "=9"}}, {"own": 9}, {"n": 1}),
    ],
    ids=["all", "all by default", "none back", "mapped back", "input", "only the input"],
)
def test_variables_are_copied_to_the_child_and_back(cluster, options, given, kept):
    cluster.deploy(process("child", service_task("a")))
    instance = cluster.run(call_activity("call", "child", **options), n=1)
    assert cluster.work("a", n=2, new=3).variables == given
    instance.completes().has(**kept)


@follows("call-activities")
def test_interrupted_call_activity_ends_the_child_and_keeps_none_of_its_variables(cluster):
    cluster.deploy(process("child", service_task("a"), service_task("b")))
    instance = cluster.run(call_activity("call", "child", boundaries=[boundary("on", signal("stop"))]))
    cluster.work("a", partial=1)
    child = instance.child().waits_at("b")
    cluster.broadcast("stop")
    instance.completes().has()
    child.is_in("TERMINATED")


@follows("call-activities")
def test_only_the_root_instance_can_be_canceled(cluster):
    cluster.deploy(process("child", service_task("a")))
    instance = cluster.run(call_activity("call", "child"))
    child = instance.child().cancel(status=(400, 409)).waits_at("a")
    instance.cancel().is_in("TERMINATED")
    child.is_in("TERMINATED")


@follows("call-activities")
def test_process_id_may_be_an_expression(cluster):
    cluster.deploy(process("ship-eu", task("a")))
    cluster.run(call_activity("call", '="ship-" + region'), region="eu").completes().child().passed("a")


@follows("resource-deletion")
def test_missing_child_raises_an_incident(cluster):
    instance = cluster.run(call_activity("call", "child"))
    incident = instance.incident("CALLED_ELEMENT_ERROR", "call")
    cluster.deploy(process("child"))
    instance.resolve(incident).completes()


@follows("call-activities")
@pytest.mark.parametrize(
    ("options", "version"),
    [({}, 4), ({"binding": "deployment"}, 1), ({"binding": "versionTag", "version_tag": "stable"}, 3)],
    ids=["latest", "deployment", "version tag"],
)
def test_binding_chooses_the_childs_version(cluster, options, version):
    cluster.deploy(process("p", service_task("a"), call_activity("call", "child", **options)), process("child"))
    instance = cluster.start()
    for n, tag in enumerate(["stable", "stable", "next"]):
        cluster.deploy(process("child", task(f"t{n}"), version_tag=tag))
    cluster.work("a")
    assert instance.completes().child().fields["processDefinitionVersion"] == version


@follows("choosing-the-resource-binding-type")
def test_deployment_binding_needs_the_child_in_the_same_deployment(cluster):
    cluster.deploy(process("child"))
    cluster.refuses(call_activity("call", "child", binding="deployment"))
