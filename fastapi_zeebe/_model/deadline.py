"""A time after which a call must not go out."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

from fastapi_zeebe._model.errors import EngineUnavailable

_deadline: ContextVar[float | None] = ContextVar("fastapi_zeebe.deadline", default=None)


@asynccontextmanager
async def sent_within(seconds: float) -> AsyncIterator[None]:
    """As `asyncio.timeout`, and the transport is told too.

    Cancelling is not enough: pyreqwest goes on with a cancelled call, and sends it once it has a connection.
    """
    token = _deadline.set(time.monotonic() + seconds)
    try:
        async with asyncio.timeout(seconds):
            yield
    finally:
        _deadline.reset(token)


def time_left(timeout: float) -> float:
    if (deadline := _deadline.get()) is None:
        return timeout
    if (left := deadline - time.monotonic()) <= 0:
        raise EngineUnavailable("the call's time was up before it could be sent")
    return min(timeout, left)
