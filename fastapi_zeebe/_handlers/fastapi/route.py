"""All that leans on how FastAPI and Starlette work inside: a job is a request to a route that no URL reaches."""

import inspect
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, NoReturn

from fastapi import APIRouter, Response, params, routing
from fastapi.routing import APIRoute
from starlette.applications import Starlette
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fastapi_zeebe._handlers.call import current_call
from fastapi_zeebe._handlers.fastapi.dependencies import with_signature
from fastapi_zeebe._model.errors import ConfigurationError

try:
    from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
except ImportError:  # Before 0.118, a route needs no stack from the app.

    def AsyncExitStackMiddleware(app: ASGIApp) -> ASGIApp:  # type: ignore[no-redef]
        return app


_PATH = "/fastapi-zeebe-job"
_OWNER = "__zeebe_owner__"
_SCOPE = {
    "type": "http",
    "asgi": {"version": "3.0"},
    "http_version": "1.1",
    "method": "POST",
    "scheme": "http",
    "path": _PATH,
    "raw_path": _PATH.encode(),
    "root_path": "",
    "query_string": b"",
    "headers": (),
    "client": None,
    "server": None,
}


class _NoResponse(Response):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A job's answer is its report."""


class _Unreachable(APIRoute):
    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return Match.NONE, {}


class StateNotFound(ConfigurationError, AttributeError):
    """Also an `AttributeError`, so that `getattr(request.state, name, default)` works."""


class _UnknownState(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise StateNotFound(
            f"request.state.{name} was asked for in a job, but the lifespan's state could not be found: "
            "run the app under an ASGI server or TestClient, and not by entering its lifespan by hand"
        )


class JobRoute:
    """Solves a handler's dependencies, enters the current call, and closes them."""

    def __init__(self, parameters: Sequence[inspect.Parameter], dependencies: Sequence[params.Depends]) -> None:
        nothing = _NoResponse()

        async def endpoint(**solved: Any) -> Response:
            await current_call.get().enter(solved)
            return nothing

        endpoint_ = with_signature(endpoint, parameters, "job")
        route = APIRoute(_PATH, endpoint_, dependencies=dependencies, response_model=None, methods=["POST"])
        self._app = AsyncExitStackMiddleware(route.app)

    async def __call__(self, app: Any, state: MutableMapping[str, Any] | None) -> None:
        scope = {**_SCOPE, "app": app, "router": app.router, "state": _UnknownState() if state is None else {**state}}
        await self._app(scope, _receive, _send)


async def _receive() -> Message:
    return {"type": "http.request", "body": b""}


async def _send(message: Message) -> None:
    """Nothing listens."""


def announce(router: APIRouter, owner: object, markers: Sequence[params.Depends] = ()) -> None:
    """Leave a mark of `owner` in the apps that include the router.

    It also carries lifespan dependencies, which FastAPI opens only if some route of the app has them.
    """

    def mark() -> None:
        """No request reaches it."""

    setattr(mark, _OWNER, owner)
    router.add_api_route(_PATH, mark, dependencies=markers, include_in_schema=False, route_class_override=_Unreachable)


def announced_in(app: Any) -> list[Any]:
    owners = (getattr(getattr(each, "endpoint", None), _OWNER, None) for each in routes_of(app))
    return list(dict.fromkeys(filter(None, owners)))


def apps_in(app: Any) -> list[Starlette]:
    """The app, those mounted in it, and those that middleware wraps."""
    if not isinstance(app, Starlette):
        return apps_in(app.app) if hasattr(app, "app") else []
    return [app, *(inner for route in app.routes for inner in apps_in(route) if inner is not app)]


def routes_of(app: Any) -> list[Any]:
    """In the order that they are matched, each with its whole path."""
    # Newer releases keep included routers as a tree.
    flatten: Any = getattr(routing, "iter_route_contexts", iter)
    return list(flatten(app.routes))


def lifespan_facts() -> tuple[MutableMapping[str, Any] | None, Callable[[], bool]]:
    """The state that the app's lifespans will yield, and a test of whether all of them have been entered.

    Starlette shows neither to a lifespan, but both are locals of one of our callers. The state cannot stand for the
    test, since a lifespan that wraps ours may drop what ours yields.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if "scope" in frame.f_code.co_varnames:
            scope = frame.f_locals.get("scope")
            if isinstance(scope, dict) and scope.get("type") == "lifespan":
                host = frame
                return scope.get("state"), lambda: host.f_locals.get("started") is not False  # noqa: B023
        frame = frame.f_back
    return None, lambda: True
