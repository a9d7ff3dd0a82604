"""Answers a REST request: finds its route, parses its body, and turns errors into problems."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from pydantic_core import to_json

from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.engine.errors import Rejection
from fastapi_zeebe._embedded.engine.limits import MAX_MESSAGE_BYTES
from fastapi_zeebe._embedded.rest import routes  # noqa: F401 - Importing them registers the routes.
from fastapi_zeebe._embedded.rest.document_store import DocumentStore
from fastapi_zeebe._embedded.rest.parsing import parse
from fastapi_zeebe._embedded.rest.problems import HttpProblem, too_large, unsupported_media_type
from fastapi_zeebe._embedded.rest.routing import JSON, Answer, Call, Route, find_route
from fastapi_zeebe._embedded.rest.search.searches import Searches
from fastapi_zeebe._embedded.service.errors import GatewayError
from fastapi_zeebe._embedded.service.service import Service

logger = logging.getLogger("fastapi_zeebe.engine")

AsgiMessage = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[AsgiMessage]]
Send = Callable[[AsgiMessage], Awaitable[None]]

_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "NOT_FOUND": 404,
    "INVALID_STATE": 409,
    "ALREADY_EXISTS": 409,
    "DEADLINE_EXCEEDED": 504,
}
_NO_CONTENT = Answer(204, "", b"")
_CHUNK_BYTES = 256 * 1024


class Gateway(Service):
    """The REST API v2 of one engine, as strict as a real gateway of that version. It is also an ASGI app.

    With `search_lag`, searches and reads by key see the state as it was that many seconds ago on the engine's clock.
    """

    def __init__(self, engine: Engine, *, version: str = "8.10.0", search_lag: float = 0) -> None:
        self._searches = Searches(engine, search_lag)
        self._documents = DocumentStore(engine.now)
        super().__init__(engine, version=version)

    async def handle(
        self, method: str, target: str, content_type: str | None, body: bytes | AsyncIterable[bytes]
    ) -> tuple[int, str, bytes]:
        """Answer one request with its status, content type and body. An error in reading `body` is passed on."""
        self.start()
        path, _, query = target.partition("?")
        intent = ""
        try:
            route, variable = find_route(method, path, self.minor_version)
            intent = route.intent
            content = body if isinstance(body, bytes) else _guarded(body)
            call = Call(self, self._searches, self._documents, variable, query, content_type or "", content)
            result = route.handle(call, await self._read_json(route, call) if route.body else None)
            return _encode(await result if hasattr(result, "__await__") else result)
        except Rejection as rejection:
            return _problem(_STATUSES[rejection.code], rejection.code, rejection.as_answer_to(intent), path)
        except GatewayError as error:
            return _problem(_STATUSES[error.code], error.code, str(error), path)
        except HttpProblem as problem:
            return _problem(problem.status, problem.title, str(problem), path)
        except _BrokenBody as broken:
            raise broken.cause from None
        except Exception as error:
            logger.exception("The embedded engine failed on %s %s", method, path)
            return _problem(500, "INTERNAL", f"The embedded engine failed with {type(error).__name__}", path)

    async def _read_json(self, route: Route, call: Call) -> Any:
        assert route.body is not None
        content = call.content if isinstance(call.content, bytes) else await _join(call.content)
        if len(content) > MAX_MESSAGE_BYTES:
            raise too_large(route.intent)
        if content and not call.content_type.lower().startswith(JSON):
            raise unsupported_media_type(call.content_type)
        return parse(route.body, content, self.minor_version)

    async def __call__(self, scope: AsgiMessage, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            self.close()
            await send({"type": "lifespan.shutdown.complete"})
        elif scope["type"] == "http":
            with suppress(_Disconnected):
                await self._serve(scope, receive, send)

    async def _serve(self, scope: AsgiMessage, receive: Receive, send: Send) -> None:
        content_type = next((value for name, value in scope["headers"] if name == b"content-type"), b"")
        # A document's id may hold an escaped slash, which only the raw path tells from a real one.
        path = (scope.get("raw_path") or quote(scope["path"]).encode()).decode("latin-1").partition("?")[0]
        target = f"{path.removeprefix(scope.get('root_path', ''))}?{scope['query_string'].decode('latin-1')}"
        status, answer_type, answer = await self.handle(
            scope["method"], target, content_type.decode("latin-1"), _receive_body(receive)
        )
        headers = [(b"content-type", answer_type.encode()), (b"content-length", b"%d" % len(answer))]
        await send({"type": "http.response.start", "status": status, "headers": headers if answer_type else []})
        for start in range(0, len(answer) or 1, _CHUNK_BYTES):
            end = start + _CHUNK_BYTES
            await send({"type": "http.response.body", "body": answer[start:end], "more_body": end < len(answer)})


class _Disconnected(Exception):
    """The caller left before it had sent the whole request."""


class _BrokenBody(Exception):
    """Carries an error of the caller's own stream past the handlers for the engine's errors."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


async def _guarded(body: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    try:
        async for chunk in body:
            yield chunk
    except Exception as error:
        raise _BrokenBody(error) from error


async def _receive_body(receive: Receive) -> AsyncIterator[bytes]:
    while (message := await receive())["type"] == "http.request":
        yield message.get("body", b"")
        if not message.get("more_body"):
            return
    raise _Disconnected


async def _join(body: AsyncIterable[bytes]) -> bytes:
    """Read a whole body. Of one that is over the limit, only enough is kept to refuse it."""
    chunks, size = [], 0
    async for chunk in body:
        if size <= MAX_MESSAGE_BYTES:
            chunks.append(chunk)
            size += len(chunk)
    return b"".join(chunks)


def _encode(result: Any) -> Answer:
    if result is None:
        return _NO_CONTENT
    return result if isinstance(result, Answer) else Answer(200, JSON, to_json(result))


def _problem(status: int, title: str, detail: str, path: str) -> Answer:
    problem = {"type": "about:blank", "title": title, "status": status, "detail": detail, "instance": path}
    return Answer(status, "application/problem+json", to_json(problem))
