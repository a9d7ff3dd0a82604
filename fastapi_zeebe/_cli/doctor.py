"""The `doctor` command: it tries each step from the settings to a poll, and says what to fix."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit
from uuid import uuid4

from pydantic import BaseModel

from fastapi_zeebe._app.extension import Zeebe
from fastapi_zeebe._app.inspection import extensions_in
from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._client.connection import Connection
from fastapi_zeebe._client.http.proxies import origin_of, proxy_for
from fastapi_zeebe._client.results import Topology
from fastapi_zeebe._handlers.router import Declaration
from fastapi_zeebe._model.backend import Poll
from fastapi_zeebe._model.errors import (
    ConfigurationError,
    EngineRejected,
    EngineUnavailable,
    TlsRefused,
    Unauthorized,
    ZeebeError,
)
from fastapi_zeebe._model.job import DEFAULT_TENANT, Fetch
from fastapi_zeebe._settings.settings import EMBEDDED, ZeebeSettings

_MAX_TIMEOUT = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_ADDRESS_FIX = "set ZEEBE_REST_ADDRESS to the REST address, with any path before /v2; for Camunda 7, ZEEBE_API=camunda7"
_TLS_FIXES = {
    "tls_hostname": "use a host name that the certificate lists",
    "tls_expired": "renew the certificate, or correct this machine's clock",
    "tls_not_spoken": "this port does not speak TLS: use http://",
    "tls_client_certificate": (
        "the server wants a client certificate that it trusts: set ZEEBE_MTLS_CERT_PATH and ZEEBE_MTLS_KEY_PATH"
    ),
    "tls_untrusted": "set ZEEBE_CA_PATH to the PEM file of the authority that signed the certificate",
}


class Result(BaseModel):
    """The outcome of one step, with advice if it did not pass."""

    check: Literal["settings", "address", "tls", "credentials", "version", "tenants", "outbox"]
    status: Literal["ok", "warn", "FAIL"]
    detail: str
    fix: str | None = None

    def __str__(self) -> str:
        line = f"{self.status:<5}{self.check:<12}{' '.join(self.detail.split())}"
        return f"{line}\n{'':<5}{'fix':<12}{self.fix}" if self.fix else line


class _Failed(Exception):
    """A failed step that ends the examination, since the later steps would fail for the same cause."""

    def __init__(self, check: Any, detail: object, fix: str | None = None) -> None:
        self.result = Result(check=check, status="FAIL", detail=str(detail), fix=fix)


def examine(app: Any, env_file: Path | None) -> list[Result]:
    if env_file is not None and not env_file.is_file():
        raise ConfigurationError(f"there is no file {str(env_file)!r}")
    overrides = {"env_file": env_file} if env_file else {}
    if app is None:
        return asyncio.run(_examine(overrides, [], False))
    return [
        result
        for zeebe in extensions_in(app)
        for result in asyncio.run(_examine(zeebe._given | overrides, zeebe._declarations.values(), _has_outbox(zeebe)))
    ]


def _has_outbox(zeebe: Zeebe) -> bool:
    store = sys.modules.get("fastapi_zeebe.sql._store")  # An app without an outbox may not have SQLAlchemy.
    return store is not None and any(isinstance(factory, store.RelayFactory) for factory in zeebe._service_factories)


async def _examine(given: dict[str, Any], handlers: Iterable[Declaration], has_outbox: bool) -> list[Result]:
    results = []
    try:
        settings = ZeebeSettings.load(given)
        settings = settings.model_copy(update={"request_timeout": min(settings.request_timeout, _MAX_TIMEOUT)})
        tenants = _tenants_in_use(settings, handlers)
        connection = Connection(settings)
        async with aclosing(connection.backend):
            async for result in _steps(connection, tenants):
                results.append(result)
        if has_outbox and settings.rest_address != EMBEDDED:
            results.append(await _outbox(given, settings))
    except ConfigurationError as error:
        results.append(_Failed("settings", error).result)
    except _Failed as failed:
        results.append(failed.result)
    return results


def _tenants_in_use(settings: ZeebeSettings, handlers: Iterable[Declaration]) -> list[str]:
    environment = settings._read_environment()
    polled = [
        tenant
        for handler in handlers
        for tenant in settings._options_for(handler.type, handler.options, environment).tenants
    ]
    used = [*(polled or settings.tenants or [settings.tenant_id]), *settings.deploy_tenants]
    if "tenant_id" in settings.model_fields_set or (settings.deploy and not settings.deploy_tenants):
        used.append(settings.tenant_id)
    return list(dict.fromkeys(used))


async def _steps(connection: Connection, tenants: Sequence[str]) -> AsyncIterator[Result]:
    settings = connection.settings
    if settings.rest_address == EMBEDDED:
        fix = "set ZEEBE_REST_ADDRESS before production"
        yield Result(check="address", status="warn", detail="the embedded engine keeps nothing", fix=fix)
        return
    yield await _check_address(settings)
    # A call without credentials tries the engine's certificate, and not the token endpoint's.
    anonymous = Connection(settings.model_copy(update={"auth": None, "auth_strategy": "none"}))
    async with aclosing(anonymous.backend):
        anonymous_answer = await _topology(anonymous)
    yield _check_tls(settings, anonymous_answer)
    if scheme := _auth_scheme(settings):
        await _obtain_credentials(connection, scheme)
    answer = await _topology(connection) if scheme else anonymous_answer
    yield _check_credentials(settings, scheme, answer)
    if not isinstance(answer, Topology):
        raise _Failed("version", answer, "upgrade the cluster, or turn off the setting that it lacks")
    yield Result(check="version", status="ok", detail=f"Camunda {answer.gateway_version}")
    for tenant in tenants:
        yield await _check_tenant(connection, tenant)


async def _check_address(settings: ZeebeSettings) -> Result:
    address = settings.rest_address
    proxy = proxy_for(origin_of(address))
    parts = urlsplit(proxy or address)
    place = f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
    what, setting = ("the proxy ", "HTTP_PROXY, HTTPS_PROXY and NO_PROXY") if proxy else ("", "ZEEBE_REST_ADDRESS")
    try:
        opening = asyncio.open_connection(parts.hostname, place.rpartition(":")[2])
        _, writer = await asyncio.wait_for(opening, settings.request_timeout)
    except (socket.gaierror, UnicodeError):
        raise _Failed("address", f"the name of {what}{place} is not known", f"check {setting}, and DNS") from None
    except OSError as error:
        reason = (
            "timed out" if isinstance(error, TimeoutError) else os.strerror(error.errno) if error.errno else "refused"
        )
        unset = "no address is set, and " if "rest_address" not in settings.model_fields_set else ""
        fix = f"check {setting}, that the server runs, and that no firewall is in the way"
        raise _Failed("address", f"{unset}{what}{place} cannot be reached: {reason}", fix) from None
    writer.transport.abort()
    return Result(
        check="address", status="ok", detail=f"{address} " + (f"through {what}{place}" if proxy else "is open")
    )


async def _topology(connection: Connection) -> Topology | ZeebeError:
    try:
        return await connection.backend.topology()
    except ZeebeError as error:
        return error


def _check_tls(settings: ZeebeSettings, answer: Topology | ZeebeError) -> Result:
    parts = urlsplit(settings.rest_address)
    if isinstance(answer, TlsRefused):
        raise _Failed("tls", answer, _TLS_FIXES[answer.reason])
    if parts.scheme == "https":
        if isinstance(answer, Topology | EngineRejected | ConfigurationError) or _reason(answer) == "not_the_engine":
            return Result(check="tls", status="ok", detail="the certificate is trusted")
        raise _Failed("tls", answer, f"check that this port speaks TLS; or {_TLS_FIXES['tls_client_certificate']}")
    if parts.hostname in _LOOPBACK:
        return Result(check="tls", status="ok", detail="not used, on this machine")
    detail = "not used, so credentials and variables cross the network unencrypted"
    return Result(check="tls", status="warn", detail=detail, fix="use https://, unless the network itself encrypts")


def _reason(error: ZeebeError) -> str | None:
    return error.reason if isinstance(error, EngineUnavailable) else None


def _auth_scheme(settings: ZeebeSettings) -> str | None:
    if settings.auth is not None:
        return "the app's own"
    if settings.auth_strategy == "none" or not (settings.client_id or settings.basic_auth_username):
        return None
    return "basic" if settings.auth_strategy == "basic" or not settings.client_id else "OAuth"


async def _obtain_credentials(connection: Connection, scheme: str) -> None:
    try:
        if auth := connection.access.auth:
            await auth.headers()
    except ZeebeError as error:
        if scheme != "OAuth":
            raise _Failed("credentials", error, "correct the app's `auth`") from None
        fix = _TLS_FIXES[error.reason] if isinstance(error, TlsRefused) else "check CAMUNDA_OAUTH_URL"
        if isinstance(error, Unauthorized):
            fix = "check CAMUNDA_CLIENT_ID, CAMUNDA_CLIENT_SECRET, CAMUNDA_TOKEN_AUDIENCE and CAMUNDA_TOKEN_SCOPE"
        host = urlsplit(connection.settings.oauth_url).netloc
        raise _Failed("credentials", f"no token from {host}: {error}", fix) from None


def _check_credentials(settings: ZeebeSettings, scheme: str | None, answer: Topology | ZeebeError) -> Result:
    if isinstance(answer, Topology | ConfigurationError):  # That error is about the version, which comes later.
        detail = f"{scheme} credentials are accepted" if scheme else "none are set, and the engine asks for none"
        return Result(check="credentials", status="ok", detail=detail)
    if isinstance(answer, Unauthorized):
        raise _Failed("credentials", answer, _refusal_fix(scheme, answer))
    if _reason(answer) in ("overloaded", "no_broker"):
        raise _Failed("address", answer, "the address is right: check the cluster's health, and try again")
    hint = "; if this port speaks TLS, use https://" if settings.rest_address.startswith("http:") else ""
    raise _Failed("address", f"no engine answers there: {answer}", _ADDRESS_FIX + hint)


def _refusal_fix(scheme: str | None, refusal: Unauthorized) -> str:
    if scheme is None:
        return "set CAMUNDA_CLIENT_ID and CAMUNDA_CLIENT_SECRET, or CAMUNDA_BASIC_AUTH_USERNAME and _PASSWORD"
    if refusal.status == 403:
        return "the engine knows this client: give it access to the cluster"
    if scheme == "OAuth":
        return "a token was issued, but not one for this cluster: check CAMUNDA_TOKEN_AUDIENCE and CAMUNDA_OAUTH_URL"
    return "check CAMUNDA_BASIC_AUTH_USERNAME and _PASSWORD" if scheme == "basic" else "correct the app's `auth`"


async def _check_tenant(connection: Connection, tenant: str) -> Result:
    if connection.settings.api == "camunda7" and tenant != DEFAULT_TENANT:
        return Result(check="tenants", status="warn", detail=f"{tenant} is not checked: Camunda 7 takes any tenant id")
    try:
        # No model has this type, so the poll takes nothing.
        await connection.backend.activate(Poll(f"fastapi-zeebe-doctor-{uuid4()}", 1, 1, 0, Fetch(()), [tenant]))
    except ZeebeError as error:
        fix = None
        if isinstance(error, Unauthorized):
            fix = "assign the client to this tenant in the cluster, or correct the tenant's id"
        elif isinstance(error, EngineRejected):
            fix = "unset the tenant, or turn on multi-tenancy in the cluster"
        return _Failed("tenants", f"{tenant}: {error}", fix).result
    return Result(check="tenants", status="ok", detail=f"{tenant} may be polled")


async def _outbox(given: dict[str, Any], settings: ZeebeSettings) -> Result:
    from fastapi_zeebe.sql._probe import diagnose

    keywords: dict[str, Any] = given | {"request_timeout": settings.request_timeout}
    async with ZeebeClient(**keywords) as client:
        problem = await diagnose(client, has_probe=settings.api != "camunda7", wait=2 * settings.request_timeout)
    if problem is not None:
        return _Failed("outbox", *problem).result
    detail = "a start whose answer is lost can be searched for"
    if settings.api != "camunda7":
        detail += ", if the client has READ_PROCESS_INSTANCE for its process: only the probe's was tried"
    return Result(check="outbox", status="ok", detail=detail)
