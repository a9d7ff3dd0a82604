"""Execution listeners."""

from itertools import pairwise

import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    call_activity,
    catch_event,
    element,
    end_event,
    error,
    escalation,
    exclusive,
    inclusive,
    message,
    multi_instance,
    otherwise,
    process,
    script_task,
    service_task,
    signal,
    start_event,
    sub_process,
    task,
    throw_event,
    timer,
    when,
    xml,
)

AROUND = [("start", "before"), ("end", "after")]


@follows("execution-listeners")
def test_listeners_block_and_run_in_order_around_the_task(cluster):
    listeners = [("end", "end-1"), ("start", "start-1", 5), ("start", "start-2"), ("end", "end-2")]
    instance = cluster.run(service_task("a", listeners=listeners), service_task("next"))
    order, seen = ["start-1", "start-2", "a", "end-1", "end-2", "next"], []
    for now, later in pairwise(order):
        job = cluster.job(now)
        cluster.no_job(later)
        seen.append((job["kind"], job["listenerEventType"], job["elementId"], job["retries"]))
        job.complete()
    assert seen == [
        ("EXECUTION_LISTENER", "START", "a", 5),
        ("EXECUTION_LISTENER", "START", "a", 3),
        ("BPMN_ELEMENT", "UNSPECIFIED", "a", 3),
        ("EXECUTION_LISTENER", "END", "a", 3),
        ("EXECUTION_LISTENER", "END", "a", 3),
    ]
    instance.waits_at("next")


@follows("execution-listeners")
def test_start_listener_follows_inputs_and_sets_local_variables(cluster):
    instance = cluster.run(service_task("a", "=kind", inputs={"mapped": "=1"}, listeners=[("start", "before")]))
    assert cluster.work("before", kind="chosen").variables == {"mapped": 1}
    assert cluster.work("chosen").variables == {"mapped": 1, "kind": "chosen"}
    instance.completes().has()


@follows("execution-listeners")
def test_end_listener_follows_outputs_and_its_variables_propagate(cluster):
    mapped = {"inputs": {"own": "=1"}, "outputs": {"total": "=sum"}}
    instance = cluster.run(service_task("a", listeners=[("end", "after")], **mapped))
    cluster.work("a", sum=5)
    assert cluster.work("after", audited=True).variables == {"own": 1, "sum": 5, "total": 5}
    instance.completes().has(total=5, audited=True)


@follows("execution-listeners")
def test_process_has_listeners(cluster):
    cluster.deploy(process("p", task("a"), listeners=AROUND))
    instance = cluster.start().never_reached("p-start")
    assert cluster.work("before")["elementInstanceKey"] == instance.key
    instance.passed("p-end").is_in("ACTIVE")
    cluster.work("after")
    instance.completes()


@follows("execution-listeners")
@pytest.mark.parametrize(
    "node",
    [
        task("x", listeners=AROUND),
        script_task("x", "=1", listeners=AROUND),
        sub_process("x", listeners=AROUND),
        call_activity("x", "child", listeners=AROUND),
        throw_event("x", listeners=AROUND),
        catch_event("x", timer("PT0S"), listeners=AROUND),
        end_event("x", listeners=AROUND),
    ],
    ids=lambda node: node.tag,
)
def test_other_elements_have_listeners(cluster, node):
    cluster.deploy(process("child"))
    instance = cluster.run(node)
    assert [cluster.work(type)["elementId"] for type in ("before", "after")] == ["x", "x"]
    instance.completes()


@follows("execution-listeners")
def test_start_and_boundary_events_have_end_listeners(cluster):
    edge = boundary("on", error("X"), listeners=[("end", "caught")])
    instance = cluster.run(start_event("start", listeners=[("end", "started")]), service_task("a", boundaries=[edge]))
    cluster.work("started")
    cluster.job("a").throw("X")
    cluster.work("caught")
    instance.completes()


@follows("execution-listeners")
@pytest.mark.parametrize("gateway", [exclusive, inclusive])
def test_start_listener_steers_a_gateway(cluster, gateway):
    instance = cluster.run(gateway("g", when("=go", task("yes")), otherwise(), listeners=[("start", "before")]))
    cluster.work("before", go=True)
    instance.completes().passed("yes")


