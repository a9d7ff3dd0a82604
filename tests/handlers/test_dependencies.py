"""These also run on the oldest FastAPI that the project supports."""

import asyncio
import functools
import inspect
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from decimal import Decimal
from typing import Annotated

import anyio.from_thread
import anyio.to_thread
import pytest
from fastapi import BackgroundTasks, Cookie, Depends, FastAPI, Header, HTTPException, Request, Security
from fastapi.exceptions import FastAPIError
from fastapi.security import HTTPBearer, SecurityScopes
from pydantic import BaseModel

from fastapi_zeebe import (
    BpmnError,
    ConfigurationError,
    Job,
    JobRouter,
    UserTask,
    Variable,
    Variables,
    Zeebe,
    ZeebeClient,
    current_job,
    get_client,
    get_zeebe,
)
from fastapi_zeebe.testing import Harness
from tests.handlers.support import run
from tests.support.bpmn import process, service_task
from tests.support.running import app_with, running, until
from tests.support.stage import Stage, all_completed


class Line(BaseModel):
    unit_price: Decimal


class Order(BaseModel):
    order_lines: list[Line]


VARIABLES = {"theOrder": {"orderLines": [{"unitPrice": 0.1}]}, "tags": ["a", "b"], "note": None, "amount": 19.99}
EXPECTED = (Order(order_lines=[Line(unit_price=Decimal("0.1"))]), ["a", "b"], None, Decimal("19.99"))


async def as_coroutine(the_order: Order, tags: list[str], note: str | None, amount: Decimal):
    return the_order, tags, note, amount


def as_function(the_order: "Order", tags: list[str], note: str | None, amount: Decimal):
    return the_order, tags, note, amount


def as_generator(the_order: Order, tags: list[str], note: str | None, amount: Decimal):
    yield the_order, tags, note, amount


async def as_async_generator(the_order: Order, tags: list[str], note: str | None, amount: Decimal):
    yield the_order, tags, note, amount


class AsClass(tuple):
    def __new__(cls, the_order: Order, tags: list[str], note: str | None, amount: Decimal):
        return (the_order, tags, note, amount)


class AsInstance:
    async def __call__(self, the_order: "Order", tags: list[str], note: str | None, amount: Decimal):
        return the_order, tags, note, amount


@functools.wraps(as_coroutine)
def as_decorated(**arguments):
    return as_coroutine(**arguments)


KINDS = [
    *(as_coroutine, as_function, as_generator, as_async_generator, AsClass, AsInstance(), as_decorated),
    functools.partial(as_coroutine, tags=["a", "b"]),
]


@pytest.mark.parametrize("dependency", KINDS)
@pytest.mark.parametrize("how", ["direct", "nested", "overridden", "overridden late", "job_overrides"])
def test_a_dependency_gets_variables_exactly_as_a_handler_does(dependency, how):
    def placeholder(): ...

    def outer(inner=Depends(dependency)):
        return inner

    zeebe, seen = Zeebe(job_overrides={placeholder: dependency} if how == "job_overrides" else None), []

    @zeebe.job("a")
    async def handler(got=Depends({"direct": dependency, "nested": outer}.get(how, placeholder))):
        seen.append(got)

    app = app_with(zeebe)
    if how == "overridden":
        app.dependency_overrides[placeholder] = dependency
    with Harness(app) as h:
        if how == "overridden late":
            app.dependency_overrides[placeholder] = dependency
        key = (
            h.client.deploy({"p.bpmn": process("p", service_task("a"))}) and h.client.start_process("p", VARIABLES).key
        )
        h.instance(key).assert_completed()
    assert seen == [EXPECTED]


def test_one_dependency_serves_a_route_and_a_job():
    zeebe = Zeebe()
    app = app_with(zeebe)

    def get_order(order_id: int):
        return {"id": order_id, "inJob": current_job() is not None}

    @app.get("/orders/{order_id}")
    @zeebe.job("a")
    async def show(order: Annotated[dict, Depends(get_order)]):
        return order

    with Harness(app) as h:
        assert h.http.get("/orders/7").json() == {"id": 7, "inJob": False}
        assert h.run_job("a", {"orderId": 7}).variables == {"id": 7, "inJob": True}


