"""The extension: where the parts are joined."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any, Unpack

from fastapi import APIRouter, Depends, params
from starlette.requests import HTTPConnection

from fastapi_zeebe._app.lifespan import Lifespan
from fastapi_zeebe._app.probes import add_probes, refuse_clashes
from fastapi_zeebe._app.route_errors import errors_as_responses
from fastapi_zeebe._app.signals import holding_signals
from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._client.connection import Connection, Link
from fastapi_zeebe._handlers.fastapi.apps import AppLifespan, announce, announced_in, find_app_lifespan
from fastapi_zeebe._handlers.fastapi.dependencies import Overrides, lifespan_markers
from fastapi_zeebe._handlers.handler import JobHandler
from fastapi_zeebe._handlers.plan import Host, Plan
from fastapi_zeebe._handlers.router import Declaration, JobRouter
from fastapi_zeebe._handlers.signature import around_of
from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe._model.errors import ConfigurationError, needs_extra
from fastapi_zeebe._model.health import Health
from fastapi_zeebe._model.job import running_job
from fastapi_zeebe._model.options import materialise_iterators, suggestion
from fastapi_zeebe._model.protocols import Coordinator, Handler, Service
from fastapi_zeebe._model.runtime import current_runtime
from fastapi_zeebe._settings.keywords import ZeebeKeywords
from fastapi_zeebe._settings.settings import EMBEDDED, ZeebeSettings
from fastapi_zeebe._telemetry.logs import JobFields, add_job_fields_to_records, job_fields, log
from fastapi_zeebe._telemetry.metrics import Metrics
from fastapi_zeebe._variables.encoding import Encoder
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.job_type import JobTypeState
from fastapi_zeebe._worker.limits.local import LocalCoordinator
from fastapi_zeebe._worker.pacing import LoopBreaks
from fastapi_zeebe._worker.suspects import Suspects
from fastapi_zeebe._worker.worker import Worker

_EXTENSIONS = "fastapi_zeebe"
_CHOSEN = "fastapi_zeebe.chosen"
_ANSWERED = "fastapi_zeebe.answered"

_job_owner: contextvars.ContextVar["Zeebe"] = contextvars.ContextVar("fastapi_zeebe.owner")


@dataclass(frozen=True, kw_only=True)
class ServiceContext:
    """What a service, such as the outbox relay, is made from in each lifespan."""

    client: ZeebeClient
    connection: Connection
    clock: Clock
    metrics: Metrics


@dataclass(frozen=True, kw_only=True)
class _Live:
    lifespan: Lifespan
    worker: Worker
    coordinator: Coordinator
    make_handler: Callable[[Declaration], Handler]

    def on_loop(self, action: Callable[[], object]) -> None:
        """Now if we are on the app's event loop, and else next."""
        loop = self.lifespan.connection.loop
        if asyncio._get_running_loop() is loop:
            action()
        else:
            loop.call_soon_threadsafe(action)


class Switched:
    """The result of `pause` or `resume`, which has already taken effect in this process.

    Awaiting it is optional. With `redis_url`, the await returns once Redis has the change for the other replicas.
    """

    def __init__(self) -> None:
        self._everywhere: Future[Awaitable[object] | None] = Future()

    def __await__(self) -> Generator[Any, None, None]:
        if pending := (yield from asyncio.wrap_future(self._everywhere).__await__()):
            yield from asyncio.shield(pending).__await__()


