"""The backlog gauge counts what an autoscaler should see."""

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from fastapi_zeebe import Incident, Retry
from tests.support.running import until

pytestmark = pytest.mark.anyio


def backlogs(reader):
    data = reader.get_metrics_data()
    return {
        point.attributes["messaging.destination.name"]: point.value
        for resource in (data.resource_metrics if data else ())
        for scope in resource.scope_metrics
        for metric in scope.metrics
        if metric.name == "zeebe.jobs.backlog"
        for point in metric.data.data_points
    }


async def test_an_api_replica_counts_the_jobs_that_can_still_run(site):
    @site.jobs.job("work")
    async def work(fate: str):
        if fate != "complete":
            raise Incident("for a person") if fate == "incident" else Retry("later", after=600)

    site.jobs.job("idle")(work)
    await site.deploy()
    for fate in ("complete", "complete", "incident", "retry"):
        await site.start({"fate": fate})
    reader = InMemoryMetricReader()
    async with site.replica(workers_enabled=False, backlog_interval=0.05, meter_provider=MeterProvider([reader])):
        await until(lambda: backlogs(reader) == {"work": 4, "idle": 0}, 20)
        async with site.replica():
            await until(lambda: backlogs(reader) == {"work": 1, "idle": 0}, 20)
    assert backlogs(reader) == {}
