"""The engine's clock, and the alarms that are set on it."""

import heapq
import itertools
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)


def to_datetime(milliseconds: int) -> datetime:
    return _EPOCH + milliseconds * MILLISECOND


def to_milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // MILLISECOND


class Alarm:
    """An action that is due at a time. `action` is `None` once it has run, or was cancelled."""

    __slots__ = ("action", "due")

    def __init__(self, due: int, action: Callable[[], None]) -> None:
        self.due = due
        self.action: Callable[[], None] | None = action


class Clock:
    """A clock that shows real time plus an offset, or stands still at a pinned instant."""

    def __init__(self) -> None:
        self.offset = 0
        self.pinned: int | None = None
        self.ringing: int | None = None
        """The due date of the alarm being handled. Time stands there, so that new timers count from it."""
        self._alarms: list[tuple[int, int, Alarm]] = []
        self._order = itertools.count()
        self._cancelled = 0

    def __len__(self) -> int:
        return len(self._alarms) - self._cancelled

    def now(self) -> int:
        if self.ringing is not None:
            return self.ringing
        return time.time_ns() // 1_000_000 + self.offset if self.pinned is None else self.pinned

    def shift(self, milliseconds: int) -> None:
        if self.pinned is None:
            self.offset += milliseconds
        else:
            self.pinned += milliseconds

    def at(self, due: int, action: Callable[[], None]) -> Alarm:
        alarm = Alarm(due, action)
        heapq.heappush(self._alarms, (due, next(self._order), alarm))
        return alarm

    def cancel(self, alarm: Alarm | None) -> None:
        if alarm is None or alarm.action is None:
            return
        alarm.action = None
        self._cancelled += 1
        if self._cancelled > 64 + len(self._alarms) // 2:
            self._alarms = [entry for entry in self._alarms if entry[2].action]
            heapq.heapify(self._alarms)
            self._cancelled = 0

    def next_due(self) -> int | None:
        alarms = self._alarms
        while alarms and alarms[0][2].action is None:
            heapq.heappop(alarms)
            self._cancelled -= 1
        return alarms[0][0] if alarms else None

    def pop(self) -> Callable[[], None]:
        """Remove the earliest alarm, and return its action. Call `next_due` first, which drops cancelled ones."""
        alarm = heapq.heappop(self._alarms)[2]
        action, alarm.action = alarm.action, None
        assert action is not None
        return action
