"""Migration of a running instance to another version of its process."""

import pytest

from tests.conformance.cluster import deployed
from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    call_activity,
    catch_event,
    compensation,
    event_gateway,
    event_sub_process,
    message,
    multi_instance,
    parallel,
    process,
    service_task,
    signal,
    start_event,
    sub_process,
    throw_event,
    timer,
    user_task,
)

pytestmark = follows("process-instance-migration")


def migrate(instance, *row, mapping, status=204, id="p"):
    """Deploys the row as a process, and migrates to it. `mapping` is like "a>b c", where `c` maps to itself."""
    cluster = instance.cluster
    [target] = deployed(cluster.deploy(process(id, *row)), "processDefinition")
    pairs = [(pair.partition(">")[0], pair.rpartition(">")[2]) for pair in mapping.split()]
    body = {
        "targetProcessDefinitionKey": target["processDefinitionKey"],
        "mappingInstructions": [{"sourceElementId": old, "targetElementId": new} for old, new in pairs],
    }
    return cluster.call(f"/process-instances/{instance.key}/migration", body, status)


def test_job_keeps_its_type_and_the_instance_follows_the_new_model(cluster):
    instance = cluster.run(service_task("a"), x=1).waits_at("a")
    migrate(instance, service_task("b", inputs={"x": "=2"}), service_task("c"), mapping="a>b")
    instance.waits_at("b").one("process-instances", processDefinitionVersion=2)
    job = cluster.work("a")
    assert (job["elementId"], job["processDefinitionVersion"], job.variables) == ("b", 2, {"x": 1})
    instance.waits_at("c")


def test_user_task_keeps_its_key_and_assignee(cluster):
    instance = cluster.run(sub_process("sub", user_task("review", assignee="kim")))
    key = instance.one("user-tasks", assignee="kim")["userTaskKey"]
    migrate(instance, sub_process("new", user_task("second", assignee="lee")), mapping="sub>new review>second")
    task = instance.one("user-tasks", elementId="second")
    assert (task["userTaskKey"], task["assignee"]) == (key, "kim")
    cluster.call(f"/user-tasks/{key}/completion", {}, 204)
    instance.completes()


def test_incident_is_resolved_with_the_corrected_model(cluster):
    instance = cluster.run(service_task("a", type="=missing"))
    incident = instance.incident("EXTRACT_VALUE_ERROR", "a")
    migrate(instance, service_task("a"), mapping="a")
    instance.resolve(incident)
    cluster.work("a")
    instance.completes()


@pytest.mark.parametrize(("mapping", "fires_after"), [("a late", 2), ("a", 14)])
def test_mapped_timer_keeps_its_due_date_and_an_unmapped_one_starts_anew(cluster, clock, mapping, fires_after):
    def model(duration, then):
        return service_task("a", boundaries=[boundary("late", timer(duration), service_task(then))])

    instance = cluster.run(model("P7D", "old")).waits_at("a")
    clock.advance(days=5)
    migrate(instance, model("P14D", "new"), mapping=mapping)
    clock.advance(days=fires_after, minutes=-1)
    instance.waits_at("a")
    clock.advance(minutes=1)
    instance.waits_at("new")


def test_mapped_message_keeps_its_name_in_another_process(cluster):
    instance = cluster.run(catch_event("wait", message("old", "=key")), key="k")
    instance.one("message-subscriptions")
    migrate(instance, catch_event("wait", message("new", "=key")), service_task("b"), mapping="wait", id="q")
    cluster.send("old", "k")
    instance.waits_at("b")


def test_unmapped_catch_events_are_closed_and_opened(cluster):
    def model(name):
        return service_task("a"), event_sub_process(
            name, start_event(f"on-{name}", signal(name)), service_task(f"{name}-b")
        )

    instance = cluster.run(*model("old")).waits_at("a")
    migrate(instance, *model("new"), mapping="a")
    cluster.broadcast("old")
    instance.waits_at("a")
    cluster.broadcast("new")
    instance.waits_at("new-b")


def test_event_based_gateway_gains_an_event(cluster):
    events = [catch_event("one", signal("one")), catch_event("two", signal("two"))]
    instance = cluster.run(event_gateway("race", *events)).waits_at("race")
    migrate(instance, event_gateway("race", *events, catch_event("three", signal("three"))), mapping="race one two")
    cluster.broadcast("three")
    instance.completes().passed("three")


def test_multi_instance_goes_on_with_its_items(cluster):
    loop = multi_instance("=[1, 2]", "item", sequential=True)
    instance = cluster.run(service_task("a", loop=loop)).waits_at("a")
    migrate(instance, service_task("b", loop=loop), mapping="a>b")
    assert [cluster.work(type).variables["item"] for type in "ab"] == [1, 2]
    instance.completes()


