"""Every setting, its default, and the checks that span several."""

import dataclasses
import os
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Unpack
from urllib.parse import urlsplit

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider
from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    DotEnvSettingsSource,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from fastapi_zeebe._model.errors import ConfigurationError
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
from fastapi_zeebe._settings.environment import DEFAULT_PREFIX, Environment
from fastapi_zeebe._settings.keywords import SettingKeywords
from fastapi_zeebe._settings.sources import LayerSource

EMBEDDED = "embedded"
_DEFAULT_ADDRESS = "http://localhost:8080"

_AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def _paths_as_text(value: Any) -> Any:
    value = [value] if isinstance(value, os.PathLike) else value
    return [str(path) for path in value] if isinstance(value, list | tuple | set) else value


def _with_override(declared: Any, override: Any) -> Any:
    """Apply a per-type variable. One that gives a part, such as BACKOFF__MAX, leaves the other parts as declared."""
    if isinstance(declared, RateLimit) and isinstance(override, str):
        override = {"rate": override}
    if not isinstance(override, dict) or not (isinstance(declared, str) or dataclasses.is_dataclass(declared)):
        return override
    if isinstance(declared, str):
        return {"rate": declared} | override
    return {part.name: getattr(declared, part.name) for part in dataclasses.fields(declared) if part.init} | override


def _as_list(files: Any) -> list[Any]:
    return [files] if isinstance(files, str | os.PathLike) else list(files or ())


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or any(map(str.isspace, url)):
        raise ValueError("it must be an http:// or https:// URL, such as http://localhost:8080")
    if "@" in url:  # Not `parts.password`, which misses a password that has a slash in it.
        raise ValueError("it must not hold credentials: use basic_auth_username and basic_auth_password")
    try:
        port = parts.port
    except ValueError:
        raise ValueError("its port must be a number up to 65535") from None
    if port == 26500:
        raise ValueError("26500 is the gateway's gRPC port: give its REST address, usually on port 8080")
    return url


class ZeebeSettings(BaseSettings, JobDefaults):
    """The settings of a `Zeebe` or a `ZeebeClient`, as a pydantic-settings class.

    A keyword beats `ZEEBE_<NAME>` in the environment, which beats Camunda's own name for the setting. The options of
    `job(...)` are settings too, as defaults for the whole app. A subclass may have its own `env_prefix`, `env_file`,
    `secrets_dir`, fields and sources: pass it as `Zeebe(settings_class=...)`.

    Raises:
        pydantic.ValidationError: A value is not valid.
        ConfigurationError: A variable or an env file cannot be read.
    """

    model_config = SettingsConfigDict(env_prefix=DEFAULT_PREFIX, arbitrary_types_allowed=True, validate_default=False)

    # Each of these is in `SettingKeywords` too, for type checkers.
    env_file: Path | None = None
    api: Annotated[Literal["camunda8", "camunda7"], _AnyCase] = "camunda8"
    rest_address: str = _DEFAULT_ADDRESS
    grpc_address: str | None = None
    transport: Annotated[Literal["auto", "fast", "httpx"], _AnyCase] = "auto"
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

    deploy: Annotated[Names, BeforeValidator(_paths_as_text)] = ()
    deploy_enabled: bool = True
    deploy_tenants: Tenants = ()

    workers_enabled: bool = True
    worker_name: str = Field(default_factory=socket.gethostname, min_length=1, max_length=200)
    max_processes: int | None = Field(default=None, ge=1)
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
    shutdown_delay: Seconds = Field(default_factory=lambda: 5 if os.environ.get("KUBERNETES_SERVICE_HOST") else 0)

    error_details: bool = False
    log_variables: Names = ()
    tracer_provider: TracerProvider | None = Field(default=None, exclude=True)
    meter_provider: MeterProvider | None = Field(default=None, exclude=True)
    backlog_interval: PositiveSeconds | None = None

    if TYPE_CHECKING:

        def __init__(self, **settings: Unpack[SettingKeywords]) -> None: ...

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """pydantic's four sources, in its order. An override should add to what `super()` returns."""
        assert isinstance(init_settings, InitSettingsSource)
        assert isinstance(env_settings, EnvSettingsSource)
        assert isinstance(dotenv_settings, DotEnvSettingsSource)
        env_file = init_settings.init_kwargs.get("env_file", cls.model_fields["env_file"].default)
        environment = Environment(
            env_file, prefix=env_settings.env_prefix, optional_files=_as_list(dotenv_settings.env_file)
        )
        names = [name for name in ZeebeSettings.model_fields if cls.model_fields[name].validation_alias is None]
        return (
            init_settings,
            LayerSource(env_settings, environment, environment.process, names),
            LayerSource(dotenv_settings, environment, environment.files, names),
            file_secret_settings,
        )

    @property
    def has_tags(self) -> bool:
        """Whether the engine can tag a process instance. Camunda 7 cannot."""
        return self.api == "camunda8"

    @staticmethod
    def load(keywords: Mapping[str, Any]) -> "ZeebeSettings":
        """The settings for the keywords of a `Zeebe` or a `ZeebeClient`.

        Raises:
            ConfigurationError: A setting is wrong. The message names its keyword or its environment variable.
        """
        given = dict(keywords)
        settings_class = given.pop("settings_class", ZeebeSettings)
        if not (isinstance(settings_class, type) and issubclass(settings_class, ZeebeSettings)):
            raise ConfigurationError("settings_class must be a subclass of ZeebeSettings, and not an instance of one")

        def describe(name: str) -> str:
            origin = settings_class._environment_with(given.get("env_file")).origin_of(name)
            return f"setting {name}" if name in given or not origin else f"{origin} (setting {name})"

        return build(settings_class, given, describe)

    def _read_environment(self) -> Environment:
        """The variables that these settings are read from, as they are now."""
        return self._environment_with(self.env_file)

    @classmethod
    def _environment_with(cls, env_file: str | Path | None) -> Environment:
        config = cls.model_config
        return Environment(env_file, prefix=config["env_prefix"], optional_files=_as_list(config["env_file"]))

    def _options_for(self, job_type: str, declared: Mapping[str, Any], environment: Environment) -> JobOptions:
        """One job type's options. A per-type variable beats the decorator, which beats these settings."""
        overrides = environment.job_options(job_type)
        defaults = {name: getattr(self, name) for name in JobDefaults.model_fields}
        if "concurrency" not in self.model_fields_set:
            del defaults["concurrency"]  # The worker must see that nobody chose it, and may then lower it.
        given = defaults | dict(declared)
        given |= {name: _with_override(given.get(name), value) for name, value in overrides.items()}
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
        if self.rest_address == _DEFAULT_ADDRESS and "rest_address" not in self.model_fields_set:
            self._refuse_default_address()
        if self.rest_address == EMBEDDED and self.api != "camunda8":
            raise ValueError("the embedded engine speaks Camunda 8 only: unset ZEEBE_API, or give a rest_address")
        return self

    def _refuse_default_address(self) -> None:
        """Raise if something shows that the engine is elsewhere, so that nobody polls localhost by mistake."""
        environment = self._read_environment()
        advice = f"set {environment.prefix}REST_ADDRESS"
        if self.grpc_address:
            origin = environment.origin_of("grpc_address") or "grpc_address"
            raise ValueError(f"only a gRPC address is set ({origin}), and this library needs REST: {advice}")
        if saas_variables := environment.saas_variables():
            raise ValueError(
                f"a SaaS cluster is named ({', '.join(saas_variables)}), but its address depends on its version: "
                f"{advice} to the REST address that Camunda's console shows"
            )
