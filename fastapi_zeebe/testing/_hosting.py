"""The app's side of an ASGI server, with no socket: its lifespan, and HTTP clients that reach it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fastapi_zeebe._model.runtime import Runtime, current_runtime
from fastapi_zeebe.testing._errors import HarnessError, NeverIdle

# A drain that has a hung thread takes a second, however short the timeout of calls is.
_MIN_LIFESPAN_TIMEOUT = 5
_CLIENT: dict[str, Any] = {"base_url": "http://testserver", "follow_redirects": True, "trust_env": False}


def with_runtime(app: ASGIApp, runtime: Runtime) -> ASGIApp:
    """The app, with `runtime` current in its lifespan and its requests. Jobs inherit it from the lifespan."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        token = current_runtime.set(runtime)
        try:
            await app(scope, receive, send)
        finally:
            current_runtime.reset(token)

    return call


@asynccontextmanager
async def started(app: ASGIApp, timeout: float | None) -> AsyncIterator[ASGIApp]:
    """Gives the app as its requests must reach it. What start-up or shutdown raises is raised here."""
    state: dict[str, Any] = {}
    to_app: asyncio.Queue[Message] = asyncio.Queue()
    from_app: asyncio.Queue[Message] = asyncio.Queue()
    scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": state}
    lifespan = asyncio.ensure_future(app(scope, to_app.get, from_app.put))
    lifespan.add_done_callback(lambda _: from_app.put_nowait({"type": "ended"}))

    async def with_state(request: Scope, receive: Receive, send: Send) -> None:
        await app({**request, "state": dict(state)}, receive, send)

    async def step(name: str) -> Message:
        to_app.put_nowait({"type": f"lifespan.{name}"})
        try:
            return await asyncio.wait_for(from_app.get(), timeout and max(timeout, _MIN_LIFESPAN_TIMEOUT))
        except TimeoutError:
            raise NeverIdle(f"the app's {name} has not ended: its lifespan waits for something") from None

    try:
        if (answer := await step("startup"))["type"] != "lifespan.startup.complete":
            await lifespan
            raise HarnessError(f"the app did not start: {answer.get('message', 'its lifespan has ended')}")
        try:
            yield with_state
        finally:
            await step("shutdown")
            await lifespan
    finally:
        lifespan.cancel()


class _Transport(httpx.AsyncBaseTransport, httpx.BaseTransport):
    def __init__(self, send: Callable[[httpx.Request], Any]) -> None:
        self._send = send

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response: httpx.Response = await self._send(request)
        return response

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        request.read()
        response: httpx.Response = self._send(request)
        return response


class _Unmocked:
    """A mixin that keeps respx, which patches this method of httpx's clients, from catching the test's requests."""

    _transport: Any

    def _transport_for_url(self, url: httpx.URL) -> Any:
        return self._transport


class _AsyncClient(_Unmocked, httpx.AsyncClient):
    pass


class _Client(_Unmocked, httpx.Client):
    pass


def async_client(send: Callable[[httpx.Request], Awaitable[httpx.Response]]) -> httpx.AsyncClient:
    return _AsyncClient(transport=_Transport(send), **_CLIENT)


def blocking_client(send: Callable[[httpx.Request], httpx.Response]) -> httpx.Client:
    return _Client(transport=_Transport(send), **_CLIENT)


async def exchange(app: ASGIApp, request: httpx.Request, raise_app_exceptions: bool) -> httpx.Response:
    """The body is read whole, so that either kind of client can take it."""
    response = await httpx.ASGITransport(app, raise_app_exceptions).handle_async_request(request)
    body = b"".join([chunk async for chunk in response.aiter_raw()])
    return httpx.Response(response.status_code, headers=response.headers, stream=httpx.ByteStream(body))
