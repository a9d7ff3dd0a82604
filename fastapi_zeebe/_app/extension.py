"""`Zeebe`, the FastAPI extension, and the dependencies that give it and its client."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any, Unpack

from fastapi import APIRouter, Depends, params
from starlette.requests import HTTPConnection

from fastapi_zeebe._app.assembly import Assembly, ServiceContext
from fastapi_zeebe._app.probes import add_probes, refuse_clashes
from fastapi_zeebe._app.route_errors import errors_as_responses, errors_as_responses_in
from fastapi_zeebe._app.signals import holding_signals
from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._client.connection import Link
from fastapi_zeebe._handlers.fastapi.apps import AppLifespan, announce, announced_in, find_app_lifespan
from fastapi_zeebe._handlers.fastapi.dependencies import Overrides, lifespan_markers
from fastapi_zeebe._handlers.plan import Host, Plan
from fastapi_zeebe._handlers.router import Declaration, JobRouter
from fastapi_zeebe._handlers.signature import around_of
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.health import Health
from fastapi_zeebe._model.job import running_job
from fastapi_zeebe._model.options import materialise_iterators, suggestion
from fastapi_zeebe._model.protocols import Service
from fastapi_zeebe._model.runtime import current_runtime
from fastapi_zeebe._settings.keywords import ZeebeKeywords
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._variables.encoding import Encoder
from fastapi_zeebe._worker.job_type import JobTypeState

_EXTENSIONS = "fastapi_zeebe"
_CHOSEN = "fastapi_zeebe.chosen"
_ANSWERED = "fastapi_zeebe.answered"

_job_owner: contextvars.ContextVar["Zeebe"] = contextvars.ContextVar("fastapi_zeebe.owner")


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
        self._live: Assembly | None = None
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
        return [
            Plan(declaration, settings._options_for(declaration.type, declaration.options, environment), host)
            for declaration in list(self._declarations.values())
        ]

    def _accept(self, declarations: Sequence[Declaration]) -> None:
        if live := self._live:
            for handler in [live.make_handler(declaration) for declaration in declarations]:
                live.on_loop(lambda handler=handler: live.worker.add(handler))  # type: ignore[misc]
        for declaration in declarations:
            roots = [Depends(declaration.function), *declaration.dependencies]
            if around := around_of(declaration.function):
                roots.append(Depends(around.dependency))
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
        sharing = {self, *(other for other in _extensions(connection) if other._health_path == self._health_path)}
        return [zeebe.health() for zeebe in sharing]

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
        live = self._assemble(app, app_lifespan)
        setattr(app.state, _EXTENSIONS, extensions)
        extensions.append(self)
        self._live, self._link.connection = live, live.lifespan.connection
        try:
            with holding_signals(live.lifespan), errors_as_responses_in(app.router):
                try:
                    await live.lifespan.open()
                    while self._switched_early:
                        live.coordinator.set_paused(*self._switched_early.popitem())
                    yield None if app_lifespan.state is None else {_EXTENSIONS: extensions}
                finally:
                    for zeebe in extensions:  # Where no signal has begun their drains together.
                        if zeebe._live is not None:
                            zeebe._live.lifespan.drain_without_server()
                    await live.lifespan.aclose()
        finally:
            self._live = self._link.connection = None
            extensions.remove(self)
            if not extensions:
                delattr(app.state, _EXTENSIONS)
            await live.host.aclose()

    def _assemble(self, app: Any, app_lifespan: AppLifespan) -> Assembly:
        settings = ZeebeSettings.load({**self._given, **current_runtime.get().settings})
        environment = settings._read_environment()
        environment.refuse_unmatched([name for zeebe in {self, *extensions_of(app)} for name in zeebe._declarations])
        # Other programs read such variables too, so a strange one is no error.
        for variable, meant in environment.near_misses(ZeebeSettings.model_fields).items():
            log.warning("%s is not a setting, and is ignored: did you mean %s?", variable, meant)
        job_context = contextvars.copy_context()
        job_context.run(_job_owner.set, self)
        return Assembly(
            app,
            app_lifespan,
            settings,
            client=self.client,
            declarations=self._declarations.values(),
            job_overrides=self._job_overrides,
            job_context=job_context,
            service_factories=self._service_factories,
        )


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
