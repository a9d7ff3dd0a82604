"""Mocks of processes, decisions, user tasks and connectors, and searches that lag."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

import pytest
from fastapi import Depends

from fastapi_zeebe import Job, NotFound, UserTask, UserTaskResult, ZeebeClient, get_client
from fastapi_zeebe.testing import ConnectorError, Harness, HarnessError, ModelWarning
from tests.support import bpmn as b

REST = "io.camunda:http-json:1"


@dataclass
class Score:
    risk_level: int


def start(h, *elements, **variables):
    h.deploy(b.process("p", *elements))
    return h.instance(h.client.start_process("p", variables))


@pytest.mark.parametrize("binding", [None, "deployment"])
def test_a_mocked_process_ends_at_once_whatever_is_deployed(zeebe, app, binding):
    call = b.call_activity("call", "child", binding=binding, boundaries=[b.boundary("failed", b.error("NO"))])
    with Harness(app) as h:
        child = h.mock_process(zeebe.process("child"), lambda job: Score(job.variables["amount"] * 2))
        h.deploy(b.definitions(b.process_element("p", call), b.process_element("child", b.user_task("wait"))))
        h.instance(h.client.start_process("p", {"amount": 2})).assert_completed().assert_variables(riskLevel=4)
        assert len(child.calls) == len(h.instances(zeebe.process("child"))) == 1
        h.mock_process("child", error="NO")
        h.instance(h.client.start_process("p")).assert_passed("failed")
        assert "mock" not in h.coverage.report()


def test_a_mocked_decision_answers_tasks_and_the_client(zeebe, app):
    scoring = zeebe.decision("score", result=Score)
    with Harness(app) as h:
        h.mock_decision(scoring, Score(3))
        start(h, b.business_rule_task("rate", "score")).assert_completed().assert_variables(result={"riskLevel": 3})
        assert h.client.evaluate_decision(scoring) == Score(3)
        doubled = h.mock_decision("score", lambda call: [call.variables["amount"]] * 2)
        h.instance(h.client.start_process("p", {"amount": 5})).assert_variables(result=[5, 5])
        assert [call.variables for call in doubled.calls] == [{"amount": 5}]
        with pytest.raises(KeyError, match="amount"):
            h.client.start_process("p")


@pytest.mark.parametrize("job_based", [False, True])
def test_a_mocked_user_task_is_completed_each_time(app, job_based):
    loop = b.multi_instance("=[1, 2]", "item", output=("answers", "=answer"), sequential=True)
    with Harness(app) as h:
        waiting = start(h, b.user_task("review", job_based=job_based, loop=loop), b.user_task("other"))
        reviews = h.mock_user_task("review", lambda task: {"answer": task.variables["item"] * 10})
        for instance in (waiting, h.instance(h.client.start_process("p"))):
            assert instance.assert_variables(answers=[10, 20]).waiting_at == ["other"]
        assert len(reviews.calls) == 4


def test_a_mocked_user_task_waits_for_its_listeners_and_respects_a_denial(zeebe, app):
    @zeebe.task_listener("check")
    def check(deny: bool, task: UserTask) -> UserTaskResult | None:
        return UserTaskResult.deny() if deny and task.event == "completing" else None

    with Harness(app) as h:
        h.mock_user_task("review", {"approved": True})
        review = b.user_task("review", task_listeners=[("creating", "check"), ("completing", "check")])
        start(h, review, deny=False).assert_completed().assert_variables(approved=True)
        h.instance(h.client.start_process("p", {"deny": True})).assert_waiting_at("review")


def test_an_endless_loop_through_a_mocked_user_task_fails_the_test(app):
    with Harness(app) as h:
        h.mock_user_task("review")
        with pytest.raises(HarnessError, match="keeps coming back"):
            start(h, b.user_task("review"), b.exclusive("g", b.when("=true", b.goto("review")), b.otherwise()))


def connector(**headers):
    missing = b.boundary("missing", b.error("MISSING"), outputs={"code": "=code"})
    return b.service_task("get", REST, headers=headers, boundaries=[missing])


def test_a_connectors_response_goes_through_the_result_headers(app):
    response = {"status": 200, "body": {"id": 7}}
    with Harness(app) as h:
        h.mock_connector(REST, response)
        task = connector(resultVariable="raw", resultExpression="={id: body.id, code: response.status}")
        assert start(h, task).assert_completed().variables == {"raw": response, "id": 7, "code": 200}
        assert start(h, connector()).assert_completed().variables == {}
        start(h, connector(resultExpression="=body.id")).assert_incident(message="must give a context")


def test_the_error_expression_runs_after_a_success(app):
    task = connector(errorExpression='=if body = null then bpmnError("MISSING", "none", {code: status}) else null')
    with Harness(app) as h:
        h.mock_connector(REST, lambda job: {"status": 204, "body": job.variables.get("body")})
        start(h, task).assert_passed("missing").assert_variables(code=204)
        start(h, task, body=1).assert_completed().assert_not_passed("missing")


def test_the_error_expression_decides_about_a_failure(app):
    expression = """=if error.code = "404" then bpmnError("MISSING")
        else if error.code = "409" then ignoreError({reason: error.variables.why})
        else if error.code = "429" then jobError("slow down", {}, job.retries, duration("PT1H"))
        else if error.code = "400" then jobError(error.message) else null"""
    with Harness(app) as h:

        def fail_with(error):
            mock = h.mock_connector(REST, error=error)
            return start(h, connector(errorExpression=expression, retryBackoff="PT1M")), mock

        fail_with("404")[0].assert_passed("missing")
        fail_with(ConnectorError("409", variables={"why": "twice"}))[0].assert_variables(reason="twice")
        fail_with(ConnectorError("400", "bad input"))[0].assert_incident(message="bad input")
        broken, mock = fail_with("500")
        h.advance(timedelta(minutes=2))
        broken.assert_incident(message="500")
        assert [call.retries for call in mock.calls] == [3, 2, 1]
        _, mock = fail_with("429")
        h.advance(timedelta(hours=2))
        assert [call.retries for call in mock.calls] == [3, 3, 3]


def test_searches_lag_until_the_clock_moves(app):
    with Harness(app, search_lag=timedelta(seconds=1)) as h:
        start(h, b.user_task("review")).assert_waiting_at("review")
        assert list(h.client.search_user_tasks()) == []
        h.advance(1)
        assert [task.element_id for task in h.client.search_user_tasks()] == ["review"]


def test_a_read_that_waits_for_the_search_moves_the_clock(zeebe, app):
    Client = Annotated[ZeebeClient, Depends(get_client)]

    @app.get("/{key}")
    async def route(key: str, client: Client) -> list[str]:
        return (await client.get_process(key)).waiting_at

    @zeebe.job("look", result="seen")
    async def look(job: Job, client: Client) -> str:
        return (await client.get_process(job.process_instance_key)).state

    with Harness(app, search_lag=1) as h:
        began = h.now
        assert h.client.get_process(start(h, b.user_task("review")).key).waiting_at == ["review"]
        assert h.http.get(f"/{h.client.start_process('p').key}").json() == ["review"]
        start(h, b.service_task("look")).assert_completed().assert_variables(seen="ACTIVE")
        assert 3 <= (h.now - began).total_seconds() < 6
        with pytest.raises(NotFound):
            h.client.get_process("1")


def test_a_process_can_start_at_an_element(app):
    with Harness(app) as h:
        h.deploy(b.process("p", b.user_task("first"), b.sub_process("s", b.user_task("a"), b.user_task("b"))))
        assert h.instance(h.client.start_process("p", start_at=["b"])).waiting_at == ["s", "b"]


def test_two_true_conditions_are_a_warning(app):
    gateway = b.exclusive("size", b.when("=amount > 1"), b.when("=amount > 2"))
    with Harness(app) as h:
        start(h, gateway, amount=2).assert_completed()
        with pytest.warns(ModelWarning, match="gateway 'size' of 'p'"):
            h.client.start_process("p", {"amount": 3})
