import asyncio
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import pytest
from fastapi import Depends, HTTPException
from pydantic import BaseModel

from fastapi_zeebe import (
    AdHocResult,
    Backoff,
    BpmnError,
    ConfigurationError,
    Conflict,
    Defer,
    Incident,
    Job,
    JobRouter,
    Retry,
    Snooze,
    UserTask,
    UserTaskResult,
    Zeebe,
    current_job,
)
from fastapi_zeebe._model.job import START_ID, Fetch, JobVariables
from fastapi_zeebe.testing import Harness
from tests.handlers.support import run
from tests.support.bpmn import ad_hoc, process, service_task, user_task
from tests.support.running import app_with


def raising(error):
    async def handler():
        raise error

    return handler


@pytest.mark.parametrize(
    ("error", "status", "retries", "message"),
    [
        (BpmnError("NO", "declined"), "bpmn_error", 3, "declined"),
        (ExceptionGroup("tasks", [BpmnError("NO", "declined")]), "bpmn_error", 3, "declined"),
        (ExceptionGroup("tasks", [BpmnError("NO", "first"), BpmnError("NO", "second")]), "bpmn_error", 3, "first"),
        (ExceptionGroup("tasks", [Snooze(5), ExceptionGroup("inner", [Snooze(9)])]), "handed_back", 3, "intact"),
        (ExceptionGroup("tasks", [BpmnError("NO"), BpmnError("OTHER")]), "failed", 2, "ExceptionGroup"),
        (ExceptionGroup("tasks", [BpmnError("NO"), KeyError()]), "failed", 2, "ExceptionGroup"),
        (Retry("later"), "failed", 2, "later"),
        (Snooze(timedelta(minutes=1)), "handed_back", 3, "retries intact"),
        (Incident("look"), "incident", 0, "look"),
        (HTTPException(422), "incident", 0, "HTTPException 422"),
        *((HTTPException(status), "failed", 2, f"HTTPException {status}") for status in (408, 409, 429, 502)),
        (KeyboardInterrupt(), "failed", 2, "KeyboardInterrupt at test_outcomes.py"),
        (asyncio.CancelledError(), "failed", 2, "CancelledError at test_outcomes.py"),
    ],
)
def test_what_a_handler_raises_decides_the_outcome(error, status, retries, message):
    outcome = run(raising(error))
    assert (outcome.status, outcome.retries) == (status, retries)
    assert message in outcome.message


@pytest.mark.parametrize("error", [StopIteration(), SystemExit(1)])
def test_what_no_future_can_carry_still_fails_a_def_handlers_job(error):
    def handler():
        raise error

    assert run(handler).message.startswith(type(error).__name__)


def test_delays_and_deferrals_reach_the_engine():
    assert run(raising(Retry(after=7))).backoff == 7
    assert run(raising(Snooze(8))).backoff == 8
    assert (run(lambda: Defer(timedelta(hours=1))).status, run(lambda: Defer(9)).backoff) == ("deferred", 9)


def test_back_off_grows_with_the_failures_of_one_job_only():
    zeebe, seen = Zeebe(backoff=Backoff(initial=10, factor=3, max=50)), []

    @zeebe.job("a")
    async def flaky(job: Job):
        seen.append((job.failures, job.retries, job.idempotency_key, h.now))
        if job.failures < 3:
            raise ConnectionError

    model = process("p", service_task("one", type="a", retries=5), service_task("two", type="a", retries=5))
    with Harness(app_with(zeebe), deploy=model) as h:
        instance = h.instance(h.client.start_process("p"))
        h.advance(timedelta(hours=1))
        instance.assert_completed()
    assert [each[:2] for each in seen] == [(0, 5), (1, 4), (2, 3), (3, 2)] * 2
    assert len({each[2] for each in seen[:4]}) == 1 != len({each[2] for each in seen})
    waits = [(later[3] - earlier[3]).total_seconds() for earlier, later in pairwise(seen[:4])]
    assert all(0.79 * most <= wait <= most + 0.01 for wait, most in zip(waits, (10, 30, 50), strict=True))


def test_back_off_survives_any_number_of_failures():
    assert 480 <= Backoff().delay(10**6) <= 600


