"""A type with very many slots fills them, but does not pile up jobs that it cannot report."""

import asyncio

import pytest

from fastapi_zeebe import Zeebe
from tests.support.gateway import answer_after
from tests.support.running import app_with, running, until
from tests.support.working import completed, record_runs

pytestmark = pytest.mark.anyio


async def test_slow_handlers_fill_every_slot(door):
    zeebe, finish = Zeebe(rest_address=door.address, poll_wait=0.2), asyncio.Event()
    runs = record_runs(zeebe, gate=finish, concurrency=600)
    jobs = [door.engine.create_job("work") for _ in range(650)]
    async with running(app_with(zeebe)):
        await until(lambda: len(runs) == 600, 30)
        finish.set()
        await completed(*jobs)


async def test_quick_jobs_stay_in_the_engine_while_reports_wait(door):
    zeebe, answer = Zeebe(rest_address=door.address, poll_wait=0.2), asyncio.Event()
    runs = record_runs(zeebe, concurrency=1000)
    door.inject("completion", answer_after(answer))
    jobs = [door.engine.create_job("work") for _ in range(700)]
    async with running(app_with(zeebe)):
        await until(lambda: len(runs) >= 256, 30)
        await asyncio.sleep(0.3)
        held = len(runs)
        answer.set()
        await completed(*jobs)
    assert held <= 512
