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
_IDLE_REPEATS_BEFORE_SKIPPING = 8
# No callback is skipped if it repeats at most this often within one advance.
_MAX_EXACT_REPEATS = 100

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
    """The clock of the engine, the workers and the relays. Times are the engine's: milliseconds since 1970.

    A relay that looks for rows every few seconds would make advancing a year take hours. So, during one long advance, a
    callback that keeps asking for the same delay and never causes a request is called ever more rarely.
    """

    shared_timer_delay = None  # A timer that outlasts its runs would be one more stop in each advance.

    def __init__(self, engine: Engine, start: datetime | None) -> None:
        engine.pin_clock(engine.now() if start is None else to_milliseconds(start))
        self._engine = engine
        self._origin = engine.now() - _FIRST_READING
        self._timers: list[tuple[int, int, _Timer]] = []
        self._postponed: list[tuple[int, int, _Timer]] = []
        self._order = itertools.count()
        self._advance_length: float = 0
        self._idle_streaks: dict[Callback, tuple[int, int, int]] = {}  # The delay, how often in a row, and since when.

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
        last_delay, times, since = self._idle_streaks.get(callback, (0, 0, 0))
        if (
            times >= _IDLE_REPEATS_BEFORE_SKIPPING
            and last_delay == timer.delay < self._advance_length / _MAX_EXACT_REPEATS
        ):
            self._postponed.append(entry)
            entry = (entry[0] + now - since, *entry[1:])
        heapq.heappush(self._timers, entry)
        return timer

    def next_due(self) -> int | None:
        while self._timers and not self._timers[0][2].open:
            heapq.heappop(self._timers)
        dues = [self._engine.next_due(), self._timers[0][0] if self._timers else None]
        return min((due for due in dues if due is not None), default=None)

    def move_to(self, time: int, *, early: int = 0) -> list[_Timer]:
        """Move the clock, and give the timers that fired. Those due within `early` milliseconds fire too."""
        if time > self._engine.now():
            self._engine.advance(time - self._engine.now())
        until = self._engine.now() + early
        due = [entry for entry in self._postponed if entry[0] <= until]
        self._postponed = [entry for entry in self._postponed if entry[0] > until and entry[2].open]
        while self._timers and self._timers[0][0] <= until:
            due.append(heapq.heappop(self._timers))
        fired = []
        for _, _, timer in sorted(due, key=lambda entry: entry[:2]):
            if timer.open:
                timer.open = False
                timer.context.run(timer.callback)
                fired.append(timer)
        return fired

    def note_effect(self, fired: list[_Timer], *, had_no_effect: bool, engine_was_due: bool) -> None:
        """Count how often in a row each of these timers has fired without causing a request."""
        for timer in fired:
            delay, times, since = self._idle_streaks.pop(timer.callback, (None, 0, 0))
            if had_no_effect or (engine_was_due and times >= _IDLE_REPEATS_BEFORE_SKIPPING):
                streak = (times + 1, since) if delay == timer.delay else (1, self._engine.now())
                self._idle_streaks[timer.callback] = (timer.delay, *streak)

    def begin_advance(self, target: float) -> None:
        self._advance_length = target - self._engine.now()

    def end_advance(self) -> None:
        self._idle_streaks.clear()
        while self._postponed:
            due, _, timer = self._postponed.pop()
            heapq.heappush(self._timers, (due, next(self._order), timer))
