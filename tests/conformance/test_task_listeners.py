"""User task listeners. A call that sets one off is answered only once the listener is done, so it runs in a thread."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import boundary, signal, user_task

CALLS = {
    "assigning": ("POST", "/assignment", {"assignee": "kim"}),
    "updating": ("PATCH", "", {"changeset": {"priority": 70}}),
    "completing": ("POST", "/completion", {"variables": {"approved": True}}),
}


@pytest.fixture
def begin(cluster):
    def call(instance, event, **more):
        method, path, body = CALLS[event]
        url = f"/user-tasks/{instance.user_task()['userTaskKey']}{path}"
        return pool.submit(lambda: cluster.http.request(method, url, json={**body, **more}).status_code)

    with ThreadPoolExecutor() as pool:
        yield call
        cluster.close()  # Ends a call that a failed test left waiting.


def reviewed(cluster, *listeners, **options):
    return cluster.run(user_task("review", task_listeners=listeners, **options))


def answer(job, status=204, **result):
    job.complete(status, result={"type": "userTask", **result})


@follows("user-task-listeners")
def test_creating_listener_blocks_the_task_and_sees_its_data(cluster):
    instance = reviewed(cluster, ("creating", "l", 5), groups="sales", priority=60, headers={"team": "x"})
    job = cluster.job("l")
    assert (job["kind"], job["listenerEventType"], job["retries"]) == ("TASK_LISTENER", "CREATING", 5)
    assert (job["userTask"]["candidateGroups"], job["userTask"]["priority"]) == (["sales"], 60)
    assert job["customHeaders"]["team"] == "x"
    key = instance.user_task("CREATING")["userTaskKey"]
    assert job["userTask"]["userTaskKey"] == key
    cluster.call(f"/user-tasks/{key}/completion", {}, 409)
    job.complete()
    instance.user_task("CREATED")


@follows("user-task-listeners")
def test_assignee_in_the_model_sets_off_the_assigning_listener(cluster):
    instance = reviewed(cluster, ("assigning", "assign"), ("creating", "create"), assignee="kim")
    job = cluster.job("create")
    cluster.no_job("assign")
    job.complete()
    job = cluster.job("assign")
    assert job["userTask"]["assignee"] == "kim"
    answer(job, corrections={"assignee": "lee"})
    instance.one("user-tasks", assignee="lee", state="CREATED")


@follows("user-task-listeners")
@pytest.mark.parametrize(
    ("event", "action", "after"),
    [
        ("assigning", "assign", {"assignee": "kim", "state": "CREATED"}),
        ("updating", "update", {"priority": 70, "state": "CREATED"}),
        ("completing", "complete", {"state": "COMPLETED"}),
    ],
)
def test_listener_holds_up_the_call_that_set_it_off(cluster, begin, event, action, after):
    instance = reviewed(cluster, (event, "l"))
    call = begin(instance, event)
    job = cluster.job("l")
    assert (job["listenerEventType"], job["userTask"]["action"]) == (event.upper(), action)
    assert not call.done()
    job.complete()
    assert call.result() == 204
    instance.one("user-tasks", **after)


@follows("user-task-listeners")
@pytest.mark.parametrize("event", CALLS)
def test_denial_leaves_the_task_as_it_was(cluster, begin, event):
    instance = reviewed(cluster, (event, "one"), (event, "two"), (event, "three"))
    call = begin(instance, event)
    answer(cluster.job("one"), corrections={"priority": 99})
    answer(cluster.job("two"), denied=True, deniedReason="not today")
    assert call.result() == 409
    cluster.no_job("three")
    found = instance.has().user_task()
    assert (found.get("assignee"), found["priority"]) == (None, 50)


@follows("user-task-listeners")
def test_completing_listener_sees_the_action_and_the_variables(cluster, begin):
    instance = reviewed(cluster, ("completing", "l"))
    begin(instance, "completing", action="approve")
    job = cluster.work("l")
    assert (job["userTask"]["action"], job.variables) == ("approve", {"approved": True})
    instance.completes().has(approved=True)


@follows("user-task-listeners")
def test_corrections_reach_later_listeners_and_the_task(cluster):
    listeners = ("creating", "one"), ("creating", "two"), ("updating", "update")
    instance = reviewed(cluster, *listeners, groups="sales", due="2031-01-01T00:00:00Z")
    corrections = {"assignee": "kim", "candidateUsers": ["a"], "candidateGroups": [], "dueDate": "", "priority": 80}
    answer(cluster.job("one"), corrections=corrections)
    for seen in (cluster.work("two")["userTask"], instance.user_task()):
        assert (seen["assignee"], seen["candidateUsers"], seen["priority"]) == ("kim", ["a"], 80)
        assert not seen.get("candidateGroups")
        assert not seen.get("dueDate")
    cluster.no_job("update")


@follows("user-task-listeners")
def test_changed_attributes_follow_corrections(cluster, begin):
    begin(reviewed(cluster, *[("assigning", type) for type in ("one", "two", "three")]), "assigning")
    seen = []
    for type, priority in [("one", 80), ("two", 50), ("three", 50)]:
        job = cluster.job(type)
        seen.append(sorted(job["userTask"]["changedAttributes"]))
        answer(job, corrections={"priority": priority})
    assert seen == [["assignee"], ["assignee", "priority"], ["assignee"]]


@follows("user-task-listeners")
def test_setting_variables_on_the_task_sets_off_the_updating_listener(cluster):
    instance = reviewed(cluster, ("updating", "l"))
    scope = instance.user_task()["elementInstanceKey"]
    with ThreadPoolExecutor() as pool:
        call = pool.submit(instance.set, scope, {"note": "x"}, local=True)
        assert cluster.work("l")["userTask"]["changedAttributes"] == ["variables"]
        call.result()
    cluster.sees(lambda: instance.variables(scope), {"note": "x"})


@follows("user-task-listeners")
def test_canceling_listener_holds_up_the_cancellation(cluster):
    instance = reviewed(cluster, ("canceling", "l"))
    instance.user_task()
    job = instance.cancel().cluster.job("l")
    assert job["listenerEventType"] == "CANCELING"
    instance.is_in("ACTIVE").user_task("CANCELING")
    job.complete()
    instance.is_in("TERMINATED").user_task("CANCELED")


@follows("user-task-listeners")
def test_canceling_listener_holds_up_a_boundary_event(cluster):
    instance = reviewed(cluster, ("canceling", "l"), boundaries=[boundary("on", signal("stop"))])
    instance.user_task()
    cluster.broadcast("stop")
    job = cluster.job("l")
    instance.never_reached("on")
    job.complete()
    instance.completes().passed("on")


@follows("user-task-listeners")
@pytest.mark.parametrize(
    "body",
    [
        {"variables": {"x": 1}},
        {"result": {"type": "userTask", "denied": True}},
        {"result": {"type": "userTask", "corrections": {"assignee": "lee"}}},
    ],
    ids=["variables", "denying creation", "correcting the model's assignee"],
)
def test_unsupported_answer_is_refused(cluster, body):
    instance = reviewed(cluster, ("creating", "l"), assignee="kim")
    job = cluster.job("l")
    job.complete(400, **body)
    job.complete()
    instance.one("user-tasks", assignee="kim")


@follows("user-task-listeners")
def test_only_the_failed_listener_runs_again(cluster):
    instance = reviewed(cluster, ("creating", "one"), ("creating", "two"))
    cluster.work("one")
    cluster.job("two").fail(retries=0)
    instance.resolve(instance.incident("TASK_LISTENER_NO_RETRIES", "review"))
    cluster.work("two")
    instance.user_task()


@follows("user-task-listeners")
def test_all_listeners_run_again_after_a_failed_expression(cluster):
    instance = reviewed(cluster, ("creating", "one"), ("creating", "=kind"))
    cluster.work("one")
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "review"), kind="two")
    cluster.work("one")
    cluster.work("two")
    instance.user_task()


@follows("user-tasks")
def test_job_based_user_task_has_no_listeners(cluster):
    cluster.refuses(user_task("review", job_based=True, task_listeners=[("creating", "l")]))
