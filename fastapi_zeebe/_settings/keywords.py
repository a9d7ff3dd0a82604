"""The settings as keywords, so that type checkers catch a misspelt name or a wrong type."""

import os
import ssl
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Literal, TypeAlias

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider
from pydantic import SecretStr
from pydantic_settings import BaseSettings

from fastapi_zeebe._model.clock import Duration
from fastapi_zeebe._model.options import JobDefaultKeywords

_Path: TypeAlias = str | os.PathLike[str]
_Secret: TypeAlias = str | SecretStr


class KeywordsBesideDeploy(JobDefaultKeywords, total=False):
    """Every setting but `deploy`, for the harness, which has a `deploy` of its own."""

    env_file: _Path | None
    api: Literal["camunda8", "camunda7"]
    rest_address: str
    grpc_address: str | None
    transport: Literal["auto", "fast", "httpx"]
    request_timeout: Duration
    tenant_id: str

    auth: Callable[[], Awaitable[Mapping[str, str]]] | None
    auth_strategy: Literal["none", "basic", "oauth", "oidc"] | None
    client_id: str | None
    client_secret: _Secret | None
    client_secret_file: _Path | None
    oauth_url: str
    token_audience: str
    token_scope: str | None
    token_resource: str | None
    basic_auth_username: str | None
    basic_auth_password: _Secret | None

    ca_path: _Path | None
    mtls_ca: str | None
    mtls_cert: str | None
    mtls_key: _Secret | None
    mtls_cert_path: _Path | None
    mtls_key_path: _Path | None
    mtls_key_passphrase: _Secret | None
    ssl_context: ssl.SSLContext | None

    deploy_enabled: bool
    deploy_tenants: Sequence[str]

    workers_enabled: bool
    worker_name: str
    max_processes: int | None
    poll_wait: Duration
    fencing: bool
    initial_retries: int
    variable_case: Literal["camel", "preserve"]
    idempotency_namespace: str
    redis_url: _Secret | None
    redis_prefix: str

    startup_timeout: Duration
    ready_when: Literal["started", "reached", "connected"]
    drain_timeout: Duration
    shutdown_delay: Duration

    error_details: bool
    log_variables: Sequence[str]
    tracer_provider: TracerProvider | None
    meter_provider: MeterProvider | None
    backlog_interval: Duration | None


class SettingKeywords(KeywordsBesideDeploy, total=False):
    """One keyword for each field of `ZeebeSettings`, with every type that the field accepts."""

    deploy: _Path | Iterable[_Path]


class ZeebeKeywords(SettingKeywords, total=False):
    """The keywords of `Zeebe` and `ZeebeClient`: the settings, and the subclass of `ZeebeSettings` that reads them."""

    settings_class: type[BaseSettings]
