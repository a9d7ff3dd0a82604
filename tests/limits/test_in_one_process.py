import asyncio
import itertools
import random
import time
from collections import Counter
from datetime import datetime

import pytest
from pydantic import Base64Bytes

from fastapi_zeebe import (
    Backoff,
    BpmnError,
    CircuitBreaker,
    ConfigurationError,
    Incident,
    Job,
    JobRouter,
    RateLimit,
    Zeebe,
)
from fastapi_zeebe._model.clock import Clock
from tests.support.running import until
from tests.support.stage import all_completed, completed

pytestmark = pytest.mark.anyio

AT_ONCE = Backoff(initial=0)


def state_of(zeebe, type):
    return next(each for each in zeebe.job_types() if each.type == type)


async def test_jobs_over_the_rate_are_not_activated(stage):
    zeebe = Zeebe()
    zeebe.job("a", rate_limit="5/hour")(lambda: None)
    jobs = stage.jobs("a", 20)
    async with stage.replica(zeebe):
        await until(lambda: completed(jobs) == 5)
        await asyncio.sleep(0.05)
        assert sum(job.deliveries for job in jobs) == 5


async def test_no_window_holds_more_starts_than_the_rate(stage):
    zeebe, starts = Zeebe(), []

    @zeebe.job("a", rate_limit="10 per second")
    async def a():
        starts.append(time.monotonic())

    jobs = stage.jobs("a", 25)
    async with stage.replica(zeebe):
        await all_completed(jobs)
    assert min(later - earlier for earlier, later in zip(starts, starts[10:], strict=False)) > 0.95
    assert {job.deliveries for job in jobs} == {1}


async def test_one_tenant_at_its_rate_does_not_hold_up_another(stage):
    zeebe = Zeebe(tenants=["busy", "quiet"])
    zeebe.job("a", rate_limit=RateLimit("3/hour", per_tenant=True))(lambda: None)
    busy = stage.jobs("a", 10, tenant_id="busy")
    async with stage.replica(zeebe):
        await until(lambda: completed(busy) == 3)
        await all_completed(stage.jobs("a", 3, tenant_id="quiet"))
    assert sum(job.deliveries for job in busy) == 3


async def test_a_breaker_opens_for_every_type_that_shares_it_and_closes_after_one_trial(stage):
    zeebe, breaker, runs, healthy = Zeebe(), CircuitBreaker(3, reset_after=0.3), [], asyncio.Event()

    @zeebe.job("a", breaker=breaker, concurrency=1, backoff=AT_ONCE)
    async def a():
        runs.append(time.monotonic())
        if not healthy.is_set():
            raise ConnectionError

    zeebe.job("b", breaker=breaker)(lambda: None)
    jobs = stage.jobs("a", 5, retries=10)
    async with stage.replica(zeebe):
        await until(lambda: len(runs) == 5)
        assert runs[3] - runs[2] > 0.29
        assert runs[4] - runs[3] > 0.29
        await until(lambda: state_of(zeebe, "b").breaker == "open")
        healthy.set()
        others = stage.jobs("b", 3, retries=1)
        await all_completed(jobs + others)
        assert state_of(zeebe, "a").breaker == "closed"
    assert sum(10 - job.retries for job in jobs) == 5
    assert {job.retries for job in others} == {1}


async def test_a_breaker_has_its_trial_whenever_the_clock_passes_reset_after(stage):
    class Leaping(Clock):
        """Time moves only when it is read, so each moment falls between two readings."""

        now = itertools.count().__next__

        def call_later(self, delay, callback):
            return super().call_later(0 if delay < 100 else delay, callback)

    for reset_after in range(20, 26):
        zeebe, job_type = Zeebe(lease=1e6, max_runtime=1e6, poll_wait=1e3), f"a{reset_after}"

        @zeebe.job(job_type, breaker=CircuitBreaker(1, reset_after), concurrency=1, backoff=AT_ONCE)
        async def fails_at_first(job: Job):
            if job.failures < 3:
                raise ConnectionError

        async with stage.replica(zeebe, Leaping()):
            await all_completed(stage.jobs(job_type, retries=9), within=5)


class UnknownCustomer(Incident): ...


