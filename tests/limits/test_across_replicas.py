import asyncio
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack

import pytest
from redis.asyncio import Redis

from fastapi_zeebe import ConfigurationError, Zeebe
from tests.support.needs import ROOT
from tests.support.running import until
from tests.support.stage import all_completed, completed

pytestmark = pytest.mark.anyio


def replica_with(redis, handler, settings=None, **options):
    zeebe = Zeebe(redis_url=redis.url, **settings or {})
    zeebe.job("a", **options)(handler)
    return zeebe


async def nothing(): ...


def is_paused(zeebe):
    return zeebe.job_types()[0].paused


async def test_replicas_share_one_rate(stage, redis):
    one, two = (replica_with(redis, nothing, rate_limit="7/hour") for _ in range(2))
    async with stage.replica(one), stage.replica(two):
        await stage.polling(2)
        jobs = stage.jobs("a", 30)
        await until(lambda: completed(jobs) == 7 and not any(job.state == "ACTIVATED" for job in jobs))
        await asyncio.sleep(0.3)
    assert completed(jobs) == 7
    assert {job.retries for job in jobs} == {3}


async def test_the_shared_window_moves_on(stage, redis):
    jobs, began = stage.jobs("a", 8), time.monotonic()
    async with stage.replica(replica_with(redis, nothing, rate_limit="5/second")):
        await all_completed(jobs)
    assert time.monotonic() - began >= 1
    assert {job.retries for job in jobs} == {3}


async def test_one_value_runs_on_one_replica_at_a_time(stage, redis):
    inside, overlaps, ran = Counter(), [], Counter()

    def handler_of(name):
        async def handler(account: str):
            inside[account] += 1
            overlaps.append(inside[account] > 1)
            ran[name] += 1
            await asyncio.sleep(0.005)
            inside[account] -= 1

        return handler

    one, two = (replica_with(redis, handler_of(name), serialize_by="account", concurrency=2) for name in "12")
    async with stage.replica(one), stage.replica(two):
        await stage.polling(2)
        await all_completed([job for _ in range(20) for name in "xyz" for job in stage.jobs("a", 1, {"account": name})])
    assert not any(overlaps)
    assert ran.keys() == {"1", "2"}


@pytest.mark.parametrize("waiter_starts", ["before the flush", "after the flush"])
async def test_a_flush_does_not_give_away_the_lock_of_a_running_job(stage, redis, waiter_starts):
    running, gate = [], asyncio.Event()

    async def handler(account: str):
        running.append(account)
        await gate.wait()

    holder, waiter = (replica_with(redis, handler, serialize_by="account", concurrency=1) for _ in range(2))
    async with stage.replica(holder), AsyncExitStack() as later, Redis.from_url(redis.url) as client:
        jobs = stage.jobs("a", 1, {"account": "x"})
        await until(lambda: running)
        jobs += stage.jobs("a", 1, {"account": "x"})
        if waiter_starts == "after the flush":
            await client.flushall()
        await later.enter_async_context(stage.replica(waiter))
        await until(lambda: jobs[1].deliveries)
        await client.flushall()
        await until(lambda: holder.health().status == "degraded")
        await until(lambda: holder.health().status == waiter.health().status == "ok")
        assert len(running) == 1
        gate.set()
        await all_completed(jobs)


async def test_a_job_whose_lock_cannot_be_renewed_goes_back_before_the_lock_expires(stage, redis):
    began, ended = asyncio.Event(), asyncio.Event()

    async def handler(account: str):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    async with stage.replica(replica_with(redis, handler, {"lease": 3}, serialize_by="account")):
        [job] = stage.jobs("a", 1, {"account": "x"})
        await began.wait()
        redis.stop()
        await asyncio.wait_for(ended.wait(), 10)
        await until(lambda: job.state == "ACTIVATABLE")
    assert job.retries == 3


HOLDER = """
import asyncio, sys
from fastapi_zeebe import Zeebe
from tests.support.stage import Stage

async def main():
    zeebe, stage = Zeebe(redis_url=sys.argv[1], lease=1), Stage()

    @zeebe.job("a", serialize_by="account")
    async def a(account: str):
        print("holding", flush=True)
        await asyncio.sleep(60)

    stage.jobs("a", 1, {"account": "x"})
    async with stage.replica(zeebe):
        await asyncio.sleep(60)

asyncio.run(main())
"""


async def test_a_lock_outlasts_its_life_while_its_replica_lives_and_frees_itself_after(stage, redis):
    async def handler(account: str): ...

    command = (sys.executable, "-c", HOLDER, redis.url)
    holder = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE, cwd=ROOT)
    try:
        assert await holder.stdout.readline() == b"holding\n"
        async with stage.replica(replica_with(redis, handler, serialize_by="account")):
            jobs = stage.jobs("a", 1, {"account": "x"})
            await asyncio.sleep(2)
            assert completed(jobs) == 0
            holder.kill()
            await all_completed(jobs)
    finally:
        if holder.returncode is None:
            holder.kill()
        await holder.communicate()


