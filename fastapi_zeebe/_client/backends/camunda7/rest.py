"""Calls to Camunda 7, which runs each in one transaction and leaves it to the caller to repeat one that clashed."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from fastapi_zeebe._client.admission import Lane
from fastapi_zeebe._client.backends.camunda7.errors import Clash
from fastapi_zeebe._client.http.channel import Channel, query_string, segment
from fastapi_zeebe._client.http.multipart import Part
from fastapi_zeebe._model.errors import EngineUnavailable, NotFound, OutcomeUnknown
from fastapi_zeebe._model.job import DEFAULT_TENANT
from fastapi_zeebe._model.options import Backoff

_ATTEMPTS = 8
_AFTER_CLASH = Backoff(initial=0.01, factor=2, max=0.25)


class Rest:
    """The engine's REST API, with a retry after each clash of transactions."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    async def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        lane: Lane = Lane.CALL,
        timeout: float | None = None,
        *,
        binary: bool = False,
    ) -> Any:
        job_traffic = lane is not Lane.CALL  # Only polls and reports use the other lanes here.
        return await _retrying_clashes(
            lambda: self.channel.send(method, path, body, lane, timeout, binary=binary, job_traffic=job_traffic)
        )

    async def upload(self, path: str, fields: Mapping[str, str], files: Sequence[Part]) -> Any:
        return await _retrying_clashes(lambda: self.channel.upload(path, fields, files))

    async def read(self, path: str, query: Mapping[str, Any] | None = None, body: Any = None, **options: Any) -> Any:
        """Look something up. That changes nothing, so a failure is never an unknown outcome.

        A variable's value goes in the `body`, since addresses end up in logs and spans.
        """
        if query:
            path += "?" + query_string(query)
        try:
            return await self.channel.send("GET" if body is None else "POST", path, body, **options)
        except OutcomeUnknown as error:
            status = f" ({error.status})" if error.status else ""
            raise EngineUnavailable(f"a look-up in the engine failed{status}") from None


async def _retrying_clashes(attempt: Callable[[], Awaitable[Any]]) -> Any:
    for clashes in range(_ATTEMPTS):
        try:
            return await attempt()
        except Clash:
            await asyncio.sleep(_AFTER_CLASH.delay(clashes))
    raise EngineUnavailable(f"the call clashed with other transactions {_ATTEMPTS} times")


def tenant_of(row: Mapping[str, Any]) -> str:
    return row.get("tenantId") or DEFAULT_TENANT


def for_tenant(tenant: str, field: str = "tenantId") -> dict[str, Any]:
    """The filter for one tenant. Without either field, the engine would match every tenant."""
    return {"withoutTenantId": True} if tenant == DEFAULT_TENANT else {field: tenant}


def latest(kind: str, name: str, tenant: str) -> str:
    """The path of the latest version of a process or a decision."""
    path = f"/{kind}-definition/key/{segment(name)}"
    return path if tenant == DEFAULT_TENANT else f"{path}/tenant-id/{segment(tenant)}"


def path_of(resource: str, key: str) -> str:
    """The path of one thing. A key often comes from a URL, and Tomcat answers 400 to a slash or a NUL in it."""
    if not (key.strip(".") and key.isprintable()) or "/" in key or "\\" in key:
        raise NotFound(f"no {resource} has such a key", 404)
    return f"/{resource}/{segment(key)}"
