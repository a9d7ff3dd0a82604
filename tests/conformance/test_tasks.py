import json
from datetime import UTC, datetime

import pytest

from tests.conformance.cluster import Job, deployed
from tests.conformance.pages import follows
from tests.support.bpmn import (
    business_rule_task,
    element,
    manual_task,
    message,
    receive_task,
    script_task,
    send_task,
    service_task,
    task,
    user_task,
    xml,
)


@follows("undefined-tasks")
def test_undefined_task_passes_through(cluster):
    cluster.run(task("a")).completes().passed("a")


@follows("manual-tasks")
def test_manual_task_passes_through(cluster):
    cluster.run(manual_task("a")).completes().passed("a")


@follows("service-tasks")
def test_service_task_waits_for_its_job(cluster):
    instance = cluster.run(service_task("a")).waits_at("a")
    cluster.work("a", paid=True)
    instance.completes().passed("p-start", "a", "p-end").has(paid=True)


@follows("service-tasks")
def test_job_has_three_retries_by_default(cluster):
    cluster.run(service_task("a"))
    assert cluster.job("a")["retries"] == 3


@follows("service-tasks")
def test_job_carries_retries_and_headers(cluster):
    cluster.run(service_task("a", retries=5, headers={"method": "VISA", "note": "=not evaluated"}))
    job = cluster.job("a")
    assert (job["retries"], job["customHeaders"]) == (5, {"method": "VISA", "note": "=not evaluated"})


@follows("service-tasks")
def test_job_type_and_retries_may_be_expressions(cluster):
    cluster.run(service_task("a", type='="order-" + group', retries="=tries + 1"), group="vip", tries=6)
    assert cluster.job("order-vip")["retries"] == 7


@follows("service-tasks")
@pytest.mark.parametrize("options", [{"type": "=kind"}, {"type": "a", "retries": "=tries"}], ids=["type", "retries"])
def test_job_expression_of_the_wrong_type_raises_an_incident(cluster, options):
    instance = cluster.run(service_task("a", **options), kind=1, tries=True)
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "a"), kind="a", tries=2)
    cluster.work("a")
    instance.completes()


@follows("service-tasks")
def test_service_task_needs_a_task_definition(cluster):
    assert "no-type" in cluster.refuses(element("serviceTask", "no-type"))


@pytest.mark.parametrize(
    ("build", "kind"),
    [
        pytest.param(send_task, "SEND_TASK", marks=follows("send-tasks")),
        pytest.param(script_task, "SCRIPT_TASK", marks=follows("script-tasks")),
        pytest.param(business_rule_task, "BUSINESS_RULE_TASK", marks=follows("business-rule-tasks")),
    ],
)
def test_other_tasks_run_as_jobs(cluster, build, kind):
    instance = cluster.run(build("a", type="work", headers={"topic": "orders"}))
    assert cluster.work("work", done=1)["customHeaders"] == {"topic": "orders"}
    assert instance.completes().has(done=1).one("element-instances", elementId="a")["type"] == kind


@follows("script-tasks")
def test_script_result_is_merged(cluster):
    cluster.run(script_task("add", "=a + b", "sum"), a=1, b=2).completes().has(a=1, b=2, sum=3)


@follows("script-tasks")
def test_script_sees_inputs_and_its_outputs_decide_what_is_merged(cluster):
    script = script_task("a", "=n * 2", "twice", inputs={"n": "=order.n"}, outputs={"total": "=twice + 1"})
    cluster.run(script, order={"n": 4}).completes().has(order={"n": 4}, total=9)


@follows("script-tasks")
def test_failed_script_runs_again_with_fresh_inputs(cluster):
    instance = cluster.run(script_task("a", "=assert(n, n > 0)", inputs={"n": "=count"}), count=0)
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "a"), count=2).completes().has(count=2, result=2)


@follows("expressions")
def test_missing_variable_is_null(cluster):
    cluster.run(script_task("a", "=[missing, missing.id, missing = null]")).has(result=[None, None, True])


@follows("expressions")
def test_temporal_values_are_stored_as_text(cluster):
    expression = '=[date("2020-04-06") + duration("P1D"), duration("PT90M"), cycle(3, duration("PT1H"))]'
    cluster.run(script_task("a", expression)).has(result=["2020-04-07", "PT1H30M", "R3/PT1H"])


@follows("expressions")
def test_expressions_read_the_engines_clock(cluster, clock):
    clock.advance(days=400)
    expression = f'=abs(now() - date and time("{clock.after()}")) < duration("PT1S")'
    cluster.run(script_task("a", expression)).has(result=True)


@follows("expressions")
def test_expression_that_does_not_parse_is_refused(cluster):
    assert "broken" in cluster.refuses(script_task("broken", "=1 +"))


@follows("receive-tasks")
def test_receive_task_waits_for_its_message(cluster):
    instance = cluster.run(receive_task("r", message("paid", "=order")), order="A1").waits_at("r")
    cluster.send("paid", "A1", amount=5)
    instance.completes().has(order="A1", amount=5)


