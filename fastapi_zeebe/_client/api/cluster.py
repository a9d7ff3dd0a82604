"""Calls about the cluster as a whole, and what is deployed on it."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from fastapi_zeebe._client.api.base import BaseCalls
from fastapi_zeebe._client.http.channel import query_string
from fastapi_zeebe._client.resources import Resource, read_resources
from fastapi_zeebe._client.results import Deployment, Topology
from fastapi_zeebe._model.errors import ConfigurationError

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


class ClusterCalls(BaseCalls):
    """The part of the client for the cluster and its deployments."""

    async def deploy(self, *resources: Resource) -> Deployment:
        """Deploy paths, patterns, or mappings of name to content: all or none. One change gives all a new version.

        Raises `ConfigurationError` if a file cannot be read, and `EngineRejected` if a model is invalid.
        """
        contents, tenant = read_resources(resources), self.tenant_id
        if not contents:
            raise ConfigurationError("deploy needs at least one file")
        return await self._call("deploy", lambda backend: backend.deploy(contents, tenant), idempotent=True)

    async def delete_resource(self, key: str) -> None:
        """Delete a process definition, a decision graph or a form. On Camunda 7, the key is a deployment's.

        Raises `NotFound` if nothing has that key.
        """
        await self._call("delete_resource", lambda backend: backend.delete_resource(str(key)), idempotent=True)

    async def topology(self) -> Topology:
        """The gateway's version and the cluster's size. Raises `Unauthorized` if the credentials do not work."""
        return await self._call("topology", lambda backend: backend.topology(), idempotent=True)

    async def request(
        self, method: str, path: str, *, json: Any = None, params: Mapping[str, Any] | None = None
    ) -> Any:
        """Make any other call of the engine's REST API, with the client's credentials and errors.

        `path` is relative to the API's root, as in `request("GET", "/license")`. `json` is the body, with the engine's
        own field names; no tenant is added. Returns the parsed answer, its bytes if it is not JSON, or `None` if it is
        empty. Only a GET is repeated when its outcome is unknown.

        Raises `ValueError` for a `path` that could lead anywhere but the engine's API.
        """
        method = method.upper()
        if method not in _METHODS:
            raise ValueError(f"method must be one of {', '.join(_METHODS)}")
        if method == "GET" and json is not None:
            raise ValueError("a GET has no body: use params")
        target = _api_target(path, params or {})
        answer = await self._call(
            "request", lambda backend: backend.request(method, target, json), idempotent=method == "GET"
        )
        return _parse_if_json(answer)


def _api_target(path: str, params: Mapping[str, Any]) -> str:
    route, _, query = path.partition("?")
    # Servers decode a path, may take a backslash for a slash, and ignore what follows a semicolon in a segment.
    segments = [segment.partition(";")[0] for segment in unquote(route).replace("\\", "/").split("/")]
    if not route.startswith("/") or route.startswith("//") or "." in segments or ".." in segments:
        raise ValueError("path must be a path of the engine's API, such as '/license': no address, and no '..'")
    query = "&".join(filter(None, [quote(query, safe="%&=+,:/"), query_string(params)]))
    return quote(route, safe="/%:@") + (f"?{query}" if query else "")


def _parse_if_json(answer: bytes) -> Any:
    try:
        return json.loads(answer) if answer else None
    except (ValueError, RecursionError):
        return answer
