"""Settings as the environment spells them: ours, and the names of Camunda's own clients."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.options import JobOptions, suggestion

_PREFIX = "ZEEBE_"
_JOB_PREFIX = "ZEEBE_JOBS__"

# After ZEEBE_<NAME>, in order of precedence. Each has the prefix CAMUNDA_, unless it has ours.
_OTHER_NAMES = {
    "rest_address": ["REST_ADDRESS", "CLIENT_RESTADDRESS"],
    "grpc_address": ["GRPC_ADDRESS", "ZEEBE_ADDRESS", "ZEEBE_GATEWAY_ADDRESS", "CLIENT_GRPCADDRESS"],
    "auth_strategy": ["AUTH_STRATEGY", "CLIENT_AUTH_METHOD"],
    "client_id": ["CLIENT_ID", "CLIENT_AUTH_CLIENTID"],
    "client_secret": ["CLIENT_SECRET", "CLIENT_AUTH_CLIENTSECRET"],
    "client_secret_file": ["CLIENT_SECRET_FILE"],
    "oauth_url": ["ZEEBE_AUTHORIZATION_SERVER_URL", "OAUTH_URL", "AUTHORIZATION_SERVER_URL", "CLIENT_AUTH_TOKENURL"],
    "token_audience": ["TOKEN_AUDIENCE", "CLIENT_AUTH_AUDIENCE"],
    "token_scope": ["TOKEN_SCOPE", "OAUTH_SCOPE", "CLIENT_AUTH_SCOPE"],
    "token_resource": ["TOKEN_RESOURCE"],
    "basic_auth_username": ["BASIC_AUTH_USERNAME", "CLIENT_AUTH_USERNAME"],
    "basic_auth_password": ["BASIC_AUTH_PASSWORD", "CLIENT_AUTH_PASSWORD"],
    "ca_path": ["MTLS_CA_PATH", "CA_CERTIFICATE_PATH", "ZEEBE_CA_CERTIFICATE_PATH", "CLIENT_CACERTIFICATEPATH"],
    "mtls_ca": ["MTLS_CA"],
    "mtls_cert": ["MTLS_CERT"],
    "mtls_key": ["MTLS_KEY"],
    "mtls_cert_path": ["MTLS_CERT_PATH"],
    "mtls_key_path": ["MTLS_KEY_PATH"],
    "mtls_key_passphrase": ["MTLS_KEY_PASSPHRASE"],
    "tenant_id": ["TENANT_ID", "DEFAULT_TENANT_ID", "CLIENT_TENANTID"],
    "tenants": ["TENANT_IDS", "DEFAULT_JOB_WORKER_TENANT_IDS"],
    "worker_name": ["WORKER_NAME"],
    "concurrency": ["WORKER_MAX_CONCURRENT_JOBS"],
    "lease": ["WORKER_TIMEOUT"],
    "poll_wait": ["WORKER_REQUEST_TIMEOUT"],
}
_IN_MILLISECONDS = {"CAMUNDA_WORKER_TIMEOUT", "CAMUNDA_WORKER_REQUEST_TIMEOUT"}
_STRUCTURED = {
    *("backoff", "rate_limit", "breaker", "tenants", "errors", "fetch_variables"),
    *("deploy", "deploy_tenants", "log_variables"),
}


class Values(dict[str, Any]):
    """Values by setting, with the variable that each came from."""

    def __init__(self) -> None:
        super().__init__()
        self.origins: dict[str, str] = {}


class Environment:
    """The process's environment, over an optional file of `NAME=value` lines."""

    def __init__(self, env_file: str | Path | None = None) -> None:
        self._variables = _cleaned(os.environ)
        env_file = env_file or self._variables.get("ZEEBE_ENV_FILE")
        self._layers = [self._variables, _read_file(env_file) if env_file else {}]

    @property
    def on_kubernetes(self) -> bool:
        return "KUBERNETES_SERVICE_HOST" in self._variables

    def settings(self, names: Collection[str]) -> Values:
        values = Values()
        for layer in self._layers:
            for name in names:
                others = (
                    other if other.startswith(_PREFIX) else f"CAMUNDA_{other}" for other in _OTHER_NAMES.get(name, ())
                )
                for variable in (_PREFIX + name.upper(), *others):
                    if name not in values:
                        _take(values, name, variable, layer)
        return values

    def job_options(self, job_type: str) -> Values:
        values = Values()
        for layer in self._layers:
            for name in JobOptions.model_fields.keys() - values.keys():
                _take(values, name, _job_variable(job_type, name), layer)
        return values

    def near_misses(self, names: Collection[str]) -> dict[str, str]:
        """By each variable of ours that is none of these settings but nearly one, what it may have meant."""
        known = {_PREFIX + name.upper() for name in (*names, "env_file")}.union(*_OTHER_NAMES.values())
        ours = (each for layer in self._layers for each in layer if each.startswith(_PREFIX))
        unknown = [each for each in ours if each.partition("__")[0] not in (*known, "ZEEBE_JOBS")]
        if not unknown:
            return {}
        from difflib import get_close_matches

        return {each: match for each in unknown for match in get_close_matches(each, known, n=1, cutoff=0.9)}

    def refuse_unmatched(self, job_types: Collection[str]) -> None:
        """A per-type variable with a typo would otherwise be a limit that silently does not hold."""
        given = [variable for layer in self._layers for variable in layer if variable.startswith(_JOB_PREFIX)]
        if not given:
            return
        known = [_job_variable(job_type, name) for job_type in job_types for name in JobOptions.model_fields]
        for variable in given:
            parent = variable.rpartition("__")[0]
            if variable not in known and not (parent in known and parent.rpartition("__")[2].lower() in _STRUCTURED):
                hint = "; use MAX_RUNTIME or LEASE" if variable.endswith("__TIMEOUT") else suggestion(variable, known)
                raise ConfigurationError(f"{variable} matches no handler and option{hint}")


def _job_variable(job_type: str, option: str) -> str:
    return f"{_JOB_PREFIX}{re.sub(r'[^A-Z0-9]', '_', job_type.upper())}__{option.upper()}"


def _cleaned(variables: Mapping[str, str | None]) -> dict[str, str]:
    # Sourcing a CRLF file leaves a carriage return on each value, and charts render unset values as empty.
    return {name.upper(): value.strip() for name, value in variables.items() if value and value.strip()}


def _read_file(path: str | Path) -> dict[str, str]:
    from dotenv import dotenv_values

    try:
        with open(path, encoding="utf-8-sig") as stream:
            return _cleaned(dotenv_values(stream=stream, interpolate=False))
    except OSError as error:
        raise ConfigurationError(f"env_file {str(path)!r} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigurationError(f"env_file {str(path)!r} is not UTF-8 text: save it as UTF-8") from None


def _take(values: Values, name: str, variable: str, layer: Mapping[str, str]) -> None:
    value: Any = layer.get(variable)
    try:
        if value is not None and variable in _IN_MILLISECONDS:
            value = float(value) / 1000
        elif value is not None and name in _STRUCTURED and value[0] in "[{":
            value = json.loads(value)
    except ValueError:
        expected = "a number of milliseconds" if variable in _IN_MILLISECONDS else "valid JSON"
        raise ConfigurationError(f"{variable} is not {expected}") from None
    if name in _STRUCTURED:
        prefix = f"{variable}__"
        parts = {key.removeprefix(prefix).lower(): part for key, part in layer.items() if key.startswith(prefix)}
        if parts:
            value = ({"rate": value} if isinstance(value, str) else dict(value or {})) | parts
    if value is not None:
        values[name] = value
        values.origins[name] = variable
