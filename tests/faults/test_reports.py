"""An outcome reaches the engine without a second run, and never hits the job's next holder."""

import asyncio
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest
from fastapi import Depends

from fastapi_zeebe import BpmnError, Defer, Job, Retry, Snooze, current_job
from tests.support.bpmn import boundary, error, process, service_task
from tests.support.gateway import REFUSALS, answer, answer_after, lose_answer, never_answer
from tests.support.running import running, until
from tests.support.working import app_with_route, completed, counted, in_state, record_runs

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("name", REFUSALS)
async def test_completion_is_sent_until_the_engine_answers(door, make_zeebe, name):
    zeebe = make_zeebe()
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("completion", REFUSALS[name], times=2)
    async with running(app_with_route(zeebe)):
        await completed(job)
        await counted(zeebe, "completed")
    assert (runs, job.retries, job.report.variables) == ([job.key], 3, {"done": True})
    assert not door.seen("failure")


@pytest.mark.parametrize("fault", [lose_answer, never_answer])
async def test_completion_without_an_answer(door, make_zeebe, fault):
    zeebe = make_zeebe(request_timeout=1)
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("completion", fault, times=1)
    async with running(app_with_route(zeebe)):
        await counted(zeebe, "completed")
        assert zeebe.job_types()[0].counts["leases_lost"] == 0
    assert (runs, job.state) == ([job.key], "COMPLETED")
    assert len(door.seen("completion")) >= 2


async def test_completion_survives_a_cancellation_that_leaks_from_the_app(door, make_zeebe):
    leaks = [asyncio.CancelledError]

    async def auth():
        if leaks and current_job():
            raise leaks.pop()
        return {}

    zeebe = make_zeebe(auth=auth)
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    async with running(app_with_route(zeebe)):
        await completed(job)
    assert (runs, leaks) == ([job.key], [])


async def test_lease_is_renewed_while_a_completion_fails(door, make_zeebe):
    zeebe = make_zeebe(lease=2)
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("completion", REFUSALS["500"])
    async with running(app_with_route(zeebe)):
        await until(lambda: door.seen("renewal"))
        await in_state(zeebe, "degraded")
        door.heal()
        await completed(job)
    assert runs == [job.key]


@pytest.mark.parametrize("fault", [lose_answer, REFUSALS["reset"]], ids=["applied", "not-applied"])
async def test_bpmn_error_is_sent_again(door, make_zeebe, fault):
    zeebe, runs = make_zeebe(), []

    @zeebe.job("work")
    async def work():
        runs.append(True)
        raise BpmnError("NO")

    model = process("p", service_task("work", boundaries=[boundary("refused", error("NO"))]))
    door.engine.deploy([("p.bpmn", model.encode())])
    instance = door.engine.create_instance("p")
    door.inject("error", fault, times=1)
    async with running(app_with_route(zeebe)):
        await counted(zeebe, "bpmn_errors")
    assert (len(runs), instance.state) == (1, "COMPLETED")


async def test_result_too_large_for_the_engine_raises_an_incident(door, make_zeebe):
    zeebe, runs = make_zeebe(), []

    @zeebe.job("work")
    async def work():
        runs.append(True)
        return {"report": "x" * 5_000_000}

    job = door.engine.create_job("work")
    async with running(app_with_route(zeebe)):
        await counted(zeebe, "incidents")
    assert (len(runs), job.state) == (1, "FAILED")
    assert "large" in job.report.message


async def test_result_too_large_for_an_ingress_raises_an_incident(door, make_zeebe):
    zeebe = make_zeebe()
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("completion", answer(413, b"<html>Too Large</html>", "text/html"))
    async with running(app_with_route(zeebe)):
        await counted(zeebe, "incidents")
    assert (runs, job.state, len(door.seen("completion"))) == ([job.key], "FAILED", 1)
    assert "too large" in job.report.message


async def test_completion_that_finds_the_job_gone_is_a_lost_lease(door, make_zeebe, caplog):
    zeebe, gate = make_zeebe(), asyncio.Event()
    runs, job = record_runs(zeebe, gate=gate), door.engine.create_job("work")
    async with running(app_with_route(zeebe)):
        await until(lambda: runs)
        door.engine.cancel_instance(job.instance.key)
        gate.set()
        await counted(zeebe, "leases_lost")
    assert f"job {job.key} of type 'work': lease_lost" in caplog.text


def failing(zeebe, gate=None):
    runs = []

    @zeebe.job("work")
    async def work(job: Job):
        runs.append(job.key)
        if gate is not None:
            await gate.wait()
        raise Retry("no", after=3600)

    return runs


@pytest.mark.parametrize("fault", [lose_answer, *(REFUSALS[name] for name in ("reset", "500", "503", "html"))])
async def test_failure_that_may_have_been_applied_is_not_sent_again(door, make_zeebe, fault):
    zeebe = make_zeebe()
    failing(zeebe)
    door.engine.create_job("work")
    door.inject("failure", fault, times=1)
    async with running(app_with_route(zeebe)):
        await counted(zeebe, "failed")
    assert len(door.seen("failure")) == 1


