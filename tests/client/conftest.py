import os

import pytest


@pytest.fixture(params=["httpx", "fast"])
def transport(request):
    """Every call through httpx, or every call through the pool."""
    return request.param


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
