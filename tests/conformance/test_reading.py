"""What an application reads: a task inbox, a task's form and variables, and an instance's incidents."""

import json

import pytest

from tests.conformance.cluster import deployed, present
from tests.conformance.pages import follows
from tests.support.bpmn import (
    call_activity,
    element,
    parallel,
    process,
    service_task,
    start_event,
    sub_process,
    user_task,
    xml,
)

NO_SUCH_KEY = 2**51 + 1


def deploy_form(cluster, **schema):
    schema = {"id": cluster.name("form"), "type": "default", "components": [], **schema}
    [form] = deployed(cluster.deploy_files({"a.form": json.dumps(schema)}), "form")
    cluster.until(lambda: cluster.http.get(f"/forms/{form['formKey']}").status_code == 200)
    return schema


@follows("search-user-tasks")
def test_inbox_is_sorted_and_paged_with_ties_and_missing_values(cluster):
    tasks = {"a": (10, "2031"), "b": (90, None), "c": (90, "2032"), "d": (50, "2030"), "e": (90, "2030")}
    branches = [
        user_task(id, priority=str(priority), due=year and f"{year}-01-01T00:00:00Z")
        for id, (priority, year) in tasks.items()
    ]
    instance = cluster.run(parallel("all", *branches))
    cluster.sees(lambda: len(instance.search("user-tasks", state="CREATED")), len(tasks))
    query = {
        "filter": {"processInstanceKey": instance.key},
        "sort": [{"field": "priority", "order": "DESC"}, {"field": "dueDate"}],
    }
    pages, cursor = [], None
    while (found := cluster.call("/user-tasks/search", query | {"page": present(limit=2, after=cursor)}))["items"]:
        pages.append("".join(task["elementId"] for task in found["items"]))
        cursor = found["page"]["endCursor"]
    assert pages == ["ec", "bd", "a"]


@follows("search-user-tasks")
def test_only_some_fields_can_be_sorted_by(cluster):
    cluster.call("/user-tasks/search", {"sort": [{"field": "assignee"}]}, 400)


@pytest.fixture
def task_variables(cluster):
    """Searches the variables of a task that shadows `x` twice, beside another task with a variable of its own."""
    inner = sub_process("inner", user_task("review", inputs={"x": '="task"'}), inputs={"x": '="sub"', "y": "=2"})
    instance = cluster.run(
        parallel("both", inner, service_task("other", inputs={"z": "=3"})), x="root", long="a" * 9000
    )
    key = instance.user_task()["userTaskKey"]
    cluster.sees(lambda: len(instance.search("variables")), 6)

    def search(path, status=200, **body):
        answer = cluster.call(f"/user-tasks/{key}/{path}", {"sort": [{"field": "name"}], **body}, status)
        return answer.get("items")

    return search


@follows("search-user-task-variables")
def test_task_variables_have_a_row_for_each_scope(task_variables):
    rows = task_variables("variables/search")
    assert [(row["name"], row["isTruncated"]) for row in rows] == [("long", True), *[("x", False)] * 3, ("y", False)]
    [whole] = task_variables("variables/search?truncateValues=false", filter={"name": "long"})
    assert json.loads(whole["value"]) == "a" * 9000
    task_variables("variables/search", 400, filter={"value": "2"})


@follows("search-user-task-effective-variables", since=(8, 9))
def test_effective_variables_are_the_innermost(task_variables):
    rows = task_variables("effective-variables/search", page={"from": 1, "limit": 5})
    assert [(row["name"], json.loads(row["value"])) for row in rows] == [("x", "task"), ("y", 2)]


@follows("get-user-task-form")
def test_task_keeps_the_form_version_that_it_was_created_with(cluster):
    schema = deploy_form(cluster)
    review = element("userTask", "review", xml("zeebe:userTask"), xml("zeebe:formDefinition", formId="form"))
    key = cluster.run(review).user_task()["userTaskKey"]
    deploy_form(cluster, schemaVersion=18)
    form = cluster.call(f"/user-tasks/{key}/form", method="GET")
    assert (form["formId"], form["version"], json.loads(form["schema"])) == (schema["id"], 1, schema)


@follows("get-user-task-form")
def test_task_without_a_form_has_no_content(cluster):
    key = cluster.run(user_task("review")).user_task()["userTaskKey"]
    cluster.call(f"/user-tasks/{key}/form", status=204, method="GET")
    cluster.call(f"/user-tasks/{NO_SUCH_KEY}/form", status=404, method="GET")


@follows("get-start-process-form")
def test_start_form_is_the_latest_version(cluster):
    def form_of(start, status):
        [definition] = deployed(cluster.deploy(process("p", start, service_task("a"))), "processDefinition")
        cluster.one("process-definitions", processDefinitionKey=definition["processDefinitionKey"])
        return cluster.call(f"/process-definitions/{definition['processDefinitionKey']}/form", None, status, "GET")

    deploy_form(cluster)
    schema = deploy_form(cluster, schemaVersion=18)
    form = form_of(element("startEvent", "start", xml("zeebe:formDefinition", formId="form")), 200)
    assert (form["version"], json.loads(form["schema"])) == (2, schema)
    form_of(start_event("start"), 204)


@follows("search-process-instance-incidents")
def test_incidents_of_an_instance_include_those_of_called_processes(cluster):
    def elements(instance):
        found = cluster.call(f"/process-instances/{instance.key}/incidents/search", {"filter": {"state": "ACTIVE"}})
        return sorted(incident["elementId"] for incident in found["items"])

    cluster.deploy(process("child", call_activity("inner", "missing")))
    parent = cluster.run(parallel("both", call_activity("call", "child"), call_activity("outer", "missing")))
    cluster.start().incident("CALLED_ELEMENT_ERROR", "outer")
    child = parent.child()
    cluster.sees(lambda: elements(parent), ["inner", "outer"])
    assert elements(child) == ["inner"]
    cluster.call(f"/process-instances/{NO_SUCH_KEY}/incidents/search", {}, 404)
