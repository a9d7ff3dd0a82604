"""Searches, and the conventions of the REST API."""

import json
from datetime import datetime
from functools import partial

import pytest

from tests.conformance.cluster import present
from tests.conformance.pages import follows
from tests.support.bpmn import (
    call_activity,
    catch_event,
    message,
    multi_instance,
    parallel,
    process,
    service_task,
    task,
    user_task,
)

NAMES = ["ant", "ape", "bee", "cat", "cow"]


@pytest.fixture
def zoo(cluster):
    """Searches the variables of an instance that has one for each of NAMES."""
    instance = cluster.run(service_task("a"), **{name: n for n, name in enumerate(NAMES)})
    cluster.sees(lambda: sorted(instance.variables()), NAMES)

    def search(order="ASC", page=None, **filter):
        body = {"filter": {"processInstanceKey": instance.key, **filter}, "sort": [{"field": "name", "order": order}]}
        answer = cluster.call("/variables/search", present(**body, page=page))
        return [item["name"] for item in answer["items"]], answer["page"]

    return search


@follows("data-fetching")
def test_results_are_sorted_and_counted(zoo):
    assert zoo()[0] == NAMES
    names, page = zoo("DESC", {"limit": 2})
    assert (names, page["totalItems"]) == (["cow", "cat"], 5)


@follows("data-fetching")
def test_cursors_page_forward_and_back(zoo):
    first, page = zoo(page={"limit": 2})
    second, middle = zoo(page={"limit": 2, "after": page["endCursor"]})
    third, last = zoo(page={"limit": 2, "after": middle["endCursor"]})
    assert [first, second, third] == [NAMES[:2], NAMES[2:4], NAMES[4:]]
    assert zoo(page={"limit": 2, "after": last["endCursor"]})[0] == []
    assert zoo(page={"limit": 2, "before": last["startCursor"]})[0] == second


@follows("data-fetching")
def test_offset_pages(zoo):
    assert zoo(page={"from": 3, "limit": 5})[0] == NAMES[3:]


@follows("data-fetching")
def test_cursor_keeps_its_place_when_earlier_items_leave_the_result(cluster):
    cluster.deploy(process("p", service_task("a")))
    instances = sorted((cluster.start() for _ in range(4)), key=lambda instance: int(instance.key))
    cluster.instances("p", 4)
    query = {
        "filter": {"processDefinitionId": cluster.name("p"), "state": "ACTIVE"},
        "sort": [{"field": "processInstanceKey", "order": "ASC"}],
    }
    cursor = cluster.call("/process-instances/search", {**query, "page": {"limit": 2}})["page"]["endCursor"]
    for instance in instances[:2]:
        instance.cancel().is_in("TERMINATED")
    rest = cluster.call("/process-instances/search", {**query, "page": {"limit": 2, "after": cursor}})["items"]
    assert [item["processInstanceKey"] for item in rest] == [instance.key for instance in instances[2:]]


@follows("data-fetching")
@pytest.mark.parametrize(
    ("condition", "found"),
    [
        ("bee", ["bee"]),
        ({"$eq": "bee"}, ["bee"]),
        ({"$eq": "bee", "$in": [], "$notIn": []}, ["bee"]),  # As the Java client writes every filter.
        ({"$neq": "bee"}, ["ant", "ape", "cat", "cow"]),
        ({"$in": ["cow", "ant", "dog"]}, ["ant", "cow"]),
        ({"$notIn": ["cow", "ant"]}, ["ape", "bee", "cat"]),
        ({"$like": "a*"}, ["ant", "ape"]),
        ({"$like": "??e"}, ["ape", "bee"]),
        ({"$like": "c*", "$neq": "cat"}, ["cow"]),
        ({"$exists": True}, NAMES),
        ({"$exists": False}, []),
    ],
    ids=str,
)
def test_filter_operators(zoo, condition, found):
    assert zoo(name=condition)[0] == found


@follows("data-fetching")
def test_comparisons_on_numbers_and_dates(cluster, clock):
    instance = cluster.run(user_task("review", priority="=n", loop=multi_instance("=[9, 20, 30]", "n")))
    for condition, found in [({"$gt": 9, "$lte": 30}, [20, 30]), ({"$lt": 20}, [9]), ({"$gte": 30}, [30])]:
        look = partial(instance.search, "user-tasks", priority=condition)
        cluster.sees(lambda look=look: sorted(item["priority"] for item in look()), found)
    instance.one("process-instances", startDate={"$gt": clock.after(hours=-1), "$lt": clock.after(hours=1)})
    assert instance.search("process-instances", startDate={"$gt": clock.after(hours=1)}) == []


@follows("data-fetching")
def test_instances_are_found_by_a_variable_and_by_alternatives(cluster):
    cluster.deploy(process("p", service_task("a")))
    keys = [cluster.start(order=order).has(order=order).key for order in ("A1", "B2", "C3")]
    mine = {"processDefinitionId": cluster.name("p")}
    found = cluster.one("process-instances", **mine, variables=[{"name": "order", "value": '"B2"'}])
    assert found["processInstanceKey"] == keys[1]
    either = {"$or": [{"processInstanceKey": key} for key in keys[::2]]}
    assert {item["processInstanceKey"] for item in cluster.search("process-instances", **mine, **either)} == {
        *keys[::2]
    }


