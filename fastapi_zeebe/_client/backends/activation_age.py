"""How much of a lease had passed when its job arrived."""

import time

_TOLERANCE = 0.5


class ActivationAge:
    """An estimator of how long ago a job was activated, from a timestamp on the engine's clock.

    That clock may differ from ours. A job is activated between the poll's start and its answer, so a timestamp outside
    those bounds means that our estimate of the difference is wrong. The estimate is then corrected.
    """

    def __init__(self) -> None:
        self._offset = time.monotonic() - time.time()

    def of(self, activated: float, sent: float, received: float) -> float:
        """The age in seconds. `activated` is on the engine's clock, and the others on our monotonic one."""
        local = activated + self._offset
        if not sent - _TOLERANCE <= local <= received:
            self._offset = received - activated
            return 0
        return received - max(local, sent)
