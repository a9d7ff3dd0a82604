"""The certificates that the settings name."""

import ssl
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fastapi_zeebe._core.errors import ConfigurationError
from fastapi_zeebe._core.settings import ZeebeSettings


def ssl_context(settings: ZeebeSettings) -> ssl.SSLContext:
    """A private CA is trusted beside the system's, since the token endpoint may have a public certificate."""
    if settings.ssl_context is not None:
        return settings.ssl_context
    context = ssl.create_default_context()
    with _naming("ca_path or mtls_ca"):
        if authority := settings.mtls_ca or _read(settings.ca_path):
            context.load_verify_locations(cadata=authority)
    with _naming("mtls_cert or mtls_key"), ExitStack() as stack:
        certificate = settings.mtls_cert or _read(settings.mtls_cert_path)
        key = settings.mtls_key.get_secret_value() if settings.mtls_key else _read(settings.mtls_key_path)
        if certificate or key:
            # The ssl module loads an identity from a file only.
            identity = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "identity.pem"
            identity.write_text(f"{certificate}\n{key}")
            passphrase = settings.mtls_key_passphrase
            context.load_cert_chain(identity, password=passphrase.get_secret_value() if passphrase else "")
    return context


def _read(path: Path | None) -> str:
    return path.read_text(encoding="utf-8-sig") if path else ""


@contextmanager
def _naming(setting: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError) as error:
        raise ConfigurationError(f"{setting} cannot be loaded as PEM: {getattr(error, 'strerror', None)}") from None
