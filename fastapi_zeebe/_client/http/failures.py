"""What a call that got no answer says of its fate, decided in one way for every transport."""

import re

from fastapi_zeebe._model.errors import EngineUnavailable, OutcomeUnknown, TlsRefused, ZeebeError

# In the words of OpenSSL and of rustls. A handshake that is only cut short is an outage, and none of these.
_REFUSING_ALERT = r"alert.*(certificate|unknown.?ca|access.?denied|decrypt.?error|handshake.?failure|protocol.?version)"
_REFUSED_BY_PEER = re.compile(_REFUSING_ALERT, re.IGNORECASE)
_REFUSED_IN_HANDSHAKE = re.compile(
    rf"{_REFUSING_ALERT}|certificate|unrecogni.ed.?name|wrong.version|record.layer|corrupt.message|incompatible"
    r"|unsupported.protocol",
    re.IGNORECASE,
)


def failure(kind: str, *, connected: bool, tls_reason: str) -> ZeebeError:
    """`kind` is no more than a class's name, since the text of a protocol error can quote a header."""
    # In TLS 1.3 the server's refusal of our certificate comes after the handshake, but before it reads the call.
    if (_REFUSED_BY_PEER if connected else _REFUSED_IN_HANDSHAKE).search(tls_reason):
        return TlsRefused(f"TLS was refused ({tls_reason})")
    if connected:
        return OutcomeUnknown(f"the call got no answer ({kind})")
    return EngineUnavailable(f"no connection could be made ({kind})")
