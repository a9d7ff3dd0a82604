"""The clock that tests move, and the calls that would otherwise wait for ever."""

import asyncio
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastapi_zeebe import CircuitBreaker, OutcomeUnknown, RateLimit, Retry, Snooze, UserTask, Zeebe
from fastapi_zeebe.testing import Harness, NeverIdle
from tests.support.bpmn import catch_event, process, service_task, start_event, timer, user_task
from tests.support.running import app_with

ONE_TASK = process("p", service_task("work"))
START = datetime(2030, 1, 1, tzinfo=UTC)


@settings(max_examples=20)
@given(
    delays=st.lists(st.integers(1, 10**6), min_size=1, max_size=4), steps=st.lists(st.integers(0, 10**6), max_size=4)
)
def test_each_job_runs_at_its_own_time_however_the_journey_is_cut(delays, steps):
    zeebe, seen = Zeebe(), []

    @zeebe.job("note")
    async def note():
        seen.append((h.now - START).total_seconds())

    row = [
        each
        for index, delay in enumerate(delays)
        for each in (catch_event(f"wait{index}", timer(f"PT{delay}S")), service_task(f"note{index}", "note"))
    ]
    with Harness(app_with(zeebe), deploy=process("p", *row), now=START) as h:
        h.client.start_process("p")
        for step in steps:
            h.advance(step)
        assert h.now == START + timedelta(seconds=sum(steps))
    assert seen == [due for index in range(len(delays)) if (due := sum(delays[: index + 1])) <= sum(steps)]


def test_a_year_of_daily_timers_with_a_type_that_asks_every_second(app, zeebe):
    asked = []

    async def enabled():
        asked.append(1)
        return False

    zeebe.job("dormant", enabled=enabled)(lambda: None)
    zeebe.job("work")(lambda: None)
    with Harness(app, deploy=process("p", start_event("daily", timer(cycle="R/P1D")), service_task("work"))) as h:
        h.advance(timedelta(days=365))
        assert [each.state for each in h.instances("p")] == ["COMPLETED"] * 365
        assert 10 < len(asked) < 1000
        asked.clear()
        h.advance(60)
        assert len(asked) == 60


def test_back_offs_pass_only_with_the_clock(app, zeebe):
    runs = []

    @zeebe.job("work")
    async def work():
        runs.append(h.now - START)
        raise Retry("later", after=60)

    with Harness(app, deploy=ONE_TASK, now=START) as h:
        instance = h.instance(h.client.start_process("p"))
        assert len(runs) == 1
        h.advance(timedelta(hours=1))
        assert runs == [timedelta(minutes=each) for each in range(3)]
        instance.assert_incident("work", message="later")


def test_rate_windows_follow_the_clock(app, zeebe):
    zeebe.job("work", rate_limit="2/minute")(lambda: None)
    with Harness(app, deploy=ONE_TASK) as h:
        h.advance(0.1)
        instances = [h.instance(h.client.start_process("p")) for _ in range(5)]
        for done in (2, 4, 5):
            assert sum(each.state == "COMPLETED" for each in instances) == done
            h.advance(60)


def test_one_tenants_window_opens_while_a_poll_waits_for_another(app, zeebe):
    zeebe.job("work", rate_limit=RateLimit("1/minute", per_tenant=True), tenants=["a", "b"])(lambda: None)
    with Harness(app) as h:
        client = h.client.for_tenant("a")
        client.deploy({"p.bpmn": ONE_TASK})
        client.start_process("p")
        second = h.instance(client.start_process("p")).assert_active()
        h.advance(60)
        second.assert_completed()


def test_a_breaker_closes_with_the_clock(app, zeebe):
    errors = [RuntimeError()]

    @zeebe.job("work", breaker=CircuitBreaker(1, 600))
    async def work():
        if errors:
            raise errors.pop()

    with Harness(app, deploy=ONE_TASK) as h:
        instance = h.instance(h.client.start_process("p"))
        h.advance(599)
        instance.assert_active()
        h.advance(1)
        instance.assert_completed()


def test_a_call_that_waits_for_a_process_lets_time_pass(app):
    with Harness(app, deploy=process("p", catch_event("wait", timer("PT10S"))), now=START) as h:
        assert h.client.start_process_and_wait("p", {"a": 1}).variables == {"a": 1}
        assert h.now == START + timedelta(seconds=10)
        with pytest.raises(OutcomeUnknown):
            h.client.start_process_and_wait("p", timeout=5)
        assert h.now == START + timedelta(seconds=15)


def test_a_listener_is_retried_while_the_user_waits(app, zeebe):
    errors = [RuntimeError()]

    @zeebe.task_listener("check")
    async def check(task: UserTask):
        if errors:
            raise errors.pop()

    with Harness(app, deploy=process("p", user_task("review", task_listeners=[("completing", "check")]))) as h:
        instance = h.instance(h.client.start_process("p"))
        h.complete_user_task("review")
        instance.assert_completed()


def test_a_handler_that_waits_for_another_process_is_idle(app, zeebe):
    @zeebe.job("work")
    def work():
        zeebe.client.sync.start_process_and_wait("inner")

    with Harness(app, deploy=[ONE_TASK, process("inner", catch_event("wait", timer("PT10S")))]) as h:
        instance = h.instance(h.client.start_process("p")).assert_active()
        h.advance(10)
        instance.assert_completed()


def test_a_slow_handler_is_waited_for(app, zeebe):
    zeebe.job("work")(lambda: time.sleep(0.1))
    with Harness(app, deploy=ONE_TASK) as h:
        h.instance(h.client.start_process("p")).assert_completed()


def test_a_handler_that_really_passes_max_runtime_is_cancelled(app, zeebe):
    @zeebe.job("work", max_runtime=0.05)
    async def work():
        await asyncio.Event().wait()

    with Harness(app) as h:
        assert "max_runtime" in h.run_job("work").message


def test_a_hung_handler_is_named_with_its_line(app, zeebe):
    @zeebe.job("work")
    async def work():
        await asyncio.Event().wait()

    with Harness(app, timeout=1.5) as h, pytest.raises(NeverIdle, match=r"(?s)Job 'work'.*asyncio.Event\(\).wait"):
        h.run_job("work")


def test_a_hung_thread_is_named_with_its_line(app, zeebe):
    gate = threading.Event()

    @zeebe.job("work")
    def work():
        gate.wait()

    with Harness(app, timeout=1.5) as h:
        with pytest.raises(NeverIdle, match=r"(?s)Job 'work'.*gate.wait"):
            h.run_job("work")
        gate.set()


def test_a_hung_route_is_named_with_its_line(app):
    @app.get("/hang")
    async def hang():
        await asyncio.Event().wait()

    with Harness(app, timeout=1.5) as h, pytest.raises(NeverIdle, match="in hang"):
        h.http.get("/hang")


@pytest.mark.parametrize("after", [0, 1])
def test_an_endless_loop_of_jobs_is_an_error(app, zeebe, after):
    @zeebe.job("work")
    async def work():
        raise Snooze(after)

    def start_and_travel():
        h.client.start_process("p")
        h.advance(timedelta(days=365))

    with Harness(app, deploy=ONE_TASK, timeout=1.5) as h, pytest.raises(NeverIdle, match="Deliveries so far: 'work'"):
        start_and_travel()


def test_time_does_not_go_back(app):
    with Harness(app) as h, pytest.raises(ValueError, match="not negative"):
        h.advance(-1)
