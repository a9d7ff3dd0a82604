"""None, link and terminate events, and what messages, timers and signals have in common."""

import re

import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    call_activity,
    catch_event,
    end_event,
    event_sub_process,
    exclusive,
    goto,
    link,
    message,
    multi_instance,
    otherwise,
    parallel,
    process,
    script_task,
    service_task,
    signal,
    start_event,
    sub_process,
    task,
    terminate,
    throw_event,
    timer,
    when,
)

TRIGGERS = [
    pytest.param("message", marks=follows("message-events")),
    pytest.param("timer", marks=follows("timer-events")),
    pytest.param("signal", marks=follows("signal-events")),
]


@pytest.fixture
def event(request, cluster, kind):
    """A trigger of the kind, one that can recur, and the function that sets it off."""
    if kind == "timer":
        clock = request.getfixturevalue("clock")
        return timer("PT1H"), timer(cycle="R/PT1H"), lambda: clock.advance(hours=1)
    if kind == "signal":
        return signal("s"), signal("s"), lambda: cluster.broadcast("s")
    return message("m", '="key"'), message("m", '="key"'), lambda: cluster.send("m", "key")


@pytest.mark.parametrize("kind", TRIGGERS)
def test_catch_event_waits(cluster, event):
    trigger, _, fire = event
    instance = cluster.run(catch_event("wait", trigger)).waits_at("wait")
    fire()
    instance.completes().passed("wait")


@pytest.mark.parametrize("kind", TRIGGERS)
def test_interrupting_boundary_event_ends_the_task_and_its_job(cluster, event):
    trigger, _, fire = event
    instance = cluster.run(service_task("a", boundaries=[boundary("on", trigger, service_task("other"))]))
    job = cluster.job("a")
    fire()
    instance.waits_at("other").cut_short("a").passed("on")
    job.complete(status=404)


@pytest.mark.parametrize("kind", TRIGGERS)
def test_non_interrupting_boundary_event_recurs_while_the_task_lasts(cluster, event):
    _, trigger, fire = event
    side = boundary("on", trigger, service_task("side"), interrupting=False)
    instance = cluster.run(service_task("a", boundaries=[side]), service_task("b")).waits_at("a")
    fire()
    instance.waits_at("a", "side")
    fire()
    instance.waits_at("a", "side", "side")
    cluster.work("a")
    instance.waits_at("b", "side", "side")
    fire()
    instance.waits_at("b", "side", "side")


@pytest.mark.parametrize("kind", TRIGGERS)
def test_interrupting_event_sub_process_ends_its_scope_once(cluster, event):
    trigger, _, fire = event
    handler = event_sub_process("e", start_event("on", trigger), service_task("handle"))
    instance = cluster.run(service_task("a"), handler).waits_at("a")
    fire()
    instance.waits_at("handle").cut_short("a")
    fire()
    instance.waits_at("handle")
    cluster.work("handle")
    instance.completes().passed("on", "e").never_reached("p-end")


@pytest.mark.parametrize("kind", TRIGGERS)
def test_non_interrupting_event_sub_process_recurs_and_holds_its_scope(cluster, event):
    _, trigger, fire = event
    handler = event_sub_process("e", start_event("on", trigger, interrupting=False), service_task("handle"))
    instance = cluster.run(service_task("a"), handler).waits_at("a")
    fire()
    instance.waits_at("a", "handle")
    fire()
    instance.waits_at("a", "handle", "handle")
    cluster.work("a")
    cluster.work("handle")
    instance.passed("p-end").is_in("ACTIVE")
    cluster.work("handle")
    instance.completes().passed("e", "e")


@follows("none-events")
def test_none_events_pass_through_and_map_variables(cluster):
    row = start_event("start", outputs={"a": "=1"}), throw_event("milestone", outputs={"b": "=a + 1"})
    cluster.run(*row).completes().passed("start", "milestone", "p-end").has(a=1, b=2)


@follows("none-events")
def test_instance_completes_with_its_last_path(cluster):
    instance = cluster.run(parallel("g", end_event("first"), [service_task("a"), end_event("second")]))
    instance.passed("first").is_in("ACTIVE")
    cluster.work("a")
    instance.completes()


@follows("none-events")
def test_activity_without_an_outgoing_flow_ends_its_path(cluster):
    model = process("p", task("last"))
    ending = r'<bpmn:outgoing>p-flow-2</bpmn:outgoing>|<bpmn:endEvent.*</bpmn:endEvent>|<[^<]* id="p-flow-2"[^>]*>'
    cluster.deploy(re.sub(ending, "", model, flags=re.DOTALL))
    cluster.start().completes().passed("last").never_reached("p-end")


@follows("none-events")
def test_process_has_at_most_one_none_start_event(cluster):
    cluster.refuses(start_event("one"), end_event("end"), start_event("two"))


@follows("link-events")
def test_link_continues_at_the_catch_event_of_its_name(cluster):
    row = [
        throw_event("jump", link("B")),
        *[catch_event("land-a", link("A")), end_event("wrong")],
        *[catch_event("land-b", link("B")), task("after")],
    ]
    cluster.run(*row).completes().passed("jump", "land-b", "after").never_reached("land-a")


@follows("link-events")
def test_link_forms_a_loop(cluster):
    again = exclusive("g", when("=n < 3", throw_event("back", link("A"))), otherwise(end_event("done")))
    row = script_task("count", "=n + 1", "n"), again, catch_event("top", link("A")), goto("count")
    cluster.run(*row, n=0).completes().passed("top", "top").has(n=3)


@follows("link-events")
def test_link_needs_its_other_half(cluster):
    cluster.refuses(throw_event("jump", link("nowhere")))


def stop_after(first, other):
    return parallel("g", [service_task(first), end_event("stop", terminate())], service_task(other))


@follows("terminate-events")
def test_terminate_ends_the_other_paths_and_completes_the_instance(cluster):
    instance = cluster.run(stop_after("c", "b")).waits_at("b", "c")
    cluster.work("c")
    instance.completes().passed("stop").cut_short("b")
    cluster.no_job("b")


@follows("terminate-events")
def test_terminate_is_limited_to_its_sub_process(cluster):
    inner = [sub_process("s", stop_after("c", "b")), service_task("after")]
    instance = cluster.run(parallel("outer", inner, service_task("outside"))).waits_at("b", "c", "outside")
    cluster.work("c")
    instance.waits_at("after", "outside").passed("s").cut_short("b")


@follows("terminate-events")
def test_terminate_is_limited_to_its_iteration(cluster):
    instance = cluster.run(sub_process("s", stop_after("c", "b"), loop=multi_instance("=[1, 2]")))
    instance.waits_at("b", "b", "c", "c")
    cluster.work("c")
    instance.waits_at("b", "c")


@follows("terminate-events")
def test_terminate_in_a_child_completes_the_call_activity(cluster):
    cluster.deploy(process("child", stop_after("c", "b")))
    instance = cluster.run(call_activity("call", "child"))
    cluster.work("c")
    instance.completes().passed("call")


@follows("terminate-events")
def test_terminate_drops_a_token_that_waits_at_a_join(cluster):
    stop = [service_task("c"), exclusive("ok", when("=false"), otherwise(end_event("stop", terminate())))]
    instance = cluster.run(parallel("g", task("early"), stop), task("after")).passed("early")
    cluster.work("c")
    instance.completes().never_reached("after")
