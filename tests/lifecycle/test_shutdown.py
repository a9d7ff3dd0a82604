"""The drain, in this process: at the end of the lifespan, and on a signal."""

import asyncio
import signal
import threading
import time
from contextlib import asynccontextmanager
from typing import Annotated

import pytest
from fastapi import APIRouter, Depends

from fastapi_zeebe import Job, Zeebe
from tests.support.gateway import REFUSALS, answer_after
from tests.support.running import app_with, running, until
from tests.support.working import completed, counted, in_state, probes, record_runs

pytestmark = pytest.mark.anyio


@pytest.fixture
def server_got():
    """Stands in for the server's own signal handlers, and notes what reaches them."""
    got = []

    def handler(number, frame):
        got.append(number)

    previous = {number: signal.signal(number, handler) for number in (signal.SIGTERM, signal.SIGINT)}
    yield got
    assert {signal.getsignal(number) for number in previous} == {handler}
    for number, each in previous.items():
        signal.signal(number, each)


@pytest.fixture
def make_zeebe(door):
    return lambda **settings: Zeebe(**{"rest_address": door.address, "poll_wait": 0.2} | settings)


def is_free(job):
    return (job.state, job.retries) == ("ACTIVATABLE", 3)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_signal_is_held_until_running_jobs_have_finished(door, make_zeebe, server_got, number):
    zeebe, gate = make_zeebe(), asyncio.Event()
    runs, job = record_runs(zeebe, gate=gate), door.engine.create_job("work")
    async with running(app_with(zeebe)) as http:
        await until(lambda: runs)
        signal.raise_signal(number)
        await in_state(zeebe, "draining")
        assert await probes(http) == (200, 503, "draining")
        polls = len(door.seen("activation"))
        await asyncio.sleep(0.7)
        assert not server_got
        gate.set()
        await until(lambda: server_got)
        assert (server_got, job.state) == ([number], "COMPLETED")
    assert len(door.seen("activation")) <= polls + 1  # One may have been on its way.


async def test_job_that_arrives_at_the_instant_of_shutdown_goes_back(door, make_zeebe, server_got):
    zeebe, delivered = make_zeebe(), asyncio.Event()
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("activation", answer_after(delivered))
    async with running(app_with(zeebe)):
        await until(lambda: job.deliveries)
        signal.raise_signal(signal.SIGTERM)
        await in_state(zeebe, "draining")
        delivered.set()
        await until(lambda: server_got)
        assert is_free(job)
    assert not runs


async def test_open_poll_is_drained_and_not_cut(door, make_zeebe):
    zeebe = make_zeebe(poll_wait=1)
    record_runs(zeebe)
    async with running(app_with(zeebe)):
        await until(lambda: door.gateway.parked_polls)
    assert is_free(door.engine.create_job("work"))


async def test_jobs_that_have_not_started_go_back_at_once(door, make_zeebe, server_got):
    zeebe, gate = make_zeebe(), asyncio.Event()

    @zeebe.job("work", serialize_by="account")
    async def work(account: int):
        await gate.wait()

    first, *waiting = [door.engine.create_job("work", {"account": 1}) for _ in range(4)]
    async with running(app_with(zeebe)):
        await until(lambda: zeebe.job_types()[0].waiting == 3)
        signal.raise_signal(signal.SIGTERM)
        await until(lambda: all(map(is_free, waiting)))
        gate.set()
        await until(lambda: server_got)
    assert first.state == "COMPLETED"
    assert all(map(is_free, waiting))


async def test_jobs_past_drain_timeout_roll_back_and_go_back(door, make_zeebe):
    zeebe, events = make_zeebe(drain_timeout=0.1), []

    async def session():
        try:
            yield
        except Exception:
            await asyncio.sleep(0.05)
            events.append(f"rollback while {job.state}")
            raise

    @zeebe.job("work")
    async def work(_: Annotated[None, Depends(session)]):
        events.append("start")
        await asyncio.Event().wait()

    job = door.engine.create_job("work")
    async with running(app_with(zeebe)):
        await until(lambda: events)
    assert events == ["start", "rollback while ACTIVATED"]
    assert is_free(job)


async def test_commit_is_not_interrupted_by_drain_timeout(door, make_zeebe):
    zeebe, events = make_zeebe(drain_timeout=0), []

    async def session():
        yield
        events.append("committing")
        await asyncio.sleep(0.3)
        events.append("committed")

    @zeebe.job("work")
    async def work(_: Annotated[None, Depends(session)]):
        pass

    job = door.engine.create_job("work")
    async with running(app_with(zeebe)):
        await until(lambda: events)
    assert (events, job.state) == (["committing", "committed"], "COMPLETED")


async def test_thread_that_heeds_cancellation_goes_back(door, make_zeebe):
    zeebe, started = make_zeebe(drain_timeout=0), threading.Event()

    @zeebe.job("work")
    def work(job: Job):
        started.set()
        while not job.cancelled:
            time.sleep(0.01)
        return {"dropped": True}

    job = door.engine.create_job("work")
    async with running(app_with(zeebe)):
        await until(started.is_set)
    assert is_free(job)


