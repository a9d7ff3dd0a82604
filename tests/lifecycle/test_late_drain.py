"""A server that ends the lifespan without a signal that we could hold, as with `--max-requests`."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest
from fastapi import APIRouter
from starlette.routing import Router

from fastapi_zeebe import ConfigurationError, Zeebe
from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from tests.support.network import behind, in_virtual_time, no_fault
from tests.support.running import app_with, running, until
from tests.support.stage import running_against
from tests.support.working import record_runs


@pytest.mark.parametrize("closing_takes", [0, 10])
@in_virtual_time
async def test_a_job_spends_no_retry_on_what_a_later_router_has_closed(closing_takes):
    zeebe, gateway, resources, runs = Zeebe(), Gateway(Engine()), {}, []

    @asynccontextmanager
    async def lifespan(app):
        resources["psp"] = "open"
        yield
        resources.clear()
        await asyncio.sleep(closing_takes)

    @zeebe.job("work")
    async def work():
        runs.append(await asyncio.sleep(0))
        await asyncio.sleep(3)
        return {"psp": resources["psp"]}

    app = app_with(zeebe)
    app.include_router(APIRouter(lifespan=lifespan))
    job = gateway.engine.create_job("work")
    async with running_against(gateway, app):
        await until(lambda: runs)
    assert (job.state, job.retries, len(runs)) == ("ACTIVATABLE", 3, 1)


@in_virtual_time
async def test_under_gunicorn_the_jobs_go_back_before_the_arbiter_loses_patience(monkeypatch):
    monkeypatch.setenv("SERVER_SOFTWARE", "gunicorn/23.0.0")
    zeebe = Zeebe()
    runs = record_runs(zeebe, gate=asyncio.Event())
    engine, app = behind(no_fault, zeebe)
    job = engine.create_job("work")
    async with app:
        await until(lambda: runs)
        stopped_at = time.monotonic()
    assert time.monotonic() - stopped_at < 3
    assert (job.state, job.retries) == ("ACTIVATABLE", 3)


@pytest.mark.anyio
async def test_a_starlette_that_hides_the_end_of_start_up_is_refused(monkeypatch):
    code = Router.lifespan.__code__
    renamed = tuple("is_up" if name == "started" else name for name in code.co_varnames)
    monkeypatch.setattr(Router.lifespan, "__code__", code.replace(co_varnames=renamed))
    with pytest.raises(ConfigurationError, match="this version of Starlette"):
        async with running(app_with(Zeebe(rest_address="embedded"))):
            pass
