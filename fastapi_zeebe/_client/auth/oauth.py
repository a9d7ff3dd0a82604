"""Tokens from OAuth's client credentials grant."""

import asyncio
import copy
import json
import re
import time
from collections.abc import Mapping
from urllib.parse import urlencode

from fastapi_zeebe._client.http.statuses import problem_of, retry_after
from fastapi_zeebe._model.errors import ConfigurationError, EngineUnavailable, TlsRefused, Unauthorized, ZeebeError
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._model.protocols import Response, Transport
from fastapi_zeebe._settings.settings import ZeebeSettings

# Camunda's SaaS allows about one token request a second, failures included.
_TOKEN_BACKOFF = Backoff(initial=1.25, factor=2, max=15)
_TRUST_SECONDS = 10
_DEFAULT_LIFETIME = 300
_FORM = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
# An endpoint's error text may quote the secret, so only the codes of RFC 6749 and of Entra are passed on.
_ERROR_CODE = re.compile(
    rb"\b(?:invalid_(?:request|client|grant|scope|target)|unauthorized_client|unsupported_grant_type|AADSTS\d{5,8})\b"
)


class OAuth:
    """A cached OAuth token. It is renewed before it expires, by one request however many calls wait for it."""

    def __init__(self, settings: ZeebeSettings, transport: Transport) -> None:
        self._settings = settings
        self._transport = transport
        self._headers: Mapping[str, str] = {}
        self._renew_at = self._expires_at = self._no_request_until = self._trusted_until = 0.0
        self._failures = 0
        self._error: ZeebeError | None = None
        self._fetching: asyncio.Task[None] | None = None
        self._secret()

    async def headers(self) -> Mapping[str, str]:
        now = time.monotonic()
        if now >= self._renew_at:
            self._renew()
        return self._headers if now < self._expires_at else await self._await_token()

    async def after_refusal(self, refused: Mapping[str, str]) -> Mapping[str, str]:
        if refused != self._headers or time.monotonic() < self._trusted_until:
            return await self.headers()
        # Other calls keep the token meanwhile: the 401 may be about a tenant, and the endpoint may be down.
        self._renew()
        return await self._await_token()

    def refused_again(self) -> None:
        """A new token did not help, so for a while further 401s do not cause a token request."""
        if (now := time.monotonic()) >= self._trusted_until:
            self._trusted_until = now + _TRUST_SECONDS

    async def aclose(self) -> None:
        if (fetching := self._fetching) is not None:
            self._error = EngineUnavailable("the client is closed")
            fetching.cancel()
            await asyncio.wait([fetching])

    def _renew(self) -> None:
        if self._fetching is None and time.monotonic() >= self._no_request_until:
            self._fetching = asyncio.create_task(self._fetch(), name="zeebe token")

    async def _await_token(self) -> Mapping[str, str]:
        if self._fetching is not None:
            await asyncio.wait([self._fetching])  # Unlike a plain await, a cancelled caller leaves it running.
        if self._error is not None:
            raise copy.copy(self._error)
        return self._headers

    async def _fetch(self) -> None:
        asked = time.monotonic()
        try:
            token, lifetime = await self._request()
        except ZeebeError as error:
            self._error = _for_caller(error)
            self._no_request_until = max(
                self._no_request_until, time.monotonic() + _TOKEN_BACKOFF.delay(self._failures)
            )
            self._failures += 1
        else:
            self._headers = {"authorization": f"Bearer {token}"}
            self._error, self._failures = None, 0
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
        if response.status == 200:
            return _read_token(response)
        self._no_request_until = time.monotonic() + retry_after(response)
        raise _refusal(response)

    def _secret(self) -> str:
        """The file is read for each token, so that a rotated secret needs no restart."""
        path, secret = self._settings.client_secret_file, self._settings.client_secret
        if path is None:
            return secret.get_secret_value() if secret else ""
        try:
            text = path.read_text(encoding="utf-8-sig").strip()
        except (OSError, ValueError) as error:
            # The path is not quoted: a secret that was put in this setting by mistake would be.
            raise ConfigurationError(f"client_secret_file cannot be read ({type(error).__name__})") from None
        if not text:
            raise ConfigurationError("client_secret_file names an empty file")
        return text


def _for_caller(error: ZeebeError) -> ZeebeError:
    """Whatever became of the token request, the call that needed the token was not sent."""
    if isinstance(error, Unauthorized):
        return error
    message = f"no token came from oauth_url: {error}"
    if isinstance(error, TlsRefused):
        return TlsRefused(message, error.reason)
    return EngineUnavailable(message, "no_credentials")


def _read_token(response: Response) -> tuple[str, float]:
    try:
        answer = json.loads(response.body)
        token, lifetime = answer["access_token"], float(answer.get("expires_in") or 0)
        if re.fullmatch(r"[!-~]+", token):
            return token, lifetime if lifetime > 0 else _DEFAULT_LIFETIME
    except (ValueError, KeyError, TypeError):
        pass
    raise EngineUnavailable("its answer has no access_token")


def _refusal(response: Response) -> ZeebeError:
    status = response.status
    # Keycloak answers 404 with an `error` for a realm that it lacks. An ingress with no backend answers 404 without.
    if status == 404 and "error" in (problem_of(response) or {}):
        return Unauthorized("the token endpoint answered 404: check oauth_url", 401)
    if status not in (400, 401, 403):
        return EngineUnavailable(f"it answered {status}")
    codes = dict.fromkeys(code.decode() for code in _ERROR_CODE.findall(response.body))
    return Unauthorized(
        f"the token endpoint answered {' '.join([str(status), *codes])}: "
        "check client_id, client_secret, token_audience and token_scope",
        401,
    )
