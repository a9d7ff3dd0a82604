"""Errors and escalations."""

import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    call_activity,
    end_event,
    error,
    escalation,
    event_sub_process,
    multi_instance,
    parallel,
    process,
    service_task,
    signal,
    start_event,
    sub_process,
    task,
    throw_event,
)


def catches(id, trigger, **options):
    return event_sub_process(f"{id}-handler", start_event(id, trigger, **options), service_task(f"after-{id}"))


def raises(code):
    return end_event("raise", error(code))


@follows("error-events")
def test_job_error_ends_the_task_and_takes_the_boundary_event(cluster):
    instance = cluster.run(service_task("a", boundaries=[boundary(code, error(code)) for code in ("X", "Y")]))
    job = cluster.job("a")
    job.throw("Y")
    instance.completes().cut_short("a").passed("Y").never_reached("X", "p-end")
    job.complete(status=404)


@follows("error-events")
@pytest.mark.parametrize(("code", "taken"), [("X", "exact"), ("Y", "any")])
def test_matching_code_beats_a_catch_all(cluster, code, taken):
    instance = cluster.run(service_task("a", boundaries=[boundary("any", error()), boundary("exact", error("X"))]))
    cluster.job("a").throw(code)
    instance.completes().passed(taken).never_reached(*{"any", "exact"} - {taken})


@follows("error-events")
def test_nearest_scope_catches_even_with_a_catch_all(cluster):
    inner = service_task("a", boundaries=[boundary("near", error())])
    instance = cluster.run(sub_process("s", inner, boundaries=[boundary("far", error("X"))]))
    cluster.job("a").throw("X")
    instance.completes().passed("near", "s").never_reached("far")


@follows("error-events")
def test_error_rises_through_scopes_that_do_not_match(cluster):
    inner = sub_process("inner", raises("X"), boundaries=[boundary("near", error("Y"))])
    outer = sub_process("outer", parallel("g", inner, service_task("b")), boundaries=[boundary("far", error("X"))])
    cluster.run(outer).completes().passed("far").cut_short("inner", "outer").never_reached("near")


@follows("error-events")
def test_error_event_sub_process_catches_and_its_scope_then_completes(cluster):
    scope = sub_process("s", service_task("a"), catches("on", error("X")))
    instance = cluster.run(scope, task("next"))
    cluster.job("a").throw("X", variables={"why": "late"})
    assert cluster.work("after-on").variables == {"why": "late"}
    instance.completes().cut_short("a").passed("on-handler", "s", "next")


@follows("error-events")
def test_error_from_an_event_sub_process_is_not_caught_by_it_again(cluster):
    rethrow = event_sub_process("e", start_event("on", error("X")), end_event("again", error("X")))
    instance = cluster.run(sub_process("s", raises("X"), rethrow, boundaries=[boundary("outer", error("X"))]))
    instance.completes().passed("on", "outer")


@follows("error-events")
def test_error_crosses_a_call_activity(cluster):
    cluster.deploy(process("child", service_task("a")))
    instance = cluster.run(
        call_activity("call", "child", boundaries=[boundary("on", error("X"), outputs={"why": "=why"})])
    )
    cluster.job("a").throw("X", variables={"why": "late"})
    instance.completes().passed("on").cut_short("call").has(why="late").child().is_in("TERMINATED")


@follows("error-events")
def test_thrown_code_may_be_an_expression(cluster):
    scope = sub_process("s", raises('="E" + string(n)'), boundaries=[boundary("on", error("E7"))])
    cluster.run(scope, n=7).completes().passed("on")


@follows("error-events")
def test_output_mapping_decides_what_an_error_merges(cluster):
    instance = cluster.run(service_task("a", boundaries=[boundary("on", error("X"), outputs={"reason": "=why"})]))
    cluster.job("a").throw("X", variables={"why": "late", "other": 1})
    instance.completes().has(reason="late")


@follows("error-events")
def test_uncaught_job_error_raises_an_incident_that_frees_the_job_when_resolved(cluster):
    instance = cluster.run(service_task("a"))
    job = cluster.job("a")
    job.throw("NOBODY", errorMessage="card declined")
    incident = instance.one("incidents")
    assert (incident["errorType"], incident["jobKey"]) == ("UNHANDLED_ERROR_EVENT", job["jobKey"])
    assert "NOBODY" in incident["errorMessage"]
    cluster.no_job("a")
    instance.resolve(incident)
    assert cluster.work("a")["jobKey"] == job["jobKey"]
    instance.completes()