def test_dependencies_are_cached_and_ordered_as_in_a_route():
    calls = []

    def noting(name):
        return lambda: calls.append(name)

    def scoped(scopes: SecurityScopes):
        calls.append(scopes.scopes)

    shared = noting("shared")
    zeebe, router = Zeebe(dependencies=[Depends(noting("zeebe"))]), JobRouter(dependencies=[Depends(noting("router"))])

    @router.job("a", dependencies=[Depends(noting("job"))])
    def handler(
        a=Depends(shared), b=Depends(shared), c=Depends(shared, use_cache=False), d=Security(scoped, scopes=["x"])
    ):
        calls.append("handler")

    zeebe.include_jobs(router)
    with Harness(app_with(zeebe, dependencies=[Depends(noting("app"))])) as h:
        h.run_job("a")
    assert calls == ["zeebe", "router", "job", "shared", "shared", ["x"], "handler"]


def transaction(kind, log, commit=lambda: None):
    def sync():
        try:
            yield
            commit()
            log.append("commit")
        except Exception as error:
            log.append(f"rollback {type(error).__name__}")
            raise

    async def asynchronous():
        with contextmanager(sync)():
            yield

    return {"def": sync, "async": asynchronous}[kind]


@pytest.mark.parametrize("kind", ["def", "async"])
@pytest.mark.parametrize(
    ("ending", "logged", "retries"),
    [
        ({"ok": 1}, "commit", None),
        (BpmnError("NO"), "rollback BpmnError", None),
        (ValueError(), "rollback ValueError", 2),
        (HTTPException(404), "rollback HTTPException", 0),
        (SystemExit(1), "rollback JobInterrupted", 2),
        (asyncio.CancelledError(), "rollback JobInterrupted", 2),
        ({"bad": float("nan")}, "rollback InvalidVariables", 0),
    ],
)
def test_what_ends_a_run_passes_through_its_dependencies(kind, ending, logged, retries):
    log = []

    async def handler(_=Depends(transaction(kind, log))):
        if isinstance(ending, BaseException):
            raise ending
        return ending

    outcome = run(handler)
    assert log == [logged]
    assert retries is None or outcome.retries == retries


@pytest.mark.parametrize("kind", ["def", "async"])
def test_a_failed_commit_fails_the_job(kind):
    def handler(_=Depends(transaction(kind, [], commit=lambda: 1 / 0))):
        return {"paid": True}

    outcome = run(handler)
    assert (outcome.retries, outcome.message.split()[0]) == (2, "ZeroDivisionError")


@pytest.mark.anyio
async def test_the_engine_hears_nothing_until_the_dependencies_have_closed():
    zeebe, stage, closing, may_close = Zeebe(), Stage(), asyncio.Event(), asyncio.Event()

    async def session():
        yield
        closing.set()
        await may_close.wait()

    zeebe.job("a", dependencies=[Depends(session)])(lambda: None)
    async with stage.replica(zeebe):
        [job] = stage.jobs("a")
        await closing.wait()
        await asyncio.sleep(0.02)
        assert job.report is None
        may_close.set()
        await all_completed([job])
    stage.gateway.close()


@pytest.mark.parametrize("kind", ["def", "async"])
def test_a_dependency_that_swallows_an_error_does_not_complete_the_job(kind):
    def sync():
        with suppress(Exception):
            yield

    async def asynchronous():
        with suppress(Exception):
            yield

    swallow = Depends({"def": sync, "async": asynchronous}[kind])

    async def declines(_=swallow):
        raise BpmnError("NO")

    async def never_runs(_=swallow, broken=Depends(lambda: 1 / 0)): ...

    assert run(declines).error_code == "NO"
    assert run(never_runs).retries == 2


