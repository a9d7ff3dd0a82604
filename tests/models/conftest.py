from contextlib import closing
from uuid import uuid4

import pytest

from tests.conformance.cluster import Cluster, connect
from tests.conformance.serving import serve_embedded


@pytest.fixture(scope="session")
def models_http():
    with serve_embedded(multi_tenancy=True) as address, connect(address) as http:
        yield http


@pytest.fixture
def cluster(models_http):
    """Other people's models keep their names, so each test has a tenant to itself."""
    with closing(Cluster(models_http, tenant=uuid4().hex[:12], suffix="")) as cluster:
        yield cluster
