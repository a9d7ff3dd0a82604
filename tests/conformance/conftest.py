import os
import re
from contextlib import closing, contextmanager

import pytest

from tests.clients.sdk_parser import parse_with_sdk
from tests.conformance.cluster import Cluster, connect
from tests.conformance.serving import serve_embedded

ADDRESS = os.environ.get("CONFORMANCE_ADDRESS")
AUTHORIZATION = os.environ.get("CONFORMANCE_AUTHORIZATION") if ADDRESS else None
TENANTS = os.environ.get("CONFORMANCE_TENANTS", "").replace(",", " ").split() if ADDRESS else []

# Seconds to wait for something that should happen, and to watch for something that should not.
PACE = {"patience": 30, "quiet": float(os.environ.get("CONFORMANCE_QUIET", 3))} if ADDRESS else {}


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "follows(url, since): the page of Camunda's documentation or source behind a test"
    )


@contextmanager
def embedded(**options):
    """Camunda's own SDK must be able to parse every answer that the embedded engine gives."""
    with serve_embedded(**options) as address, connect(address) as client:
        client.event_hooks["response"].append(parse_with_sdk)
        yield client


@pytest.fixture(scope="session")
def http():
    with connect(ADDRESS, AUTHORIZATION) if ADDRESS else embedded() as client:
        yield client


@pytest.fixture(scope="session")
def gateway_version(http):
    text = http.get("/topology").raise_for_status().json()["gatewayVersion"]
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


@pytest.fixture(autouse=True)
def _follows_a_page(request, gateway_version):
    mark = request.node.get_closest_marker("follows")
    if mark is None:
        pytest.fail("name the page of Camunda's documentation that this test follows, with @follows", pytrace=False)
    request.node.add_report_section("setup", "source", mark.args[0])
    if gateway_version < mark.kwargs["since"]:
        pytest.skip("needs Camunda {}.{}".format(*mark.kwargs["since"]))


@pytest.fixture
def cluster(http):
    with closing(Cluster(http, tenant=TENANTS[0] if TENANTS else None, **PACE)) as cluster:
        yield cluster


@pytest.fixture
def clock(cluster):
    """Stops the cluster's clock for the test. It then moves only by `clock.advance`."""
    with closing(cluster.pin_clock()) as clock:
        yield clock


@pytest.fixture
def single_tenant(cluster):
    if TENANTS:
        pytest.skip("needs a cluster with multi-tenancy off")
    return cluster


@pytest.fixture(scope="session")
def tenant_http(http):
    if not ADDRESS:
        with embedded(multi_tenancy=True) as client:
            yield client
    elif len(TENANTS) == 2:
        yield http
    else:
        pytest.skip("needs CONFORMANCE_TENANTS: two tenants that the caller belongs to")


@pytest.fixture
def tenants(tenant_http):
    """Two tenants' views of one cluster. They use the same names."""
    one, other = TENANTS or ["red", "blue"]
    with (
        closing(Cluster(tenant_http, tenant=one, **PACE)) as first,
        closing(Cluster(tenant_http, tenant=other, suffix=first.suffix, **PACE)) as second,
    ):
        yield first, second