def test_called_instance_is_left_alone(cluster):
    cluster.deploy(process("child", service_task("inner")))
    instance = cluster.run(call_activity("call", "child"))
    instance.child().waits_at("inner")
    migrate(instance, call_activity("call", "other"), service_task("b"), mapping="call")
    cluster.work("inner")
    instance.waits_at("b")


def test_waiting_join_needs_its_gateway_and_its_taken_flow(cluster):
    row = [parallel("both", service_task("a"), service_task("b"))]
    instance = cluster.run(*row)
    cluster.work("a")
    path = f"/process-instances/{instance.key}/sequence-flows"
    flows = cluster.until(lambda: cluster.call(path, method="GET")["items"], lambda flows: len(flows) == 4)
    taken = " ".join(flow["elementId"] for flow in flows)
    row.append(service_task("c"))
    migrate(instance, *row, mapping=f"b {taken}", status=409)
    migrate(instance, *row, mapping="b both-join", status=409)
    migrate(instance, *row, mapping=f"b both-join {taken}")
    cluster.work("b")
    instance.waits_at("c")


def test_mapped_compensation_runs_the_new_handler(cluster):
    def model(undo):
        return service_task("a", undo=service_task(undo)), service_task("b"), throw_event("throw", compensation())

    instance = cluster.run(*model("old"))
    cluster.work("a")
    migrate(instance.waits_at("b"), *model("new"), mapping="b a-undo")
    cluster.work("b")
    instance.waits_at("new", "throw")


def guarded(id, *triggers):
    return service_task(id, boundaries=[boundary(f"{id}{n}", trigger) for n, trigger in enumerate(triggers)])


HOUR, NOTE = timer("PT1H"), message("note", "=key")
REFUSALS = {
    "no instructions": (service_task("a"), [service_task("b")], "", 400),
    "unknown source": (service_task("a"), [service_task("b")], "a>b x>b", 400),
    "unknown target": (service_task("a"), [service_task("b")], "a>x", 400),
    "source twice": (service_task("a"), [service_task("b"), service_task("c")], "a>b a>c", 400),
    "unmapped element": (sub_process("s", service_task("a")), [sub_process("s", service_task("b"))], "s", 409),
    "unmapped sub-process": (sub_process("s", service_task("a")), [sub_process("s", service_task("b"))], "a>b", 409),
    "other type": (service_task("a"), [user_task("b")], "a>b", 409),
    "other scope": (service_task("a"), [sub_process("s", service_task("b"))], "a>b", 409),
    "new loop": (service_task("a"), [service_task("a", loop=multi_instance("=[1]"))], "a", 409),
    "other loop": (
        service_task("a", loop=multi_instance("=[1]")),
        [service_task("a", loop=multi_instance("=[1]", sequential=True))],
        "a",
        409,
    ),
    "other user task": (user_task("a"), [user_task("a", job_based=True)], "a", 409),
    "detached event": (guarded("a", HOUR), [service_task("b"), guarded("c", HOUR)], "a>b a0>c0", 409),
    "other event type": (guarded("a", HOUR), [guarded("b", NOTE)], "a>b a0>b0", 409),
    "merged events": (guarded("a", HOUR, HOUR), [guarded("b", HOUR)], "a>b a0>b0 a1>b0", 409),
    "same message unmapped": (guarded("a", NOTE), [guarded("b", NOTE)], "a>b", 409),
    "missing correlation key": (service_task("a"), [guarded("b", message("m", "=missing"))], "a>b", 409),
}


@pytest.mark.parametrize(("source", "target", "mapping", "status"), REFUSALS.values(), ids=REFUSALS)
def test_refused_migration_changes_nothing(cluster, source, target, mapping, status):
    instance = cluster.run(source, key="k").waits_at("a")
    migrate(instance, *target, mapping=mapping, status=status)
    instance.waits_at("a").one("process-instances", processDefinitionVersion=1)


def test_mapped_boundary_message_stays_one_subscription(cluster):
    instance = cluster.run(guarded("a", NOTE), key="k")
    instance.one("message-subscriptions")
    migrate(instance, guarded("b", NOTE), mapping="a>b a0>b0")
    cluster.sees(lambda: [found["elementId"] for found in instance.search("message-subscriptions")], ["b0"])


def test_instance_and_target_must_exist(cluster):
    instance = cluster.run(service_task("a"))
    body = {
        "targetProcessDefinitionKey": "1",
        "mappingInstructions": [{"sourceElementId": "a", "targetElementId": "a"}],
    }
    cluster.call(f"/process-instances/{instance.key}/migration", body, 404)
    migrate(instance.cancel().is_in("TERMINATED"), service_task("b"), mapping="a>b", status=404)
