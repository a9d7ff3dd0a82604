"""When a worker opens, reads and closes its stream. These run in virtual time."""

import asyncio
import time
from contextlib import asynccontextmanager
from typing import Annotated
from unittest import mock

import pytest
from fastapi import Depends

from fastapi_zeebe import CircuitBreaker, Job, Variable, Zeebe
from fastapi_zeebe._client.http.in_process import ADDRESS, EmbeddedTransport
from fastapi_zeebe._embedded.engine import Engine, JobState
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._model.runtime import Runtime, current_runtime
from tests.support.network import in_virtual_time
from tests.support.running import app_with, running
from tests.support.simulated_grpc import CHANNELS, Link

LEASE = 60


async def no_user():
    return None


class Scene:
    """One replica with a streaming handler, whose jobs take `seconds` and fail if they have the variable `fail`."""

    def __init__(self, seconds=0, **options):
        self.engine = Engine()
        self.gateway = Gateway(self.engine)
        self.link = Link(self.gateway)
        self.zeebe = Zeebe(rest_address=ADDRESS, grpc_address="simulated:26500", lease=LEASE)
        self.app, self.runs = app_with(self.zeebe), []

        @self.zeebe.job("work", streaming=True, dependencies=[Depends(no_user)], **options)
        async def work(job: Job, fail: bool = False):
            self.runs.append((time.monotonic(), int(job.key)))
            await asyncio.sleep(seconds)
            if fail:
                raise RuntimeError

    @asynccontextmanager
    async def running(self):
        current_runtime.set(Runtime(transport=EmbeddedTransport(self.gateway)))
        with mock.patch(CHANNELS, return_value=self.link):
            async with running(self.app):
                await asyncio.sleep(1)
                yield self
        await asyncio.sleep(1)
        self.gateway.close()

    def jobs(self, count, **variables):
        return [self.engine.create_job("work", variables) for _ in range(count)]

    @property
    def problem(self):
        health = self.zeebe.health()
        return health.reason if health.status == "degraded" else None


def states(jobs):
    return {job.state for job in jobs}


def is_intact(job):
    """It can be had again at once, and has all its retries."""
    return (job.state, job.retries) == (JobState.ACTIVATABLE, 3)


@in_virtual_time
async def test_new_jobs_are_pushed_and_the_backlog_is_polled():
    scene = Scene()
    old = scene.jobs(100)
    async with scene.running():
        await asyncio.sleep(10)
        new = scene.jobs(5)
        await asyncio.sleep(0.1)
        assert states(old + new) == {JobState.COMPLETED}
        assert [job["jobKey"] for _, job in scene.link.read] == [str(job.key) for job in new]


@in_virtual_time
async def test_short_burst_waits_unread_and_the_stream_stays_open():
    async with Scene(seconds=0.1, concurrency=4).running() as scene:
        jobs = scene.jobs(30)
        await asyncio.sleep(0.05)
        assert len(scene.link.read) == 4
        await asyncio.sleep(5)
        assert (states(jobs), len(scene.link.streams), scene.link.is_open) == ({JobState.COMPLETED}, 1, True)
        assert {job.deliveries for job in jobs} == {1}


@in_virtual_time
async def test_slow_worker_hoards_nothing_and_streams_again_when_it_has_caught_up():
    async with Scene(seconds=20, concurrency=2).running() as scene:
        jobs = scene.jobs(20)
        await asyncio.sleep(10)
        assert not scene.link.is_open
        assert sum(map(is_intact, jobs)) == 18
        await asyncio.sleep(220)
        assert states(jobs) == {JobState.COMPLETED}
        assert max(job.deliveries for job in jobs) <= 3
        assert (len(scene.runs), scene.link.is_open, scene.problem) == (20, True, None)


@in_virtual_time
async def test_steady_overload_closes_the_stream_before_leases_run_out_in_its_buffer():
    async with Scene(seconds=0.9, concurrency=1).running() as scene:
        jobs = scene.jobs(50)
        await asyncio.sleep(8)
        assert not scene.link.is_open
        assert sum(job.state is JobState.ACTIVATED for job in jobs) <= 2


