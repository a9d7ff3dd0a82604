import pytest

from tests.camunda7.fixtures import camunda7_site


@pytest.fixture
async def site():
    async with camunda7_site() as site:
        yield site
