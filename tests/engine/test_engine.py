"""What the engine offers to tests, beyond REST."""

from datetime import UTC, datetime

import pytest

from fastapi_zeebe._embedded.engine import Engine, InvalidState, JobState, Report
from tests.support import bpmn as b

HOUR = 3_600_000


def at(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp() * 1000)


def test_history_holds_elements_and_flows_in_order(run):
    instance = run(b.process("p", b.service_task("a")))
    assert [(entry.event, entry.element_id) for entry in instance.history] == [
        ("activated", "p"),
        ("activated", "p-start"),
        ("completed", "p-start"),
        ("taken", "p-flow-1"),
        ("activated", "a"),
    ]
    assert instance.active_elements == ["a"]


def test_keys_differ_between_engines():
    assert len({Engine().create_job("a").key for _ in range(100)}) == 100


def test_advance_fires_timers_that_earlier_ones_set_each_at_its_own_time(engine, run):
    engine.pin_clock(0)
    waits = [b.catch_event(name, b.timer("PT1H")) for name in ("one", "two", "three")]
    instance = run(b.process("p", waits[0], b.script_task("s", "=now()"), *waits[1:]))
    engine.advance(2 * HOUR + 1)
    assert instance.variables["result"].startswith("1970-01-01T01:00:00")
    assert (instance.active_elements, engine.next_due()) == (["three"], 3 * HOUR)


@pytest.mark.parametrize(
    ("cycle", "starts"),
    [
        ("R2/2030-03-30T12:00:00+01:00[Europe/Berlin]/P1D", [at(2030, 3, 30, 11), at(2030, 3, 31, 10)]),
        ("R2/2030-03-30T12:00:00+01:00[Europe/Berlin]/PT23H", [at(2030, 3, 30, 11), at(2030, 3, 31, 10)]),
        ("R2/P1M", [at(2030, 2, 1), at(2030, 3, 1)]),
        ("0 30 9 1 2,3 ?", [at(2030, 2, 1, 9, 30), at(2030, 3, 1, 9, 30)]),
        ("@monthly", [at(2030, 2, 1), at(2030, 3, 1), at(2030, 4, 1)]),
        ("R0/P1D", [at(2030, 1, 2)]),
        ("R2/2030-03-30T12:00:00+01:00[Europe/Berlin]/PT24H", [at(2030, 3, 30, 11), at(2030, 3, 31, 11)]),
        ("R2/P1M1DT1h-30m", [at(2030, 2, 2, 0, 30), at(2030, 3, 3, 1)]),
        ("R/P9000Y", []),
        ("0 0 8 1-7 * SAT", [at(2030, 1, 5, 8), at(2030, 2, 2, 8), at(2030, 3, 2, 8), at(2030, 4, 6, 8)]),
        ("0 0 0 2W 2,3 *", [at(2030, 2, 1), at(2030, 3, 1)]),
        ("0 0 0 LW MAR *", [at(2030, 3, 29)]),
        ("0 0 0 L-3 2 ?", [at(2030, 2, 25)]),
        ("0 0 0 ? 1 THUL,MON#2", [at(2030, 1, 14), at(2030, 1, 31)]),
        ("0 0 0 1-7 1 sat-mon", [at(2030, 1, 5), at(2030, 1, 6), at(2030, 1, 7)]),
        ("0 10/25 9 1 2 *", [at(2030, 2, 1, 9, 10), at(2030, 2, 1, 9, 35)]),
        ("0 0 0 30 2 *", []),
    ],
)
def test_cycles_follow_the_calendar(engine, cycle, starts):
    engine.pin_clock(at(2030, 1, 1))
    engine.deploy([("p.bpmn", b.process("p", b.start_event("t", b.timer(cycle=cycle))).encode())])
    engine.pin_clock(at(2030, 4, 15))
    assert [instance.root.started for instance in engine.instances.values()] == starts


def test_lone_job_is_delivered_and_keeps_what_was_reported(engine):
    job = engine.create_job("pay", {"amount": 9}, headers={"k": "v"}, retries=2, tenant_id="acme")
    assert engine.activate_jobs("pay", 1, HOUR, tenant_ids=["other"]) == []
    assert engine.activate_jobs("pay", 1, HOUR, tenant_ids=["acme"]) == [job]
    assert (job.variables, job.headers, job.retries) == ({"amount": 9}, {"k": "v"}, 2)
    engine.fail_job(job.key, 1, "later", backoff=500)
    assert job.report == Report("failed", {}, retries=1, message="later", backoff=500)
    engine.advance(500)
    engine.complete_job(job.key, {"paid": True})
    assert (job.report, job.instance.state) == (Report("completed", {"paid": True}), "COMPLETED")
    assert not engine.definitions


def test_lone_task_listener_describes_a_task(engine):
    job = engine.create_job("check", kind="TASK_LISTENER", listener_event="assigning", user_task={"assignee": "kim"})
    assert (job.listener_event, job.user_task["assignee"], job.user_task["priority"]) == ("ASSIGNING", "kim", 50)
    engine.complete_job(job.key, result={"type": "userTask", "denied": True})
    assert job.report.result["denied"]


def test_expired_lease_goes_to_the_next_poll_and_fences_the_last(engine):
    job = engine.create_job("a")
    engine.activate_jobs("a", 1, HOUR, with_lease=True)
    stale = job.lease_token
    engine.expire_job(job.key)
    assert engine.activate_jobs("a", 1, HOUR, with_lease=True) == [job]
    assert (job.deliveries, job.retries) == (2, 3)
    with pytest.raises(InvalidState):
        engine.complete_job(job.key, lease_token=stale)


def test_answer_takes_waiting_and_later_jobs_until_it_is_removed(engine, run):
    first = run(b.process("p", b.service_task("a")), n=1)
    engine.answer_jobs("a", lambda job: {"twice": job.variables["n"] * 2})
    second = engine.create_instance("p", {"n": 2})
    engine.answer_jobs("a", None)
    third = engine.create_instance("p", {"n": 3})
    assert [instance.variables.get("twice") for instance in (first, second, third)] == [2, 4, None]
    assert engine.activate_jobs("a", 10, HOUR) == third.jobs


def test_answer_may_throw_an_error(engine, run):
    engine.answer_jobs("a", lambda job: engine.throw_error(job.key, "NO"))
    instance = run(b.process("p", b.service_task("a", boundaries=[b.boundary("on", b.error("NO"), b.user_task("u"))])))
    assert instance.active_elements == ["u"]


def test_answer_that_raises_becomes_an_incident(engine, run):
    engine.answer_jobs("a", lambda job: job.variables["missing"])
    instance = run(b.process("p", b.service_task("a")))
    assert [incident.message for incident in instance.incidents] == ["The job's answer raised: KeyError"]
    assert instance.jobs[0].state is JobState.FAILED