@in_virtual_time
async def test_job_whose_lease_ran_out_in_a_buffer_is_not_started():
    async with Scene().running() as scene:
        scene.link.stalled_until = time.monotonic() + LEASE + 1
        [job] = scene.jobs(1)
        await asyncio.sleep(2 * LEASE)
        assert (len(scene.link.read), len(scene.runs), job.state) == (1, 1, JobState.COMPLETED)
        assert scene.runs[0][0] < scene.link.stalled_until  # A poll brought it, when it timed out.


@pytest.mark.parametrize("cause", ["pause", "predicate", "breaker", "rate limit"])
@in_virtual_time
async def test_closed_gate_closes_the_stream_and_hands_back_without_a_spin(cause):
    enabled = True

    async def is_enabled():
        return enabled

    options = {
        "predicate": {"enabled": is_enabled},
        "breaker": {"breaker": CircuitBreaker(failures=1, reset_after=30)},
        "rate limit": {"rate_limit": "1/30 seconds"},
    }
    async with Scene(**options.get(cause, {})).running() as scene:
        [first] = scene.jobs(1, fail=cause == "breaker")
        await asyncio.sleep(0.02)
        if cause == "pause":
            await scene.zeebe.pause("work")
        enabled = False
        jobs = scene.jobs(20)
        await asyncio.sleep(20)
        assert (scene.link.is_open, len(scene.link.streams), len(scene.runs)) == (False, 1, 1)
        assert all(map(is_intact, jobs))
        assert {job.deliveries for job in jobs} <= {1, 2}

        for job in (first, *jobs):
            if job.ended is None:
                scene.engine.cancel_instance(job.instance.key)
        enabled = True
        if cause == "pause":
            await scene.zeebe.resume("work")
        elif cause == "breaker":
            scene.jobs(1)  # The trial, which a poll brings.
        await asyncio.sleep(30)
        assert scene.link.is_open


@in_virtual_time
async def test_drain_hands_back_what_the_stream_still_brings():
    async with Scene(seconds=1, concurrency=2).running() as scene:
        jobs = scene.jobs(20)
        await asyncio.sleep(0.1)
    assert [job.state for job in jobs[:2]] == [JobState.COMPLETED] * 2
    assert all(map(is_intact, jobs[2:]))


@in_virtual_time
async def test_polls_carry_on_while_the_stream_is_down_and_health_says_so():
    async with Scene().running() as scene:
        scene.link.down = True
        scene.link.cut()
        await asyncio.sleep(120)
        jobs = scene.jobs(3)
        await asyncio.sleep(0.1)
        assert states(jobs) == {JobState.COMPLETED}
        assert "its stream is down" in scene.problem
        assert 8 < len(scene.link.streams) < 25
        scene.link.down = False
        await asyncio.sleep(20)
        assert (scene.link.is_open, scene.problem) == (True, None)


@in_virtual_time
async def test_stream_closes_while_results_cannot_be_reported():
    async with Scene().running() as scene:
        with mock.patch.object(scene.gateway, "handle", return_value=(503, "", b'{"title": "UNAVAILABLE"}')):
            await asyncio.sleep(15)
            [job] = scene.jobs(1)
            await asyncio.sleep(15)
            assert (scene.link.is_open, is_intact(job)) == (False, True)
        await asyncio.sleep(30)
        assert (scene.link.is_open, job.state) == (True, JobState.COMPLETED)


@in_virtual_time
async def test_stream_that_must_close_again_and_again_is_reopened_ever_later():
    async with Scene().running() as scene:
        for switch in [scene.zeebe.pause, scene.zeebe.resume] * 50:
            await switch("work")
            await asyncio.sleep(3)
        assert 3 < len(scene.link.streams) < 16


@in_virtual_time
async def test_stream_is_replaced_when_the_handler_needs_another_variable():
    async def named_user(user: Annotated[str, Variable("user")]):
        users.append(user)

    users = []
    async with Scene().running() as scene:
        scene.app.dependency_overrides[no_user] = named_user
        scene.jobs(1, user="kim")
        await asyncio.sleep(10)
        assert (users, len(scene.link.streams)) == (["kim"], 2)


@in_virtual_time
async def test_stream_is_renewed_before_an_hour():
    async with Scene().running() as scene:
        await asyncio.sleep(3700)
        first, second = scene.link.streams
        assert 45 * 60 < first.ended_at - first.opened_at < 59 * 60
        assert (second.opened_at - first.ended_at < 2, scene.problem) == (True, None)
