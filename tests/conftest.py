import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    """No test may pick up the cluster or the credentials of whoever runs it."""
    for name in list(os.environ):
        if name.upper().startswith(("ZEEBE_", "CAMUNDA_", "KUBERNETES_")):
            monkeypatch.delenv(name)
