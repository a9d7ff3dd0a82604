"""Makes large reports take turns, so that on a slow link they arrive one by one instead of timing out together."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

_T = TypeVar("_T")

# Smaller reports, and so renewals, never wait.
LARGE_BYTES = 16 * 1024
_BUDGET_BYTES = 4 * 1024 * 1024


class UploadBudget:
    """A limit on the bytes of large reports that are sent and not yet answered. One report may go past it."""

    def __init__(self) -> None:
        self._in_flight = 0
        self._queue = asyncio.Lock()  # It is fair, so reports go in the order that they came.
        self._freed = asyncio.Event()

    async def spend(self, size: int, send: Callable[[], Awaitable[_T]]) -> _T:
        """Await `send` in its turn. The wait needs no timeout of its own, since each report that is ahead has one."""
        async with self._queue:
            while self._in_flight >= _BUDGET_BYTES:
                self._freed.clear()
                await self._freed.wait()
            self._in_flight += size
        try:
            return await send()
        finally:
            self._in_flight -= size
            self._freed.set()
