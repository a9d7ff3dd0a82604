"""The limits of time and size that every network transport applies."""

from collections.abc import Iterator

# Shorter than servers keep an idle connection: a call sent just as the server closes one has an unknown outcome.
IDLE_SECONDS = 4
# A call's timeout starts again whenever this many bytes have moved. So a large body survives a slow link, and a
# server that only trickles does not hold a call for ever.
PROGRESS_BYTES = 64 * 1024
MAX_ANSWER_BYTES = 256 * 1024 * 1024

_CONNECT_SECONDS = 5


class AnswerTooLarge(Exception):
    """An answer's head or body is past its limit."""


def connect_timeout(timeout: float) -> float:
    """Connecting must time out before the whole call does, as only then is the call known to be unsent."""
    return min(_CONNECT_SECONDS, timeout * 0.9)


def pieces(body: bytes) -> Iterator[bytes]:
    """The body in pieces that each count as progress."""
    return (body[start : start + PROGRESS_BYTES] for start in range(0, len(body), PROGRESS_BYTES))
