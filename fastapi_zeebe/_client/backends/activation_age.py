"""How much of a lease had passed when its job arrived."""

import time

_TOLERANCE = 0.5


class ActivationAge:
    """The engine's clock tells when it activated a job, but may differ from ours.

    The job was activated between the poll's start and its answer. A time outside those bounds shows that the
    difference between the clocks is not what we took it for, and gives the new one.
    """

    def __init__(self) -> None:
        self._offset = time.monotonic() - time.time()

    def of(self, activated: float, sent: float, received: float) -> float:
        """`activated` is in seconds of the engine's clock; the others are monotonic."""
        local = activated + self._offset
        if not sent - _TOLERANCE <= local <= received:
            self._offset = received - activated
            return 0
        return received - max(local, sent)
