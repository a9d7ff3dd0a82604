"""Holding SIGTERM and SIGINT until every drain in the process is over.

A server closes its listener as soon as it gets the signal, and only then ends the lifespan. Readiness that flips
there is never seen, and routes fail while the load balancer still sends to them.
"""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Protocol

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
# Ctrl+C and systemd signal a whole group of processes, and then a supervisor tells its children again.
_ECHO = 5


class Drainable(Protocol):
    """A lifespan, as the signal handlers see it."""

    shutdown_delay: float

    def drain(self) -> asyncio.Task[None]: ...

    def hurry(self) -> None: ...


class _Hold:
    """Our handlers of both signals, and the server's handlers that they replaced."""

    def __init__(self) -> None:
        self.members: list[Drainable] = []
        self._loop = asyncio.get_running_loop()
        self._held: int | None = None
        self._received_at: float | None = None
        self._echo_expected = _is_supervised()
        self._waiting: asyncio.Future[Any] | None = None
        self._previous: dict[int, Any] = {number: signal.signal(number, self._receive) for number in _SIGNALS}

    def join(self, member: Drainable) -> None:
        self.members.append(member)
        if self._received_at is not None:  # The signal came while an earlier member started.
            member.drain()

    def release(self) -> None:
        for number, previous in self._previous.items():
            if signal.getsignal(number) == self._receive:
                signal.signal(number, signal.SIG_DFL if previous is None else previous)
        if self._waiting is not None:
            self._waiting.cancel()

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self._received_at is None:
            self._received_at, self._held = time.monotonic(), number
            self._loop.call_soon_threadsafe(self._drain)
            return
        if self._echo_expected and time.monotonic() - self._received_at < _ECHO:
            self._echo_expected = False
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


def _is_supervised() -> bool:
    """Under gunicorn, or uvicorn with `--workers` or `--reload`."""
    multiprocessing = sys.modules.get("multiprocessing")
    spawned = multiprocessing is not None and multiprocessing.parent_process() is not None
    return spawned or is_under_gunicorn()


def is_under_gunicorn() -> bool:
    return os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn")


_hold: _Hold | None = None


@contextmanager
def holding_signals(member: Drainable) -> Iterator[None]:
    """Outside the main thread no handler can be set, and the drain runs when the lifespan ends."""
    global _hold
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    hold = _hold = _hold or _Hold()
    hold.join(member)
    try:
        yield
    finally:
        hold.members.remove(member)
        if not hold.members:
            _hold = None
            hold.release()
