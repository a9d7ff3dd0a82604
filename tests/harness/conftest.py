import pytest

from fastapi_zeebe import Zeebe
from tests.support.running import app_with


@pytest.fixture
def zeebe():
    return Zeebe()


@pytest.fixture
def app(zeebe):
    return app_with(zeebe)
