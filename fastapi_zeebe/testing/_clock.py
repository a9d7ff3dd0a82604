"""One time for the engine, the workers and the relays, which stands still until it is moved."""

import contextvars
import heapq
import itertools
import math
from collections.abc import Callable
from datetime import datetime

from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.engine.clock import to_datetime, to_milliseconds
from fastapi_zeebe._model.clock import Clock

# A binary fraction, so that two readings a whole number of seconds apart differ by exactly that.
_RESOLUTION = 2**20
# The worker treats a reading of zero as none.
_FIRST_READING = 1_000_000
_PATIENCE = 8
# A journey of no more repeats than this is made exactly.
_SHORT_JOURNEY = 100

Callback = Callable[[], object]


class _Timer:
    def __init__(self, callback: Callback, delay: int) -> None:
        self.callback = callback
        self.delay = delay
        self.context = contextvars.copy_context()
        self.open = True

    def cancel(self) -> None:
        self.open = False


class MovableClock(Clock):
    """Times are the engine's: milliseconds since 1970.

    A relay that looks for rows every few seconds would make a year take hours. So, within a long journey, a callback
    that keeps asking for the same delay, and never makes the engine do anything, is called ever more rarely.
    """

    def __init__(self, engine: Engine, start: datetime | None) -> None:
        engine.pin_clock(engine.now() if start is None else to_milliseconds(start))
        self._engine = engine
        self._origin = engine.now() - _FIRST_READING
        self._timers: list[tuple[int, int, _Timer]] = []
        self._put_off: list[tuple[int, int, _Timer]] = []
        self._order = itertools.count()
        self._journey: float = 0
        self._in_vain: dict[Callback, tuple[int, int, int]] = {}  # The delay, how often in a row, and since when.

    def now(self) -> float:
        return round((self._engine.now() - self._origin) * _RESOLUTION / 1000) / _RESOLUTION

    def utcnow(self) -> datetime:
        return to_datetime(self._engine.now())

    def call_later(self, delay: float, callback: Callback) -> _Timer:
        timer = _Timer(callback, math.ceil(delay * 1000 - 0.01))
        if delay > 0:
            timer.delay = max(timer.delay, 1)
        now = self._engine.now()
        entry = (now + timer.delay, next(self._order), timer)
        last_delay, times, since = self._in_vain.get(callback, (0, 0, 0))
        if times >= _PATIENCE and last_delay == timer.delay < self._journey / _SHORT_JOURNEY:
            self._put_off.append(entry)
            entry = (entry[0] + now - since, *entry[1:])
        heapq.heappush(self._timers, entry)
        return timer

    def next_due(self) -> int | None:
        while self._timers and not self._timers[0][2].open:
            heapq.heappop(self._timers)
        dues = [self._engine.next_due(), self._timers[0][0] if self._timers else None]
        return min((due for due in dues if due is not None), default=None)

    def move_to(self, time: int, *, early: int = 0) -> list[_Timer]:
        """Gives the timers that rang, which includes those due within `early`."""
        if time > self._engine.now():
            self._engine.advance(time - self._engine.now())
        until = self._engine.now() + early
        due = [entry for entry in self._put_off if entry[0] <= until]
        self._put_off = [entry for entry in self._put_off if entry[0] > until and entry[2].open]
        while self._timers and self._timers[0][0] <= until:
            due.append(heapq.heappop(self._timers))
        rung = []
        for _, _, timer in sorted(due, key=lambda entry: entry[:2]):
            if timer.open:
                timer.open = False
                timer.context.run(timer.callback)
                rung.append(timer)
        return rung

    def judge(self, rung: list[_Timer], *, in_vain: bool, engine_was_due: bool) -> None:
        for timer in rung:
            delay, times, since = self._in_vain.pop(timer.callback, (None, 0, 0))
            if in_vain or (engine_was_due and times >= _PATIENCE):
                streak = (times + 1, since) if delay == timer.delay else (1, self._engine.now())
                self._in_vain[timer.callback] = (timer.delay, *streak)

    def begin_journey(self, target: float) -> None:
        self._journey = target - self._engine.now()

    def end_journey(self) -> None:
        self._in_vain.clear()
        while self._put_off:
            due, _, timer = self._put_off.pop()
            heapq.heappush(self._timers, (due, next(self._order), timer))