def test_the_idempotency_key_never_changes_its_derivation():
    def key_of(variables, namespace=""):
        names = ("tenant_id", "process_id", "process_definition_key", "process_instance_key", "element_id")
        job = Job(
            **dict.fromkeys((*names, "type", "element_instance_key"), "any"),
            key="2251799813685249",
            retries=3,
            variables=JobVariables(variables, Fetch(None)),
            headers={},
            business_id=None,
            process_version=1,
        )
        job.namespace = namespace
        return job.idempotency_key

    keys = [key_of({}), key_of({START_ID: "abc"}), key_of({}, "rebuilt")]
    assert keys == [
        "b04aabc4-c966-5d9b-8642-72ceb02cbc69",
        "42ef6190-22b7-5669-859f-960c0fa818dd",
        "3e519f9e-7962-590e-80e2-a3cf286bbc7d",
    ]
    assert {uuid.UUID(key).version for key in keys} == {5}


def test_a_job_knows_its_instance():
    zeebe, jobs = Zeebe(), []

    @zeebe.job("a")
    def handler(job: Job):
        assert current_job() is job
        jobs.append(job)

    with Harness(app_with(zeebe), deploy=process("p", service_task("task", type="a", headers={"h": "1"}))) as h:
        instance = h.client.start_process("p", business_id="b1")
        h.client.start_process("p", {"correlationId": "c1"}, business_id="b2")
    first = jobs[0]
    assert (first.process_id, first.process_version, first.process_instance_key) == ("p", 1, instance.key)
    assert (first.element_id, first.headers, first.cancelled) == ("task", {"h": "1"}, False)
    assert [(job.business_id, job.correlation_id) for job in jobs] == [("b1", "b1"), ("b2", "c1")]
    assert current_job() is None


@pytest.mark.parametrize(("outcome", "retries"), [(Retry, [3, 2]), (Snooze, [3, 3])])
def test_a_retry_or_a_snooze_leaves_variables_for_the_next_attempt_only(outcome, retries):
    zeebe, attempts = Zeebe(), []

    @zeebe.job("a")
    def handler(job: Job, checkpoint: Decimal = Decimal(0)):
        attempts.append((job.retries, checkpoint))
        if not checkpoint:
            raise outcome(after=60, variables={"checkpoint": Decimal("2.5")})

    with Harness(app_with(zeebe), deploy=process("p", service_task("task", type="a"))) as h:
        instance = h.instance(h.client.start_process("p").key)
        h.advance(60)
        instance.assert_completed()
        assert "checkpoint" not in instance.variables
    assert attempts == list(zip(retries, [0, 2.5], strict=True))


@pytest.mark.parametrize("outcome", [Retry, Snooze])
def test_variables_for_the_next_attempt_that_cannot_be_sent_are_an_incident(outcome):
    def handler():
        raise outcome(after=1, variables={"cursor": object()})

    failed = run(handler)
    assert (failed.retries, failed.message.partition(" cannot")[0]) == (0, f"{outcome.__name__}: variable 'cursor'")


def test_a_job_knows_its_tags_its_root_and_its_listeners_event():
    zeebe, jobs = Zeebe(), []

    @zeebe.job("a")
    def handler(job: Job):
        jobs.append(job)

    with Harness(app_with(zeebe), deploy=process("p", service_task("task", type="a"))) as h:
        instance = h.client.start_process("p", tags=["rush"])
        h.run_job("a", kind="execution_listener", event="end")
    task, listener = jobs
    assert (task.tags, task.root_process_instance_key, task.priority) == (("rush",), instance.key, 0)
    assert (task.listener_event, listener.listener_event) == (None, "end")


def test_the_decorator_returns_the_function_and_a_type_has_one_handler():
    zeebe, router = Zeebe(), JobRouter()

    def handler(): ...

    assert zeebe.job("a")(handler) is handler
    router.job("a")(lambda: None)
    with pytest.raises(ConfigurationError, match="'a' has two handlers"):
        zeebe.include_jobs(router)
    with pytest.raises(ConfigurationError, match="needs the job type"):
        zeebe.job(handler)


def test_a_handler_declared_after_its_router_was_included_works():
    zeebe, outer, inner = Zeebe(), JobRouter(), JobRouter()
    zeebe.include_jobs(outer)
    outer.include_jobs(inner)
    inner.job("a")(lambda: {"ran": True})
    with Harness(app_with(zeebe)) as h:
        assert h.run_job("a").variables == {"ran": True}


