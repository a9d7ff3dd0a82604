"""Credentials, as the headers of a call."""

import asyncio
import base64
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol
from urllib.parse import urlsplit

from fastapi_zeebe._client.auth.oauth import OAuth
from fastapi_zeebe._model.errors import ConfigurationError, EngineUnavailable, Unauthorized
from fastapi_zeebe._model.protocols import Transport
from fastapi_zeebe._settings.settings import EMBEDDED, ZeebeSettings

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Auth(Protocol):
    """A source of credentials."""

    async def headers(self) -> Mapping[str, str]: ...

    async def after_refusal(self, refused: Mapping[str, str]) -> Mapping[str, str]:
        """The headers to try after a 401. The call is made again only if they differ."""

    def refused_again(self) -> None:
        """Note that the headers from `after_refusal` were refused too."""

    async def aclose(self) -> None: ...


class _Stateless:
    """The base class of credentials that cache nothing."""

    async def headers(self) -> Mapping[str, str]:
        raise NotImplementedError

    async def after_refusal(self, refused: Mapping[str, str]) -> Mapping[str, str]:
        return await self.headers()

    def refused_again(self) -> None:
        """There is no token request to delay."""

    async def aclose(self) -> None:
        """There is nothing to close."""


class BasicAuth(_Stateless):
    """HTTP basic authentication."""

    def __init__(self, settings: ZeebeSettings) -> None:
        name, password = settings.basic_auth_username, settings.basic_auth_password
        if not name or password is None:
            raise ConfigurationError("basic auth needs basic_auth_username and basic_auth_password")
        if ":" in name:
            raise ConfigurationError("basic_auth_username cannot hold a colon")
        pair = f"{name}:{password.get_secret_value()}"
        self._headers = {"authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}

    async def headers(self) -> Mapping[str, str]:
        return self._headers


class CallableAuth(_Stateless):
    """Headers from the app's `auth` callable. If it raises, that is an outage; invalid headers are `Unauthorized`."""

    def __init__(self, source: Callable[[], Awaitable[Mapping[str, str]]], timeout: float) -> None:
        self._source = source
        self._timeout = timeout

    async def headers(self) -> Mapping[str, str]:
        try:
            async with asyncio.timeout(self._timeout):
                pending = self._source()
                given = await pending if inspect.isawaitable(pending) else None
        except Exception as error:
            raise EngineUnavailable(f"the auth callable raised {type(error).__name__}", "no_credentials") from error
        if not isinstance(given, Mapping):
            raise Unauthorized("auth must be an async callable that returns a mapping of headers", 401)
        return dict(_header(name, value) for name, value in given.items())


def _header(name: object, value: object) -> tuple[str, str]:
    # A token that was read from a file ends in a line break.
    text = value.strip() if isinstance(value, str) else "\0"
    if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name) and text.isascii() and text.isprintable()):
        raise Unauthorized("the auth callable gave a header whose name or value is not one line of ASCII text", 401)
    return name.lower(), text


def choose_auth(settings: ZeebeSettings, transport: Transport) -> Auth | None:
    """The credentials that the settings ask for. Raises `ConfigurationError` if they are incomplete or ambiguous."""
    oauth = bool(settings.client_id or settings.client_secret or settings.client_secret_file)
    basic = bool(settings.basic_auth_username or settings.basic_auth_password)
    if settings.rest_address == EMBEDDED:
        return None
    if settings.auth is not None:
        return CallableAuth(settings.auth, settings.request_timeout)
    if oauth and basic and settings.auth_strategy is None:
        raise ConfigurationError("both OAuth and basic credentials are set: set auth_strategy to 'oauth' or 'basic'")
    strategy = settings.auth_strategy or ("oauth" if oauth else "basic" if basic else "none")
    if strategy == "none":
        return None
    if strategy == "basic":
        return BasicAuth(settings)
    if not settings.client_id or not (settings.client_secret or settings.client_secret_file):
        raise ConfigurationError("OAuth needs client_id, and client_secret or client_secret_file")
    is_saas = (urlsplit(settings.rest_address).hostname or "").endswith(".camunda.io")
    if not is_saas and "oauth_url" not in settings.model_fields_set:
        raise ConfigurationError(
            "OAuth needs oauth_url (CAMUNDA_OAUTH_URL): rest_address is not Camunda's SaaS, so the secret is not "
            "sent to Camunda's token endpoint by default"
        )
    return OAuth(settings, transport)
