"""Modification: activating and terminating elements of a running instance."""

import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    call_activity,
    catch_event,
    event_gateway,
    message,
    multi_instance,
    parallel,
    process,
    service_task,
    signal,
    start_event,
    sub_process,
    user_task,
)

PAGE = "process-instance-modification"


def keys(instance, id, **filter):
    found = instance.cluster.until(lambda: instance.search("element-instances", elementId=id, state="ACTIVE", **filter))
    return sorted(item["elementInstanceKey"] for item in found)


def modify(instance, activate=(), terminate=(), status=204):
    """An activation is an id or a whole instruction. A termination is the id of an active element."""
    body = {
        "activateInstructions": [{"elementId": given} if isinstance(given, str) else given for given in activate],
        "terminateInstructions": [{"elementInstanceKey": key} for id in terminate for key in keys(instance, id)],
    }
    instance.cluster.call(f"/process-instances/{instance.key}/modification", body, status)
    return instance


@follows(PAGE)
def test_token_is_moved_and_its_job_is_cancelled(cluster):
    instance = cluster.run(service_task("a"), service_task("b"), service_task("c"))
    job = cluster.job("a")
    modify(instance, ["c"], ["a"]).waits_at("c").cut_short("a").never_reached("b")
    job.complete(404)
    cluster.work("c")
    instance.completes()


@follows(PAGE, since=(8, 9))
def test_all_instances_of_an_element_are_terminated_by_its_id(cluster):
    instance = modify(cluster.run(parallel("both", user_task("a"), service_task("b"))), ["a"]).waits_at("a", "a", "b")
    cluster.call(
        f"/process-instances/{instance.key}/modification", {"terminateInstructions": [{"elementId": "a"}]}, 204
    )
    instance.waits_at("b")
    cluster.sees(lambda: [task["state"] for task in instance.search("user-tasks")], ["CANCELED"] * 2)


@follows(PAGE)
def test_sub_process_is_opened_once_with_its_variables_and_events(cluster):
    stop = boundary("stop", message("stop", "=key"), service_task("after"))
    inner = sub_process("sub", service_task("b"), service_task("c"), boundaries=[stop])
    instance = cluster.run(service_task("a"), inner)
    scoped = [
        {"variables": {"key": "k"}},
        {"variables": {"y": 2}, "scopeId": "sub"},
        {"variables": {"z": 3}, "scopeId": "c"},
    ]
    modify(instance, [{"elementId": "c", "variableInstructions": scoped}, "b"], ["a"]).waits_at("b", "c").has(key="k")
    assert len(keys(instance, "sub")) == 1
    assert (cluster.job("b").variables, cluster.job("c").variables["z"]) == ({"key": "k", "y": 2}, 3)
    cluster.send("stop", "k")
    instance.waits_at("after")


@follows(PAGE)
def test_scopes_that_become_empty_are_terminated(cluster):
    instance = cluster.run(sub_process("sub", service_task("a")), service_task("b"))
    modify(instance, terminate=["a"]).is_in("TERMINATED").cut_short("a", "sub").never_reached("b")


@follows(PAGE)
def test_termination_runs_no_task_listener(cluster):
    instance = cluster.run(user_task("a", task_listeners=[("canceling", "listener")]), service_task("b"))
    modify(instance, ["b"], ["a"]).waits_at("b").user_task("CANCELED")
    cluster.no_job("listener")


@follows(PAGE)
def test_called_instance_is_terminated_only_through_its_caller(cluster):
    cluster.deploy(process("child", service_task("inner")))
    instance = cluster.run(call_activity("call", "child"), service_task("b"))
    child = modify(instance.child(), terminate=["inner"], status=400).waits_at("inner")
    modify(instance, ["b"], ["call"]).waits_at("b")
    child.is_in("TERMINATED")


@follows(PAGE)
def test_ancestor_chooses_among_instances_of_a_scope(cluster):
    row = service_task("a"), service_task("b")
    instance = cluster.run(sub_process("sub", *row, loop=multi_instance("=[1, 2]", "item"))).waits_at("a", "a")
    modify(instance, ["b"], status=400)
    second = keys(instance, "sub", type="SUB_PROCESS")[1]
    modify(instance, [{"elementId": "b", "ancestorElementInstanceKey": second}])
    assert cluster.job("b").variables["item"] == 2


@follows(PAGE)
def test_ancestor_above_a_sub_process_opens_it_again(cluster):
    instance = cluster.run(sub_process("sub", service_task("a"))).waits_at("a")
    modify(instance, [{"elementId": "a", "ancestorElementInstanceKey": instance.key}]).waits_at("a", "a")
    assert len(keys(instance, "sub")) == 2


SETS_X = {"elementId": "inner", "variableInstructions": [{"variables": {"x": 2, "y": 2}}]}
REFUSALS = {
    "unknown element": "nowhere",
    "start event": "start",
    "boundary event": "stop",
    "after an event-based gateway": "one",
    "inside a multi-instance": "looped",
    "missing correlation key": "guarded",
    "variables elsewhere": {"elementId": "a", "variableInstructions": [{"variables": {"x": 2}, "scopeId": "sub"}]},
    "unknown ancestor": {"elementId": "a", "ancestorElementInstanceKey": "1"},
}


@follows(PAGE)
@pytest.mark.parametrize("activation", REFUSALS.values(), ids=REFUSALS)
def test_refused_modification_changes_nothing(cluster, activation):
    instance = cluster.run(
        start_event("start"),
        service_task("a"),
        sub_process("sub", service_task("inner")),
        sub_process("loop", service_task("looped"), loop=multi_instance("=[1]")),
        sub_process("guard", service_task("guarded"), boundaries=[boundary("stop", message("stop", "=missing"))]),
        event_gateway("race", catch_event("one", signal("one")), catch_event("two", signal("two"))),
        x=1,
    )
    modify(instance, [SETS_X, activation], ["a"], 400).waits_at("a").has(x=1).never_reached("sub")
    modify(instance, terminate=["a"]).is_in("TERMINATED")


@follows(PAGE)
def test_ended_instance_is_not_found(cluster):
    modify(cluster.run(service_task("a")).cancel().is_in("TERMINATED"), ["a"], status=404)
