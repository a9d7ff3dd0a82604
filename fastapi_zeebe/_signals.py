"""Holding SIGTERM and SIGINT until every drain in the process is over.

A server closes its listener as soon as it gets the signal, and only then ends the lifespan. Readiness that flips
there is never seen, and routes fail while the load balancer still sends to them.
"""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Protocol

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Drainable(Protocol):
    shutdown_delay: float

    def drain(self) -> asyncio.Task[None]: ...

    def hurry(self) -> None: ...


class _Hold:
    def __init__(self) -> None:
        self.members: list[Drainable] = []
        self._loop = asyncio.get_running_loop()
        self._previous: dict[int, Any] = {number: signal.signal(number, self._receive) for number in _SIGNALS}
        self._held: int | None = None
        self._received = False
        self._waiting: asyncio.Future[Any] | None = None

    def release(self) -> None:
        for number, previous in self._previous.items():
            if signal.getsignal(number) == self._receive:
                signal.signal(number, signal.SIG_DFL if previous is None else previous)
        if self._waiting is not None:
            self._waiting.cancel()

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if not self._received:
            self._received, self._held = True, number
            self._loop.call_soon_threadsafe(self._drain)
            return
        self._held = None
        for member in self.members:
            self._loop.call_soon_threadsafe(member.hurry)
        self._pass_on(number)

    def _drain(self) -> None:
        delay = max((member.shutdown_delay for member in self.members), default=0)
        drains = (asyncio.shield(member.drain()) for member in self.members)
        self._waiting = asyncio.gather(asyncio.sleep(delay), *drains, return_exceptions=True)
        self._waiting.add_done_callback(self._drained)

    def _drained(self, waiting: asyncio.Future[Any]) -> None:
        number, self._held = self._held, None
        # The wait is cancelled where the lifespan has ended, so the server is stopping already.
        if not waiting.cancelled() and waiting.exception() is None and number is not None:
            self._pass_on(number)

    def _pass_on(self, number: int) -> None:
        previous = self._previous[number]
        if callable(previous):
            previous(number, None)
        elif previous != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


_hold: _Hold | None = None


@contextmanager
def holding_signals(member: Drainable) -> Iterator[None]:
    """Outside the main thread no handler can be set, and the drain runs when the lifespan ends."""
    global _hold
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    hold = _hold = _hold or _Hold()
    hold.members.append(member)
    try:
        yield
    finally:
        hold.members.remove(member)
        if not hold.members:
            _hold = None
            hold.release()
