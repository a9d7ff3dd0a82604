"""The rule for repeating one of the client's calls."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fastapi_zeebe._model.errors import EngineRejected, EngineUnavailable, OutcomeUnknown
from fastapi_zeebe._model.options import Backoff

_T = TypeVar("_T")

# A route waits through these attempts, so they cover a brief outage and no more.
_MAX_ATTEMPTS = 4
_BACKOFF = Backoff(initial=0.05, factor=3, max=1)


async def with_retries(attempt: Callable[[], Awaitable[_T]], *, idempotent: bool, timeout: float) -> _T:
    """Repeat a call that was surely not applied, and an `idempotent` one whose outcome is unknown.

    No attempt begins later than `timeout` seconds after the first.
    """
    give_up_at = time.monotonic() + timeout
    unknown: OutcomeUnknown | None = None
    failures = 0
    while True:
        try:
            return await attempt()
        except EngineRejected:
            # The earlier attempt may have been applied, and so be the cause of this refusal.
            if unknown is not None:
                raise unknown  # noqa: B904 - the refusal stays in the traceback as its context
            raise
        except (EngineUnavailable, OutcomeUnknown) as error:
            unknown = error if isinstance(error, OutcomeUnknown) else unknown
            pause = max(_BACKOFF.delay(failures), getattr(error, "retry_after", 0))
            failures += 1
            if failures == _MAX_ATTEMPTS or (unknown and not idempotent) or time.monotonic() + pause > give_up_at:
                if unknown is not None:
                    raise unknown from None
                raise
        await asyncio.sleep(pause)
