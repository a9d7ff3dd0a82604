"""Opening TCP connections, in one way for every transport."""

import asyncio
import socket
import struct
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from fastapi_zeebe._client.http.bounds import PROGRESS_BYTES
from fastapi_zeebe._model.resolver import Resolver

_Stream = TypeVar("_Stream")

# A long poll is silent, so only the kernel can tell that its peer is gone. With these it does so within 14 s.
_TCP_OPTIONS = {
    "TCP_KEEPIDLE": 5,
    "TCP_KEEPALIVE": 5,  # The same on macOS.
    "TCP_KEEPINTVL": 3,
    "TCP_KEEPCNT": 3,
    "TCP_USER_TIMEOUT": 14_000,
    # Otherwise the kernel accepts megabytes at once, and an upload's progress cannot be seen.
    "TCP_NOTSENT_LOWAT": 2 * PROGRESS_BYTES,
}
# A Python that was built against old kernel headers, as conda's is, may have no names for these.
_OPTION_NUMBERS = {"TCP_USER_TIMEOUT": 18, "TCP_NOTSENT_LOWAT": 25} if sys.platform == "linux" else {}


class Dialer:
    """Connects to a host by trying each of its addresses. Addresses that have failed are tried last."""

    def __init__(self) -> None:
        self._resolver = Resolver()
        self._failed_at: dict[str, float] = {}

    async def dial(self, host: str, connect: Callable[[str], Awaitable[_Stream]], timeout: float) -> _Stream:
        """Give the first `connect(address)` that succeeds. Raises `OSError`, which `TimeoutError` is too."""
        deadline = time.monotonic() + timeout
        async with asyncio.timeout(timeout):
            found = await self._resolver.addresses(host)
        addresses = sorted(found, key=lambda address: self._failed_at.get(address, 0))
        while True:
            # An address that drops packets, as IPv6 does on some networks, must leave time for the others.
            share = (deadline - time.monotonic()) / len(addresses)
            address = addresses.pop(0)
            try:
                async with asyncio.timeout(share):
                    return await connect(address)
            except OSError:
                self._failed_at[address] = time.monotonic()
                if not addresses:
                    raise


def watch_for_dead_peer(connected: socket.socket) -> None:
    """Turn on TCP keep-alive and its timers, as far as the platform has them."""
    connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_OPTIONS.items():
        if option := getattr(socket, name, _OPTION_NUMBERS.get(name)):
            with suppress(OSError):
                connected.setsockopt(socket.IPPROTO_TCP, option, value)


def discard_unsent_on_close(connected: socket.socket) -> None:
    """Without this, the kernel goes on sending a call that we gave up, and it may arrive after the job's lease."""
    with suppress(OSError):  # It is closed already.
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