class Zeebe(JobRouter):
    """The FastAPI extension. It runs job workers, health probes and a client in the app's lifespan.

    Creating one opens no connection and reads no environment variable. So an invalid setting or handler raises
    `ConfigurationError` when the app starts.

    ```python
    from fastapi import FastAPI

    from fastapi_zeebe import Zeebe

    zeebe = Zeebe()
    app = FastAPI()
    app.include_router(zeebe.router)


    @zeebe.job("ship-order")
    async def ship(order_id: str) -> dict[str, str]:
        return {"trackingCode": f"T-{order_id}"}
    ```

    An app can have several. `Depends(zeebe)` then gives a route that one, and a `get_client` after it gives that one's
    client. A route or job that needs two clients takes `.client` of each, since FastAPI calls `get_client` only once.

    Args:
        dependencies: Dependencies that run for every job.
        job_overrides: For jobs only, replaces a dependency that needs an HTTP request with one that does not.
        health_path: The probes are `<health_path>/live` and `/ready`. `None` leaves them out.
        settings: Any of `ZeebeSettings`. These beat the environment. `settings_class` names a subclass to read them.

    Attributes:
        router: The router to include in the app. It has the lifespan and the probes.
        client: The app's `ZeebeClient`. It is open while the app runs.
    """

    def __init__(
        self,
        *,
        dependencies: Sequence[params.Depends] = (),
        job_overrides: Overrides | None = None,
        health_path: str | None = "/health",
        **settings: Unpack[ZeebeKeywords],
    ) -> None:
        super().__init__(dependencies=dependencies)
        self._given = materialise_iterators(settings)
        self._job_overrides = dict(job_overrides or {})
        self._health_path = health_path
        self._link = Link(
            "it opens with zeebe.router's lifespan, which lies inside the app's own. Include the router and start the "
            "app; in the app's lifespan function, use `async with ZeebeClient()`"
        )
        self._service_factories: list[Callable[[ServiceContext], Service]] = []
        self._switched_early: dict[str, bool] = {}
        self._live: _Live | None = None
        self.client = ZeebeClient._on(self._link)
        self.router = APIRouter(lifespan=self._lifespan)
        announce(self.router, self)
        if health_path is not None:
            add_probes(self.router, "/" + health_path.strip("/"), self._healths)

    @property
    def settings(self) -> ZeebeSettings:
        """The settings of the running app or, before start-up, those that it would start with.

        Raises `ConfigurationError` if one is not valid.
        """
        return self._live.lifespan.connection.settings if self._live else ZeebeSettings.load(self._given)

    def health(self) -> Health:
        """The state that the probes report, for an app that has probes of its own. It makes no network call."""
        return self._live.lifespan.health() if self._live else Health("stopped", live=False, ready=False)

    def job_types(self) -> list[JobTypeState]:
        """The live state of each job type in this process."""
        return self._live.worker.job_types() if self._live else []

    def pause(self, type: str) -> Switched:
        """Stop taking jobs of a type. Running jobs finish. With `redis_url`, every replica pauses.

        It can be called from any thread. Raises `ConfigurationError` if no handler has the type.
        """
        return self._switch(type, paused=True)

    def resume(self, type: str) -> Switched:
        """Take jobs of a paused type again. Raises `ConfigurationError` if no handler has the type."""
        return self._switch(type, paused=False)

    def remove_job(self, type: str) -> None:
        """Remove a type's handler. Running jobs finish, and the others go back with their retries intact.

        A new handler for the type starts once those jobs have ended. Raises `ConfigurationError` if the type has none.
        """
        self._declarations.pop(self._known(type))
        if live := self._live:
            live.on_loop(lambda: live.worker.remove(type))

    def admin_router(
        self, *, dependencies: Sequence[params.Depends], prefix: str = "", bpmn_js_url: str | None = None
    ) -> APIRouter:
        """A router with the jobs page, and these JSON routes.

        | Route | Answer |
        |---|---|
        | `GET /catalogue` | Each type's `handler`, `description`, `headers`, `errors` and `limits` (1) |
        | `GET /state` | `health`, `engine`, `workers_enabled`, and `job_types` as in `JobTypeState` |
        | `GET /cluster` | Each type's `backlog` and `uncaught_errors`, from the engine's search |
        | `POST /jobs/{type}/pause`, `/resume` | `type`, `paused`, `holds_for`, `pending` and `detail` (2) |
        | `GET /models`, `/models/{key}` | The models; one model's diagram and the places where it makes jobs |
        | `GET /instances` | Counts by state, up to 1,000 instances, newest first, and the `next` page's `before` (3) |
        | `GET /instances/{key}` | The last 200 steps, up to 50 incidents and 50 waits, and the variables (4) |

        1. Also `input` and `output` as JSON Schema, and an `outline` of them for display.
        2. Percent-encode the type. An unknown type is a 404. `holds_for` is `this_process`, or `all_replicas` with
           `redis_url`. If Redis does not answer in 2 s, the status is 202 and `pending` is true. The other replicas
           then follow when Redis is back, if this process is still running.
        3. Embedded engine only. It takes `process_id`, `model_key`, `state`, `search`, `before` and `limit`.
        4. Embedded engine only. Each variable is cut to 2,000 characters of JSON.

        The routes are listed in the OpenAPI document, unless you pass `include_in_schema=False` to `include_router`.

        Args:
            dependencies: They guard every route, the page too. An empty list leaves the routes open to anyone.
            prefix: The page is at `<prefix>/`. It also works under `root_path` and in a mounted app.
            bpmn_js_url: Your own copy of `dist/bpmn-viewer.production.min.js` from the npm package `bpmn-js`. By
                default the browser loads a pinned version from jsDelivr, with an integrity hash. Your copy is not
                checked against that hash. If loading fails or takes 5 s, a table of tasks replaces the diagram.
        """
        from fastapi_zeebe._app.admin import AdminView, admin_router

        view = AdminView(
            plans=self._plans,
            job_types=self.job_types,
            health=self.health,
            pause=self.pause,
            resume=self.resume,
            connection=self._link.get,
        )
        return admin_router(view, dependencies=dependencies, prefix=prefix, bpmn_js_url=bpmn_js_url)

    def add_service(self, factory: Callable[[ServiceContext], Service]) -> None:
        """Add background work that starts and drains with the worker. `SqlStore.bind` adds its relay this way.

        Raises `ConfigurationError` if the app has started.
        """
        if self._live:
            raise ConfigurationError("a service must be added before the app starts")
        self._service_factories.append(factory)

    async def __call__(self, connection: HTTPConnection) -> AsyncIterator["Zeebe"]:
        """`Depends(zeebe)` gives this object. A `get_client` or `get_zeebe` that comes after it means it too."""
        if connection.scope.get(_ANSWERED, self) is not self:
            raise ConfigurationError(
                "get_client or get_zeebe has answered with another Zeebe, and FastAPI would repeat that answer for "
                "the whole request: where a route needs both, take each one's `.client` from Depends(zeebe)"
            )
        connection.scope[_CHOSEN] = self
        with errors_as_responses(connection):
            yield self

    def _plans(self, app: Any) -> list[Plan]:
        """Every handler as it would run in this app, without a lifespan."""
        settings = self.settings
        environment = settings._read_environment()
        host = Host(
            app=app, encoder=Encoder(camel=settings.variable_case == "camel"), job_overrides=self._job_overrides
        )
        declarations = list(self._declarations.values())
        return [Plan(each, settings._options_for(each.type, each.options, environment), host) for each in declarations]

    def _accept(self, declarations: Sequence[Declaration]) -> None:
        if live := self._live:
            for handler in [live.make_handler(each) for each in declarations]:
                live.on_loop(lambda handler=handler: live.worker.add(handler))  # type: ignore[misc]
        for each in declarations:
            around = around_of(each.function)
            roots = [Depends(each.function), *each.dependencies, *([Depends(around.dependency)] if around else [])]
            with suppress(ConfigurationError):  # Start-up meets it again, when all the app's types are defined.
                if markers := list(lifespan_markers(roots, self._job_overrides, set())):
                    announce(self.router, self, markers)

    def _known(self, job_type: str) -> str:
        if job_type not in self._declarations:
            raise ConfigurationError(
                f"no handler has the job type {job_type!r}{suggestion(job_type, list(self._declarations))}"
            )
        return job_type

    def _switch(self, job_type: str, *, paused: bool) -> Switched:
        self._known(job_type)
        switched = Switched()
        if live := self._live:
            live.on_loop(lambda: switched._everywhere.set_result(live.coordinator.set_paused(job_type, paused)))
        else:
            self._switched_early[job_type] = paused
            switched._everywhere.set_result(None)
        return switched

    def _healths(self, connection: HTTPConnection) -> list[Health]:
        sharing = {self, *(each for each in _extensions(connection) if each._health_path == self._health_path)}
        return [each.health() for each in sharing]

    @asynccontextmanager
    async def _lifespan(self, app: Any) -> AsyncIterator[Any]:
        extensions: list[Zeebe] = getattr(app.state, _EXTENSIONS, [])
        if self in extensions:  # The router was included twice.
            yield None
            return
        if self._live is not None:
            raise ConfigurationError(
                "this Zeebe runs in another app already: make one for each app, sharing a JobRouter"
            )
        refuse_clashes(app)
        app_lifespan = find_app_lifespan()
        host, live = self._assemble(app, app_lifespan)
        setattr(app.state, _EXTENSIONS, extensions)
        extensions.append(self)
        self._live, self._link.connection = live, live.lifespan.connection
        try:
            with holding_signals(live.lifespan):
                try:
                    await live.lifespan.open()
                    while self._switched_early:
                        live.coordinator.set_paused(*self._switched_early.popitem())
                    yield None if app_lifespan.state is None else {_EXTENSIONS: extensions}
                finally:
                    for each in extensions:  # Where no signal has begun their drains together.
                        if each._live is not None:
                            each._live.lifespan.drain_without_server()
                    await live.lifespan.aclose()
        finally:
            self._live = self._link.connection = None
            extensions.remove(self)
            if not extensions:
                delattr(app.state, _EXTENSIONS)
            await host.aclose()

    def _assemble(self, app: Any, app_lifespan: AppLifespan) -> tuple[Host, _Live]:
        runtime = current_runtime.get()
        settings = ZeebeSettings.load({**self._given, **runtime.settings})
        environment = settings._read_environment()
        environment.refuse_unmatched([name for each in {self, *extensions_of(app)} for name in each._declarations])
        # Other programs read such variables too, so a strange one is no error.
        for variable, meant in environment.near_misses(ZeebeSettings.model_fields).items():
            log.warning("%s is not a setting, and is ignored: did you mean %s?", variable, meant)
        clock = runtime.clock
        connection = Connection(settings, runtime.transport)
        metrics = Metrics(settings.meter_provider, connection.tracing.system)
        host = Host(
            app=app,
            encoder=connection.encoder,
            job_overrides=self._job_overrides,
            logged_variables=settings.log_variables,
            state=app_lifespan.state,
            max_processes=settings.max_processes,
        )
        add_job_fields_to_records()
        variables = contextvars.copy_context()
        variables.run(job_fields.set, JobFields(settings.worker_name, settings.log_variables))
        variables.run(_job_owner.set, self)
        coordinator = _open_coordinator(settings, clock)
        tracks_crashes = runtime.tracks_crashes and settings.rest_address != EMBEDDED  # That engine dies with us.
        worker = Worker(
            WorkerContext(
                settings=settings,
                backend=connection.backend,
                streams_for=connection.streams_for,
                coordinator=coordinator,
                encoder=connection.encoder,
                clock=clock,
                tracing=connection.tracing,
                metrics=metrics,
                context_variables=variables,
                observers=runtime.observers,
                loop_breaks=LoopBreaks() if runtime.paces_starts else None,
                suspects=Suspects(settings.rest_address if tracks_crashes else None, clock),
                app_is_ending=app_lifespan.is_ending,
            )
        )

        def make_handler(declaration: Declaration) -> Handler:
            options = settings._options_for(declaration.type, declaration.options, environment)
            return runtime.wrap_handler(JobHandler(declaration, options, host))

        for declaration in self._declarations.values():
            worker.add(make_handler(declaration))
        context = ServiceContext(client=self.client, connection=connection, clock=clock, metrics=metrics)
        services = [worker, *(factory(context) for factory in self._service_factories)]
        lifespan = Lifespan(connection, metrics, services, app_lifespan.has_started)
        return host, _Live(lifespan=lifespan, worker=worker, coordinator=coordinator, make_handler=make_handler)


