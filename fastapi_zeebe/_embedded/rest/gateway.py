"""Routing, errors and real time: all that lies between a request and the engine."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from pydantic_core import to_json

from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.engine.errors import Rejection
from fastapi_zeebe._embedded.engine.limits import MAX_MESSAGE_BYTES
from fastapi_zeebe._embedded.engine.records import DEFAULT_TENANT
from fastapi_zeebe._embedded.rest.bodies import parse
from fastapi_zeebe._embedded.rest.polls import Polls
from fastapi_zeebe._embedded.rest.problems import HttpProblem, invalid
from fastapi_zeebe._embedded.rest.routes import ROUTES, Call, Route, Xml
from fastapi_zeebe._embedded.rest.search import Searches

logger = logging.getLogger("fastapi_zeebe.engine")

Answer = tuple[int, str, bytes]
AsgiMessage = MutableMapping[str, Any]

_JSON = "application/json"
_STATUSES = {"INVALID_ARGUMENT": 400, "NOT_FOUND": 404, "INVALID_STATE": 409, "ALREADY_EXISTS": 409}
_REQUEST_TIMEOUT = 15_000
_TENANT = re.compile(r"[\w.-]{1,31}", re.ASCII)
_KEY = re.compile(r"-?[0-9]{1,19}")


class Gateway:
    """REST v2 for one engine, as strict as a real gateway of that version. An engine takes one gateway at a time."""

    def __init__(self, engine: Engine, *, version: str = "8.10.0") -> None:
        match = re.match(r"8\.(\d+)", version)
        if not match or int(match[1]) < 8:
            raise ValueError(f"The gateway's version must be 8.8 or a later 8.x, but is {version!r}")
        self.engine = engine
        self.version = version
        self.minor_version = int(match[1])
        self.polls = Polls(engine, self.minor_version)
        self.searches = Searches(engine)
        self.closed = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0
        self._waits: set[asyncio.Future[None]] = set()
        engine.observers.append(self._after_command)

    @property
    def parked_polls(self) -> int:
        """Polls that wait and have not been answered, those whose caller has gone included."""
        return self.polls.parked

    def release_polls(self) -> None:
        self.polls.release()

    def close(self) -> None:
        """Answer all that waits, and leave nothing on the loop. Later calls are still served, but none waits."""
        if not self.closed:
            self.closed = True
            self.engine.observers.remove(self._after_command)
        self.release_polls()
        self._cancel_timer()
        for wait in self._waits:
            if not wait.done():
                wait.set_exception(TimeoutError())

    async def handle(self, method: str, target: str, content_type: str | None, body: bytes) -> Answer:
        """Answer one request with its status, content type and body."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            self._cancel_timer()
            self._loop = loop
            self._set_timer()
        path, _, query = target.partition("?")
        intent = ""
        try:
            route, key = _find_route(method, path)
            intent = route.intent
            result = self._run(route, Call(self, key, query, content_type or "", body))
            return _encode(await result if hasattr(result, "__await__") else result)
        except Rejection as rejection:
            detail = f"Command '{intent}' rejected with code '{rejection.code}': {rejection}"
            return _problem(_STATUSES[rejection.code], rejection.code, detail, path)
        except HttpProblem as problem:
            return _problem(problem.status, problem.title, str(problem), path)
        except Exception as error:
            logger.exception("The embedded engine failed on %s %s", method, path)
            return _problem(500, "INTERNAL", f"The embedded engine failed with {type(error).__name__}", path)

    def _run(self, route: Route, call: Call) -> Any:
        if len(call.content) > MAX_MESSAGE_BYTES:
            rejected = f"Command '{route.intent}' rejected with code 'EXCEEDED_BATCH_RECORD_SIZE'"
            raise HttpProblem(500, f"{rejected}: the request is larger than the limit of 4 MB", "INTERNAL")
        if route.body is None:
            return route.handle(call, None)
        if call.content and not call.content_type.lower().startswith(_JSON):
            raise HttpProblem(415, f"Content-Type '{call.content_type}' is not supported.")
        return route.handle(call, parse(route.body, call.content, self.minor_version))

    def tenant(self, given: str | None) -> str:
        if not self.engine.multi_tenancy:
            if given and given != DEFAULT_TENANT:
                raise invalid(
                    f"Expected to handle request with tenant identifier '{given}', but multi-tenancy is disabled"
                )
            return DEFAULT_TENANT
        if not given:
            raise invalid(
                "Expected to handle request with multi-tenancy enabled, but no tenant identifier was provided."
            )
        if given != DEFAULT_TENANT and not _TENANT.fullmatch(given):
            raise invalid(
                f"Expected a tenant identifier of at most 31 letters, digits, '.', '-' or '_', but got '{given}'"
            )
        return given

    async def wait_for(self, callbacks: list[Callable[[], None]], timeout: int | None) -> None:
        """Wait until the engine calls the callbacks, for at most the request's timeout."""
        wait: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        callbacks.append(lambda: None if wait.done() else wait.set_result(None))
        self._waits.add(wait)
        milliseconds = timeout if timeout and timeout > 0 else _REQUEST_TIMEOUT
        try:
            async with asyncio.timeout(0 if self.closed else milliseconds / 1000):
                await wait
        except TimeoutError:
            raise HttpProblem(504, "Expected to handle request, but request timed out", "DEADLINE_EXCEEDED") from None
        finally:
            self._waits.discard(wait)

    def _after_command(self) -> None:
        if self.engine.runtime.jobs.fresh_types:
            self.polls.serve()
        self._set_timer()

    def _set_timer(self) -> None:
        loop, due = self._loop, self.engine.next_due()
        if (
            due is None
            or loop is None
            or self.closed
            or self.engine.runtime.clock.pinned is not None
            or loop.is_closed()
        ):
            return
        # A timer that rings too early only sets the next, so it is moved only when it would ring too late.
        when = loop.time() + (due - self.engine.now()) / 1000
        if self._timer is None or when < self._timer_at - 0.002:
            self._cancel_timer()
            self._timer, self._timer_at = loop.call_at(when, self._ring), when

    def _ring(self) -> None:
        self._timer = None
        self.engine.tick()
        self._set_timer()

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    async def __call__(
        self,
        scope: AsgiMessage,
        receive: Callable[[], Awaitable[AsgiMessage]],
        send: Callable[[AsgiMessage], Awaitable[None]],
    ) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            self.close()
            await send({"type": "lifespan.shutdown.complete"})
        elif scope["type"] == "http" and (body := await _read_body(receive)) is not None:
            content_type = next((value for name, value in scope["headers"] if name == b"content-type"), b"")
            target = (
                f"{scope['path'].removeprefix(scope.get('root_path', ''))}?{scope['query_string'].decode('latin-1')}"
            )
            status, kind, answer = await self.handle(scope["method"], target, content_type.decode("latin-1"), body)
            headers = [(b"content-type", kind.encode()), (b"content-length", b"%d" % len(answer))] if kind else []
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": answer})