async def test_a_pause_reaches_every_replica_and_later_ones(stage, redis):
    api_only = replica_with(redis, nothing, {"workers_enabled": False})
    worker, later = replica_with(redis, nothing), replica_with(redis, nothing)
    async with stage.replica(api_only), stage.replica(worker):
        await api_only.pause("a")
        await until(lambda: is_paused(worker))
        async with stage.replica(later):
            assert is_paused(later)
            [job] = stage.jobs("a")
            await until(lambda: job.report)
            assert job.state == "ACTIVATABLE"
            await worker.resume("a")
            await all_completed([job])
            await until(lambda: not is_paused(later) and not is_paused(api_only))


async def test_while_redis_is_away_only_the_types_that_need_it_stop(stage, redis):
    zeebe = replica_with(redis, nothing, rate_limit="100/second")
    zeebe.job("free")(nothing)
    async with stage.replica(zeebe) as http:
        await all_completed(stage.jobs("a"))
        redis.stop()
        await until(lambda: zeebe.health().status == "degraded")
        limited = stage.jobs("a", 3)
        await all_completed(stage.jobs("free", 3))
        assert (completed(limited), (await http.get("/health/ready")).status_code) == (0, 200)
        redis.start()
        await all_completed(limited)
        await until(lambda: zeebe.health().status == "ok")
    assert {job.retries for job in limited} == {3}


async def test_pauses_and_locks_survive_a_redis_that_comes_back_empty(stage, redis):
    release, runs = asyncio.Event(), []

    async def handler(account: str):
        runs.append(account)
        await release.wait()

    one, two = (replica_with(redis, handler, serialize_by="account", concurrency=1) for _ in range(2))
    for zeebe in (one, two):
        zeebe.job("stopped")(nothing)
    async with stage.replica(one):
        await one.pause("stopped")
        jobs = stage.jobs("a", 1, {"account": "x"})
        await until(lambda: runs)
        redis.stop()
        async with stage.replica(two):
            redis.start()
            await until(lambda: two.health().status == "ok")
            jobs += stage.jobs("a", 1, {"account": "x"})
            await until(lambda: two.job_types()[0].waiting and two.job_types()[1].paused)
            await asyncio.sleep(0.2)
            assert runs == ["x"]
            release.set()
            await all_completed(jobs)


async def test_a_pause_made_while_redis_is_away_holds_here_and_spreads_later(stage, redis):
    one, two = replica_with(redis, nothing), replica_with(redis, nothing)
    async with stage.replica(one), stage.replica(two):
        redis.stop()
        switched = one.pause("a")
        assert is_paused(one)
        redis.start()
        await switched
        await until(lambda: is_paused(two))


@pytest.mark.parametrize("url", ["http://localhost", "{url}?password=wrong-hunter2"])
async def test_a_bad_url_or_password_stops_start_up_and_is_not_shown(stage, redis, url):
    redis.stop()
    redis.start("--requirepass", "right")
    with pytest.raises(ConfigurationError, match="redis_url") as raised:
        async with stage.replica(Zeebe(redis_url=url.format(url=redis.url))):
            pass
    assert "hunter2" not in str(raised.value)


async def test_waiting_for_locks_does_not_fetch_more_than_the_slots(stage, redis):
    async def handler(account: int):
        await asyncio.Event().wait()

    zeebe = replica_with(redis, handler, {"drain_timeout": 0}, serialize_by="account", concurrency=4)
    jobs = [stage.jobs("a", 1, {"account": number})[0] for number in range(200)]
    async with stage.replica(zeebe):
        await until(lambda: zeebe.job_types()[0].running == 4)
        assert sum(job.deliveries for job in jobs) == 4


async def test_a_pause_while_locks_are_being_taken_leaves_none_behind(stage, redis):
    async def handler(account: int): ...

    zeebe = replica_with(redis, handler, serialize_by="account")
    jobs = [stage.jobs("a", 1, {"account": number})[0] for number in range(300)]
    async with stage.replica(zeebe):
        for turns in range(40):
            for _ in range(turns):
                await asyncio.sleep(0)
            await zeebe.pause("a")
            await zeebe.resume("a")
        await all_completed(jobs, within=10)  # A lock that was left behind would last 15 s.


async def test_a_url_may_have_the_options_of_the_apps_own_client(stage, redis):
    one, two, odd = (Zeebe(redis_url=f"{redis.url}?{each}") for each in ("decode_responses=True",) * 2 + ("odd=1",))
    for zeebe in one, two:
        zeebe.job("a")(nothing)
    async with stage.replica(one):
        await one.pause("a")
        async with stage.replica(two):
            assert is_paused(two)
    with pytest.raises(ConfigurationError, match="redis_url has an option"):
        async with stage.replica(odd):
            pass
