"""What the engine runs as Zeebe does, but a model's author is unlikely to want, is reported once."""

import pytest

from tests.support import bpmn as b


def choice(second):
    return b.exclusive("g", b.when("=true", b.task("a")), b.when(second, b.task("b")), b.otherwise())


TURNS_AWAY = b.exclusive("stay", b.when("=false"), b.otherwise(b.end_event("left")))
RETHROWS = (
    b.end_event("x", b.error("A")),
    b.event_sub_process("e", b.start_event("on", b.error("A")), b.end_event("y", b.error("B"))),
)
RACE = b.catch_event("a", b.timer("PT1H"), listeners=[("start", "l")]), b.catch_event("b", b.signal("s"))


@pytest.mark.parametrize(
    ("element", "text"),
    [
        (choice("=true"), "is true too"),
        (choice("=missing"), "may raise an incident"),
        (b.parallel("g", b.task("a"), TURNS_AWAY), "waits for ever at the joining gateway 'g-join'"),
        (b.task("a", outputs={"x": "=1"}), "ignores the output mappings"),
        (b.end_event("a", inputs={"x": "=1"}), "ignores the input mappings"),
        (b.event_gateway("g", *RACE), "ignores the start listeners"),
        (b.sub_process("s", *RETHROWS, boundaries=[b.boundary("out", b.error("B"))]), "may not be caught"),
        (b.task("a", loop=b.xml("bpmn:standardLoopCharacteristics")), "ignores loop markers"),
        (b.service_task("a", inputs={"x": "=camunda.secrets.token"}), "'camunda.secrets.token' stays as text"),
    ],
)
def test_warning_is_given_once(engine, run, caplog, element, text):
    for _ in range(2):
        run(b.process("p", element))
    [warning] = engine.warnings
    assert text in warning
    assert caplog.messages == [warning]


@pytest.mark.parametrize(("outputs", "count"), [({}, 1), ({"why": "=why"}, 0)])
def test_errors_variables_are_not_dropped_in_silence(engine, run, outputs, count):
    run(b.process("p", b.service_task("a", boundaries=[b.boundary("on", b.error("E"), outputs=outputs)])))
    [job] = engine.activate_jobs("a", 1, 1000)
    engine.throw_error(job.key, "E", variables={"why": "late"})
    assert sum("do not reach the process" in warning for warning in engine.warnings) == count


@pytest.mark.parametrize(
    "element", [choice("=false"), b.inclusive("g", b.when("=true", b.task("a")), b.when("=false", b.task("b")))]
)
def test_sound_model_causes_no_warning(engine, run, element):
    assert run(b.process("p", element)).state == "COMPLETED"
    assert not engine.warnings