@follows("error-events")
def test_uncaught_error_end_event_raises_an_incident_that_comes_back(cluster):
    instance = cluster.run(raises("X"))
    first = instance.incident("UNHANDLED_ERROR_EVENT", "raise")
    assert instance.resolve(first).incident("UNHANDLED_ERROR_EVENT", "raise")["incidentKey"] != first["incidentKey"]


@follows("error-events")
@pytest.mark.parametrize(
    "events",
    [
        [boundary("one", error("X")), boundary("two", error("X"))],
        [boundary("one", error()), boundary("two", error())],
        [boundary("one", error("X"), interrupting=False)],
        [boundary("one", error("=code"))],
    ],
    ids=["same code", "two catch-alls", "non-interrupting", "expression"],
)
def test_bad_error_catch_is_refused(cluster, events):
    cluster.refuses(service_task("a", boundaries=events))


def escalating(*more, code="X", **options):
    return sub_process("s", throw_event("up", escalation(code)), service_task("go-on"), *more, **options)


@follows("escalation-events")
def test_non_interrupting_escalation_lets_both_paths_run(cluster):
    side = boundary("on", escalation("X"), service_task("side"), interrupting=False)
    cluster.run(escalating(boundaries=[side])).waits_at("go-on", "side").passed("up", "on")


@follows("escalation-events")
def test_interrupting_escalation_ends_the_scope(cluster):
    instance = cluster.run(escalating(boundaries=[boundary("on", escalation("X"), service_task("side"))]))
    instance.waits_at("side").cut_short("s").never_reached("go-on")


@follows("escalation-events")
@pytest.mark.parametrize(("interrupting", "active"), [(True, ["after-on"]), (False, ["after-on", "go-on"])])
def test_escalation_event_sub_process(cluster, interrupting, active):
    cluster.run(escalating(), catches("on", escalation("X"), interrupting=interrupting)).waits_at(*active)


@follows("escalation-events")
@pytest.mark.parametrize("interrupting", [True, False])
def test_escalation_end_event_crosses_a_call_activity(cluster, interrupting):
    cluster.deploy(process("child", end_event("up", escalation("X"))))
    side = boundary("on", escalation("X"), service_task("side"), interrupting=interrupting)
    instance = cluster.run(call_activity("call", "child", boundaries=[side]), service_task("next"))
    instance.waits_at("side", *[] if interrupting else ["next"])


@follows("escalation-events")
def test_uncaught_escalation_is_no_incident(cluster):
    instance = cluster.run(escalating(boundaries=[boundary("on", escalation("Y"))])).waits_at("go-on")
    assert instance.search("incidents") == []


@follows("escalation-events")
@pytest.mark.parametrize(("code", "taken"), [("X", "exact"), ('="Y"', "any")])
def test_escalation_is_caught_once_by_the_nearest_and_best_match(cluster, code, taken):
    events = [boundary(id, escalation(each), interrupting=False) for id, each in [("any", None), ("exact", "X")]]
    instance = cluster.run(escalating(code=code, boundaries=events), catches("far", escalation("X")))
    instance.waits_at("go-on").passed(taken).never_reached(*{"any", "exact", "far"} - {taken})


@follows("escalation-events")
@pytest.mark.parametrize("code", ["X", None])
def test_two_escalation_catches_for_one_code_are_refused(cluster, code):
    cluster.refuses(escalating(boundaries=[boundary(id, escalation(code)) for id in ("one", "two")]))


@follows("escalation-events")
def test_each_iteration_escalates_to_the_loops_boundary_event(cluster):
    side = boundary("on", escalation("X"), interrupting=False)
    cluster.run(escalating(loop=multi_instance("=[1, 2]"), boundaries=[side])).passed("on", "on")


@follows("error-events")
def test_error_passes_an_interrupted_scope_whose_handler_would_match(cluster):
    stop = event_sub_process("e", start_event("stop", signal("stop")), raises("X"))
    scope = sub_process(
        "s", service_task("a"), stop, catches("inner", error("X")), boundaries=[boundary("outer", error("X"))]
    )
    instance = cluster.run(scope).waits_at("a")
    cluster.broadcast("stop")
    instance.completes().passed("outer").never_reached("inner")
