"""One attempt at a call: its turn, its credentials, and the meaning of its answer. The same for every backend."""

import json
import secrets
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from fastapi_zeebe._client.admission import Admission, Lane
from fastapi_zeebe._client.auth.credentials import Auth
from fastapi_zeebe._model.deadline import time_left
from fastapi_zeebe._model.errors import (
    Backpressure,
    EngineRejected,
    EngineUnavailable,
    InvalidVariables,
    OutcomeUnknown,
    Unauthorized,
    ZeebeError,
)
from fastapi_zeebe._model.protocols import Response, Transport

_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json, application/problem+json",
    "user-agent": "fastapi-zeebe",
}
_SHORTEST_SECRET = 8


class Channel:
    """`interpret` gives the error that one engine means by an answer that is not a success.

    Attributes:
        reachable: The engine itself answered the latest call, and knew who we are.
        answered_at: When it last did so, on the monotonic clock.
    """

    def __init__(
        self,
        base_url: str,
        transport: Transport,
        auth: Auth | None,
        interpret: Callable[[Response], ZeebeError],
        timeout: float,
    ) -> None:
        self._base_url = base_url
        self._transport = transport
        self._auth = auth
        self._interpret = interpret
        self._admission = Admission()
        self.timeout = timeout
        self.reachable = False
        self.answered_at = 0.0

    async def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        lane: Lane = Lane.CALL,
        timeout: float | None = None,
        content_type: str | None = None,
        binary: bool = False,
    ) -> Any:
        """`body` is encoded values, or bytes of `content_type`.

        Gives the parsed answer, or `None` for an empty one. With `binary`, gives the answer's bytes.
        """
        try:
            content = body if content_type else b"" if body is None else to_json(body).encode()
        except TypeError as error:
            raise InvalidVariables(f"the call cannot be sent: {error}") from None
        headers = _HEADERS | {"content-type": content_type} if content_type else _HEADERS
        url, timeout = self._base_url + path, timeout or self.timeout
        admission = self._admission
        if not admission.try_enter(lane):
            await admission.enter(lane, timeout)
        try:
            if self._auth is None:
                response = await self._transport.send(method, url, headers, content, time_left(timeout))
            else:
                response = await self._send_as(self._auth, method, url, headers, content, timeout)
            answer = response.body if binary and response.status == 200 else self._read(response)
        except Backpressure:
            admission.pushed_back()
            raise
        except ZeebeError as error:
            known = isinstance(error, EngineRejected) and not (isinstance(error, Unauthorized) and error.status != 403)
            if known or lane is not Lane.WAIT or isinstance(error, EngineUnavailable | Unauthorized):
                self.reachable = known
            raise
        else:
            admission.accepted()
            self.reachable = True
            self.answered_at = time.monotonic()
            return answer
        finally:
            admission.leave(lane)

    async def upload(self, path: str, fields: Mapping[str, str], files: Iterable[tuple[str, str, bytes]]) -> Any:
        """POST a multipart form. A file is its part's name, its own name and its content."""
        boundary = secrets.token_hex(16)
        parts = [(f'name="{name}"', value.encode()) for name, value in fields.items()]
        for part, name, content in files:
            filename = name.translate({ord(each): quote(each) for each in '"\\\r\n'})
            parts.append((f'name="{part}"; filename="{filename}"\r\nContent-Type: application/octet-stream', content))
        body = b"".join(
            f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + content + b"\r\n"
            for head, content in parts
        )
        body += f"--{boundary}--\r\n".encode()
        return await self.send("POST", path, body, content_type=f"multipart/form-data; boundary={boundary}")

    async def aclose(self) -> None:
        if self._auth is not None:
            await self._auth.aclose()
        await self._transport.aclose()

    async def _send_as(
        self, auth: Auth, method: str, url: str, headers: dict[str, str], content: bytes, timeout: float
    ) -> Response:
        send = self._transport.send
        credentials = await auth.headers()
        response = await send(method, url, {**headers, **credentials}, content, time_left(timeout))
        if response.status == 401:
            refused, credentials = credentials, await auth.after_refusal(credentials)
            if credentials != refused:
                response = await send(method, url, {**headers, **credentials}, content, time_left(timeout))
            if response.status == 401:
                auth.refused_again()
        return response if response.status < 400 else _without(credentials, response)

    def _read(self, response: Response) -> Any:
        if not 200 <= response.status < 300:
            raise self._interpret(response)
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


def _without(credentials: Mapping[str, str], response: Response) -> Response:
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
