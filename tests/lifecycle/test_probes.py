"""The table of probes."""

import asyncio

import pytest
from fastapi import Depends, FastAPI, HTTPException

from fastapi_zeebe import ConfigurationError, Zeebe
from tests.support.gateway import serving
from tests.support.running import app_with, running, until
from tests.support.working import in_state, probes, record_runs

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("settings", "before", "lost"),
    [({}, 503, 200), ({"ready_when": "started"}, 200, 200), ({"ready_when": "connected"}, 503, 503)],
)
async def test_probes_follow_the_engine(door, settings, before, lost):
    zeebe = Zeebe(rest_address=door.address, startup_timeout=0, poll_wait=0.2, **settings)
    record_runs(zeebe)
    await door.shut()
    async with running(app_with(zeebe)) as http:
        assert await probes(http) == (200, before, "starting")
        await door.open()
        await in_state(zeebe, "ok")
        assert await probes(http) == (200, 200, "ok")
        await door.shut()
        await until(lambda: zeebe.health().reason == "the engine cannot be reached")
        assert await probes(http) == (200, lost, "degraded")
        assert "127.0.0.1" not in (await http.get("/health/ready")).text
        await door.open()
        await in_state(zeebe, "ok")


async def test_replica_without_workers_notices_that_the_engine_is_lost(door, monkeypatch):
    monkeypatch.setattr("fastapi_zeebe._app.lifespan._HEARTBEAT", 0.1)
    zeebe = Zeebe(rest_address=door.address, workers_enabled=False)
    async with running(app_with(zeebe)):
        await in_state(zeebe, "ok")
        await door.shut()
        await in_state(zeebe, "degraded")
        await door.open()
        await in_state(zeebe, "ok")


@pytest.mark.parametrize("name", ["zeebe poll work", "zeebe connection"])
async def test_task_that_has_died_fails_both_probes(name):
    zeebe = Zeebe(rest_address="embedded")
    record_runs(zeebe)
    async with running(app_with(zeebe)) as http:
        await until(lambda: "zeebe poll work" in {task.get_name() for task in asyncio.all_tasks()})
        next(task for task in asyncio.all_tasks() if task.get_name() == name).cancel()
        await in_state(zeebe, "failed")
        assert await probes(http) == (503, 503, "failed")


async def test_probes_answer_from_memory_past_the_app_s_dependencies(door):
    def refuse():
        raise HTTPException(401)

    app = app_with(Zeebe(rest_address=door.address, startup_timeout=30), dependencies=[Depends(refuse)])
    async with running(app) as http:
        calls = len(door.requests)
        assert await probes(http) == (200, 200, "ok")
        assert len(door.requests) == calls
    assert not app.openapi()["paths"]


async def test_two_extensions_share_the_probes_and_the_worse_one_counts(door):
    async with serving() as other:
        first, second = (Zeebe(rest_address=each.address, startup_timeout=0) for each in (door, other))
        app = app_with(first)
        app.include_router(second.router)
        await other.shut()
        async with running(app) as http:
            await in_state(first, "ok")
            assert await probes(http) == (200, 503, "starting")
            await other.open()
            await in_state(second, "ok")
            assert await probes(http) == (200, 200, "ok")


def app_around(zeebe, before=None, after=None):
    app = FastAPI()
    if before:
        app.get(before)(lambda: "mine")
    app.include_router(zeebe.router)
    if after:
        app.get(after)(lambda: "mine")
    return app


@pytest.mark.parametrize("route", [{"before": "/health/live"}, {"after": "/health/ready"}, {"before": "/{rest:path}"}])
async def test_probe_path_that_the_app_uses_stops_start_up(route):
    with pytest.raises(ConfigurationError, match=r"probe /health/.*health_path"):
        async with running(app_around(Zeebe(rest_address="embedded"), **route)):
            pass


@pytest.mark.parametrize("route", [{"before": "/health"}, {"after": "/{rest:path}"}])
async def test_routes_that_hide_no_probe_are_fine(route):
    async with running(app_around(Zeebe(rest_address="embedded"), **route)) as http:
        assert await probes(http) == (200, 200, "ok")


async def test_health_path_moves_the_probes_or_leaves_them_out():
    async with running(app_around(Zeebe(rest_address="embedded", health_path="/z/"), "/health/live")) as http:
        assert (await http.get("/health/live")).json() == "mine"
        assert (await http.get("/z/ready")).json() == {"status": "ok"}
    zeebe = Zeebe(rest_address="embedded", health_path=None)
    async with running(app_with(zeebe)) as http:
        assert (await http.get("/health/live")).status_code == 404
        assert zeebe.health().ready
