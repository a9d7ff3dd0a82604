import pytest

from example_app.main import app
from fastapi_zeebe.testing import Harness


@pytest.fixture
def shop_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_DATABASE_URL", f"sqlite+aiosqlite:///{tmp_path}/orders.db")
    monkeypatch.setenv("SHOP_ADMIN_PASSWORD", "open sesame")
    monkeypatch.delenv("SHOP_CARRIER_DELAY", raising=False)


@pytest.fixture
def h(shop_environment):
    """The app with an empty engine and a new database."""
    with Harness(app) as harness:
        yield harness
    app.dependency_overrides.clear()