@follows("execution-listeners")
def test_start_listener_gives_a_catch_event_its_key(cluster):
    instance = cluster.run(catch_event("wait", message("m", "=key"), listeners=[("start", "before")]))
    cluster.work("before", key="K")
    cluster.send("m", "K")
    instance.completes()


@follows("execution-listeners")
def test_listeners_run_for_each_instance_of_a_loop(cluster):
    instance = cluster.run(task("a", loop=multi_instance("=[1, 2]", "n", sequential=True), listeners=AROUND))
    assert [cluster.work(type).variables["n"] for type in ["before", "after"] * 2] == [1, 1, 2, 2]
    instance.completes()


@follows("execution-listeners", since=(8, 10))
def test_before_all_listener_supplies_the_collection(cluster):
    instance = cluster.run(service_task("a", loop=multi_instance("=items"), listeners=[("beforeAll", "prepare")]))
    assert cluster.work("prepare", items=[1, 2])["listenerEventType"] == "BEFORE_ALL"
    instance.waits_at("a", "a")


@follows("execution-listeners")
def test_only_the_failed_listener_runs_again(cluster):
    instance = cluster.run(task("a", listeners=[("start", "one"), ("start", "two")]))
    cluster.work("one")
    cluster.job("two").fail(retries=0)
    instance.resolve(instance.incident("EXECUTION_LISTENER_NO_RETRIES", "a"))
    cluster.work("two")
    instance.completes()


@follows("execution-listeners")
def test_all_listeners_run_again_after_a_failed_expression(cluster):
    instance = cluster.run(task("a", listeners=[("start", "one"), ("start", "=kind")]))
    cluster.work("one")
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "a"), kind="two")
    cluster.work("one")
    cluster.work("two")
    instance.completes()


@follows("execution-listeners")
def test_listener_cannot_throw_an_error(cluster):
    instance = cluster.run(service_task("a", listeners=AROUND, boundaries=[boundary("on", error("X"))]))
    job = cluster.job("before")
    job.throw("X", status=409)
    job.complete()
    cluster.job("a")
    instance.never_reached("on")


@follows("execution-listeners")
def test_interrupted_element_runs_no_end_listener(cluster):
    up = throw_event("up", escalation("X"), listeners=[("end", "after")])
    cluster.run(sub_process("s", up, boundaries=[boundary("on", escalation("X"))])).completes()
    cluster.no_job("after")


@follows("execution-listeners")
def test_listener_job_is_canceled_with_its_instance(cluster):
    instance = cluster.run(task("a", listeners=AROUND))
    job = cluster.job("before")
    instance.cancel().is_in("TERMINATED")
    job.complete(status=404)


@follows("execution-listeners")
@pytest.mark.parametrize(
    "node",
    [
        start_event("x", listeners=[("start", "l")]),
        service_task("a", boundaries=[boundary("x", error("X"), listeners=[("start", "l")])]),
        exclusive("x", when("=true"), otherwise(), listeners=[("end", "l")]),
        end_event("x", error("X"), listeners=[("end", "l")]),
        task("x", listeners=[("start", "l"), ("start", "l")]),
        task("x", listeners=[("beforeAll", "l")]),
    ],
    ids=["start event", "boundary event", "gateway", "error end event", "duplicate", "before all without a loop"],
)
def test_unsupported_listener_is_refused(cluster, node):
    cluster.refuses(node)


@follows("execution-listeners")
def test_boundary_events_listen_only_after_the_start_listeners(cluster):
    instance = cluster.run(service_task("a", listeners=AROUND, boundaries=[boundary("on", signal("stop"))]))
    job = cluster.job("before")
    cluster.broadcast("stop")
    instance.waits_at("a")
    job.complete()
    cluster.job("a")
    cluster.broadcast("stop")
    instance.completes().passed("on")


@follows("execution-listeners", since=(8, 10))
def test_listener_gets_the_elements_headers_under_its_own(cluster):
    own = xml("zeebe:taskHeaders", xml("zeebe:header", key="both", value="listener"))
    listeners = xml("zeebe:executionListeners", xml("zeebe:executionListener", own, eventType="start", type="before"))
    cluster.run(element("serviceTask", "a", listeners, type="a", headers={"both": "task", "only": "task"}))
    assert cluster.job("before")["customHeaders"] == {"both": "listener", "only": "task"}
