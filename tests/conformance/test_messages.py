import pytest

from tests.conformance.cluster import MINUTE, Instance, present
from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    catch_event,
    end_event,
    event_sub_process,
    message,
    parallel,
    process,
    service_task,
    start_event,
    task,
    throw_event,
)

ONE_OF_TWO = ["ACTIVE", "COMPLETED"]


def paid(id="wait", **options):
    return catch_event(id, message("paid", "=order"), **options)


def subscribed(instance):
    instance.one("message-subscriptions")
    return instance


def started_by_message(cluster, *more):
    cluster.deploy(process("p", start_event("placed", message("placed")), service_task("a"), *more))


@follows("messages")
def test_message_needs_both_name_and_key_to_match(cluster):
    instance = subscribed(cluster.run(paid(), order="A1"))
    cluster.publish("paid", "B2")
    cluster.publish("shipped", "A1")
    instance.waits_at("wait")
    cluster.publish("paid", "A1", variables={"amount": 5})
    instance.completes().has(order="A1", amount=5)


@follows("messages")
def test_subscription_keeps_the_key_it_opened_with(cluster):
    instance = subscribed(cluster.run(paid(), order="A1"))
    instance.set(instance.key, {"order": "B2"})
    cluster.publish("paid", "B2")
    instance.waits_at("wait")
    cluster.publish("paid", "A1")
    instance.completes()


@follows("message-events")
def test_name_may_be_an_expression_and_key_a_number(cluster):
    instance = cluster.run(catch_event("wait", message('="order " + action', "=id")), action="paid", id=42)
    cluster.send("order paid", "42")
    instance.completes()


@follows("message-events")
@pytest.mark.parametrize("variables", [{}, {"order": True}, {"order": ["A1"]}], ids=str)
def test_key_that_is_no_string_or_number_raises_an_incident(cluster, variables):
    instance = cluster.run(paid(), **variables)
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "wait"), order="A1")
    cluster.send("paid", "A1")
    instance.completes()


@follows("message-events")
def test_output_mapping_decides_what_a_message_merges(cluster):
    instance = cluster.run(paid(outputs={"total": "=amount"}), order="A1")
    cluster.send("paid", "A1", amount=5, other=1)
    instance.completes().has(order="A1", total=5)


@follows("message-events")
def test_catch_event_needs_a_correlation_key(cluster):
    cluster.refuses(catch_event("wait", message("paid")))


@follows("message-events")
def test_boundary_events_of_one_activity_need_different_messages(cluster):
    events = [boundary(id, message("paid", "=order")) for id in ("one", "two")]
    cluster.refuses(service_task("a", boundaries=events))


@follows("message-events")
@pytest.mark.parametrize("build", [throw_event, end_event])
def test_message_throw_event_is_a_job(cluster, build):
    instance = cluster.run(build("tell", message(), type="send", headers={"topic": "t"})).waits_at("tell")
    assert cluster.work("send", sent=True)["customHeaders"] == {"topic": "t"}
    instance.completes().has(sent=True)


@follows("messages")
def test_message_without_time_to_live_is_dropped(cluster):
    cluster.publish("paid", "A1")
    cluster.run(paid(), order="A1").waits_at("wait")


@follows("messages")
def test_buffered_messages_are_taken_oldest_first_and_once(cluster):
    for n in (1, 2):
        cluster.send("paid", "A1", n=n)
    row = paid("one", outputs={"first": "=n"}), paid("two", outputs={"second": "=n"}), paid("three")
    cluster.run(*row, order="A1").waits_at("three").has(order="A1", first=1, second=2)


@follows("messages")
def test_buffered_message_expires(cluster, clock):
    cluster.publish("paid", "A1", timeToLive=MINUTE)
    cluster.publish("paid", "B2", timeToLive=3 * MINUTE)
    clock.advance(minutes=2)
    cluster.run(paid(), order="A1").waits_at("wait")
    cluster.start(order="B2").completes()


@follows("messages")
def test_message_reaches_one_instance_of_a_process_across_versions(cluster):
    old = subscribed(cluster.run(paid(), order="A1"))
    new = subscribed(cluster.run(task("first"), paid(), order="A1"))
    cluster.send("paid", "A1")
    cluster.still_sees(lambda: sorted(each.one("process-instances")["state"] for each in (old, new)), ONE_OF_TWO)
    cluster.start(order="A1").waits_at("wait")


@follows("messages")
def test_message_reaches_every_process(cluster):
    cluster.deploy(process("one", paid()), process("two", paid()), process("later", paid()))
    waiting = [subscribed(cluster.start(id, order="A1")) for id in ("one", "two")]
    cluster.send("paid", "A1")
    for instance in [*waiting, cluster.start("later", order="A1")]:
        instance.completes()


@follows("messages")
def test_message_id_is_unique_for_a_name_and_key_while_buffered(cluster):
    once = {"messageId": "m1", "timeToLive": MINUTE}
    cluster.publish("paid", "A1", **once)
    assert cluster.publish("paid", "A1", status=409, **once)["title"] == "ALREADY_EXISTS"
    cluster.publish("paid", "B2", **once)
    cluster.publish("shipped", "A1", **once)


@follows("messages")
def test_message_id_stays_taken_after_correlation(cluster):
    instance = cluster.run(paid("one"), paid("two"), order="A1")
    cluster.publish("paid", "A1", messageId="m1", timeToLive=MINUTE)
    instance.waits_at("two")
    cluster.publish("paid", "A1", status=409, messageId="m1", timeToLive=MINUTE)
    instance.waits_at("two")


