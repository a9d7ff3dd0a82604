"""The app under the harness: its lifespan, its environment, and its HTTP."""

import asyncio
import enum
import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import httpx
import pytest
import respx
from fastapi import BackgroundTasks, Depends, FastAPI, Header, Request
from fastapi.middleware.gzip import GZipMiddleware

from fastapi_zeebe import ConfigurationError, NotFound, Zeebe, ZeebeClient, get_client
from fastapi_zeebe.testing import AsyncHarness, Harness, HarnessError, NeverIdle
from tests.support.bpmn import process, service_task
from tests.support.running import app_with

ONE_TASK = process("p", service_task("work"))


def test_the_environment_cannot_turn_it_elsewhere(monkeypatch, tmp_path):
    for name, value in {
        "ZEEBE_REST_ADDRESS": "http://cluster.invalid",
        "ZEEBE_API": "camunda7",
        "ZEEBE_REDIS_URL": "redis://cache.invalid",
        "ZEEBE_WORKERS_ENABLED": "false",
        "ZEEBE_DEPLOY_ENABLED": "false",
        "CAMUNDA_CLIENT_ID": "id",
        "CAMUNDA_OAUTH_URL": "http://login.invalid",
        "KUBERNETES_SERVICE_HOST": "kubernetes.invalid",
    }.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "p.bpmn").write_text(ONE_TASK)
    zeebe = Zeebe(deploy=[tmp_path / "p.bpmn"])
    zeebe.job("work", rate_limit="5/second")(lambda: None)
    with Harness(app_with(zeebe)) as h:
        h.instance(h.client.start_process("p")).assert_completed()


def test_a_client_that_the_app_opens_by_itself_gets_the_same_engine(monkeypatch):
    monkeypatch.setenv("ZEEBE_REST_ADDRESS", "embedded")  # Which would be another engine.
    zeebe, shop = Zeebe(), enum.Enum("Shop", {"ROUTE": "route"}, type=str)

    @asynccontextmanager
    async def lifespan(app):
        async with ZeebeClient() as client:
            await client.deploy({"p.bpmn": ONE_TASK, "q.bpmn": process("q")})
            await client.start_process("p", business_id="lifespan")
        yield

    app = FastAPI(lifespan=lifespan)
    app.include_router(zeebe.router)

    @app.post("/")
    def route():
        with ZeebeClient() as client:
            client.sync.start_process("q", business_id=shop.ROUTE)

    @zeebe.job("work")
    async def work():
        async with ZeebeClient() as client:
            await client.start_process("q", business_id="job")

    with Harness(app) as h:
        h.http.post("/")
        assert [each.business_id for each in h.client.search_process_instances()] == ["lifespan", "job", "route"]


def test_two_extensions_share_the_engine(app, zeebe):
    other = Zeebe()
    app.include_router(other.router)
    zeebe.job("first")(lambda: {"a": 1})
    other.job("second")(lambda: {"b": 2})
    with Harness(app, deploy=process("p", service_task("first"), service_task("second"))) as h:
        h.instance(h.client.start_process("p")).assert_completed().assert_variables(a=1, b=2)
        assert h.run_job("second").completed


def test_each_harness_starts_afresh_and_leaves_nothing(app, zeebe):
    zeebe.job("work")(lambda: None)
    for _ in range(3):
        with Harness(app, deploy=ONE_TASK) as h:
            h.client.start_process("p")
            assert len(h.instances("p")) == 1
            with pytest.raises(HarnessError, match="another harness"), Harness(app):
                pass
        assert zeebe.health().status == "stopped"
    assert not [each for each in threading.enumerate() if "portal" in each.name]
    with pytest.raises(HarnessError, match="not open"):
        h.advance(1)


@pytest.mark.parametrize("using", ["httpcore", "httpx"])
def test_respx_catches_the_apps_calls_and_not_the_tests(app, zeebe, using):
    @zeebe.job("work")
    async def work():
        async with httpx.AsyncClient() as client:
            return (await client.get("http://psp.invalid/charge")).json()

    with respx.mock(using=using) as mocks, Harness(app) as h:
        mocks.get("http://psp.invalid/charge").respond(json={"paid": True})
        assert h.http.get("/health/ready").status_code == 200
        assert h.run_job("work").variables == {"paid": True}
        assert len(mocks.calls) == 1