def test_the_nearest_exception_handler_maps_an_error():
    zeebe, router = Zeebe(), JobRouter()
    errors = {"key": KeyError(), "index": IndexError(), "os": OSError(), "zero": ZeroDivisionError()}
    errors |= {"value": ValueError(), "bpmn": BpmnError("OWN")}

    @router.job("a")
    async def handler(name: str):
        raise errors[name]

    zeebe.include_jobs(router)
    zeebe.exception_handler(KeyError)(lambda job, error: BpmnError("APP"))
    router.exception_handler(KeyError)(lambda job, error: BpmnError("ROUTER"))
    zeebe.exception_handler(OSError)(lambda job, error: {"fallback": job.type})
    zeebe.exception_handler(ZeroDivisionError)(lambda job, error: None)
    zeebe.exception_handler(Exception)(
        lambda job, error: Incident("any") if isinstance(error, ValueError | BpmnError) else None
    )

    @router.exception_handler(LookupError)
    async def snooze(job, error):
        raise Snooze(1)

    with Harness(app_with(zeebe)) as h:
        outcomes = {name: h.run_job("a", {"name": name}) for name in errors}
    assert {name: outcome.error_code or outcome.status for name, outcome in outcomes.items()} == {
        "key": "ROUTER",
        "index": "handed_back",
        "os": "completed",
        "zero": "failed",
        "value": "incident",
        "bpmn": "OWN",
    }
    assert outcomes["os"].variables == {"fallback": "a"}


def test_middleware_wraps_the_dependencies_and_sees_the_result():
    zeebe, router, events = Zeebe(), JobRouter(), []

    def noting(name):
        async def middleware(job, call_next):
            events.append(f"{name} in")
            result = await call_next(job)
            events.append(f"{name} out")
            result[name] = True
            return result

        return middleware

    def session():
        yield
        events.append("closed")

    router.job("a", dependencies=[Depends(session)])(lambda: {"ran": True})
    zeebe.include_jobs(router)
    router.middleware(noting("router"))
    zeebe.middleware(noting("first"))
    zeebe.middleware(noting("last"))
    with Harness(app_with(zeebe)) as h:
        assert h.run_job("a").variables == {"ran": True, "router": True, "first": True, "last": True}
    assert events == ["last in", "first in", "router in", "closed", "router out", "first out", "last out"]


async def stamp(job, call_next):
    return {**await call_next(job), "workedBy": "shop"}


def test_middleware_gets_the_result_as_it_was_before_the_dependencies_closed():
    class Picked(BaseModel):
        picked_skus: list[str]
        the_notes: list[str]

    def get_notes():
        notes = ["fragile"]
        yield notes
        notes.clear()

    zeebe = Zeebe()
    zeebe.middleware(stamp)
    zeebe.job("nothing")(lambda: None)
    zeebe.job("named", result="total")(lambda: 3)

    @zeebe.job("pick")
    def pick(notes=Depends(get_notes)) -> Picked:
        return {"picked_skus": map(str.upper, "ab"), "the_notes": notes, "password_hash": "secret"}

    with Harness(app_with(zeebe)) as h:
        assert h.run_job("pick").variables == {"pickedSkus": ["A", "B"], "theNotes": ["fragile"], "workedBy": "shop"}
        assert h.run_job("nothing").variables == {"workedBy": "shop"}
        assert h.run_job("named").variables == {"total": 3, "workedBy": "shop"}


def test_middleware_that_returns_nothing_neither_loses_a_result_nor_completes_a_failure():
    zeebe = Zeebe()
    zeebe.job("works")(lambda: {"kept": 1})
    zeebe.job("fails")(raising(OSError()))

    @zeebe.middleware
    async def careless(job, call_next):
        try:
            await call_next(job)
        except OSError:
            return

    with Harness(app_with(zeebe)) as h:
        assert h.run_job("works").variables == {"kept": 1}
        assert h.run_job("fails").status == "failed"