async def _read_body(receive: Callable[[], Awaitable[AsgiMessage]]) -> bytes | None:
    """None if the caller leaves before it has sent all. Of a body over the limit, only enough is kept to refuse it."""
    chunks, size = [], 0
    while (message := await receive())["type"] == "http.request":
        if size <= MAX_MESSAGE_BYTES:
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
        if not message.get("more_body"):
            return b"".join(chunks)
    return None


def _find_route(method: str, path: str) -> tuple[Route, int]:
    methods, key = ROUTES.get(path), "0"
    if methods is None:
        parts = path.split("/")
        at = 4 if "ad-hoc-activities" in parts else 3
        if len(parts) > at:
            key, parts[at] = parts[at], "{key}"
            methods = ROUTES.get("/".join(parts))
    if methods is None or "{" in path:
        raise HttpProblem(404, f"No endpoint {method} {path} in the embedded engine.")
    if method not in methods:
        raise HttpProblem(405, f"Method '{method}' is not supported.")
    if not _KEY.fullmatch(key):
        raise HttpProblem(400, f"Failed to convert the key with value: '{key}'")
    return methods[method], int(key)


def _encode(result: Any) -> Answer:
    if result is None:
        return 204, "", b""
    if isinstance(result, Xml):
        return 200, "text/xml;charset=UTF-8", result.text.encode()
    return 200, _JSON, result if isinstance(result, bytes) else to_json(result)


def _problem(status: int, title: str, detail: str, path: str) -> Answer:
    problem = {"type": "about:blank", "title": title, "status": status, "detail": detail, "instance": path}
    return status, "application/problem+json", to_json(problem)
