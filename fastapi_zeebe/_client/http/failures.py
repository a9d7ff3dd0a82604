"""Translates a network failure into the error that says whether the call was sent."""

import re
import ssl

from fastapi_zeebe._model.errors import EngineUnavailable, OutcomeUnknown, TlsRefused, UnavailableReason, ZeebeError

# OpenSSL's reasons for a refusal. A handshake that is only cut short is an outage, and matches none of these.
_REFUSING_ALERT = r"alert.*(certificate|unknown.ca|access.denied|decrypt.error|handshake.failure|protocol.version)"
_REFUSED_BY_PEER = re.compile(_REFUSING_ALERT, re.IGNORECASE)
_REFUSED_IN_HANDSHAKE = re.compile(
    rf"{_REFUSING_ALERT}|certificate|unrecognized.name|wrong.version|record.layer|unsupported.protocol", re.IGNORECASE
)
_TLS_REASONS: dict[str, UnavailableReason] = {
    "ALERT": "tls_client_certificate",
    "mismatch": "tls_hostname",
    "expired": "tls_expired",
    "WRONG_VERSION": "tls_not_spoken",
    "RECORD_LAYER": "tls_not_spoken",
}


def failure(error: BaseException, *, connected: bool) -> ZeebeError:
    """The error to raise for a call that got no answer. If it never `connected`, it was not sent."""
    tls_reason = _tls_reason(error)
    # In TLS 1.3 the server's refusal of our certificate comes after the handshake, but before it reads the call.
    if (_REFUSED_BY_PEER if connected else _REFUSED_IN_HANDSHAKE).search(tls_reason):
        reason = next((reason for sign, reason in _TLS_REASONS.items() if sign in tls_reason), None)
        return TlsRefused(f"TLS was refused ({tls_reason})", reason or "tls_untrusted")
    # Only the class is named, since the text of a protocol error can quote a header.
    if connected:
        return OutcomeUnknown(f"the call got no answer ({type(error).__name__})")
    return EngineUnavailable(f"no connection could be made ({type(error).__name__})")


def _tls_reason(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    return ": ".join(filter(None, (getattr(cause, name, None) for name in ("reason", "verify_message"))))