@follows("receive-tasks")
def test_receive_task_maps_its_message(cluster):
    instance = cluster.run(receive_task("r", message("paid", "=7"), outputs={"total": "=amount"}))
    cluster.send("paid", "7", amount=5, other=1)
    instance.completes().has(total=5)


@follows("user-tasks")
def test_user_task_waits_for_its_completion(cluster):
    instance = cluster.run(user_task("review"))
    found = instance.user_task()
    assert (found["elementId"], found.get("assignee"), found["priority"]) == ("review", None, 50)
    path = f"/user-tasks/{found['userTaskKey']}/completion"
    cluster.call(path, {"variables": {"approved": True}}, 204)
    instance.completes().has(approved=True).user_task("COMPLETED")
    cluster.call(path, {}, 404)


@follows("user-tasks")
@pytest.mark.parametrize(
    "options",
    [
        {
            "assignee": "kim",
            "groups": "sales, ops",
            "users": "a, b",
            "priority": 80,
            "due": "2031-02-28T13:00:00+02:00",
        },
        {"assignee": "=who", "groups": '=["sales", "ops"]', "users": '=["a", "b"]', "priority": "=80", "due": "=due"},
    ],
    ids=["static", "expressions"],
)
def test_user_task_has_assignment_schedule_and_priority(cluster, options):
    review = user_task("review", headers={"team": "x"}, follow_up="2031-01-01T00:00:00Z", **options)
    found = cluster.run(review, who="kim", due="2031-02-28T11:00:00Z").one("user-tasks", assignee="kim")
    assert (sorted(found["candidateGroups"]), sorted(found["candidateUsers"])) == (["ops", "sales"], ["a", "b"])
    assert (found["priority"], found["customHeaders"]) == (80, {"team": "x"})
    assert datetime.fromisoformat(found["dueDate"]) == datetime(2031, 2, 28, 11, tzinfo=UTC)
    assert datetime.fromisoformat(found["followUpDate"]) == datetime(2031, 1, 1, tzinfo=UTC)


@follows("user-tasks")
@pytest.mark.parametrize("options", [{"priority": "=101"}, {"groups": "=1"}, {"due": '="soon"'}], ids=str)
def test_bad_user_task_expression_raises_an_incident(cluster, options):
    cluster.run(user_task("review", **options)).incident("EXTRACT_VALUE_ERROR", "review")


@follows("user-tasks")
def test_user_task_maps_its_variables(cluster):
    instance = cluster.run(user_task("review", outputs={"verdict": "=approved"}))
    body = {"variables": {"approved": True, "note": "x"}}
    cluster.call(f"/user-tasks/{instance.user_task()['userTaskKey']}/completion", body, 204)
    instance.completes().has(verdict=True)


@follows("user-tasks")
def test_user_task_is_assigned_updated_and_unassigned(cluster):
    instance = cluster.run(user_task("review"))
    path = f"/user-tasks/{instance.user_task()['userTaskKey']}"
    cluster.call(f"{path}/assignment", {"assignee": "kim"}, 204)
    cluster.call(f"{path}/assignment", {"assignee": "lee", "allowOverride": False}, 409)
    cluster.call(path, {"changeset": {"priority": 9}}, 204, "PATCH")
    instance.one("user-tasks", assignee="kim", priority=9)
    cluster.call(f"{path}/assignee", None, 204, "DELETE")
    cluster.sees(lambda: instance.user_task().get("assignee"), None)


@follows("user-tasks")
def test_user_task_is_canceled_with_its_instance(cluster):
    instance = cluster.run(user_task("review"))
    key = instance.user_task()["userTaskKey"]
    instance.cancel().user_task("CANCELED")
    cluster.call(f"/user-tasks/{key}/completion", {}, 404)


@follows("user-tasks")
def test_user_task_waits_in_an_incident_for_its_linked_form(cluster):
    review = element("userTask", "review", xml("zeebe:userTask"), xml("zeebe:formDefinition", formId="form"))
    instance = cluster.run(review)
    incident = instance.incident("FORM_NOT_FOUND", "review")
    form = {"id": cluster.name("form"), "type": "default", "components": []}
    [stored] = deployed(cluster.deploy_files({"review.form": json.dumps(form)}), "form")
    assert instance.resolve(incident).user_task()["formKey"] == stored["formKey"]


@follows("user-tasks")
def test_job_based_user_task_is_a_job_with_headers(cluster):
    instance = cluster.run(user_task("review", job_based=True, assignee="kim", groups="sales"))
    job = Job(cluster, instance.one("jobs"))  # Its type is the same for all, so a poll would take other people's.
    assert job["type"] == "io.camunda.zeebe:userTask"
    assert job["customHeaders"]["io.camunda.zeebe:assignee"] == "kim"
    assert json.loads(job["customHeaders"]["io.camunda.zeebe:candidateGroups"]) == ["sales"]
    job.complete(variables={"approved": True})
    instance.completes().has(approved=True)