async def test_leases_are_renewed_during_the_drain(door, make_zeebe, server_got):
    zeebe, gate = make_zeebe(lease=3), asyncio.Event()
    runs, job = record_runs(zeebe, gate=gate), door.engine.create_job("work")
    async with running(app_with(zeebe)):
        await until(lambda: runs)
        signal.raise_signal(signal.SIGTERM)
        await until(lambda: len(door.seen("renewal")) >= 2)
        gate.set()
        await completed(job)


async def test_completion_is_still_sent_when_the_engine_returns_during_the_drain(door, make_zeebe, server_got):
    zeebe = make_zeebe()
    runs, job = record_runs(zeebe), door.engine.create_job("work")
    door.inject("completion", REFUSALS["no-leader"])
    async with running(app_with(zeebe)):
        await until(lambda: door.seen("completion"))
        signal.raise_signal(signal.SIGTERM)
        await in_state(zeebe, "draining")
        door.heal()
        await until(lambda: server_got)
        assert (runs, job.state) == ([job.key], "COMPLETED")


@pytest.mark.parametrize("on_kubernetes", [False, True])
def test_shutdown_delay_is_for_kubernetes(monkeypatch, on_kubernetes):
    if on_kubernetes:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert Zeebe().settings.shutdown_delay == (5 if on_kubernetes else 0)


async def test_signal_is_held_for_shutdown_delay_though_nothing_runs(make_zeebe, server_got):
    async with running(app_with(make_zeebe(shutdown_delay=0.5))):
        sent = time.monotonic()
        signal.raise_signal(signal.SIGTERM)
        await until(lambda: server_got)
        assert time.monotonic() - sent > 0.49


async def test_second_signal_passes_at_once_and_running_jobs_go_back(door, make_zeebe, server_got):
    zeebe = make_zeebe(drain_timeout=600, shutdown_delay=600)
    runs, job = record_runs(zeebe, gate=asyncio.Event()), door.engine.create_job("work")
    async with running(app_with(zeebe)):
        await until(lambda: runs)
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGINT)
        assert server_got == [signal.SIGINT]
        await counted(zeebe, "handed_back")
    assert server_got == [signal.SIGINT]
    assert is_free(job)


@pytest.mark.parametrize("by_signal", [True, False])
async def test_two_extensions_drain_together(door, make_zeebe, server_got, by_signal):
    both, gates = (make_zeebe(), make_zeebe()), (asyncio.Event(), asyncio.Event())
    runs = [record_runs(both[each], f"work-{each}", gates[each]) for each in (0, 1)]
    jobs = [door.engine.create_job(f"work-{each}") for each in (0, 1)]
    app = app_with(both[0])
    app.include_router(both[1].router)

    async def finish_one_by_one():
        try:
            await until(lambda: all(each.health().status == "draining" for each in both))
            gates[0].set()
            await completed(jobs[0])
            await asyncio.sleep(0.3)
            assert not server_got
        finally:
            for gate in gates:
                gate.set()

    async with running(app):
        await until(lambda: all(runs))
        finishing = asyncio.create_task(finish_one_by_one())
        if by_signal:
            signal.raise_signal(signal.SIGTERM)
            await until(lambda: server_got)
    await finishing
    assert [job.state for job in jobs] == ["COMPLETED", "COMPLETED"]


async def test_signal_during_start_up_takes_no_job_in_any_extension(door, make_zeebe, server_got):
    @asynccontextmanager
    async def signalled(app):
        signal.raise_signal(signal.SIGTERM)
        await until(lambda: server_got)
        yield

    first, second = make_zeebe(), make_zeebe()
    record_runs(first, "one")
    record_runs(second, "two")
    app = app_with(first)
    app.include_router(APIRouter(lifespan=signalled))
    app.include_router(second.router)
    async with running(app):
        await asyncio.sleep(0.1)
        assert first.health().status == second.health().status == "draining"
    assert not door.seen("activation")


async def test_signal_ends_the_wait_for_an_engine(door, make_zeebe, server_got):
    door.inject("topology", REFUSALS["no-leader"])

    async def signal_soon():
        await until(lambda: door.requests)
        signal.raise_signal(signal.SIGTERM)

    signalling = asyncio.create_task(signal_soon())
    async with asyncio.timeout(30), running(app_with(make_zeebe(startup_timeout=600))):
        await until(lambda: server_got)
    await signalling


async def test_no_task_outlives_the_lifespan(door, make_zeebe):
    zeebe = make_zeebe(drain_timeout=0)
    runs = record_runs(zeebe, gate=asyncio.Event())
    door.engine.create_job("work")
    async with running(app_with(zeebe)):
        await until(lambda: runs)
    assert not [task for task in asyncio.all_tasks() if task.get_name().startswith("zeebe")]
