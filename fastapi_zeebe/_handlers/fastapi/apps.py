"""Looking inside an app: its routes, the apps that are mounted in it, and the state of its lifespan."""

import inspect
from collections.abc import MutableMapping, Sequence
from types import FrameType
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


class AppLifespan:
    """The lifespan of the whole app, of which ours is one part. `frame` is Starlette's, which runs it.

    Attributes:
        state: What the app's lifespans yield, if it could be found. It is filled when the last of them has started.
    """

    def __init__(self, frame: FrameType | None) -> None:
        self.state: MutableMapping[str, Any] | None = frame.f_locals["scope"].get("state") if frame else None
        self._frame = frame
        self._serving_line: int | None = None

    def has_started(self) -> bool:
        """Whether all the app's lifespans have. The state cannot tell, since an outer lifespan may drop ours."""
        if self._frame is not None and self._serving_line is None and self._frame.f_locals["started"]:
            self._serving_line = self._frame.f_lineno  # It waits on that line for the server's shutdown message.
        return self._frame is None or self._serving_line is not None

    def is_ending(self) -> bool:
        """Whether the lifespans have begun to end. Those of later routers do so before ours hears of it."""
        return self._frame is not None and self._serving_line not in (None, self._frame.f_lineno)


def find_app_lifespan() -> AppLifespan:
    """Starlette shows none of this to a lifespan, but it is all in its frame, which is among our callers."""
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
            return AppLifespan(frame)
        frame = frame.f_back
    return AppLifespan(None)  # The lifespan was entered by hand.
