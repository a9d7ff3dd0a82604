"""How many calls may be under way at once, and which goes first when the engine is overloaded."""

import asyncio
import math
import time
from collections import deque
from enum import IntEnum

from fastapi_zeebe._model.errors import Backpressure

# Each call takes a connection, so thousands of reports or starts at once would use up the process's descriptors.
_MOST_REPORTS = 128
_MOST_CALLS = 256
_SHRINK = 0.7
_SHRINK_EVERY = 0.1
_CALM_AFTER = 5


class Lane(IntEnum):
    """The kinds of call, in order of priority. Reports finish work that the engine has; starts and polls make more."""

    REPORT = 0  # A completion or a failure. Zeebe's own backpressure lets these through.
    JOB_UPDATE = 1  # A renewal or a BPMN error. Zeebe may refuse these, but they are few, and must not wait.
    CALL = 2
    WAIT = 3  # A poll, or a wait for a result. It goes after reports, but takes no place: it may be open for long.


# Looking up a member of an enum is slow enough to show in the cost of a job.
_LANES = _REPORT, _JOB_UPDATE, _CALL, _WAIT = tuple(Lane)


class Admission:
    """Limits the calls that are under way. There is no limit until the engine pushes back.

    The limit then drops to what the engine took, and grows by one call a round. It holds for reports only if one of
    them was refused too, as by a proxy.
    """

    def __init__(self) -> None:
        self._limit = math.inf
        self._open = [0 for _ in Lane]
        self._waiting: tuple[deque[asyncio.Future[None]], ...] = tuple(deque() for _ in Lane)
        self._shrunk_at = 0.0
        self._limits_reports = False

    def try_enter(self, lane: Lane) -> bool:
        if self._waiting[lane] or not self._has_room(lane):
            return False
        self._open[lane] += 1
        return True

    async def enter(self, lane: Lane, timeout: float) -> None:
        loop = asyncio.get_running_loop()
        turn: asyncio.Future[None] = loop.create_future()
        self._waiting[lane].append(turn)
        self._admit()
        timer = loop.call_later(timeout, _give_up, turn)
        try:
            await turn
        except BaseException:
            if turn.done() and not turn.cancelled() and turn.exception() is None:
                self.leave(lane)  # The turn came in the same instant as the cancellation.
            raise
        finally:
            timer.cancel()

    def leave(self, lane: Lane) -> None:
        self._open[lane] -= 1
        if any(self._waiting):
            self._admit()

    def pushed_back(self, lane: Lane) -> None:
        self._limits_reports |= lane is _REPORT
        # Refusals come sooner than answers, so the calls that are left after them show what the engine takes.
        limit = min(self._limit, self._open[_REPORT] + self._open[_CALL] - 1)
        # A share more makes room for other replicas. Calls that are refused together give up one share.
        if (now := time.monotonic()) - self._shrunk_at > _SHRINK_EVERY:
            self._shrunk_at = now
            limit *= _SHRINK
        self._limit = max(1, limit)

    def accepted(self) -> None:
        if self._limit < math.inf:
            self._limit += 1 / self._limit

    def _has_room(self, lane: Lane) -> bool:
        if self._limit < math.inf and time.monotonic() - self._shrunk_at > _CALM_AFTER:
            self._limit, self._limits_reports = math.inf, False
        reports, updates, calls, _ = self._open
        if lane is _WAIT:
            # Not after calls: one of them may be waiting for a listener's job, which only a poll can bring.
            return self._limit == math.inf or not self._waiting[_REPORT]
        if lane is _REPORT:
            if not reports or not self._limits_reports:  # Slow calls cannot take every place.
                return reports < _MOST_REPORTS
            return reports < _MOST_REPORTS and reports + calls + 1 <= self._limit
        if lane is _JOB_UPDATE:
            return updates < _MOST_REPORTS
        return calls < _MOST_CALLS and reports + calls + 1 <= self._limit

    def _admit(self) -> None:
        for lane in _LANES:
            waiting = self._waiting[lane]
            while waiting and (waiting[0].done() or self._has_room(lane)):
                turn = waiting.popleft()
                if not turn.done():
                    self._open[lane] += 1
                    turn.set_result(None)


def _give_up(turn: asyncio.Future[None]) -> None:
    if not turn.done():
        turn.set_exception(Backpressure("the engine is overloaded, and the call's turn did not come"))
