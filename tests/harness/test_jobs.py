"""Mocking, holding, running and redelivering jobs."""

from decimal import Decimal
from typing import Annotated

import pytest
from fastapi import Depends
from pydantic import BaseModel

from fastapi_zeebe import (
    AdHocResult,
    BpmnError,
    Conflict,
    Defer,
    Incident,
    Job,
    Retry,
    Snooze,
    TaskHeader,
    UserTask,
    UserTaskResult,
)
from fastapi_zeebe.testing import AsyncHarness, Harness, HarnessError
from tests.support.bpmn import ad_hoc, boundary, error, process, service_task, task, user_task

ONE_TASK = process("p", service_task("work", headers={"region": "eu"}, boundaries=[boundary("refused", error("NO"))]))


class Receipt(BaseModel):
    paid_amount: Decimal


@pytest.fixture(params=["async", "def"])
def runs(request, zeebe):
    keys = []

    def work(job: Job):
        keys.append(job.idempotency_key)
        return {"runs": len(keys)}

    async def async_work(job: Job):
        return work(job)

    zeebe.job("work")(work if request.param == "def" else async_work)
    return keys


@pytest.fixture
def h(app):
    with Harness(app, deploy=ONE_TASK) as harness:
        yield harness


def start(h, **variables):
    return h.instance(h.client.start_process("p", variables))


def test_a_mock_answers_waiting_jobs_and_records_them(h):
    instance = start(h, orderId="A1").assert_waiting_at("work")
    mock = h.mock_job("work", Receipt(paid_amount=Decimal("1.5")))
    instance.assert_completed().assert_variables(paidAmount=1.5)
    [call] = mock.calls
    assert (call.variables, call.headers, call.process_instance_key) == (
        {"orderId": "A1"},
        {"region": "eu"},
        instance.key,
    )


def test_a_mock_replaces_the_apps_handler(runs, h):
    h.mock_job("work", lambda job: {"double": job.variables["n"] * 2})
    start(h, n=2).assert_completed().assert_variables(double=4)
    assert not runs


@pytest.mark.parametrize(("raised", "calls"), [(Incident("no"), 1), (Retry("no"), 3), (RuntimeError("no"), 3)])
def test_a_mock_fails(h, raised, calls):
    mock = h.mock_job("work", error=raised)
    assert start(h).assert_incident("work", message="no").incidents[0].exception is raised
    assert len(mock.calls) == calls


def test_a_mock_throws(h):
    h.mock_job("work", error="NO")
    start(h).assert_passed("refused").assert_not_passed("work")


def test_what_a_mock_raises_by_mistake_fails_the_test(h):
    h.mock_job("work", lambda job: pytest.fail("wrong input"))
    with pytest.raises(pytest.fail.Exception, match="wrong input"):
        start(h)
    h.instances("p")[0].assert_incident("work")
    h.settle()


@pytest.mark.anyio
async def test_awaiting_a_mock_waits_for_what_follows(app, runs):
    async with AsyncHarness(app, deploy=process("p", service_task("other"), service_task("work"))) as h:
        instance = h.instance(await h.client.start_process("p"))
        assert len((await h.mock_job("other")).calls) == 1
        instance.assert_completed()


def test_hold_and_release(runs, h, zeebe):
    hold = h.hold("work")
    first, second = start(h), start(h)
    assert (len(hold.jobs), zeebe.job_types()[0].running, runs) == (2, 2, [])
    h.advance(200)
    h.release(hold.jobs[1])
    assert (first.state, second.state) == ("ACTIVE", "COMPLETED")
    h.release("work")
    assert (first.state, start(h).state, len(runs)) == ("COMPLETED", "COMPLETED", 3)


def test_a_held_job_passes_max_runtime(runs, h):
    h.hold("work")
    start(h)
    h.advance(299)
    assert h.outcome("work").status == "running"
    h.advance(1)
    assert (h.outcome("work").status, h.outcome("work").retries) == ("failed", 2)


def test_a_job_that_is_held_at_the_end_never_runs(app, runs):
    with Harness(app, deploy=ONE_TASK) as h:
        h.hold("work")
        instance = start(h)
    instance.assert_active()
    assert not runs


def test_shutdown_lets_a_running_job_finish(runs, h):
    h.hold("work")
    running = start(h)
    h.begin_shutdown()
    assert (h.http.get("/health/ready").status_code, h.http.get("/health/live").status_code) == (503, 200)
    late = start(h)
    h.release("work")
    assert (running.state, late.state) == ("COMPLETED", "ACTIVE")


def test_shutdown_hands_back_what_outlasts_the_drain(runs, h):
    h.hold("work")
    start(h)
    h.begin_shutdown()
    h.advance(20)
    assert (h.outcome("work").status, h.outcome("work").retries, runs) == ("handed_back", 3, [])


def test_a_completed_job_is_delivered_again(runs, h):
    instance = start(h)
    assert h.redeliver("work").variables == {"runs": 2}
    assert runs[0] == runs[1]
    instance.assert_variables(runs=1)


def test_a_running_job_that_is_delivered_again_runs_once(runs, h):
    h.hold("work")
    instance = start(h)
    assert h.redeliver("work").status == "running"
    h.release("work")
    instance.assert_completed()
    assert len(runs) == 1


