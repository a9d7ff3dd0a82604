"""The environment variables of Camunda's own clients, and the settings that they stand for."""

import re

# By setting, in order of precedence. `CAMUNDA_CLIENT_*` are the Spring starter's, and `*_ZEEBE_*` its older ones.
CAMUNDA_NAMES = {
    "rest_address": ["CAMUNDA_REST_ADDRESS", "CAMUNDA_CLIENT_REST_ADDRESS", "CAMUNDA_CLIENT_ZEEBE_REST_ADDRESS"],
    "grpc_address": [
        "CAMUNDA_GRPC_ADDRESS",
        "ZEEBE_ADDRESS",
        "ZEEBE_GATEWAY_ADDRESS",
        "CAMUNDA_CLIENT_GRPC_ADDRESS",
        "CAMUNDA_CLIENT_ZEEBE_GRPC_ADDRESS",
        "ZEEBE_CLIENT_BROKER_GATEWAY_ADDRESS",
    ],
    "auth_strategy": ["CAMUNDA_AUTH_STRATEGY", "CAMUNDA_CLIENT_AUTH_METHOD"],
    "client_id": ["CAMUNDA_CLIENT_ID", "CAMUNDA_CLIENT_AUTH_CLIENT_ID"],
    "client_secret": ["CAMUNDA_CLIENT_SECRET", "CAMUNDA_CLIENT_AUTH_CLIENT_SECRET"],
    "client_secret_file": ["CAMUNDA_CLIENT_SECRET_FILE"],
    "oauth_url": [
        "ZEEBE_AUTHORIZATION_SERVER_URL",
        "CAMUNDA_OAUTH_URL",
        "CAMUNDA_AUTHORIZATION_SERVER_URL",
        "CAMUNDA_CLIENT_AUTH_TOKEN_URL",
    ],
    "token_audience": ["CAMUNDA_TOKEN_AUDIENCE", "CAMUNDA_CLIENT_AUTH_AUDIENCE", "CAMUNDA_CLIENT_ZEEBE_AUDIENCE"],
    "token_scope": ["CAMUNDA_TOKEN_SCOPE", "CAMUNDA_OAUTH_SCOPE", "CAMUNDA_CLIENT_AUTH_SCOPE"],
    "token_resource": ["CAMUNDA_TOKEN_RESOURCE", "CAMUNDA_CLIENT_AUTH_RESOURCE"],
    "basic_auth_username": ["CAMUNDA_BASIC_AUTH_USERNAME", "CAMUNDA_CLIENT_AUTH_USERNAME"],
    "basic_auth_password": ["CAMUNDA_BASIC_AUTH_PASSWORD", "CAMUNDA_CLIENT_AUTH_PASSWORD"],
    "ca_path": [
        "CAMUNDA_MTLS_CA_PATH",
        "CAMUNDA_CA_CERTIFICATE_PATH",
        "ZEEBE_CA_CERTIFICATE_PATH",
        "CAMUNDA_CLIENT_CA_CERTIFICATE_PATH",
    ],
    "mtls_ca": ["CAMUNDA_MTLS_CA"],
    "mtls_cert": ["CAMUNDA_MTLS_CERT"],
    "mtls_key": ["CAMUNDA_MTLS_KEY"],
    "mtls_cert_path": ["CAMUNDA_MTLS_CERT_PATH"],
    "mtls_key_path": ["CAMUNDA_MTLS_KEY_PATH"],
    "mtls_key_passphrase": ["CAMUNDA_MTLS_KEY_PASSPHRASE"],
    "tenant_id": ["CAMUNDA_TENANT_ID", "CAMUNDA_DEFAULT_TENANT_ID", "CAMUNDA_CLIENT_TENANT_ID"],
    "tenants": [
        "CAMUNDA_TENANT_IDS",
        "CAMUNDA_DEFAULT_JOB_WORKER_TENANT_IDS",
        "CAMUNDA_CLIENT_WORKER_DEFAULTS_TENANT_IDS",
    ],
    "worker_name": ["CAMUNDA_WORKER_NAME"],
    "concurrency": ["CAMUNDA_WORKER_MAX_CONCURRENT_JOBS"],
    "lease": ["CAMUNDA_WORKER_TIMEOUT"],
    "poll_wait": ["CAMUNDA_WORKER_REQUEST_TIMEOUT"],
}

# For these, Camunda's SDK takes 0 to mean "the default".
IN_MILLISECONDS = {"CAMUNDA_WORKER_TIMEOUT", "CAMUNDA_WORKER_REQUEST_TIMEOUT"}

# Other clients build a SaaS address from these. We do not, because its host differs between Camunda's releases.
SAAS_NAMES = [
    "CAMUNDA_CLIENT_CLOUD_CLUSTER_ID",
    "CAMUNDA_CLIENT_CLOUD_REGION",
    "CAMUNDA_CLIENT_CLUSTER_ID",
    "CAMUNDA_CLIENT_REGION",
    "CAMUNDA_CLUSTER_ID",
    "CAMUNDA_CLUSTER_REGION",
    "ZEEBE_CLIENT_CLOUD_CLUSTER_ID",
    "ZEEBE_CLIENT_CLOUD_REGION",
]
SPRING_MODE = "CAMUNDA_CLIENT_MODE"

_SEPARATORS = re.compile(r"[_.-]")


def relaxed(variable: str) -> str:
    """The name without its separators: Spring reads `CLIENT_ID`, `CLIENTID` and `client-id` as the same name."""
    return _SEPARATORS.sub("", variable)