def test_state_cookies_compression_and_background_tasks(zeebe):
    @asynccontextmanager
    async def lifespan(app):
        yield {"greeting": "hello" * 200}

    app = app_with(zeebe, lifespan=lifespan)
    zeebe.job("work")(lambda: None)

    @app.post("/echo")
    async def echo(request: Request, tasks: BackgroundTasks):
        tasks.add_task(zeebe.client.start_process, "p")
        return [request.state.greeting, (await request.body()).decode(), request.cookies]

    with Harness(GZipMiddleware(app), deploy=ONE_TASK) as h:
        h.http.cookies["who"] = "kim"
        assert h.http.post("/echo/", content=b"body").json() == ["hello" * 200, "body", {"who": "kim"}]
        h.instances("p")[0].assert_completed()


def test_errors_reach_the_test_as_they_are(app):
    app.get("/broken")(lambda: 1 / 0)
    with Harness(app) as h:
        with pytest.raises(ZeroDivisionError):
            h.http.get("/broken")
        with pytest.raises(NotFound):
            h.client.start_process("missing")
    with Harness(app, raise_server_exceptions=False) as h:
        assert h.http.get("/broken").status_code == 500


def test_a_failed_start_up_is_raised():
    app = app_with(Zeebe(deploy=["nowhere/*.bpmn"]))
    for _ in range(2):
        with pytest.raises(ConfigurationError, match="nowhere"), Harness(app):
            pass
    with pytest.raises(HarnessError, match=r"include_router\(zeebe.router\)"), Harness(FastAPI()):
        pass


def test_a_start_up_that_hangs_is_an_error(zeebe):
    @asynccontextmanager
    async def lifespan(app):
        yield await asyncio.Event().wait()

    with (
        pytest.raises(NeverIdle, match="startup has not ended"),
        Harness(app_with(zeebe, lifespan=lifespan), timeout=1),
    ):
        pass


@pytest.mark.anyio
async def test_calls_at_the_same_time(app, zeebe):
    zeebe.job("work")(lambda: None)

    async def start():
        return h.instance(await h.client.start_process("p")).state

    async with AsyncHarness(app, deploy=ONE_TASK) as h:
        assert await asyncio.gather(*(start() for _ in range(100))) == ["COMPLETED"] * 100


def test_it_needs_neither_httpx2_nor_pytest():
    script = """
import sys
sys.modules["httpx2"] = sys.modules["pytest"] = None
from fastapi import FastAPI
from fastapi_zeebe import Zeebe
from fastapi_zeebe.testing import Harness
app = FastAPI()
app.include_router(Zeebe().router)
with Harness(app) as h:
    h.http.get("/health/ready").raise_for_status()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_its_own_models_go_to_the_deploy_tenants(app):
    with Harness(app, deploy=process("p", service_task("work")), deploy_tenants=["red", "blue"]) as h:
        for tenant in ("red", "blue"):
            assert h.instance(h.client.for_tenant(tenant).start_process("p")).tenant_id == tenant


def test_run_job_names_an_override_that_no_job_can_use(app, zeebe):
    def get_user(): ...
    def from_header(user: str = Header()): ...

    @zeebe.job("work", dependencies=[Depends(get_user)])
    def work(): ...

    with Harness(app) as h:
        app.dependency_overrides[get_user] = from_header
        with pytest.raises(ConfigurationError, match="from_header"):
            h.run_job("work")


def test_get_client_never_gives_the_other_extensions_client():
    one, two = Zeebe(), Zeebe()
    app = app_with(one)
    app.include_router(two.router)

    def client_of(zeebe):
        return Depends(lambda _=Depends(zeebe), client=Depends(get_client): client)

    @app.get("/second")
    def second(client=client_of(two)):
        return client is two.client

    @app.get("/both")
    def both(first=client_of(one), second=client_of(two)): ...

    with Harness(app) as h:
        assert h.http.get("/second").json() is True
        with pytest.raises(ConfigurationError, match="where a route needs both"):
            h.http.get("/both")
