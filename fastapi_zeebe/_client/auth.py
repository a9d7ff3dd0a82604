"""Credentials, as the headers of a call."""

import asyncio
import base64
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol
from urllib.parse import urlencode

from fastapi_zeebe._client.statuses import retry_after
from fastapi_zeebe._core.errors import ConfigurationError, EngineUnavailable, OutcomeUnknown, Unauthorized, ZeebeError
from fastapi_zeebe._core.options import Backoff
from fastapi_zeebe._core.protocols import Transport
from fastapi_zeebe._core.settings import EMBEDDED, ZeebeSettings

# Camunda's SaaS allows about one token request a second, failures included.
_HOLD_OFF = Backoff(initial=1.25, factor=2, max=30)
_FORM = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}


class Auth(Protocol):
    async def headers(self) -> Mapping[str, str]: ...

    async def after_refusal(self, refused: Mapping[str, str]) -> Mapping[str, str]:
        """The headers to try after a 401. The call is made again only if they differ."""

    async def aclose(self) -> None: ...


class CallableAuth:
    def __init__(self, source: Callable[[], Awaitable[Mapping[str, str]]]) -> None:
        self._source = source

    async def headers(self) -> Mapping[str, str]:
        try:
            return dict(await self._source())
        except Exception as error:
            raise EngineUnavailable(f"the auth callable raised {type(error).__name__}") from error

    async def after_refusal(self, refused: Mapping[str, str]) -> Mapping[str, str]:
        return await self.headers()

    async def aclose(self) -> None:
        """It holds nothing."""


class OAuth:
    """Client credentials. However many calls need a token, one request for it is under way."""

    def __init__(self, settings: ZeebeSettings, transport: Transport) -> None:
        self._settings = settings
        self._transport = transport
        self._headers: Mapping[str, str] = {}
        self._renew_at = self._expires_at = self._hold_until = 0.0
        self._failures = 0
        self._error: ZeebeError = EngineUnavailable("there is no token yet")
        self._fetching: asyncio.Task[None] | None = None
        self._replaced_at = 0.0
        self._secret()

    async def headers(self) -> Mapping[str, str]:
        now = time.monotonic()
        if now >= self._renew_at and now >= self._hold_until and self._fetching is None:
            self._fetching = asyncio.create_task(self._fetch(), name="zeebe token")
        if now < self._expires_at:
            return self._headers
        if self._fetching is not None:
            await asyncio.shield(self._fetching)
        if time.monotonic() >= self._expires_at:
            raise self._error.with_traceback(None)
        return self._headers

    async def after_refusal(self, refused: Mapping[str, str]) -> Mapping[str, str]:
        # A 401 may be about a tenant and not the token, and must not then cost a token each time.
        if refused == self._headers and time.monotonic() - self._replaced_at > 1:
            self._replaced_at = time.monotonic()
            self._renew_at = self._expires_at = 0
        return await self.headers()

    async def aclose(self) -> None:
        if (fetching := self._fetching) is not None:
            fetching.cancel()
            await asyncio.wait([fetching])

    def _secret(self) -> str:
        path, secret = self._settings.client_secret_file, self._settings.client_secret
        if path is None:
            return secret.get_secret_value() if secret else ""
        try:
            return path.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigurationError(
                f"client_secret_file {str(path)!r} cannot be read: {type(error).__name__}"
            ) from None

    async def _fetch(self) -> None:
        asked = time.monotonic()
        try:
            token, lifetime = await self._request()
        except ZeebeError as error:
            # Whatever became of the token request, the call that needed the token was not sent.
            kept = isinstance(error, EngineUnavailable | Unauthorized)
            self._error = error if kept else EngineUnavailable(f"no token could be had: {error}")
            self._hold_until = max(self._hold_until, time.monotonic() + _HOLD_OFF.delay(self._failures))
            self._failures += 1
        else:
            self._headers = {"authorization": f"Bearer {token}"}
            self._failures = 0
            self._expires_at = asked + lifetime
            self._renew_at = self._expires_at - min(max(30, lifetime / 20), lifetime / 2)
        finally:
            self._fetching = None

    async def _request(self) -> tuple[str, float]:
        settings = self._settings
        form = {
            "grant_type": "client_credentials",
            "client_id": settings.client_id,
            "client_secret": self._secret(),
            "audience": settings.token_audience,
            "scope": settings.token_scope,
            "resource": settings.token_resource,
        }
        body = urlencode({name: value for name, value in form.items() if value}).encode()
        response = await self._transport.send("POST", settings.oauth_url, _FORM, body, settings.request_timeout)
        if response.status in (400, 401, 403):
            raise Unauthorized(
                f"the token endpoint answered {response.status}: check client_id, client_secret, token_audience "
                "and token_scope",
                response.status,
            )
        if response.status != 200:
            self._hold_until = time.monotonic() + retry_after(response)
            raise EngineUnavailable(f"the token endpoint answered {response.status}")
        try:
            answer = json.loads(response.body)
            return str(answer["access_token"]), float(answer.get("expires_in") or 300)
        except (ValueError, KeyError, TypeError):
            raise OutcomeUnknown("the token endpoint's answer holds no token") from None


def choose_auth(settings: ZeebeSettings, transport: Transport) -> Auth | None:
    oauth = bool(settings.client_id or settings.client_secret or settings.client_secret_file)
    basic = bool(settings.basic_auth_username or settings.basic_auth_password)
    if settings.rest_address == EMBEDDED:
        return None
    if settings.auth is not None:
        return CallableAuth(settings.auth)
    if oauth and basic and settings.auth_strategy is None:
        raise ConfigurationError("both OAuth and basic credentials are set: set auth_strategy to 'oauth' or 'basic'")
    strategy = settings.auth_strategy or ("oauth" if oauth else "basic" if basic else "none")
    if strategy == "none":
        return None
    if strategy == "basic":
        return _basic(settings)
    if not settings.client_id or not (settings.client_secret or settings.client_secret_file):
        raise ConfigurationError("OAuth needs client_id, and client_secret or client_secret_file")
    return OAuth(settings, transport)


def _basic(settings: ZeebeSettings) -> Auth:
    if not settings.basic_auth_username or settings.basic_auth_password is None:
        raise ConfigurationError("basic auth needs basic_auth_username and basic_auth_password")
    pair = f"{settings.basic_auth_username}:{settings.basic_auth_password.get_secret_value()}"
    headers = {"authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}

    async def constant() -> Mapping[str, str]:
        return headers

    return CallableAuth(constant)
