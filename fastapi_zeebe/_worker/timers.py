"""One timer in place of many, since most runs end long before anything is due for them."""

import math
from collections.abc import Callable
from typing import Generic, TypeVar

from fastapi_zeebe._model.clock import Clock

_Member = TypeVar("_Member")


class SharedTimer(Generic[_Member]):
    """A timer that starts when its first member joins, and then calls `wake` for each that has not left."""

    def __init__(self, clock: Clock, wake: Callable[[_Member], None]) -> None:
        self._clock = clock
        self._wake = wake
        self._members: dict[_Member, None] = {}
        self._due = math.inf

    def join(self, member: _Member, now: float) -> float:
        """Gives the time at which the member will be woken, which is infinite if the clock shares no timers."""
        if self._due == math.inf:
            if (delay := self._clock.shared_timer_delay) is None:
                return math.inf
            self._due = now + delay
            self._clock.call_later(max(self._due - self._clock.now(), 0), self._fire)
        self._members[member] = None
        return self._due

    def leave(self, member: _Member) -> None:
        self._members.pop(member, None)

    def _fire(self) -> None:
        members, self._members, self._due = self._members, {}, math.inf
        for member in members:
            self._wake(member)