@follows("data-fetching")
def test_long_value_is_shortened_unless_asked_for(cluster):
    instance = cluster.run(service_task("a"), text="x" * 20_000)
    assert instance.one("variables")["isTruncated"] is True
    query = {"filter": {"processInstanceKey": instance.key}}
    [whole] = cluster.call("/variables/search?truncateValues=false", query)["items"]
    assert json.loads(whole["value"]) == "x" * 20_000


@follows("data-fetching")
def test_entities_are_read_by_key(cluster):
    instance = cluster.run(parallel("g", user_task("review"), call_activity("call", "missing")), n=1)
    for kind, key, item in [
        ("process-instances", "processInstanceKey", instance.one("process-instances")),
        ("element-instances", "elementInstanceKey", instance.one("element-instances", elementId="review")),
        ("user-tasks", "userTaskKey", instance.user_task()),
        ("incidents", "incidentKey", instance.one("incidents")),
        ("variables", "variableKey", instance.one("variables")),
        ("process-definitions", "processDefinitionKey", instance.fields),
    ]:
        assert cluster.call(f"/{kind}/{item[key]}", method="GET")[key] == item[key]
        cluster.call(f"/{kind}/1", status=404, method="GET")


@follows("data-fetching")
def test_definitions_and_subscriptions_are_searched(cluster):
    cluster.deploy(process("p"))
    instance = cluster.run(catch_event("wait", message("paid", "=order")), order="A1")
    latest = cluster.one("process-definitions", processDefinitionId=cluster.name("p"), version=2)
    assert latest["processDefinitionKey"] == instance.fields["processDefinitionKey"]
    found = instance.one("message-subscriptions")
    assert (found["messageName"], found["correlationKey"], found["elementId"]) == (cluster.name("paid"), "A1", "wait")


@follows("rest-overview")
def test_dates_follow_rfc_3339(cluster, clock):
    instance = cluster.run(service_task("a"))
    assert instance.one("process-instances").get("endDate") is None
    began = clock.now
    clock.advance(hours=1)
    cluster.work("a")
    found = instance.one("process-instances", state="COMPLETED")
    assert [datetime.fromisoformat(found[name]) for name in ("startDate", "endDate")] == [began, clock.now]


@follows("rest-overview")
def test_error_is_a_problem_document(cluster):
    body = present(processDefinitionId=cluster.name("missing"), tenantId=cluster.tenant)
    response = cluster.http.post("/process-instances", json=body)
    problem = response.json()
    assert response.headers["content-type"].startswith("application/problem+json")
    assert (response.status_code, problem["status"], problem["title"]) == (404, 404, "NOT_FOUND")
    assert cluster.name("missing") in problem["detail"]
    assert problem["instance"].endswith("/v2/process-instances")
    assert problem["type"] == "about:blank"


@follows("rest-overview")
@pytest.mark.parametrize(
    "fields",
    [{"name": None}, {"unknown": 1}, {"correlationKey": 123}, {"timeToLive": "5"}, {"variables": [1]}],
    ids=str,
)
def test_malformed_request_is_refused(cluster, fields):
    cluster.command("/messages/publication", 400, **{"name": cluster.name("m"), **fields})


@follows("data-fetching")
@pytest.mark.parametrize(
    "body", [{"filter": {"unknown": 1}}, {"filter": {"state": "SLEEPY"}}, {"sort": [{"field": "unknown"}]}], ids=str
)
def test_malformed_search_is_refused(cluster, body):
    cluster.call("/process-instances/search", body, 400)


@follows("rest-overview")
def test_topology_and_status_show_a_healthy_leader(cluster):
    topology = cluster.call("/topology", method="GET")
    partitions = [each for broker in topology["brokers"] for each in broker["partitions"] if each["role"] == "leader"]
    assert [each["health"] for each in partitions] == ["healthy"] * topology["partitionsCount"]
    cluster.call("/status", status=204, method="GET")


@follows("data-fetching")
def test_model_and_taken_flows_are_read_by_key(cluster):
    instance = cluster.run(service_task("a")).waits_at("a")
    key = instance.fields["processDefinitionKey"]
    cluster.one("process-definitions", processDefinitionKey=key)
    assert cluster.http.get(f"/process-definitions/{key}/xml").text == cluster.unique(process("p", service_task("a")))
    path = f"/process-instances/{instance.key}/sequence-flows"
    cluster.sees(lambda: [item["elementId"] for item in cluster.call(path, method="GET")["items"]], ["p-flow-1"])


@follows("data-fetching")
def test_element_instances_leave_out_the_process_and_its_flows(cluster):
    instance = cluster.run(task("a")).completes()
    cluster.sees(lambda: instance.elements("COMPLETED"), {"p-start": 1, "a": 1, "p-end": 1})
