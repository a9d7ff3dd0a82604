import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    call_activity,
    compensation,
    end_event,
    error,
    event_sub_process,
    exclusive,
    goto,
    multi_instance,
    otherwise,
    parallel,
    process,
    service_task,
    signal,
    start_event,
    sub_process,
    task,
    throw_event,
    when,
)


def undoable(id, **options):
    return service_task(id, undo=service_task(f"undo-{id}"), **options)


def undo(activity=None):
    return throw_event("undo", compensation(activity))


@follows("compensation-events")
@pytest.mark.parametrize("build", [throw_event, end_event])
def test_throw_event_runs_all_handlers_at_once_and_waits_for_them(cluster, build):
    instance = cluster.run(undoable("a"), undoable("b"), build("undo", compensation()))
    cluster.work("a")
    cluster.work("b")
    instance.waits_at("undo", "undo-a", "undo-b")
    cluster.work("undo-a")
    instance.waits_at("undo", "undo-b")
    cluster.work("undo-b")
    instance.completes().passed("undo")


@follows("compensation-events")
def test_handlers_do_not_run_by_themselves(cluster):
    instance = cluster.run(undoable("a"))
    cluster.work("a")
    instance.completes().never_reached("undo-a")


@follows("compensation-events")
def test_active_activity_is_not_compensated(cluster):
    instance = cluster.run(parallel("g", undoable("a"), [service_task("b"), undo()])).waits_at("a", "b")
    cluster.work("b")
    instance.passed("undo").waits_at("a")


@follows("compensation-events")
def test_terminated_activity_is_not_compensated(cluster):
    instance = cluster.run(undoable("a"), undoable("b", boundaries=[boundary("failed", error("X"), undo())]))
    cluster.work("a")
    cluster.job("b").throw("X")
    instance.waits_at("undo", "undo-a")


@follows("compensation-events")
def test_activity_is_compensated_only_once(cluster):
    instance = cluster.run(undoable("a"), undo(), throw_event("again", compensation()))
    cluster.work("a")
    cluster.work("undo-a")
    instance.completes().passed("undo-a", "again")


@follows("compensation-events")
def test_throw_event_may_name_one_activity(cluster):
    instance = cluster.run(undoable("a"), undoable("b"), undo("b"))
    for job in ("a", "b", "undo-b"):
        cluster.work(job)
    instance.completes().never_reached("undo-a")


@follows("compensation-events")
def test_named_activity_needs_a_handler(cluster):
    cluster.refuses(service_task("a"), undo("a"))


@follows("compensation-events")
def test_compensation_enters_completed_sub_processes(cluster):
    instance = cluster.run(sub_process("outer", undoable("a"), sub_process("inner", undoable("b"))), undo())
    cluster.work("a")
    cluster.work("b")
    instance.waits_at("undo", "undo-a", "undo-b")
    cluster.work("undo-a")
    cluster.work("undo-b")
    instance.completes()


@follows("compensation-events")
def test_compensation_does_not_enter_an_active_sub_process(cluster):
    scope = sub_process("s", undoable("a"), service_task("hold"))
    instance = cluster.run(parallel("g", scope, [service_task("b"), undo()]))
    cluster.work("a")
    instance.waits_at("b", "hold")
    cluster.work("b")
    instance.passed("undo").waits_at("hold")


@follows("compensation-events")
def test_compensation_does_not_enter_a_terminated_sub_process(cluster):
    scope = sub_process("s", undoable("a"), end_event("fail", error("X")), boundaries=[boundary("on", error(), undo())])
    instance = cluster.run(scope)
    cluster.work("a")
    instance.completes().never_reached("undo-a")


@follows("compensation-events")
def test_compensation_stays_inside_its_sub_process(cluster):
    instance = cluster.run(undoable("a"), sub_process("s", undoable("b"), undo()))
    for job in ("a", "b", "undo-b"):
        cluster.work(job)
    instance.completes().never_reached("undo-a")


