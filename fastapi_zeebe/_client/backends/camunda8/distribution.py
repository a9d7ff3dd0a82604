"""A deployment is answered by one partition, and reaches the others a little later."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from fastapi_zeebe._model.errors import NotFound
from fastapi_zeebe._model.options import Backoff

_T = TypeVar("_T")

# The broker repeats a distribution that got lost after 10 s.
_DISTRIBUTION_TIME = 15
_PAUSE = Backoff(initial=0.02, factor=2, max=1)


class Distribution:
    """The processes and decisions that this client has just deployed, and that a partition may not know yet."""

    def __init__(self) -> None:
        self._recent: dict[tuple[str, str], tuple[int | None, float]] = {}  # By tenant and id: version and deadline.

    def begin(self, tenant: str, versions: Mapping[str, int | None]) -> None:
        deadline = time.monotonic() + _DISTRIBUTION_TIME
        self._recent |= {(tenant, model_id): (version, deadline) for model_id, version in versions.items()}

    def forget(self) -> None:
        """Something was deleted, so a 404 may be the truth."""
        self._recent.clear()

    async def wait_out(
        self, call: Callable[[], Awaitable[_T]], tenant: str, model_id: str, version: int | None = None
    ) -> _T:
        """Make a call about a model, and repeat it while a 404 can be put down to the distribution."""
        attempts = 0
        while True:
            try:
                return await call()
            except NotFound:
                deployed_version, deadline = self._recent.get((tenant, model_id), (None, 0))
                if time.monotonic() >= deadline or version not in (None, deployed_version):
                    raise
            await asyncio.sleep(_PAUSE.delay(attempts))
            attempts += 1