@pytest.mark.parametrize("name", ["429", "no-leader", "backpressure", "html-404"])
async def test_failure_that_was_surely_not_applied_is_sent_again(door, make_zeebe, name):
    zeebe = make_zeebe()
    runs, job = failing(zeebe), door.engine.create_job("work")
    door.inject("failure", REFUSALS[name], times=2)
    async with running(app_with_route(zeebe)):
        await counted(zeebe, "failed")
    assert (len(runs), job.state, job.retries) == (1, "BACKING_OFF", 2)


@pytest.mark.parametrize(
    ("value", "quoted", "shown"),
    [
        ("4111-1111", "'4111-1111' is bad", "'***' is bad"),
        ({"ada@example.org": [737]}, '{"ada@example.org":[737]} is bad', '{"***":[***]} is bad'),
        ('Zoë "Z" Lind', r'"Zo\u00eb \"Z\" Lind" is bad', '"***" is bad'),
        (Decimal("1250.50"), "1250.5 is bad", "*** is bad"),
        (date(1984, 2, 29), "1984-02-29 is bad", "*** is bad"),
        ("a diagnosis of many words " * 99, "'a diagnosis of many wo...' is bad", "'***"),
        ("act", "the transaction is bad", "the transaction is bad"),
    ],
)
@pytest.mark.parametrize("verb", ["completion", "error"])
async def test_reason_for_a_refused_result_has_none_of_its_values(door, make_zeebe, caplog, verb, value, quoted, shown):
    zeebe = make_zeebe()

    @zeebe.job("work")
    async def work():
        if verb == "error":
            raise BpmnError("NO", variables={"card": value})
        return {"card": value}

    job = door.engine.create_job("work")
    door.inject(verb, answer(400, {"title": "INVALID_ARGUMENT", "detail": f"card: {quoted}"}))
    async with running(app_with_route(zeebe)):
        await counted(zeebe, "incidents")
    assert job.report.message.endswith(f"(400 INVALID_ARGUMENT): card: {shown}")
    assert job.report.message in caplog.text


async def test_failure_that_is_refused_goes_again_in_its_plainest_form(door, make_zeebe):
    zeebe = make_zeebe()
    runs, job = failing(zeebe), door.engine.create_job("work")
    door.inject("failure", answer(400, {"title": "INVALID_ARGUMENT"}), times=1)
    async with running(app_with_route(zeebe)):
        await counted(zeebe, "failed")
    assert (len(runs), job.state, job.retries, job.report.variables) == (1, "BACKING_OFF", 2, {})


async def test_snooze_whose_variables_are_refused_is_an_incident_that_says_so(door, make_zeebe):
    zeebe, job = make_zeebe(), door.engine.create_job("work")

    @zeebe.job("work")
    async def work():
        raise Snooze(60, variables={"checkpoint": 3})

    door.inject("failure", answer(413, {"title": "too large"}), times=1)
    async with running(app_with_route(zeebe)):
        await counted(zeebe, "incidents")
    assert "the variables for the next attempt were not accepted" in job.report.message
    assert "checkpoint" not in job.report.variables


async def test_failure_waits_for_a_renewal_that_is_under_way(door, make_zeebe):
    zeebe, gate, answered = make_zeebe(lease=6), asyncio.Event(), asyncio.Event()
    failing(zeebe, gate)
    job = door.engine.create_job("work")
    door.inject("renewal", answer_after(answered))
    async with running(app_with_route(zeebe)):
        await until(lambda: door.seen("renewal"))
        gate.set()
        await until(lambda: zeebe.job_types()[0].running == 0)
        await asyncio.sleep(0.1)
        assert not door.seen("failure")
        answered.set()
        await counted(zeebe, "failed")
    assert job.retries == 2


async def test_deferral_is_sent_again(door, make_zeebe):
    zeebe = make_zeebe()

    @zeebe.job("work")
    async def work():
        return Defer(3600)

    job = door.engine.create_job("work")
    door.inject("renewal", REFUSALS["reset"], times=2)
    async with running(app_with_route(zeebe)):
        await counted(zeebe, "deferred")
    assert job.deadline - door.engine.now() > 3_000_000


async def test_task_group_that_failed_in_a_dependency_does_not_end_the_reports_attempts(door, make_zeebe):
    async def fail():
        await asyncio.sleep(0.001)
        raise OSError

    async def audit():
        yield
        with suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())

    zeebe = make_zeebe()
    runs, job = record_runs(zeebe, dependencies=[Depends(audit)]), door.engine.create_job("work")
    door.inject("completion", REFUSALS["html"], times=1)
    async with running(app_with_route(zeebe)):
        await until(lambda: job.report)
    assert (len(runs), job.state) == (1, "COMPLETED")
