"""The certificates that the settings name."""

import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._settings.settings import ZeebeSettings


class Certificates:
    """The private CA and the client certificate, and the TLS context that uses them.

    They are read and checked at once, so that a bad file fails start-up with a `ConfigurationError` that names it.

    Attributes:
        authority: The private CA as PEM text, or "".
        identity: The client certificate and its key as PEM text, or "".
    """

    def __init__(self, settings: ZeebeSettings) -> None:
        key, passphrase = settings.mtls_key, settings.mtls_key_passphrase
        self._given_context = settings.ssl_context
        self._passphrase = passphrase.get_secret_value() if passphrase else ""
        self._authority_name, self.authority = _pem("mtls_ca", settings.mtls_ca, "ca_path", settings.ca_path)
        certificate_name, certificate = _pem("mtls_cert", settings.mtls_cert, "mtls_cert_path", settings.mtls_cert_path)
        key_name, key_text = _pem(
            "mtls_key", key.get_secret_value() if key else None, "mtls_key_path", settings.mtls_key_path
        )
        self._identity_name = f"{certificate_name} with {key_name}"
        self._identity_file = settings.mtls_cert_path if not (settings.mtls_cert or key) else None
        self._key_file = settings.mtls_key_path
        self.identity = f"{certificate}\n{key_text}" if certificate or key_text else ""
        if self.authority or self.identity:
            if settings.ssl_context is not None:
                raise ConfigurationError("ssl_context replaces ca_path and the mtls settings: set one or the other")
            self._load(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    @property
    def key_is_encrypted(self) -> bool:
        return "BEGIN ENCRYPTED" in self.identity or "Proc-Type: 4,ENCRYPTED" in self.identity

    def context_for(self, url: str) -> ssl.SSLContext | None:
        """`None` for plain HTTP, since loading the system's certificates takes longer than the rest of start-up."""
        return self._context if url.lower().startswith("https") else None

    @cached_property
    def _context(self) -> ssl.SSLContext:
        # A private CA is trusted beside the system's, since the token endpoint may have a public certificate.
        context = self._given_context or self._load(ssl.create_default_context())
        context.set_alpn_protocols(["http/1.1"])
        return context

    def _load(self, context: ssl.SSLContext) -> ssl.SSLContext:
        if self.authority:
            with _as_configuration_error(f"{self._authority_name} holds no PEM certificate"):
                context.load_verify_locations(cadata=self.authority)
        if self.identity:
            hint = ", or mtls_key_passphrase is wrong" if self.key_is_encrypted else ""
            problem = f"{self._identity_name} is not a PEM certificate with its own key{hint}"
            with _as_configuration_error(problem), self._identity_files() as (certificate, key):
                context.load_cert_chain(certificate, key, self._passphrase)
        return context

    @contextmanager
    def _identity_files(self) -> Iterator[tuple[Path, Path | None]]:
        """The ssl module loads an identity from files only, and a container may have no folder to write to."""
        if self._identity_file is not None:
            yield self._identity_file, self._key_file
            return
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "identity.pem")).write_text(self.identity)
            yield path, None


def _pem(text_name: str, text: str | None, path_name: str, path: Path | None) -> tuple[str, str]:
    """The name of whichever of the two settings is in use, and the PEM text that it gives."""
    if text or path is None:
        return text_name if text else path_name, (text or "").replace("\\n", "\n")
    # The path is not quoted: a key that was put in the wrong setting would be.
    with _as_configuration_error(f"{path_name} cannot be read"):
        # Bundles have comments in any language between their certificates, and the ssl module takes ASCII only.
        text = path.read_text(encoding="ascii", errors="ignore")
    if not text.strip():
        raise ConfigurationError(f"{path_name} names an empty file")
    return path_name, text


@contextmanager
def _as_configuration_error(problem: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError) as error:
        reason = getattr(error, "reason" if isinstance(error, ssl.SSLError) else "strerror", None)
        raise ConfigurationError(f"{problem} ({reason})" if reason else problem) from None
