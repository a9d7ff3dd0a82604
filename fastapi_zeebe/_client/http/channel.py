"""Calls to an engine over HTTP: JSON in, JSON out, and an error for each answer that is not a success."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from fastapi_zeebe._client.access import Access
from fastapi_zeebe._client.admission import Lane
from fastapi_zeebe._client.http.deep_json import loads_deep
from fastapi_zeebe._client.http.multipart import Multipart, Part
from fastapi_zeebe._client.http.transports import NetworkTransport
from fastapi_zeebe._client.upload_budget import LARGE_BYTES, UploadBudget
from fastapi_zeebe._model.errors import InvalidVariables, OutcomeUnknown, ZeebeError
from fastapi_zeebe._model.protocols import Response, Transport
from fastapi_zeebe._variables.encoding import enum_value
from fastapi_zeebe._variables.writing import request_body, to_json

_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json, application/problem+json",
    "user-agent": "fastapi-zeebe",
}
_ANY_ANSWER = _HEADERS | {"accept": "*/*"}
_SHORTEST_SECRET = 8


class Channel:
    """One engine's REST API. Each method is one attempt, made through `access`.

    `interpret` gives the error that this engine means by an answer that is not a success.
    """

    def __init__(
        self,
        base_url: str,
        transport: Transport,
        access: Access,
        interpret: Callable[[Response], ZeebeError],
        timeout: float,
    ) -> None:
        self._base_url = base_url
        self._transport = transport
        self._send_job_traffic = (
            transport.send_job_traffic if isinstance(transport, NetworkTransport) else transport.send
        )
        self._interpret = interpret
        self._upload_budget = UploadBudget()
        self.access = access
        self.timeout = timeout

    def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        lane: Lane = Lane.CALL,
        timeout: float | None = None,
        *,
        binary: bool = False,
        job_traffic: bool = False,
    ) -> Coroutine[Any, Any, Any]:
        """Send encoded values as JSON. Returns the parsed answer, `None` for an empty one, or its bytes if `binary`.

        `job_traffic` marks a poll, a renewal or a report, which has connections of its own. This is no
        `async def`, because every coroutine that a waiting report holds is more work for the garbage collector.
        """
        try:
            content = b"" if body is None else request_body(body)
        except TypeError as error:
            raise InvalidVariables(f"the call cannot be sent: {error}") from None
        timeout = timeout or self.timeout
        send = self._send_job_traffic if job_traffic else self._transport.send
        headers = _ANY_ANSWER if binary else _HEADERS
        exchange = partial(self._exchange, send, method, path, headers, content, timeout, binary)
        if len(content) > LARGE_BYTES and job_traffic:
            # Before admission, or the reports that wait here would take the places that renewals need.
            return self._upload_budget.spend(len(content), partial(self.access.attempt, lane, timeout, exchange))
        return self.access.attempt(lane, timeout, exchange)

    async def upload(self, path: str, fields: Mapping[str, str], files: Sequence[Part]) -> Any:
        """POST a multipart form that is small enough to hold in memory. Returns the parsed answer."""
        form = Multipart(fields, files)
        headers = _HEADERS | {"content-type": form.content_type}
        exchange = partial(
            self._exchange, self._transport.send, "POST", path, headers, form.read(), self.timeout, False
        )
        return await self.access.attempt(Lane.CALL, self.timeout, exchange)

    async def upload_streamed(self, path: str, files: Sequence[Part]) -> Any:
        """POST a multipart form, reading its files as they are sent. Returns the parsed answer."""
        form = Multipart({}, files)
        headers = _HEADERS | {"content-type": form.content_type, "content-length": form.content_length}

        async def exchange(credentials: Mapping[str, str]) -> Any:
            async with aclosing(await self._open_stream("POST", path, headers, form.stream(), credentials)) as chunks:
                return _read_json(Response(200, b"".join([chunk async for chunk in chunks])))

        return await self.access.attempt(Lane.CALL, self.timeout, exchange)

    async def download(self, path: str) -> AsyncGenerator[bytes]:
        """GET a large answer. Returns its chunks once the engine has begun to send them."""
        exchange = partial(self._open_stream, "GET", path, _ANY_ANSWER, None)
        return await self.access.attempt(Lane.CALL, self.timeout, exchange)

    async def aclose(self) -> None:
        await self.access.aclose()
        await self._transport.aclose()

    async def _exchange(
        self,
        send: Callable[[str, str, Mapping[str, str], bytes, float], Awaitable[Response]],
        method: str,
        path: str,
        headers: Mapping[str, str],
        content: bytes,
        timeout: float,
        binary: bool,
        credentials: Mapping[str, str],
    ) -> Any:
        all_headers = {**headers, **credentials} if credentials else headers
        response = await send(method, self._base_url + path, all_headers, content, timeout)
        if not 200 <= response.status < 300:
            raise self._interpret(_redact(credentials, response))
        return response.body if binary else _read_json(response)

    async def _open_stream(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: AsyncIterable[bytes] | None,
        credentials: Mapping[str, str],
    ) -> AsyncGenerator[bytes]:
        async def answer() -> AsyncGenerator[bytes]:
            url, all_headers = self._base_url + path, {**headers, **credentials}
            async with self._transport.stream(method, url, all_headers, body, self.timeout) as (status, chunks):
                if not 200 <= status < 300:
                    response = Response(status, b"".join([chunk async for chunk in chunks]))
                    raise self._interpret(_redact(credentials, response))
                yield b""
                async for chunk in chunks:
                    yield chunk

        # Running it up to the first `yield` sends the request. If the caller then drops the generator, asyncio closes
        # it, and with it the connection.
        opened = answer()
        await anext(opened)
        return opened


def _read_json(response: Response) -> Any:
    try:
        return loads_deep(response.body) if response.body else None
    except ValueError:
        raise OutcomeUnknown(f"the answer ({response.status}) is not JSON", response.status) from None


def _redact(credentials: Mapping[str, str], response: Response) -> Response:
    """An error's text goes to logs and incidents, and a proxy may quote the header that it refused."""
    body = response.body
    for value in credentials.values():
        if len(secret := value.rpartition(" ")[2]) >= _SHORTEST_SECRET:
            body = body.replace(secret.encode(), b"***")
    return response._replace(body=body)


def segment(key: str) -> str:
    """A key or an id as one segment of a path."""
    if key.isascii() and key.isalnum():
        return str.__str__(key)  # Formatting an enum's member would give its name.
    if not key.strip("."):
        raise ValueError("a key or an id cannot be empty, or only dots")
    return quote(key, safe="")


def query_string(params: Mapping[str, Any]) -> str:
    """The parameters that are not `None`, encoded. Booleans are written as in JSON, and a list repeats its name."""
    values = {name: enum_value(value) for name, value in params.items() if value is not None}
    return urlencode(
        {name: to_json(value) if type(value) is bool else value for name, value in values.items()}, doseq=True
    )


def milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000)) if seconds else 0
