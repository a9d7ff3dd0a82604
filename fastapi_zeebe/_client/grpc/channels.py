"""Where a job stream connects to, and with which certificates."""

import ssl
from pathlib import Path
from urllib.parse import urlsplit

import grpc

from fastapi_zeebe._client.http.tls import Certificates
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._settings.settings import ZeebeSettings

_USES_TLS = {"http": False, "grpc": False, "https": True, "grpcs": True}
_OPTIONS = (
    # Left to itself, grpcio widens its window and reads megabytes ahead, while the leases of those jobs run.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 16 * 1024),
    # A gateway closes a connection that pings more often than every 30 s.
    ("grpc.keepalive_time_ms", 45_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # The cluster limits a job's size.
    ("grpc.max_receive_message_length", -1),
    # Each stream gets a connection of its own, so a full one holds up no other, and the worker alone decides when to
    # try again.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.service_config_disable_resolution", 1),
)


class Channels:
    """Opens channels to `grpc_address`. Raises `ConfigurationError` if the address or the certificates do not suit."""

    def __init__(self, settings: ZeebeSettings) -> None:
        self._target, uses_tls = _read_address(settings)
        self._credentials = _tls_credentials(settings) if uses_tls else None

    def open(self) -> grpc.aio.Channel:
        if self._credentials is None:
            return grpc.aio.insecure_channel(self._target, _OPTIONS)
        return grpc.aio.secure_channel(self._target, self._credentials, _OPTIONS)


def _read_address(settings: ZeebeSettings) -> tuple[str, bool]:
    """The host with its port, and whether to use TLS. Without a scheme, it is used if REST uses it, and on port 443."""
    address = settings.grpc_address or ""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port
        if not parts.hostname or "@" in address or parts.path.strip("/") or parts.scheme not in ("", *_USES_TLS):
            raise ValueError
    except ValueError:
        raise ConfigurationError(
            "grpc_address must be host:port, with grpc://, grpcs://, http:// or https:// before it if you like"
        ) from None
    uses_tls = _USES_TLS.get(parts.scheme, port == 443 or settings.rest_address.lower().startswith("https"))
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"dns:///{host}:{port or (443 if uses_tls else 26500)}", uses_tls


def _tls_credentials(settings: ZeebeSettings) -> grpc.ChannelCredentials:
    if settings.ssl_context is not None:
        raise ConfigurationError("streaming cannot use ssl_context: set ca_path and the mtls settings instead")
    certificates = Certificates(settings)
    if certificates.key_is_encrypted:
        raise ConfigurationError("streaming cannot use a client key with a passphrase: give the key unencrypted")
    # As for REST, a private CA is trusted beside the system's. With neither, grpcio uses the list that it ships.
    system_file = ssl.get_default_verify_paths().cafile
    roots = (Path(system_file).read_bytes() if system_file else b"") + b"\n" + certificates.authority.encode()
    # grpcio picks the key and the certificates out of the same text.
    identity = certificates.identity.encode() or None
    return grpc.ssl_channel_credentials(roots.strip() or None, identity, identity)
