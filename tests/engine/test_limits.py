"""What would run for ever, or fill the memory, ends in a clear error."""

import pytest

from fastapi_zeebe._embedded.engine import InvalidArgument, limits
from tests.support import bpmn as b


def loop_through(*row):
    return b.process("p", *row, b.exclusive("again", b.when("=stop = true"), b.otherwise(b.goto(row[0].id))))


def messages(engine):
    return {incident.message for incident in engine.incidents.values() if incident.active}


@pytest.mark.parametrize(
    "element", [b.sub_process("x"), b.catch_event("x", b.timer("PT0S")), b.service_task("x")], ids=lambda node: node.tag
)
def test_endless_loop_becomes_an_incident_that_can_be_resolved(engine, run, element):
    engine.answer_jobs("x", lambda job: None)
    instance = run(loop_through(element))
    [incident] = instance.active_incidents
    assert "10000 steps in 'p' without a wait state" in incident.message
    engine.set_variables(instance.key, {"stop": True})
    engine.resolve_incident(incident.key)
    assert instance.state == "COMPLETED"


def test_endless_loop_of_heavy_steps_is_stopped_by_its_time(engine, run, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECONDS_IN_LOOP", 0.05)
    heavy = b.script_task("x", "=sum(for n in 1..500 return n)")
    [incident] = run(loop_through(heavy, b.catch_event("due", b.timer("PT0S")))).active_incidents
    assert "0.05 seconds in 'p' without a wait state" in incident.message


def test_loop_that_waits_may_go_on_for_any_number_of_steps(engine, run):
    instance = run(loop_through(b.catch_event("x", b.timer("PT1S"))))
    engine.advance(limits.MAX_STEPS_IN_SCOPE * 1000)
    assert len(instance.tokens) > 2 * limits.MAX_STEPS_IN_SCOPE
    assert not instance.incidents


def test_answer_that_always_asks_for_a_retry_is_stopped(engine, run):
    engine.answer_jobs("x", lambda job: engine.fail_job(job.key, job.retries))
    [incident] = run(b.process("p", b.service_task("x"))).incidents
    assert "without a wait state" in incident.message


def test_processes_that_start_each_other_are_stopped(engine):
    engine.deploy(
        [("p.bpmn", b.process("p", b.start_event("on", b.signal("s")), b.end_event("e", b.signal("s"))).encode())]
    )
    engine.broadcast_signal("s")
    [message] = messages(engine)
    assert "10000 steps that each started a process instance" in message


def test_nested_multi_instance_is_stopped_before_it_makes_its_tokens(engine, run, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 2_000)
    inner = b.task("inner", loop=b.multi_instance("=items"))
    instance = run(b.process("p", b.sub_process("outer", inner, loop=b.multi_instance("=items"))), items=[0] * 300)
    assert len(instance.tokens) < 2 * limits.MAX_STEPS
    [message] = messages(engine)
    assert "2000 steps in all" in message


def test_recursion_stops_at_the_call_depth_and_can_be_cancelled(engine, run):
    instance = run(b.process("p", b.call_activity("self", '="p"')))
    [message] = messages(engine)
    assert "maximum depth of 1000" in message
    engine.cancel_instance(instance.key)
    assert {each.state for each in engine.instances.values()} == {"TERMINATED"}


def test_advance_past_too_many_repetitions_stops_the_clock_where_it_got_to(engine, run, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TIMERS_PER_ADVANCE", 100)
    engine.pin_clock(0)
    run(b.process("p", b.user_task("a", boundaries=[b.boundary("t", b.timer(cycle="R/PT1S"), interrupting=False)])))
    with pytest.raises(InvalidArgument, match="100 repeating timers"):
        engine.advance(365 * 86_400_000)
    assert engine.now() == engine.next_due() - 1 < 200_000


def test_only_the_newest_finished_instances_are_kept(engine, run, monkeypatch):
    monkeypatch.setattr(limits, "FINISHED_INSTANCES_KEPT", 3)
    waiting = run(b.process("p", b.service_task("a")))
    finished = [engine.create_instance("p") for _ in range(10)]
    for instance in finished:
        engine.complete_job(instance.jobs[0].key)
    assert list(engine.instances.values()) == [waiting, *finished[-3:]]
    assert len(engine.jobs) == 4
    assert engine.activate_jobs("a", 10, 1000) == waiting.jobs


SECRET = "4111-1111"


@pytest.mark.parametrize(
    "element",
    [
        b.exclusive("x", b.when("=card"), b.otherwise()),
        b.exclusive("x", b.when("=card > 1"), b.otherwise()),
        b.catch_event("x", b.timer("=card")),
        b.catch_event("x", b.message("m", "=[card]")),
        b.call_activity("x", "=card"),
        b.business_rule_task("x", "=card"),
        b.end_event("x", b.error("=card")),
        b.service_task("x", retries="=card"),
        b.service_task("x", inputs={"y": "=assert(card, false)"}),
        b.service_task("x", loop=b.multi_instance("=card")),
        b.user_task("x", due="=card"),
        b.ad_hoc("x", b.task("a"), active="=[card]"),
    ],
    ids=lambda node: node.tag,
)
def test_incident_names_the_expression_and_never_the_value(run, element):
    [incident] = run(b.process("p", element), card=SECRET).incidents
    assert incident.element_id == "x"
    assert "card" in incident.message
    assert SECRET not in incident.message
