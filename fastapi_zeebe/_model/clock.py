"""Time, behind one object that the test harness replaces with one that it can move."""

import asyncio
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Protocol, TypeAlias

from fastapi_zeebe._model.errors import ConfigurationError

Duration: TypeAlias = float | timedelta


def seconds(duration: Duration, name: str) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ConfigurationError(f"{name} must be seconds or a timedelta, and not negative")
    return float(value)


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The real time. `now` is monotonic."""

    now: Callable[[], float] = time.monotonic
    # For this many seconds, new runs share one timer.
    shared_timer_delay: float | None = 0.5

    def utcnow(self) -> datetime:
        return datetime.now(UTC)

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(delay, callback)


class Alarm:
    """Lets one task sleep until it is woken or a time has passed. A wake that comes early is kept."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._woken = False
        self._sleeper: asyncio.Future[None] | None = None

    @property
    def sleeping(self) -> bool:
        return self._sleeper is not None and not self._sleeper.done()

    def wake(self) -> None:
        self._woken = True
        if self._sleeper is not None and not self._sleeper.done():
            self._sleeper.set_result(None)

    async def sleep(self, timeout: float | None = None) -> None:
        if not self._woken:
            self._sleeper = asyncio.get_running_loop().create_future()
            timer = None if timeout is None else self._clock.call_later(timeout, self.wake)
            try:
                await self._sleeper
            finally:
                self._sleeper = None
                if timer is not None:
                    timer.cancel()
        self._woken = False

    async def sleep_through(self, seconds: float, *, unless: Callable[[], bool]) -> None:
        """Sleep that long whatever wakes come, but return after a wake at which `unless` is true."""
        until = self._clock.now() + seconds
        while not unless() and (left := until - self._clock.now()) > 0.001:
            await self.sleep(left)