@pytest.mark.parametrize("error", [BpmnError("NO"), Incident("bad data"), UnknownCustomer()])
async def test_what_says_nothing_against_the_downstream_leaves_the_breaker_closed(stage, error):
    zeebe = Zeebe()

    @zeebe.job("a", breaker=CircuitBreaker(2, 60), concurrency=1)
    async def a():
        raise error

    jobs = stage.jobs("a", 6)
    async with stage.replica(zeebe):
        await until(lambda: all(job.report for job in jobs))
        assert state_of(zeebe, "a").breaker == "closed"


@pytest.mark.parametrize("seed", range(5))
async def test_jobs_with_one_value_never_overlap_and_keep_their_order(stage, seed):
    zeebe, chance = Zeebe(), random.Random(seed)
    inside, order, most = Counter(), {}, Counter()

    @zeebe.job("a", serialize_by="account_id", concurrency=chance.choice([2, 8, 32]))
    async def a(account_id: int, number: int):
        inside[account_id] += 1
        most["one"] = max(most["one"], inside[account_id])
        most["all"] = max(most["all"], inside.total())
        order.setdefault(account_id, []).append(number)
        await asyncio.sleep(chance.random() / 500)
        inside[account_id] -= 1

    # The text "3" and the number 3 are one value of an int parameter.
    values = [chance.choice([str, int])(chance.randrange(5)) for _ in range(100)]
    jobs = [stage.jobs("a", 1, {"accountId": value, "number": n})[0] for n, value in enumerate(values)]
    async with stage.replica(zeebe):
        await all_completed(jobs)
    assert most["one"] == 1
    assert most["all"] > 1
    assert all(numbers == sorted(numbers) for numbers in order.values())


async def test_a_hot_value_does_not_block_the_jobs_behind_it_and_costs_no_retry(stage):
    zeebe, release = Zeebe(), asyncio.Event()

    @zeebe.job("a", serialize_by="account", concurrency=4)
    async def a(account: str):
        if account == "hot":
            await release.wait()

    hot = stage.jobs("a", 400, {"account": "hot"})
    cold = stage.jobs("a", 3, {"account": "cold"})
    async with stage.replica(zeebe):
        await all_completed(cold)
        assert state_of(zeebe, "a").waiting < 200
        release.set()
        await all_completed(hot, within=60)
    assert {job.retries for job in hot} == {3}


async def test_a_job_without_its_serial_value_gets_its_incident(stage):
    zeebe = Zeebe()

    @zeebe.job("a", serialize_by="account")
    async def a(account: str): ...

    [job] = stage.jobs("a")
    async with stage.replica(zeebe):
        await until(lambda: job.report)
    assert (job.report.retries, job.report.message) == (0, "variable 'account' is missing")


async def test_a_shutdown_hands_back_the_jobs_that_stand_in_line(stage):
    zeebe = Zeebe(drain_timeout=0.05)

    @zeebe.job("a", serialize_by="account")
    async def a(account: str):
        await asyncio.Event().wait()

    jobs = stage.jobs("a", 5, {"account": "x"})
    async with stage.replica(zeebe):
        await until(lambda: state_of(zeebe, "a").waiting == 4)
    assert {(job.state, job.retries) for job in jobs} == {("ACTIVATABLE", 3)}


async def test_a_pause_sends_back_what_an_open_poll_brings(stage):
    zeebe, runs = Zeebe(), []

    @zeebe.job("a")
    async def a(job: Job):
        runs.append(job.key)

    async with stage.replica(zeebe):
        await stage.polling()
        await zeebe.pause("a")
        [job] = stage.jobs("a")
        await until(lambda: job.report)
        assert (runs, job.state, job.retries, stage.gateway.parked_polls) == ([], "ACTIVATABLE", 3, 0)
        await asyncio.to_thread(zeebe.resume, "a")
        await all_completed([job])


async def test_a_type_paused_before_start_up_is_never_polled(stage):
    zeebe = Zeebe()
    zeebe.job("a")(lambda: None)
    zeebe.job("b")(lambda: None)
    zeebe.pause("a")
    [paused] = stage.jobs("a")
    async with stage.replica(zeebe):
        await all_completed(stage.jobs("b"))
    assert paused.deliveries == 0


def test_pausing_an_unknown_type_names_the_nearest():
    zeebe = Zeebe()
    zeebe.job("charge-payment")(lambda: None)
    with pytest.raises(ConfigurationError, match="did you mean 'charge-payment'"):
        zeebe.pause("charge_payment")


