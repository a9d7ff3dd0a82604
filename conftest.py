import os

import pytest
from hypothesis import settings
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser, SkipParser

pytest_plugins = ["tests.support.scheduling"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Every Python block of the manual is a test. The blocks of one page share a namespace.
pytest_collect_file = Sybil(
    parsers=[PythonCodeBlockParser(), SkipParser()],
    patterns=["README.md", "docs/*.md", "docs/*/*.md"],
    fixtures=["_plain_environment", "tmp_path", "monkeypatch"],
).pytest()


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    """No test may pick up the cluster or the credentials of whoever runs it."""
    for name in list(os.environ):
        if name.upper().startswith(("ZEEBE_", "CAMUNDA_", "KUBERNETES_")):
            monkeypatch.delenv(name)
