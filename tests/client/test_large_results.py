"""Large results take turns, and nothing else waits for them."""

import asyncio

import pytest

from fastapi_zeebe import ZeebeClient
from tests.client.sites import Site
from tests.support.running import until

pytestmark = pytest.mark.anyio


class SlowWithLargeBodies(Site):
    def __init__(self):
        super().__init__()
        self.release = asyncio.Event()

    async def respond(self, request):
        if len(request.content) > 1000:
            await self.release.wait()
        return 204, b"", {}

    def close(self):
        self.release.set()


async def test_large_results_take_turns_and_a_small_one_passes_them(transport):
    async with (
        SlowWithLargeBodies().serving() as site,
        ZeebeClient(rest_address=site.address, transport=transport) as client,
    ):
        large = [asyncio.ensure_future(client.complete_job(str(key), {"pdf": "x" * 3_000_000})) for key in range(6)]
        await until(lambda: len(site.requests) >= 2)
        await client.complete_job("7", {"small": True})
        assert sorted(request.target.split("/")[3] for request in site.requests) == ["0", "1", "7"]

        large.pop(2).cancel()  # One that waits,
        large.pop(0).cancel()  # and one that is in flight, whose share must come free.
        await until(lambda: len(site.requests) == 4)
        site.release.set()
        await asyncio.gather(*large)
    assert len(site.requests) == 6