def extensions_of(app: Any) -> list[Zeebe]:
    """Each `Zeebe` whose router the app includes, whether or not the app has started."""
    return announced_in(app)


async def get_zeebe(connection: HTTPConnection) -> Zeebe:
    """A dependency that gives the app's `Zeebe`. In a job, that is the one that runs the job.

    Raises `ConfigurationError` if none is running, or if the app has several and the route has not named one.
    """
    if chosen := connection.scope.get(_CHOSEN) or (running_job.get() and _job_owner.get(None)):
        connection.scope[_ANSWERED] = chosen
        return chosen
    extensions = _extensions(connection)
    if not extensions:
        raise ConfigurationError(
            "no Zeebe is running in this app: call app.include_router(zeebe.router), and run the app's lifespan "
            "(in a test, `with TestClient(app)` or `with Harness(app)`)"
        )
    if len(extensions) > 1:
        raise ConfigurationError("this app has more than one Zeebe: name the one that is meant with Depends(zeebe)")
    return extensions[0]


async def get_client(
    connection: HTTPConnection, zeebe: Annotated[Zeebe, Depends(get_zeebe)]
) -> AsyncIterator[ZeebeClient]:
    """A dependency that gives the app's `ZeebeClient`. It raises what `get_zeebe` raises.

    In a route, some errors that the app neither catches nor handles become responses. `EngineUnavailable` is 503. A
    `NotFound` or a `Conflict` about one instance, user task or document is 404 or 409. `InvalidCursor` is 400.
    """
    with errors_as_responses(connection):
        yield zeebe.client


def _extensions(connection: HTTPConnection) -> list[Zeebe]:
    # A mounted app has no lifespan of its own, but gets the outer app's state.
    outer = connection.scope.get("state", {}).get(_EXTENSIONS, ())
    return list(getattr(connection.app.state, _EXTENSIONS, outer))


def _open_coordinator(settings: ZeebeSettings, clock: Clock) -> Coordinator:
    if settings.redis_url is None:
        return LocalCoordinator(clock)
    with needs_extra("redis", "redis_url"):
        from fastapi_zeebe._worker.limits.redis import RedisCoordinator

    return RedisCoordinator(settings, settings.redis_url.get_secret_value())
