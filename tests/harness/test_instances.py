"""Assertions, what their failures say, user tasks, incidents and coverage."""

import subprocess
import sys
from datetime import date
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path

import pytest
from pydantic import BaseModel

from fastapi_zeebe.testing import Harness, HarnessError
from tests.support.bpmn import (
    boundary,
    call_activity,
    exclusive,
    multi_instance,
    otherwise,
    parallel,
    process,
    service_task,
    task,
    timer,
    user_task,
    when,
)
from tests.support.needs import need

SPLIT = process("p", service_task("divide", retries=1), user_task("review"), service_task("elsewhere"))
CHOICE = process("choice", exclusive("big", when("=n > 9", user_task("review")), otherwise()))


@pytest.fixture
def h(app, zeebe):
    @zeebe.job("divide")
    def divide(n: int):
        return {"share": 6 // n}

    with Harness(app, deploy=[SPLIT, CHOICE, process("outer", call_activity("call", "p"))]) as harness:
        yield harness


@pytest.mark.parametrize("process_id", ["p", "outer"])
def test_a_failure_shows_the_place_the_incident_and_the_traceback(h, process_id):
    with pytest.raises(AssertionError) as failure:
        h.instance(h.client.start_process(process_id, {"n": 0})).assert_completed()
    for part in ("waiting at: 'divide'", "path: p-start", "JOB_NO_RETRIES", "6 // n", "ZeroDivisionError"):
        assert part in str(failure.value)
    assert str(failure.value).count("File ") == 1


@pytest.mark.parametrize(
    ("check", "says"),
    [
        (lambda it: it.assert_completed(), r"mock_job\('elsewhere'\)"),
        (lambda it: it.assert_terminated(), "is ACTIVE"),
        (lambda it: it.assert_passed("elsewhere"), "to have passed 'elsewhere'"),
        (lambda it: it.assert_passed("review", "divide", in_order=True), "in that order"),
        (lambda it: it.assert_not_passed("review"), "not to have passed 'review'"),
        (lambda it: it.assert_not_passed("reveiw"), "has no element 'reveiw'.*'review'"),
        (lambda it: it.assert_waiting_at("review"), "to wait at 'review'"),
        (lambda it: it.assert_variables(share=2), "share == 2, but it is 3"),
        (lambda it: it.assert_variables({"shares": None}), "not set.*'share'"),
        (lambda it: it.assert_incident(), "to have an incident"),
    ],
)
def test_each_assertion_can_fail(h, check, says):
    instance = h.instance(h.client.start_process("p", {"n": 2}))
    h.complete_user_task("review", {"ok": True})
    instance.assert_active().assert_passed("divide", "review", in_order=True).assert_variables(ok=True, share=3)
    with pytest.raises(AssertionError, match=says):
        check(instance)


def test_an_incident_is_resolved_with_better_variables(h):
    instance = h.instance(h.client.start_process("outer", {"n": 0}))
    with pytest.raises(AssertionError, match="no incidents"):
        instance.assert_no_incidents()
    h.resolve_incident(instance, {"n": 3})
    instance.assert_no_incidents()
    h.instances("p")[0].assert_waiting_at("review").assert_variables(share=2)


def test_the_user_task_must_be_the_only_one(h):
    for name in "ab":
        h.client.start_process("choice", {"n": 10}, business_id=name)
    with pytest.raises(HarnessError, match="several instances"):
        h.complete_user_task("review")
    with pytest.raises(HarnessError, match=r"they wait at \['review'\]"):
        h.complete_user_task("approve")
    [second] = h.instances("choice", business_id="b")
    h.complete_user_task("review", instance=second)
    assert [each.state for each in h.instances("choice")] == ["ACTIVE", "COMPLETED"]


def test_unknown_keys_and_processes_are_named(h):
    with pytest.raises(HarnessError, match="no instance 'A1'"):
        h.instance("A1")
    with pytest.raises(HarnessError, match=r"'choise'.*'choice'"):
        h.instances("choise")


def test_coverage_of_one_harness(h):
    h.client.start_process("choice", {"n": 1})
    assert h.coverage.unreached("choice")[0] == "review"
    with pytest.raises(AssertionError, match="choice: review"):
        h.coverage.assert_complete("choice")
    h.client.start_process("choice", {"n": 10})
    h.complete_user_task("review")
    h.coverage.assert_complete("choice")


def test_variables_are_compared_as_they_were_sent(h):
    class Line(BaseModel):
        unit_price: Decimal

    sent = {"n": 10, "amount": Decimal("9.90"), "due": date(2030, 1, 2), "lines": [Line(unit_price="0.10")]}
    instance = h.instance(h.client.start_process("choice", sent))
    instance.assert_variables(sent).assert_variables(amount=pytest.approx(9.9), due="2030-01-02")
    for wrong in (Decimal("9.91"), "9.90", pytest.approx(1)):
        with pytest.raises(AssertionError, match=r"but it is 9\.9"):
            instance.assert_variables(amount=wrong)


USER_TESTS = """
import pytest
from fastapi_zeebe import Zeebe
from fastapi_zeebe.testing import Harness
from tests.support.bpmn import exclusive, process, task, when
from tests.support.running import app_with

MODEL = process("p", exclusive("n", *(when(f"=n = {n}", task(f"task{n}")) for n in range(3))))

@pytest.mark.parametrize("n", [0, 1])
def test_branch(n):
    with Harness(app_with(Zeebe()), deploy=MODEL) as h:
        h.client.start_process("p", {"n": n})
"""


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n", "2"]])
def test_coverage_of_a_whole_run(tmp_path, options):
    need(not options or find_spec("xdist"), "pytest-xdist is not installed")
    (tmp_path / "test_user.py").write_text(USER_TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "fastapi_zeebe.testing.plugin", *options]
    environment = {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert "12 of 15 reached; not task2, " in run.stdout, run.stdout + run.stderr


@pytest.mark.parametrize(("actual", "expected"), [(True, 1), (0, False), ({"a": [True]}, {"a": [1]})])
def test_a_boolean_is_no_number(app, actual, expected):
    with Harness(app, deploy=process("p")) as h:
        instance = h.instance(h.client.start_process("p", {"flag": actual})).assert_variables(flag=actual)
    with pytest.raises(AssertionError, match="flag"):
        instance.assert_variables(flag=expected)


def test_a_multi_instance_has_passed_only_as_a_whole(app):
    each, late = multi_instance("=[1, 2]", sequential=True), boundary("late", timer("PT1H"))
    model = process("p", task("all", loop=each), user_task("some", loop=each, boundaries=[late]))
    with Harness(app, deploy=model) as h:
        instance = h.instance(h.client.start_process("p"))
        h.complete_user_task("some")
        h.advance(3600)
    assert instance.assert_completed().assert_not_passed("some").passed.count("all") == 1


def test_a_failed_assertion_names_the_join_that_waits(app):
    with Harness(app, deploy=process("p", parallel("both", task("quick"), user_task("slow")))) as h:
        instance = h.instance(h.client.start_process("p"))
    with pytest.raises(AssertionError, match=r"join 'both.*' waits for: 'slow'"):
        instance.assert_completed()
