import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    catch_event,
    end_event,
    parallel,
    process,
    service_task,
    signal,
    start_event,
    task,
    throw_event,
)


@follows("signals")
def test_signal_reaches_every_subscription(cluster):
    waits = [catch_event(id, signal("go")) for id in ("one", "two")]
    cluster.deploy(process("p", parallel("g", *waits)), process("other", catch_event("one", signal("go"))))
    instances = [cluster.start().waits_at("one", "two") for _ in range(2)] + [cluster.start("other").waits_at("one")]
    cluster.broadcast("go", speed=3)
    for instance in instances:
        instance.completes().has(speed=3)


@follows("signals")
def test_signal_is_not_buffered_and_matches_by_name(cluster):
    cluster.broadcast("go")
    cluster.instances("p", 0)
    instance = cluster.run(catch_event("wait", signal("go"))).waits_at("wait")
    cluster.broadcast("stop")
    instance.waits_at("wait")


@follows("signals")
def test_one_broadcast_passes_one_of_two_catch_events_in_a_row(cluster):
    instance = cluster.run(catch_event("one", signal("go")), catch_event("two", signal("go"))).waits_at("one")
    cluster.broadcast("go")
    instance.waits_at("two")


@follows("signal-events")
def test_signal_starts_the_latest_version_of_each_process(cluster):
    cluster.deploy(*(process(id, start_event("on", signal("go"))) for id in ("p", "other")))
    cluster.deploy(process("p", start_event("on", signal("go")), task("new")))
    cluster.broadcast("go", speed=3)
    cluster.instances("p", 1)[0].completes().passed("new").has(speed=3)
    cluster.instances("other", 1)


@follows("signal-events")
@pytest.mark.parametrize("build", [throw_event, end_event])
def test_throw_event_broadcasts_its_local_variables(cluster, build):
    cluster.deploy(process("listener", catch_event("wait", signal("go"))))
    listener = cluster.start("listener").waits_at("wait")
    cluster.run(build("tell", signal("go"), inputs={"speed": "=n + 1"}), n=2).completes()
    listener.completes().has(speed=3)


@follows("signal-events")
def test_name_may_be_an_expression_and_outputs_decide_what_is_merged(cluster):
    wait = catch_event("wait", signal('="order " + action'), outputs={"total": "=amount"})
    instance = cluster.run(wait, action="paid").waits_at("wait")
    cluster.broadcast("order paid", amount=5, other=1)
    instance.completes().has(action="paid", total=5)


@follows("signal-events")
def test_boundary_events_of_one_activity_need_different_signals(cluster):
    cluster.refuses(service_task("a", boundaries=[boundary(id, signal("go")) for id in ("one", "two")]))
