"""Having FastAPI solve a job's dependencies: a job is a request to a route that no URL reaches."""

import inspect
from collections.abc import MutableMapping, Sequence
from typing import Any, NoReturn

from fastapi import Response, params
from fastapi.exceptions import FastAPIError
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fastapi_zeebe._handlers.call import Call
from fastapi_zeebe._handlers.fastapi.dependencies import with_signature
from fastapi_zeebe._handlers.fastapi.request import Endpoint, JobRequest, current_request
from fastapi_zeebe._model.around import OnOpen
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.outcomes import Outcome

try:
    from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
except ImportError:  # Before 0.118, a route needs no stack from the app.

    def AsyncExitStackMiddleware(app: ASGIApp) -> ASGIApp:  # type: ignore[no-redef]
        return app


PATH = "/fastapi-zeebe-job"
_SCOPE = {
    "type": "http",
    "asgi": {"version": "3.0"},
    "http_version": "1.1",
    "method": "POST",
    "scheme": "http",
    "path": PATH,
    "raw_path": PATH.encode(),
    "root_path": "",
    "query_string": b"",
    "headers": (),
    "client": None,
    "server": None,
}


class _NoResponse(Response):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A job's answer is its report."""


class StateNotFound(ConfigurationError, AttributeError):
    """Also an `AttributeError`, so that `getattr(request.state, name, default)` works."""


class _UnknownState(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise StateNotFound(
            f"request.state.{name} was asked for in a job, but the lifespan's state could not be found: "
            "run the app under an ASGI server or TestClient, and not by entering its lifespan by hand"
        )


class JobRoute:
    """Opens a handler's dependencies, calls an endpoint with their values, and closes them."""

    def __init__(self, parameters: Sequence[inspect.Parameter], dependencies: Sequence[params.Depends]) -> None:
        no_response = _NoResponse()

        async def endpoint(**solved: Any) -> Response:
            request = current_request.get()
            try:
                request.outcome = await request.endpoint(solved)
            except BaseException as error:
                raise request.failed(error)  # noqa: B904 - it is the same error, or chains it
            return no_response

        function = with_signature(endpoint, parameters, "job")
        route = APIRoute(PATH, function, dependencies=dependencies, response_model=None, methods=["POST"])
        self._app = AsyncExitStackMiddleware(route.app)

    async def run(
        self,
        call: Call,
        endpoint: Endpoint,
        app: Any,
        state: MutableMapping[str, Any] | None,
        on_open: OnOpen | None = None,
    ) -> Outcome:
        """Give the endpoint's outcome, once every dependency has closed. `state` is that of the app's lifespan."""
        scope = {**_SCOPE, "app": app, "router": app.router, "state": _UnknownState() if state is None else {**state}}
        request = JobRequest(call, endpoint, on_open)
        token = current_request.set(request)
        try:
            await self._app(scope, _receive, _send)
        except (FastAPIError, UnboundLocalError):  # How FastAPI complains of a dependency that swallowed an error.
            if request.error is None:
                raise
        if request.error is not None:
            raise request.error
        current_request.reset(token)  # Or the arguments would stay in memory until the report is answered.
        return request.outcome


async def _receive() -> Message:
    return {"type": "http.request", "body": b""}


async def _send(message: Message) -> None:
    """Nothing listens."""