async def test_a_predicate_turns_a_type_on_and_off_and_may_fail(stage):
    zeebe, flag = Zeebe(), {}

    async def is_on():
        return flag["on"]

    zeebe.job("a", enabled=is_on)(lambda: None)
    zeebe.job("off", enabled=False)(lambda: None)
    [job], [never] = stage.jobs("a"), stage.jobs("off")
    async with stage.replica(zeebe):
        await until(lambda: zeebe.health().status == "degraded")
        assert job.deliveries == 0
        flag["on"] = True
        await all_completed([job])
        await stage.polling()
        flag["on"] = False
        [late] = stage.jobs("a")
        await until(lambda: late.report)
    assert (late.state, late.retries, never.deliveries) == ("ACTIVATABLE", 3, 0)


async def test_handlers_come_and_go_while_the_app_runs(stage):
    zeebe, router, started, release = Zeebe(), JobRouter(), asyncio.Event(), asyncio.Event()

    @router.job("a")
    async def a():
        started.set()
        await release.wait()

    async with stage.replica(zeebe):
        zeebe.include_jobs(router)
        [running] = stage.jobs("a")
        await started.wait()
        await stage.polling()
        zeebe.remove_job("a")
        [later] = stage.jobs("a")
        release.set()
        await all_completed([running])
        await until(lambda: later.report)
        assert (later.state, later.retries, zeebe.job_types()) == ("ACTIVATABLE", 3, [])
        zeebe.include_jobs(router)
        await all_completed([later])


async def test_a_bad_handler_added_while_running_is_refused_whole(stage):
    zeebe, router = Zeebe(), JobRouter()
    router.job("good")(lambda: None)
    router.job("bad", serialize_by="nothing")(lambda: None)
    async with stage.replica(zeebe):
        with pytest.raises(ConfigurationError, match="serialize_by='nothing'"):
            zeebe.include_jobs(router)
        assert zeebe.job_types() == []


async def test_a_slow_type_does_not_starve_another(stage):
    zeebe = Zeebe(drain_timeout=0)

    @zeebe.job("slow", concurrency=4)
    async def slow():
        await asyncio.Event().wait()

    zeebe.job("quick")(lambda: None)
    stuck = stage.jobs("slow", 100)
    async with stage.replica(zeebe):
        await all_completed(stage.jobs("quick", 100))
        assert sum(job.deliveries for job in stuck) == 4


async def test_a_handler_that_replaces_another_waits_for_its_jobs(stage):
    zeebe, router, runs, release = Zeebe(), JobRouter(), [], asyncio.Event()

    @router.job("a", concurrency=1)
    async def a(job: Job):
        runs.append(job.key)
        await release.wait()

    zeebe.include_jobs(router)
    jobs = stage.jobs("a", 2)
    async with stage.replica(zeebe):
        await until(lambda: runs)
        zeebe.remove_job("a")
        zeebe.include_jobs(router)
        await asyncio.sleep(0.05)
        assert len(runs) == 1
        release.set()
        await all_completed(jobs)


@pytest.mark.parametrize(("kind", "value"), [(Base64Bytes, "3q2+7w=="), (datetime, "0001-01-01T00:00:00+01:00")])
async def test_any_valid_value_of_serialize_by_takes_its_turn(stage, kind, value):
    zeebe, running = Zeebe(), []

    @zeebe.job("a", serialize_by="account")
    async def a(account: kind):
        running.append(zeebe.job_types()[0].running)
        await asyncio.sleep(0.01)

    async with stage.replica(zeebe):
        await all_completed(stage.jobs("a", 3, {"account": value}), within=5)
    assert running == [1, 1, 1]


async def test_a_predicate_that_says_no_sends_back_the_jobs_that_wait(stage):
    zeebe, said_no, finish = Zeebe(poll_wait=0.1), asyncio.Event(), asyncio.Event()

    async def enabled():
        return not said_no.is_set()

    @zeebe.job("a", serialize_by="account", enabled=enabled)
    async def a(account: str):
        said_no.set()
        await finish.wait()

    jobs = stage.jobs("a", 10, {"account": "one"})
    async with stage.replica(zeebe):
        await until(lambda: zeebe.job_types()[0].counts["handed_back"] == 9, within=5)
        finish.set()
    assert (completed(jobs), {job.retries for job in jobs}) == (1, {3})


async def test_tenants_may_come_from_a_generator(stage):
    zeebe = Zeebe()
    zeebe.job("a", tenants=(each for each in ["eu"]))(lambda: None)
    async with stage.replica(zeebe):
        await all_completed(stage.jobs("a", tenant_id="eu"), within=5)
