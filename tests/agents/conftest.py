import pytest

from fastapi_zeebe import Zeebe
from fastapi_zeebe.testing import Harness
from tests.support.running import app_with


@pytest.fixture
def forecasts():
    """The city of each run of the tool `weather`."""
    return []


@pytest.fixture
def zeebe(forecasts):
    zeebe = Zeebe()

    @zeebe.job("weather", result="toolCallResult")
    async def weather(city: str, days: int | None) -> str:
        forecasts.append(city)
        return f"sun in {city}"

    return zeebe


@pytest.fixture
def harness(zeebe):
    """Opens a harness, once the test has declared its agent."""
    return lambda **options: Harness(app_with(zeebe), **options)