def test_a_failure_is_not_sent_once_the_lease_is_taken(app, zeebe):
    zeebe.job("work")(lambda: Incident("too late"))
    with Harness(app, deploy=ONE_TASK) as h:
        h.hold("work")
        instance = start(h)
        h.take_lease("work")
        h.advance(30)
        h.release("work")
        assert h.outcome("work").status == "unreported"
        instance.assert_no_incidents()


def test_a_job_that_another_worker_completes_is_cancelled(runs, h):
    hold = h.hold("work")
    start(h)
    [job] = hold.jobs
    h.take_lease(job)
    h.client.complete_job(job.key)
    h.advance(30)
    assert (job.cancelled, hold.jobs, runs) == (True, [], [])


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (Receipt(paid_amount=2), {"status": "completed", "variables": {"paidAmount": 2}, "retries": 3}),
        (BpmnError("NO", "why", {"a": 1}), {"error_code": "NO", "message": "why", "variables": {"a": 1}}),
        (Retry("again", after=0), {"status": "failed", "retries": 2, "message": "again", "variables": {}}),
        (Snooze(7), {"status": "handed_back", "retries": 3, "backoff": 7}),
        (Incident("look"), {"status": "incident", "retries": 0}),
        (Defer(9000), {"status": "deferred", "backoff": 9000}),
    ],
)
def test_run_job_runs_once(app, zeebe, ending, expected):
    endings = [ending]
    zeebe.job("work")(lambda: endings.pop())
    with Harness(app) as h:
        outcome = h.run_job("work")
        assert {name: getattr(outcome, name) for name in expected} == expected
        assert outcome.exception is (ending if isinstance(ending, Exception) else None)
        h.advance(3600)
        assert zeebe.job_types()[0].counts["activated"] == 1
        assert h.instances() == []


def test_run_job_takes_headers_retries_and_a_tenant(app, zeebe):
    @zeebe.job("work", tenants=["a", "b"])
    async def work(region: Annotated[str, TaskHeader("region")], job: Job):
        return {"seen": [region, job.retries, job.tenant_id, job.business_id]}

    with Harness(app) as h:
        outcome = h.run_job("work", headers={"region": "eu"}, retries=7, tenant="b", business_id="A1")
        assert outcome.variables == {"seen": ["eu", 7, "b", "A1"]}
        assert h.run_job("work", headers={"region": "eu"}).variables["seen"][2] == "a"
        with pytest.raises(HarnessError, match="not polled for the tenant 'c'"):
            h.run_job("work", tenant="c")


def test_run_job_gives_the_exception_before_it_is_mapped(app, zeebe):
    zeebe.job("work")(lambda: 1 / 0)
    zeebe.exception_handler(ZeroDivisionError)(lambda job, error: BpmnError("MATH"))
    with Harness(app) as h:
        outcome = h.run_job("work")
    assert (outcome.error_code, type(outcome.exception)) == ("MATH", ZeroDivisionError)


def test_run_job_sees_an_override_that_needs_other_variables(app, zeebe):
    def source():
        return "real"

    def fake(extra: str):
        return extra

    @zeebe.job("work")
    def work(value: Annotated[str, Depends(source)]):
        return {"value": value}

    with Harness(app) as h:
        app.dependency_overrides[source] = fake
        assert h.run_job("work", {"extra": "fake"}).variables == {"value": "fake"}


def test_run_job_runs_listeners_and_ad_hoc_jobs(app, zeebe):
    @zeebe.task_listener("check")
    def check(task: UserTask):
        if task.event == "assigning":
            return UserTaskResult.correct(assignee=task.candidate_users[0])
        return UserTaskResult.deny("not yet")

    zeebe.job("plan")(lambda: AdHocResult(["a", "b"]))
    with Harness(app) as h:
        assert h.run_job("check").denied_reason == "not yet"
        outcome = h.run_job("check", event="assigning", user_task={"candidate_users": ["kim"]})
        assert outcome.corrections == {"assignee": "kim"}
        assert h.run_job("plan", kind="ad_hoc").activated == ["a", "b"]


@pytest.mark.parametrize("call", ["run_job", "hold"])
def test_a_wrong_type_is_named(runs, h, call):
    with pytest.raises(HarnessError, match=r"'wrok'.*'work'"):
        getattr(h, call)("wrok")


def test_a_mock_may_answer_as_a_listener_or_for_an_ad_hoc_sub_process(app):
    models = {
        "p.bpmn": process("p", ad_hoc("tools", task("t"), type="agent")),
        "q.bpmn": process("q", user_task("u", task_listeners=[("completing", "guard")])),
    }
    with Harness(app, deploy=models) as h:
        h.mock_job("agent", AdHocResult(completed=True, variables={"answer": 42}))
        h.mock_job("guard", lambda job: UserTaskResult.deny("not yet"))
        assert h.instance(h.client.start_process("p")).assert_completed().variables == {"answer": 42}
        h.client.start_process("q")
        with pytest.raises(Conflict, match="not yet"):
            h.complete_user_task("u")