def test_invalid_variables_open_no_dependency():
    opened = []

    async def handler(amount: int, _=Depends(lambda: opened.append(1))): ...

    assert (run(handler, {"amount": "x"}).retries, opened) == (0, [])


def test_a_job_gets_the_app_its_state_and_the_client():
    @asynccontextmanager
    async def lifespan(app):
        yield {"pool": "the pool"}

    zeebe = Zeebe()
    app = app_with(zeebe, lifespan=lifespan)

    @zeebe.job("a")
    async def handler(request: Request, client: Annotated[ZeebeClient, Depends(get_client)], own=Depends(get_zeebe)):
        leaked, request.state.mine = hasattr(request.state, "mine"), 1
        return {"got": [request.app is app, request.state.pool, own is zeebe, client.tenant_id, leaked]}

    with Harness(app) as h:
        for _ in range(2):
            assert h.run_job("a").variables == {"got": [True, "the pool", True, "<default>", False]}


@pytest.mark.skipif("scope" not in inspect.signature(Depends).parameters, reason="this FastAPI has no scopes")
@pytest.mark.parametrize("scope", ["lifespan", "function"])
def test_a_dependencys_scope_is_kept(scope):
    events = []

    async def pool():
        events.append("open")
        yield "pool"
        events.append("close")

    def connection(pool=Depends(pool, scope=scope)):
        return pool

    zeebe = Zeebe()
    zeebe.job("a")(lambda got=Depends(connection): {"got": got})
    app = app_with(zeebe)
    with Harness(app) as h:
        assert h.run_job("a").variables == h.run_job("a").variables == {"got": "pool"}
        assert h.http.post("/fastapi-zeebe-job").status_code == 404
        assert h.http.get("/openapi.json").json()["paths"] == {}
    assert events == ["open", "close"] * (1 if scope == "lifespan" else 2)


@pytest.mark.anyio
async def test_state_that_cannot_be_found_gives_a_clear_error(caplog):
    zeebe = Zeebe(rest_address="embedded")
    app = app_with(zeebe)

    @zeebe.job("a")
    async def handler(request: Request):
        return {"pool": request.state.pool}

    async with app.router.lifespan_context(app):
        await zeebe.client.deploy({"p.bpmn": process("p", service_task("a"))})
        await zeebe.client.start_process("p")
        await until(lambda: "the lifespan's state could not be found" in caplog.text)


@pytest.mark.anyio
async def test_def_handlers_and_dependencies_hold_none_of_the_routes_threads():
    zeebe, stage, inside, release = Zeebe(concurrency=50), Stage(), [], threading.Event()

    def block():
        inside.append(current_job().key)
        release.wait(20)

    zeebe.job("handler")(block)
    zeebe.job("dependency", dependencies=[Depends(block)])(lambda: None)
    jobs = stage.jobs("handler", 50) + stage.jobs("dependency", 50)
    async with stage.replica(zeebe):
        await until(lambda: len(set(inside)) == 100)
        assert anyio.to_thread.current_default_thread_limiter().borrowed_tokens == 0
        release.set()
        await all_completed(jobs)
    stage.gateway.close()


@pytest.mark.anyio
async def test_with_two_in_one_app_a_route_names_its_own():
    one, two = Zeebe(rest_address="embedded"), Zeebe(rest_address="embedded")
    app = app_with(one)
    app.include_router(two.router)

    @app.get("/named")
    async def named(zeebe=Depends(two), client=Depends(get_client)):
        return [zeebe is two, client is two.client]

    app.get("/unnamed")(lambda client=Depends(get_client): None)
    async with running(app) as http:
        assert (await http.get("/named")).json() == [True, True]
        with pytest.raises(ConfigurationError, match=r"Depends\(zeebe\)"):
            await http.get("/unnamed")


def needs_header(x_user: Annotated[str, Header()]): ...


class Session: ...


