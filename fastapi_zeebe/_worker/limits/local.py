"""Pauses, rate windows and locks that hold within one process."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext

from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe._model.options import RateLimit


class LocalCoordinator:
    """The `Coordinator` of an app without Redis."""

    available = True

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._paused: set[str] = set()
        self._on_change: Callable[[], None] = lambda: None
        # Not the `limits` package's windows: those read the system's clock, which a test cannot move.
        self._starts: defaultdict[str, deque[float]] = defaultdict(deque)

    async def open(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change

    def is_paused(self, job_type: str) -> bool:
        return job_type in self._paused

    def set_paused(self, job_type: str, paused: bool) -> Awaitable[object]:
        (self._paused.add if paused else self._paused.discard)(job_type)
        self._on_change()
        return asyncio.gather()

    async def room(self, name: str, limit: RateLimit) -> tuple[int, float]:
        starts, horizon = self._starts[name], self._clock.now() - limit.window
        while starts and starts[0] <= horizon:
            starts.popleft()
        room = max(limit.count - len(starts), 0)
        return room, 0 if room else starts[0] - horizon

    async def take(self, name: str, limit: RateLimit) -> bool:
        room, _ = await self.room(name, limit)
        if room:
            self._starts[name].append(self._clock.now())
        return bool(room)

    def lock(
        self, name: str, on_wait: Callable[[], None], on_lost: Callable[[], None]
    ) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    async def aclose(self) -> None:
        """It holds nothing."""
