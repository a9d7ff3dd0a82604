"""Every setting, its default, and the checks that span several."""

import dataclasses
import os
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider
from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from fastapi_zeebe._model.job import DEFAULT_TENANT
from fastapi_zeebe._model.options import (
    JobDefaults,
    JobOptions,
    Names,
    PositiveSeconds,
    RateLimit,
    Seconds,
    Tenant,
    Tenants,
    build,
)
from fastapi_zeebe._settings.environment import Environment

EMBEDDED = "embedded"

# A keyword for one of these beats the environment's value for the other too.
_ONE_THING = (
    ("client_secret", "client_secret_file"),
    ("mtls_ca", "ca_path"),
    ("mtls_cert", "mtls_cert_path"),
    ("mtls_key", "mtls_key_path"),
)
_AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def _patterns(value: Any) -> Any:
    value = [value] if isinstance(value, os.PathLike) else value
    return [str(each) for each in value] if isinstance(value, list | tuple | set) else value


def _laid_over(declared: Any, override: Any) -> Any:
    """A variable that gives one part of an option, such as BACKOFF__MAX, leaves its other parts as declared."""
    if isinstance(declared, RateLimit) and isinstance(override, str):
        override = {"rate": override}
    if not isinstance(override, dict) or not (isinstance(declared, str) or dataclasses.is_dataclass(declared)):
        return override
    if isinstance(declared, str):
        return {"rate": declared} | override
    return {each.name: getattr(declared, each.name) for each in dataclasses.fields(declared) if each.init} | override


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or any(map(str.isspace, url)):
        raise ValueError("it must be an http:// or https:// URL, such as http://localhost:8080")
    if "@" in url:  # A slash in the password would make a port of its start.
        raise ValueError("it must not hold credentials: use basic_auth_username and basic_auth_password")
    try:
        port = parts.port
    except ValueError:
        raise ValueError("its port must be a number up to 65535") from None
    if port == 26500:
        raise ValueError("26500 is the gateway's gRPC port: give its REST address, usually on port 8080")
    return url


class ZeebeSettings(BaseSettings, JobDefaults):
    """Every setting. A keyword beats `ZEEBE_<NAME>` in the environment, which beats Camunda's own name for it.

    The options of `job(...)` are settings too, as defaults for the whole app.
    """

    model_config = SettingsConfigDict(arbitrary_types_allowed=True, validate_default=False)

    env_file: Path | None = None
    api: Annotated[Literal["camunda8", "camunda7"], _AnyCase] = "camunda8"
    rest_address: str = "http://localhost:8080"
    grpc_address: str | None = None
    transport: Annotated[Literal["httpx", "fast"], _AnyCase] = "httpx"
    request_timeout: PositiveSeconds = 20
    tenant_id: Tenant = DEFAULT_TENANT

    auth: Callable[[], Awaitable[Mapping[str, str]]] | None = Field(default=None, repr=False, exclude=True)
    auth_strategy: Annotated[Literal["none", "basic", "oauth", "oidc"] | None, _AnyCase] = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    client_secret_file: Path | None = None
    oauth_url: str = "https://login.cloud.camunda.io/oauth/token"
    token_audience: str = "zeebe.camunda.io"
    token_scope: str | None = None
    token_resource: str | None = None
    basic_auth_username: str | None = None
    basic_auth_password: SecretStr | None = None

    ca_path: Path | None = None
    mtls_ca: str | None = Field(default=None, repr=False)
    mtls_cert: str | None = Field(default=None, repr=False)
    mtls_key: SecretStr | None = None
    mtls_cert_path: Path | None = None
    mtls_key_path: Path | None = None
    mtls_key_passphrase: SecretStr | None = None
    ssl_context: ssl.SSLContext | None = Field(default=None, exclude=True)

    deploy: Annotated[Names, BeforeValidator(_patterns)] = ()
    deploy_enabled: bool = True
    deploy_tenants: Tenants = ()

    workers_enabled: bool = True
    worker_name: str = Field(default_factory=socket.gethostname, min_length=1, max_length=200)
    poll_wait: PositiveSeconds = 5
    fencing: bool = False
    initial_retries: int = Field(default=3, ge=1)
    variable_case: Annotated[Literal["camel", "preserve"], _AnyCase] = "camel"
    idempotency_namespace: str = ""
    redis_url: SecretStr | None = None
    redis_prefix: str = "fastapi-zeebe"

    startup_timeout: Seconds = 5
    ready_when: Annotated[Literal["started", "reached", "connected"], _AnyCase] = "reached"
    drain_timeout: Seconds = 20
    shutdown_delay: Seconds = Field(default_factory=lambda: 5 if Environment().on_kubernetes else 0)

    error_details: bool = False
    log_variables: Names = ()
    tracer_provider: TracerProvider | None = Field(default=None, exclude=True)
    meter_provider: MeterProvider | None = Field(default=None, exclude=True)

    def __init__(self, **values: Any) -> None:
        if "_env_file" in values:
            values["env_file"] = values.pop("_env_file")
        found = Environment(values.get("env_file")).settings(type(self).model_fields)
        for ways in _ONE_THING:
            for name in ways if any(values.get(each) for each in ways) else ():
                found.pop(name, None)
        # BaseSettings' own sources know one name for a setting, and nothing of units or per-type variables.
        JobDefaults.__init__(self, **(found | values))

    @property
    def has_tags(self) -> bool:
        return self.api == "camunda8"

    @classmethod
    def load(cls, given: Mapping[str, Any]) -> Self:
        """As the constructor, but an error names the keyword or the environment variable that is wrong."""

        def describe(name: str) -> str:
            origin = Environment(given.get("env_file")).settings([name]).origins.get(name)
            return f"setting {name}" if name in given or not origin else f"{origin} (setting {name})"

        return build(cls, given, describe)

    def options_for(self, job_type: str, declared: Mapping[str, Any], environment: Environment) -> JobOptions:
        """A per-type variable beats the decorator, which beats these defaults."""
        overrides = environment.job_options(job_type)
        defaults = {name: getattr(self, name) for name in JobDefaults.model_fields}
        given = defaults | dict(declared)
        given |= {name: _laid_over(given.get(name), value) for name, value in overrides.items()}
        given["tenants"] = given["tenants"] or (self.tenant_id,)
        return build(JobOptions, given, lambda name: overrides.origins.get(name, f"job {job_type!r}: {name}"))

    @field_validator("rest_address")
    @classmethod
    def _check_address(cls, address: str) -> str:
        if address.lower() == EMBEDDED:
            return EMBEDDED
        if "?" in address or "#" in address:
            raise ValueError("it must have no query or fragment")
        return _check_url(address).rstrip("/")

    _check_oauth_url = field_validator("oauth_url")(_check_url)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.grpc_address and "rest_address" not in self.model_fields_set:
            raise ValueError(
                "only a gRPC address is set (ZEEBE_ADDRESS or ZEEBE_GRPC_ADDRESS), and this library speaks REST: "
                "set ZEEBE_REST_ADDRESS"
            )
        if self.ssl_context is not None and self.transport == "fast":
            raise ValueError("ssl_context works with transport='httpx' only: use ca_path and the mtls settings")
        if self.rest_address == EMBEDDED and self.api != "camunda8":
            raise ValueError("the embedded engine speaks Camunda 8 only: unset ZEEBE_API, or give a rest_address")
        return self