def test_a_listeners_answer_is_encoded_or_is_an_incident_at_once():
    zeebe, person = Zeebe(), uuid.uuid4()
    zeebe.task_listener("odd")(lambda: UserTaskResult.correct(assignee=person, candidate_groups={"finance"}))
    zeebe.task_listener("bad")(lambda: UserTaskResult.correct(assignee=object()))
    models = {
        f"{name}.bpmn": process(name, user_task("u", task_listeners=[("creating", name)])) for name in ("odd", "bad")
    }
    with Harness(app_with(zeebe), deploy=models) as h:
        h.client.start_process("odd")
        assert len(list(h.client.search_user_tasks(assignee=str(person), candidate_group="finance"))) == 1
        h.instance(h.client.start_process("bad")).assert_incident(message="'assignee' cannot be sent")


def test_a_result_that_cannot_be_written_is_an_incident_at_once():
    zeebe = Zeebe()
    zeebe.job("a")(lambda: AdHocResult(activate=[(object(), {})]))
    with Harness(app_with(zeebe)) as h:
        outcome = h.run_job("a", kind="ad_hoc")
    assert (outcome.retries, outcome.message.endswith("object has no JSON form")) == (0, True)


def test_a_task_listener_corrects_and_denies():
    zeebe, events, due = Zeebe(), [], datetime(2030, 1, 2, tzinfo=UTC)

    @zeebe.task_listener("assign")
    async def assign(task: UserTask):
        events.append(task.event)
        return UserTaskResult.correct(assignee="kim", candidate_groups=["sales"], due_date=due, priority=80)

    @zeebe.task_listener("check")
    async def check(task: UserTask, approved: bool) -> UserTaskResult | None:
        events.append((task.event, task.assignee, task.candidate_groups, task.due_date, task.priority))
        return None if approved else UserTaskResult.deny("not approved")

    model = process("p", user_task("review", task_listeners=[("creating", "assign"), ("completing", "check")]))
    with Harness(app_with(zeebe), deploy=model) as h:
        instance = h.instance(h.client.start_process("p"))
        with pytest.raises(Conflict, match="not approved"):
            h.complete_user_task("review", {"approved": False})
        h.complete_user_task("review", {"approved": True})
        instance.assert_completed()
    assert events == ["creating", *[("completing", "kim", ["sales"], due, 80)] * 2]


def test_a_task_listener_retries_within_a_second_and_cannot_do_what_the_engine_would_refuse():
    zeebe = Zeebe(backoff=Backoff(initial=60))
    zeebe.task_listener("fails")(raising(OSError()))
    zeebe.task_listener("throws")(raising(BpmnError("NO")))
    zeebe.task_listener("writes")(lambda: {"a": 1})
    zeebe.job("plain")(lambda: UserTaskResult.deny())
    with Harness(app_with(zeebe)) as h:
        assert 0 < h.run_job("fails").backoff <= 1
        assert {h.run_job(type).status for type in ("throws", "writes", "plain")} == {"incident"}


def test_an_execution_listener_is_an_ordinary_job():
    zeebe = Zeebe()
    zeebe.job("prepare")(lambda: {"price": 2})

    @zeebe.job("a")
    async def double(price: int):
        return {"total": price * 2}

    with Harness(app_with(zeebe), deploy=process("p", service_task("a", listeners=[("start", "prepare")]))) as h:
        assert h.client.start_process_and_wait("p").variables["total"] == 4


def test_the_job_of_an_ad_hoc_sub_process_chooses_what_runs():
    zeebe, ran = Zeebe(), []

    @zeebe.job("plan")
    async def plan() -> AdHocResult:
        return AdHocResult(completed=True) if ran else AdHocResult(activate=[("b", {"toolInput": 7})])

    @zeebe.job("b")
    async def b(tool_input: int):
        ran.append(tool_input)

    model = process("p", ad_hoc("tools", service_task("a"), service_task("b"), type="plan"))
    with Harness(app_with(zeebe), deploy=model) as h:
        h.instance(h.client.start_process("p")).assert_completed()
    assert ran == [7]


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda zeebe: zeebe.exception_handler((KeyError, OSError)), "one exception class"),
        (lambda zeebe: zeebe.exception_handler(404), "one exception class"),
        (lambda zeebe: zeebe.exception_handler(KeyError)(lambda error: None), r"\(job, error\)"),
        (lambda zeebe: zeebe.middleware(lambda job: None), r"\(job, call_next\)"),
    ],
)
def test_a_hook_that_could_never_run_is_refused(register, message):
    with pytest.raises(ConfigurationError, match=message):
        register(Zeebe())
