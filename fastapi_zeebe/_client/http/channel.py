"""Calls to an engine over HTTP: JSON in, JSON out, and an error for each answer that is not a success."""

import json
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any
from urllib.parse import quote

from fastapi_zeebe._client.access import Access
from fastapi_zeebe._client.admission import Lane
from fastapi_zeebe._client.http.transports import NetworkTransport
from fastapi_zeebe._client.upload_budget import LARGE_BYTES, UploadBudget
from fastapi_zeebe._model.errors import InvalidVariables, OutcomeUnknown, ZeebeError
from fastapi_zeebe._model.protocols import Response, Transport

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

    async def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        lane: Lane = Lane.CALL,
        timeout: float | None = None,
        *,
        binary: bool = False,
        job_traffic: bool = False,
    ) -> Any:
        """Send encoded values as JSON. Returns the parsed answer, `None` for an empty one, or its bytes if `binary`.

        `job_traffic` marks a poll, a renewal or a report, which has connections of its own.
        """
        try:
            content = b"" if body is None else to_json(body).encode()
        except TypeError as error:
            raise InvalidVariables(f"the call cannot be sent: {error}") from None
        timeout = timeout or self.timeout
        send = self._send_job_traffic if job_traffic else self._transport.send
        exchange = partial(self._exchange, send, method, path, _ANY_ANSWER if binary else _HEADERS, content, timeout)
        if len(content) > LARGE_BYTES and lane is Lane.REPORT:
            # Before admission, or the reports that wait here would take the places that renewals need.
            async with self._upload_budget.reserve(len(content)):
                return await self.access.attempt(lane, timeout, exchange)
        return await self.access.attempt(lane, timeout, exchange)

    async def upload(self, path: str, fields: Mapping[str, str], files: Iterable[tuple[str, str, bytes]]) -> Any:
        """POST a multipart form. Each file is its field's name, its own name and its content."""
        from fastapi_zeebe._client.http.multipart import Part, encode_form  # httpx is slow to import.

        headers, body = encode_form(fields, [Part(*file) for file in files])
        headers = _HEADERS | {"content-type": headers["content-type"]}
        exchange = partial(self._exchange, self._transport.send, "POST", path, headers, b"".join(body), self.timeout)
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
        credentials: Mapping[str, str],
    ) -> Any:
        all_headers = {**headers, **credentials} if credentials else headers
        response = await send(method, self._base_url + path, all_headers, content, timeout)
        if not 200 <= response.status < 300:
            raise self._interpret(_redact(credentials, response))
        if headers is _ANY_ANSWER:
            return response.body
        try:
            return _parse(response.body) if response.body else None
        except (ValueError, RecursionError):
            raise OutcomeUnknown(f"the answer ({response.status}) is not JSON", response.status) from None


def _parse(body: bytes) -> Any:
    try:
        return json.loads(body)
    except RecursionError:
        # The engine takes 1,000 levels, Python's own limit, and one such variable must not strand its whole batch.
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + 1100)
        try:
            return json.loads(body)
        finally:
            sys.setrecursionlimit(limit)


def _redact(credentials: Mapping[str, str], response: Response) -> Response:
    """An error's text goes to logs and incidents, and a proxy may quote the header that it refused."""
    body = response.body
    for value in credentials.values():
        if len(secret := value.rpartition(" ")[2]) >= _SHORTEST_SECRET:
            body = body.replace(secret.encode(), b"***")
    return response._replace(body=body)


def _as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        is_written_whole = str(value).lstrip("-").isdecimal() and value.adjusted() < 18
        return int(value) if is_written_whole or Decimal(repr(float(value))) != value else float(value)
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} has no JSON form")


to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False, default=_as_json).encode
# As the engine writes it.
to_json_text = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=_as_json).encode


def segment(key: str) -> str:
    """A key or an id as one segment of a path."""
    if key.isascii() and key.isalnum():
        return str.__str__(key)  # Formatting an enum's member would give its name.
    if not key.strip("."):
        raise ValueError("a key or an id cannot be empty, or only dots")
    return quote(key, safe="")


def milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000)) if seconds else 0
