import pytest

from fastapi_zeebe import Zeebe
from tests.support.gateway import serving


@pytest.fixture
async def door():
    async with serving() as door:
        yield door


@pytest.fixture(params=["httpx", "auto"])
def make_zeebe(request, door):
    """Polls are short, so that drains are. Leases stay long unless a test is about them."""

    def make(**settings):
        return Zeebe(**{"rest_address": door.address, "transport": request.param, "poll_wait": 0.2} | settings)

    return make
