"""How many calls may be under way at once, and which goes first when the engine is overloaded."""

import asyncio
import math
import time
from collections import deque
from enum import IntEnum

from fastapi_zeebe._core.errors import Backpressure

# Each call takes a connection, so a thousand jobs that end together must not all report at once.
_MOST_REPORTS = 128
_SHRINK = 0.7
_SHRINK_EVERY = 0.1
_CALM_AFTER = 5


class Lane(IntEnum):
    """In order of priority. Reports finish work that the engine has; starts and polls make more."""

    REPORT = 0
    CALL = 1
    WAIT = 2  # A poll, or a wait for a result. It takes its turn, but no place: it may be open for long.


class Admission:
    """Unlimited until the engine pushes back. The limit then shrinks by a share, and grows by one call a round."""

    def __init__(self) -> None:
        self.limit = math.inf
        self._open = [0, 0, 0]
        self._waiting: tuple[deque[asyncio.Future[None]], ...] = (deque(), deque(), deque())
        self._shrunk_at = 0.0

    def try_enter(self, lane: Lane) -> bool:
        if self._waiting[lane] or not self._has_room(lane):
            return False
        self._open[lane] += 1
        return True

    async def enter(self, lane: Lane, timeout: float) -> None:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting[lane].append(turn)
        self._admit()
        try:
            async with asyncio.timeout(timeout):
                await turn
        except BaseException as error:
            if not turn.cancelled() and turn.done():
                self.leave(lane)
            if isinstance(error, TimeoutError):
                raise Backpressure("the engine is overloaded, and the call's turn did not come") from None
            raise

    def leave(self, lane: Lane) -> None:
        self._open[lane] -= 1
        if any(self._waiting):
            self._admit()

    def pushed_back(self) -> None:
        # Calls that were sent together are refused together, and count as one refusal.
        if (now := time.monotonic()) - self._shrunk_at > _SHRINK_EVERY:
            self._shrunk_at = now
            self.limit = max(1, min(self.limit, self._taken()) * _SHRINK)

    def accepted(self) -> None:
        if self.limit < math.inf:
            calm = time.monotonic() - self._shrunk_at > _CALM_AFTER
            self.limit = math.inf if calm else self.limit + 1 / self.limit

    def _taken(self) -> int:
        return self._open[Lane.REPORT] + self._open[Lane.CALL]

    def _has_room(self, lane: Lane) -> bool:
        if lane is Lane.REPORT and self._open[lane] >= _MOST_REPORTS:
            return False
        return self._taken() + 1 <= self.limit

    def _admit(self) -> None:
        for lane in Lane:
            waiting = self._waiting[lane]
            while waiting and (waiting[0].done() or self._has_room(lane)):
                turn = waiting.popleft()
                if not turn.done():
                    self._open[lane] += 1
                    turn.set_result(None)
