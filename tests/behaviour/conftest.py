"""Every test here runs on both backends: the embedded engine over HTTP, and a real Camunda 7."""

import pytest

from tests.behaviour.site import open_site
from tests.camunda7.fixtures import camunda7_site
from tests.conformance.serving import serve_embedded


@pytest.fixture(params=["camunda8", "camunda7"])
async def site(request):
    if request.param == "camunda7":
        async with camunda7_site() as site:
            yield site
    else:
        with serve_embedded(multi_tenancy=True) as address:
            async with open_site(lambda model: model, rest_address=address) as site:
                yield site