@follows("messages")
def test_message_id_is_free_once_the_message_has_expired(cluster, clock):
    body = present(name=cluster.name("paid"), messageId="m1", timeToLive=MINUTE, tenantId=cluster.tenant)
    cluster.call("/messages/publication", body)
    clock.advance(minutes=5)
    cluster.sees(lambda: cluster.http.post("/messages/publication", json=body).status_code, 200)


@follows("messages")
def test_correlation_names_the_instance_or_fails_and_is_never_buffered(cluster):
    fields = {"name": cluster.name("paid"), "correlationKey": "A1", "variables": {"amount": 5}}
    cluster.command("/messages/correlation", 404, **fields)
    instance = subscribed(cluster.run(paid(), order="A1").waits_at("wait"))
    assert cluster.command("/messages/correlation", **fields)["processInstanceKey"] == instance.key
    instance.completes().has(order="A1", amount=5)


@follows("messages")
def test_correlation_starts_an_instance(cluster):
    started_by_message(cluster)
    cluster.instances("p", 0)
    answer = cluster.command("/messages/correlation", name=cluster.name("placed"), correlationKey="A1")
    Instance(cluster, answer).waits_at("a")


@follows("message-events")
def test_message_starts_an_instance_at_its_own_start_event(cluster):
    started_by_message(cluster, start_event("returned", message("returned")), service_task("b"))
    cluster.send("returned", "A1", reason="size")
    cluster.instances("p", 1)[0].waits_at("b").never_reached("placed").has(reason="size")


@follows("message-events")
def test_message_from_before_the_deployment_starts_nothing(cluster):
    cluster.send("placed", "A1")
    started_by_message(cluster)
    cluster.instances("p", 0)


@follows("message-events")
def test_new_version_closes_the_old_start_subscription(cluster):
    started_by_message(cluster)
    cluster.deploy(process("p", task("plain")))
    cluster.instances("p", 0)
    cluster.send("placed", "A1")
    cluster.instances("p", 0)


@follows("messages")
def test_empty_key_always_starts_an_instance(cluster):
    started_by_message(cluster)
    cluster.send("placed", "")
    cluster.send("placed", "")
    cluster.instances("p", 2)


@follows("messages")
def test_one_instance_at_a_time_for_a_key(cluster):
    started_by_message(cluster)
    cluster.send("placed", "A1")
    cluster.publish("placed", "A1")
    [instance] = cluster.instances("p", 1)
    cluster.work("a")
    instance.completes()
    cluster.instances("p", 1)


@follows("message-events")
@pytest.mark.parametrize("ending", ["completed", "canceled"])
def test_buffered_message_starts_the_latest_version_when_the_instance_ends(cluster, ending):
    started_by_message(cluster)
    cluster.send("placed", "A1", n=1)
    cluster.send("placed", "A1", n=2)
    [first] = cluster.instances("p", 1)
    started_by_message(cluster, task("new"))
    cluster.work("a") if ending == "completed" else first.cancel()
    [second] = [each for each in cluster.instances("p", 2) if each.key != first.key]
    assert second.has(n=2).fields["processDefinitionVersion"] == 2


@follows("messages")
def test_aggregator_gives_the_next_message_to_the_running_instance(cluster):
    more = catch_event("more", message("item", "=order"), outputs={"second": "=n"})
    cluster.deploy(process("p", start_event("first", message("item")), more, service_task("a")))
    cluster.send("item", "A1", order="A1", n=1)
    cluster.send("item", "A1", order="A1", n=2)
    cluster.instances("p", 1)[0].waits_at("a").has(order="A1", n=1, second=2)
    cluster.work("a")
    cluster.instances("p", 1)[0].completes()


@follows("messages")
def test_message_reaches_one_of_two_subscriptions_in_an_instance(cluster):
    instance = cluster.run(parallel("g", paid("one"), paid("two")), order="A1").waits_at("one", "two")
    cluster.send("paid", "A1")
    cluster.still_sees(lambda: len({"one", "two"} & set(instance.elements("COMPLETED"))), 1)


@follows("messages")
@pytest.mark.parametrize("interrupting", [True, False])
def test_buffered_message_sets_off_a_boundary_event_on_entry(cluster, interrupting):
    cluster.send("paid", "A1", n=1)
    edge = boundary("on", message("paid", "=order"), service_task("side"), interrupting=interrupting)
    instance = cluster.run(service_task("a", boundaries=[edge]), order="A1")
    instance.waits_at("side", *[] if interrupting else ["a"]).has(order="A1", n=1)


@follows("messages")
def test_non_interrupting_event_takes_every_buffered_message(cluster):
    for n in (1, 2, 3):
        cluster.send("paid", "A1", n=n)
    handler = event_sub_process("e", start_event("on", message("paid", "=order"), interrupting=False))
    cluster.run(service_task("a"), handler, order="A1").passed("e", "e", "e")


@follows("messages")
def test_message_is_kept_when_its_subscription_has_closed(cluster):
    cluster.run(paid(), order="A1").waits_at("wait").cancel().is_in("TERMINATED")
    cluster.send("paid", "A1")
    cluster.start(order="A1").completes()


@follows("message-events")
def test_boundary_event_with_a_bad_key_holds_its_task_in_an_incident(cluster):
    instance = cluster.run(service_task("a", boundaries=[boundary("on", message("paid", "=order"))]))
    incident = instance.one("incidents")
    cluster.no_job("a")
    instance.resolve(incident, order="A1")
    cluster.job("a")
    cluster.send("paid", "A1")
    instance.completes().passed("on")


@follows("message-events")
def test_start_event_evaluates_its_name_at_deployment_and_maps_its_message(cluster):
    cluster.deploy(process("p", start_event("placed", message('="pla" + "ced"'), outputs={"total": "=amount"})))
    cluster.send("placed", "", amount=5, other=1)
    cluster.instances("p", 1)[0].completes().has(total=5)
