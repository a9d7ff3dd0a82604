"""What stops start-up, what does not, and when jobs begin."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest
from fastapi import APIRouter, FastAPI, Request
from fastapi.testclient import TestClient

from fastapi_zeebe import ConfigurationError, Zeebe
from tests.support.bpmn import process, service_task
from tests.support.gateway import REFUSALS, answer, never_answer
from tests.support.running import app_with, running, until
from tests.support.working import app_with_route, completed, in_state, probes, record_runs

pytestmark = pytest.mark.anyio


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "order.bpmn"
    path.write_text(process("order", service_task("work")))
    return path


async def refusal_of(app):
    with pytest.raises(ConfigurationError) as refusal:
        async with running(app):
            pass
    return str(refusal.value)


async def test_models_are_deployed_before_the_app_serves(door, model):
    zeebe = Zeebe(rest_address=door.address, deploy=[model.parent / "*.bpmn"], startup_timeout=30, poll_wait=0.2)
    async with running(app_with(zeebe)) as http:
        assert [each.id for each in door.engine.definitions.values()] == ["order"]
        assert await probes(http) == (200, 200, "ok")


async def test_engine_that_is_down_at_start_up_and_comes_later(door, model):
    zeebe = Zeebe(rest_address=door.address, deploy=[model], startup_timeout=0.1, poll_wait=0.2)
    runs = record_runs(zeebe)
    await door.shut()
    async with running(app_with_route(zeebe)) as http:
        assert await probes(http) == (200, 503, "starting")
        assert (await http.get("/ping")).json() == "pong"
        await door.open()
        await in_state(zeebe, "ok")
        await zeebe.client.start_process("order")
        await until(lambda: runs)


@pytest.mark.parametrize("kind", ["topology", "deployments"])
@pytest.mark.parametrize(
    "fault", [never_answer, *(REFUSALS[name] for name in ("html", "html-200", "429", "no-leader"))]
)
async def test_engine_that_is_unwell_does_not_stop_start_up(door, model, kind, fault):
    zeebe = Zeebe(rest_address=door.address, deploy=[model], startup_timeout=0.1, request_timeout=0.5)
    door.inject(kind, fault)
    async with running(app_with(zeebe)) as http:
        await until(lambda: door.seen(kind))
        assert await probes(http) == (200, 503, "starting")
        door.heal()
        await in_state(zeebe, "ok")
    assert len(door.engine.definitions) == 1


async def test_bad_model_stops_start_up_by_name(door, tmp_path):
    (path := tmp_path / "broken.bpmn").write_text("<definitions")
    assert "broken.bpmn" in await refusal_of(
        app_with(Zeebe(rest_address=door.address, deploy=[path], startup_timeout=30))
    )


async def test_bad_model_that_is_found_late_keeps_the_replica_unready(door, tmp_path, caplog):
    (path := tmp_path / "broken.bpmn").write_text("<definitions")
    zeebe = Zeebe(rest_address=door.address, deploy=[path], startup_timeout=0.05)
    record_runs(zeebe)
    await door.shut()
    async with running(app_with(zeebe)) as http:
        await door.open()
        await until(lambda: "refuses" in zeebe.health().reason)
        assert await probes(http) == (200, 503, "starting")
    assert "broken.bpmn" in caplog.text
    assert not door.seen("activation")


async def test_pattern_that_matches_nothing_stops_start_up_even_without_an_engine(door, tmp_path):
    await door.shut()
    assert "*.bpnm" in await refusal_of(app_with(Zeebe(rest_address=door.address, deploy=[tmp_path / "*.bpnm"])))


async def test_refused_credentials_stop_start_up(door):
    door.inject("topology", answer(401, {"title": "Unauthorized"}))
    assert "credentials" in await refusal_of(app_with(Zeebe(rest_address=door.address, startup_timeout=30)))


async def test_failed_start_up_leaves_nothing_behind_and_can_be_repeated(door):
    zeebe = Zeebe(rest_address=door.address, startup_timeout=30)
    app = app_with(zeebe)
    door.inject("topology", answer(401, {"title": "Unauthorized"}))
    await refusal_of(app)
    assert not [task for task in asyncio.all_tasks() if task.get_name().startswith("zeebe")]
    door.heal()
    async with running(app) as http:
        assert await probes(http) == (200, 200, "ok")


async def test_jobs_begin_once_the_whole_start_up_is_done(door):
    @asynccontextmanager
    async def slow(app):
        await asyncio.sleep(0.3)
        assert not door.seen("activation")
        yield {"pool": "open"}

    zeebe = Zeebe(rest_address=door.address, poll_wait=0.2)

    @zeebe.job("work")
    async def work(request: Request):
        return {"pool": request.state.pool}

    app = app_with(zeebe)
    app.include_router(APIRouter(lifespan=slow))
    job = door.engine.create_job("work")
    async with running(app):
        await completed(job)
    assert job.report.variables == {"pool": "open"}


async def test_jobs_begin_in_a_mounted_app_whose_lifespan_the_outer_one_enters(door):
    zeebe = Zeebe(rest_address=door.address, poll_wait=0.2)
    inner, runs, job = app_with(zeebe), record_runs(zeebe), door.engine.create_job("work")

    @asynccontextmanager
    async def lifespan(app):
        async with inner.router.lifespan_context(inner):
            await asyncio.sleep(0.1)
            assert not door.seen("activation")
            yield

    outer = FastAPI(lifespan=lifespan)
    outer.mount("/v1", inner)
    async with running(outer):
        await completed(job)
    assert runs == [job.key]


async def test_variable_that_is_nearly_a_setting_is_warned_of(monkeypatch, caplog):
    for name in ("WORKER_ENABLED", "PORT", "SERVICE_HOST", "CLIENT_REGION", "GRPC_PORT"):
        monkeypatch.setenv(f"ZEEBE_{name}", "1")
    monkeypatch.setenv("ZEEBE_BACKOFF__INITIAL", "1")
    async with running(app_with(Zeebe(rest_address="embedded"))):
        assert [each for each in caplog.messages if "not a setting" in each] == [
            "ZEEBE_WORKER_ENABLED is not a setting, and is ignored: did you mean ZEEBE_WORKERS_ENABLED?"
        ]


async def test_no_job_is_taken_when_a_later_lifespan_fails(door):
    @asynccontextmanager
    async def broken(app):
        await asyncio.sleep(0.1)
        raise ConfigurationError("no database")
        yield

    zeebe = Zeebe(rest_address=door.address)
    record_runs(zeebe)
    app = app_with(zeebe)
    app.include_router(APIRouter(lifespan=broken))
    assert await refusal_of(app) == "no database"
    assert not door.seen("activation")


async def test_api_only_replica_is_ready_and_takes_no_jobs(door, monkeypatch):
    monkeypatch.setenv("ZEEBE_WORKERS_ENABLED", "false")
    zeebe = Zeebe(rest_address=door.address)
    record_runs(zeebe)
    async with running(app_with(zeebe)) as http:
        await in_state(zeebe, "ok")
        await asyncio.sleep(0.1)
        assert await probes(http) == (200, 200, "ok")
    assert not door.seen("activation")


def test_lifespans_can_be_repeated_on_new_event_loops(model):
    zeebe = Zeebe(rest_address="embedded", deploy=[model])
    record_runs(zeebe)
    app = FastAPI()
    app.include_router(zeebe.router)

    @app.post("/orders")
    async def order():
        return (await zeebe.client.start_process_and_wait("order")).variables

    for _ in range(3):
        with TestClient(app) as http:
            assert http.post("/orders").json() == {"done": True}
            ending = time.monotonic()
        assert time.monotonic() - ending < 4  # It would take 5 s if the embedded engine's polls were waited for.
        assert zeebe.health().status == "stopped"