async def with_header(user=Depends(needs_header)): ...
async def with_bearer(token=Depends(HTTPBearer())): ...
async def with_tasks(tasks: BackgroundTasks): ...
async def with_unmarked_dependency(session: Session): ...
async def with_unknown_type(order: "Missing"): ...  # noqa: F821
async def with_kwargs(**variables): ...
async def with_user_task(task: UserTask): ...
async def with_uncalled_marker(order: Annotated[int, Variable]): ...
async def with_scalar_variables(order: Annotated[int, Variables()]): ...
async def with_bare_result() -> int: ...


async def with_yield():
    yield


@pytest.mark.parametrize(
    ("handler", "message"),
    [
        (with_header, "dependency needs_header: parameter 'x_user' needs an HTTP request.*job_overrides"),
        (with_bearer, "dependency HTTPBearer.*job_overrides"),
        (with_tasks, "parameter 'tasks' is BackgroundTasks"),
        (with_unmarked_dependency, r"parameter 'session'.*Depends\(...\)"),
        (with_unknown_type, "annotation of 'order' cannot be resolved.*Missing"),
        (with_kwargs, r"parameter 'variables'.*Variables\(\)"),
        (with_user_task, "only a task_listener"),
        (with_uncalled_marker, "Variable without its brackets"),
        (with_scalar_variables, "needs a model"),
        (with_bare_result, "result='name'"),
        (with_yield, "cannot yield"),
    ],
)
def test_a_bad_signature_stops_start_up_by_name(handler, message):
    with pytest.raises(ConfigurationError, match=rf"job 'a' \({handler.__name__}\): .*{message}"):
        run(handler)


def test_optional_http_inputs_get_their_defaults_and_required_ones_can_be_replaced():
    def optional(language: Annotated[str, Header()] = "en", cart: str | None = Cookie(None)):
        return [language, cart]

    async def handler(user=Depends(needs_header), rest=Depends(optional), token=Depends(HTTPBearer(auto_error=False))):
        return {"got": [user, *rest, token]}

    def of_job(job: Job):
        return job.type

    assert run(handler, settings={"job_overrides": {needs_header: of_job}}).variables == {
        "got": ["a", "en", None, None]
    }


def test_a_job_cannot_be_built_from_a_request():
    def as_body(job: Job): ...
    def as_class(job: Annotated[Job, Depends()]): ...

    for endpoint in (as_body, as_class):
        with pytest.raises(FastAPIError):
            FastAPI().post("/")(endpoint)


def seven():
    return 7


def test_a_dependencys_type_may_be_known_to_type_checkers_only():
    async def handler(one: "Pool[Row]" = Depends(seven), two: "Annotated[Pool, Depends(seven)]" = 0):  # noqa: F821
        return {"sum": one + two}

    async def unknown_dependency(one: "Annotated[int, Depends(local)]"): ...  # noqa: F821

    assert run(handler).variables == {"sum": 14}
    with pytest.raises(ConfigurationError, match="'local' is not defined"):
        run(unknown_dependency)


def test_one_job_cannot_change_anothers_default():
    async def handler(seen: list[int] = []):  # noqa: B006
        seen.append(1)
        return {"seen": seen}

    assert run(handler).variables == run(handler).variables == {"seen": [1]}


def test_a_def_handler_can_call_async_code_as_a_def_route_can():
    async def key_of_job():
        return current_job().type

    def handler():
        anyio.from_thread.check_cancelled()
        return {"got": [anyio.from_thread.run(key_of_job), anyio.from_thread.run_sync(seven)]}

    assert run(handler).variables == {"got": ["a", 7]}


@pytest.mark.parametrize("kind", ["def", "async"])
def test_a_failed_commit_fails_the_job_even_if_an_outer_dependency_swallows_it(kind):
    def audit():
        with suppress(Exception):
            yield

    def handler(_=Depends(audit), session=Depends(transaction(kind, [], commit=lambda: 1 / 0))):
        return {"paid": True}

    assert run(handler).message.startswith("ZeroDivisionError")