@follows("compensation-events")
def test_compensation_stops_at_a_call_activity(cluster):
    cluster.deploy(process("child", undoable("a")))
    instance = cluster.run(call_activity("call", "child", undo=service_task("undo-call")), undo())
    cluster.work("a")
    cluster.work("undo-call")
    instance.completes().child().never_reached("undo-a")


@follows("compensation-events")
def test_event_sub_process_compensates_its_outer_scope(cluster):
    handler = event_sub_process("e", start_event("on", error("X")), undo())
    instance = cluster.run(undoable("a"), service_task("b"), handler)
    cluster.work("a")
    cluster.job("b").throw("X")
    cluster.work("undo-a")
    instance.completes().passed("undo", "e")


@follows("compensation-events")
def test_multi_instance_activity_is_compensated_once(cluster):
    instance = cluster.run(undoable("a", loop=multi_instance("=[1, 2]")), undo())
    cluster.work("a")
    cluster.work("a")
    instance.waits_at("undo", "undo-a")


@follows("compensation-handler")
def test_handler_runs_once_for_each_completion(cluster):
    instance = cluster.run(undoable("a"), exclusive("g", when("=again", goto("a")), otherwise()), undo())
    cluster.work("a", again=True)
    cluster.work("a", again=False)
    instance.waits_at("undo", "undo-a", "undo-a")


@follows("compensation-handler")
@pytest.mark.parametrize(
    ("handler", "jobs"),
    [
        (sub_process("handler", service_task("step")), 1),
        (call_activity("handler", "child"), 1),
        (service_task("handler", "step", loop=multi_instance("=[1, 2]")), 2),
    ],
    ids=["sub-process", "call activity", "multi-instance"],
)
def test_handler_may_be_any_activity(cluster, handler, jobs):
    cluster.deploy(process("child", service_task("step")))
    instance = cluster.run(task("a", undo=handler), undo())
    for _ in range(jobs):
        instance.is_in("ACTIVE")
        cluster.work("step")
    instance.completes()


@follows("compensation-handler")
def test_handler_maps_its_variables(cluster):
    handler = service_task("refund", inputs={"id": "=charge"}, outputs={"refund": "=ref"})
    instance = cluster.run(service_task("a", undo=handler), undo())
    cluster.work("a", charge="C1")
    assert cluster.work("refund", ref="R1").variables["id"] == "C1"
    instance.completes().has(charge="C1", refund="R1")


@follows("compensation-handler")
def test_handler_ends_with_its_interrupted_throw_event(cluster):
    scope = sub_process("s", undoable("a"), undo(), boundaries=[boundary("stop", signal("stop"))])
    instance = cluster.run(scope)
    cluster.work("a")
    instance.waits_at("undo", "undo-a")
    cluster.broadcast("stop")
    instance.completes().cut_short("undo", "undo-a")


@follows("compensation-events")
def test_each_iteration_of_a_sub_process_has_its_handlers_run(cluster):
    instance = cluster.run(sub_process("s", undoable("a"), loop=multi_instance("=[1, 2]")), undo())
    cluster.work("a")
    cluster.work("a")
    instance.waits_at("undo", "undo-a", "undo-a")


@follows("compensation-events")
def test_unfinished_multi_instance_activity_is_not_compensated(cluster):
    failed = boundary("failed", error("X"), undo())
    instance = cluster.run(undoable("a", loop=multi_instance("=[1, 2]"), boundaries=[failed]))
    cluster.work("a")
    instance.passed("a")
    cluster.job("a").throw("X")
    instance.completes().never_reached("undo-a")


@follows("compensation-handler")
def test_handler_ends_with_its_canceled_instance(cluster):
    instance = cluster.run(task("a", undo=service_task("undo-a")), undo()).waits_at("undo", "undo-a")
    instance.cancel().is_in("TERMINATED").cut_short("undo", "undo-a")
    cluster.no_job("undo-a")
