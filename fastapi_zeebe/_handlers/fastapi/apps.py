"""Looking inside an app: its routes, the apps that are mounted in it, and the state of its lifespan."""

import inspect
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, params, routing
from fastapi.routing import APIRoute
from starlette.applications import Starlette
from starlette.routing import Match
from starlette.types import Scope

from fastapi_zeebe._handlers.fastapi.route import PATH
from fastapi_zeebe._model.errors import ConfigurationError

_OWNER = "__zeebe_owner__"


class _Unreachable(APIRoute):
    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return Match.NONE, {}


def announce(router: APIRouter, owner: object, markers: Sequence[params.Depends] = ()) -> None:
    """Leave a mark of `owner` in the apps that include the router.

    It also carries lifespan dependencies, which FastAPI opens only if some route of the app has them.
    """

    def mark() -> None:
        """No request reaches it."""

    setattr(mark, _OWNER, owner)
    router.add_api_route(PATH, mark, dependencies=markers, include_in_schema=False, route_class_override=_Unreachable)


def announced_in(app: Any) -> list[Any]:
    """The owners that `announce` has marked in this app, in the order of their routers."""
    owners = (getattr(getattr(route, "endpoint", None), _OWNER, None) for route in routes_of(app))
    return list(dict.fromkeys(filter(None, owners)))


def apps_in(app: Any) -> list[Starlette]:
    """The app, those mounted in it, and those that middleware wraps."""
    if not isinstance(app, Starlette):
        return apps_in(app.app) if hasattr(app, "app") else []
    return [app, *(inner for route in app.routes for inner in apps_in(route) if inner is not app)]


def routes_of(app: Any) -> list[Any]:
    """The app's routes in the order that they are matched, each with its whole path."""
    # Newer releases keep included routers as a tree.
    flatten: Any = getattr(routing, "iter_route_contexts", iter)
    return list(flatten(app.routes))


@dataclass(frozen=True)
class AppLifespan:
    """The lifespan of the whole app, of which ours is one part.

    Attributes:
        state: What the app's lifespans yield, if it could be found. It is filled when the last of them has started.
        has_started: Says whether all of them have. The state cannot tell, since an outer lifespan may drop ours.
    """

    state: MutableMapping[str, Any] | None = None
    has_started: Callable[[], bool] = lambda: True


def find_app_lifespan() -> AppLifespan:
    """Starlette shows neither fact to a lifespan, but both are local variables of its frame, which is calling us."""
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in ("starlette", "fastapi") and "lifespan_context" in code.co_names:
            variables = frame.f_locals
            if variables.get("started") is not False or not isinstance(variables.get("scope"), dict):
                raise ConfigurationError(
                    "this version of Starlette runs lifespans in a way that fastapi_zeebe does not know, so jobs "
                    "could begin before start-up has ended: upgrade fastapi-zeebe, or install an earlier Starlette"
                )
            host = frame
            return AppLifespan(variables["scope"].get("state"), lambda: host.f_locals["started"])  # noqa: B023
        frame = frame.f_back
    return AppLifespan()  # The lifespan was entered by hand.
