"""The table of routes, and what a route's function is given."""

from __future__ import annotations

import re
from collections.abc import AsyncIterable, AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qs, unquote

from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.rest.document_store import DocumentStore
from fastapi_zeebe._embedded.rest.problems import HttpProblem
from fastapi_zeebe._embedded.rest.search.searches import Searches
from fastapi_zeebe._embedded.service.bodies import Body
from fastapi_zeebe._embedded.service.service import Service

Json = dict[str, Any]
JSON = "application/json"
_KEY = re.compile(r"-?[0-9]{1,19}")


class Answer(NamedTuple):
    status: int
    content_type: str
    body: bytes


@dataclass(slots=True)
class Call:
    """One request, with the state that it is answered from."""

    service: Service
    searches: Searches
    documents: DocumentStore
    id: str
    """The variable part of the path."""
    query: str
    content_type: str
    content: bytes | AsyncIterable[bytes]

    @property
    def engine(self) -> Engine:
        return self.service.engine

    @property
    def key(self) -> int:
        """The variable part of the path, for a route where it is a key."""
        if not _KEY.fullmatch(self.id):
            raise HttpProblem(400, f"Failed to convert the key with value: '{self.id}'")
        return int(self.id)

    def parameter(self, name: str) -> str | None:
        """A parameter of the query string."""
        return next(iter(parse_qs(self.query).get(name, ())), None)

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body, as it arrives."""
        if isinstance(self.content, bytes):
            yield self.content
        else:
            async for chunk in self.content:
                yield chunk


class Route(NamedTuple):
    handle: Callable[[Call, Any], Any]
    """Returns JSON for a 200, None for a 204, an `Answer`, or an awaitable of one of these."""
    body: type[Body] | None
    """The model of a JSON body. Without one, `handle` gets None, and may read the body itself."""
    intent: str
    """The command's name in the detail of a rejection."""
    since: int
    """The minor version of Camunda 8 that brought it."""


_Handler = TypeVar("_Handler", bound=Callable[[Call, Any], Any])
_ROUTES: dict[str, dict[str, Route]] = {}
"""By path, then by method."""


def route(
    call: str, body: type[Body] | None = None, intent: str = "", *, since: int = 8
) -> Callable[[_Handler], _Handler]:
    """Register a function for a method and a path, such as `POST /jobs/{key}/completion`."""

    def register(handle: _Handler) -> _Handler:
        method, path = call.split()
        _ROUTES.setdefault(f"/v2{path}", {})[method] = Route(handle, body, intent, since)
        return handle

    return register


def find_route(method: str, path: str, minor_version: int) -> tuple[Route, str]:
    """The route, and the variable part of the path. Raises `HttpProblem` with 404 or 405."""
    methods, variable = _ROUTES.get(path), ""
    if methods is None:
        parts = path.split("/")
        start, stop = (4, 5) if "ad-hoc-activities" in parts else (3, 4)
        if parts[2:3] == ["cluster-variables"]:  # These end in a name, a tenant, or both.
            start, stop = 4, len(parts)
        if len(parts) > start:
            variable, parts[start:stop] = "/".join(parts[start:stop]), ["{key}"] * (stop - start)
            methods = _ROUTES.get("/".join(parts))
    if methods is None or "{" in path:
        raise HttpProblem(404, f"No endpoint {method} {path} in the embedded engine.")
    if method not in methods:
        raise HttpProblem(405, f"Method '{method}' is not supported.")
    if methods[method].since > minor_version:
        raise HttpProblem(404, f"No endpoint {method} {path} before Camunda 8.{methods[method].since}.")
    return methods[method], unquote(variable)
