"""The backlog gauge: its tenants, its failures, and that it is off by default."""

import asyncio

import pytest

from fastapi_zeebe import Zeebe
from tests.client.sites import Guarded
from tests.support.running import app_with, running, until

pytestmark = pytest.mark.anyio


class Searchable(Guarded):
    searches_fail = False

    @property
    def searches(self):
        return sum(request.target.endswith("/jobs/search") for request in self.requests)

    async def respond(self, request):
        if self.searches_fail and request.target.endswith("/search"):
            return 403, {"title": "FORBIDDEN", "detail": "no secondary storage"}, {}
        return await super().respond(request)


def api_replica(site, telemetry, **settings):
    zeebe = Zeebe(rest_address=site.address, workers_enabled=False, **telemetry.settings, **settings)
    zeebe.job("work", tenants=["north", "south"])(lambda: None)
    return running(app_with(zeebe))


async def test_it_counts_the_types_tenants_and_is_left_out_while_the_search_fails(telemetry, caplog):
    def counts():
        return [point.value for point in telemetry.points().get("zeebe.jobs.backlog", ())]

    async with Searchable().serving() as site, api_replica(site, telemetry, backlog_interval=0.01):
        for tenant in ("north", "south", "south", "west"):
            site.engine.create_job("work", tenant_id=tenant)
        await until(lambda: counts() == [3])
        site.searches_fail, before = True, site.searches
        await until(lambda: site.searches > before + 3)
        assert (counts(), caplog.text.count("cannot be counted")) == ([], 1)
        site.searches_fail = False
        await until(lambda: counts() == [3])


async def test_nothing_is_searched_by_default(telemetry):
    async with Searchable().serving() as site, api_replica(site, telemetry):
        await asyncio.sleep(0.1)
    assert site.requests
    assert not site.searches
