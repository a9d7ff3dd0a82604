import pytest

from tests.support.gateway import serving


@pytest.fixture
async def door():
    async with serving() as door:
        yield door
