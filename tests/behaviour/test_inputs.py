"""What a handler is given."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from fastapi_zeebe import Backoff, Job, TaskHeader, Variables
from tests.support.bpmn import catch_event, message, parallel, service_task

pytestmark = pytest.mark.anyio


class Line(BaseModel):
    unit_price: Decimal
    ships_on: date


class Order(BaseModel):
    order_id: UUID
    small: int
    large: int
    ratio: float
    amount: Decimal
    gift: bool
    coupon: str | None
    note: str
    essay: str
    blob: bytes
    due: datetime
    placed: datetime
    local: datetime
    day: date
    grace: timedelta
    lines: list[Line]
    labels: dict[str, list[int]]


ORDER = Order(
    order_id=UUID(int=7),
    small=-(2**31),
    large=2**63 - 1,
    ratio=0.1,
    amount=Decimal("19.99"),
    gift=False,
    coupon=None,
    note='${1+1} "é" 😀',
    essay="long " * 2000,
    blob=b"text",
    due=datetime(2027, 1, 2, 3, 4, 5, 123000, timezone(timedelta(hours=5, minutes=30))),
    placed=datetime(2027, 1, 2, 3, 4, 5, 123456, UTC),
    local=datetime(2027, 1, 2, 3, 4),
    day=date(2027, 1, 2),
    grace=timedelta(days=2, seconds=1),
    lines=[Line(unit_price=Decimal("0.1"), ships_on=date(2027, 2, 1))],
    labels={"not_a_field": [1, 2**40]},
)


async def test_values_come_back_equal(site):
    seen = []

    @site.jobs.job("work")
    async def work(order: Annotated[Order, Variables()]) -> Order:
        seen.append(order)
        return order

    await site.deploy(service_task("first", "work"), service_task("second", "work"))
    async with site.replica():
        seen.append(await site.client.start_process_and_wait("p", ORDER, result_model=Order))
    expected = ORDER.model_copy()
    if site.settings.get("api") == "camunda7":  # Its `Date` holds milliseconds.
        expected.placed = ORDER.placed.replace(microsecond=123000)
    assert seen == [expected] * 3


async def test_the_job_tells_where_it_is(site):
    seen = []

    @site.jobs.job("pay")
    async def pay(job: Job, limit: Annotated[int, TaskHeader("limit")]):
        seen.append((job, limit))

    await site.deploy()
    deployment = await site.deploy(service_task("charge", "pay", headers={"limit": "5", "region": "eu"}))
    async with site.replica():
        await site.ended(key := await site.start(business_id="order 7/a"))
    [(job, limit)] = seen
    assert (limit, job.headers) == (5, {"limit": "5", "region": "eu"})
    assert (job.type, job.element_id, job.process_id, job.process_version) == ("pay", "charge", "p", 2)
    assert (job.process_instance_key, job.process_definition_key) == (key, deployment.processes[0].key)
    assert (job.business_id, job.correlation_id, job.tenant_id) == ("order 7/a", "order 7/a", "<default>")


@pytest.mark.parametrize(
    ("fetch", "expected"), [((), {"a": 1}), (["b"], {"a": 1, "b": 2}), ("all", {"a": 1, "b": 2, "c": 3})]
)
async def test_only_the_fetch_list_arrives(site, fetch, expected):
    @site.jobs.job("work", fetch_variables=fetch)
    async def work(a: int, job: Job):
        return {"seen": dict(job.variables), "arrived": "c" in job.variables.raw}

    result = await site.run({"a": 1, "b": 2, "c": 3})
    assert (result["seen"], result["arrived"]) == (expected, "c" in expected)


async def test_parallel_branches_count_their_own_failures(site):
    @site.jobs.job("work", backoff=Backoff(initial=0))
    async def work(job: Job, fails: Annotated[int, TaskHeader("fails")]):
        if job.failures < fails:
            raise RuntimeError
        return {job.element_id: [job.failures, job.retries]}

    branches = [service_task(f"b{n}", "work", headers={"fails": str(n)}) for n in range(3)]
    assert await site.run({}, parallel("all", *branches)) == {"b0": [0, 3], "b1": [1, 2], "b2": [2, 1]}


@pytest.mark.parametrize("polled", [["red"], ["<default>"], ["red", "blue"], ["<default>", "blue"]])
async def test_a_worker_takes_only_its_tenants_jobs(site, polled):
    seen = []

    @site.jobs.job("work", tenants=polled)
    async def work(job: Job):
        seen.append(job.tenant_id)

    started = {}
    for tenant in ("<default>", "red", "blue"):
        await site.deploy(tenant=tenant)
        started[tenant] = (await site.client.for_tenant(tenant).start_process("p")).key
    async with site.replica():
        for tenant in polled:
            await site.ended(started[tenant])
            await site.ended((await site.client.for_tenant(tenant).start_process("p")).key)
    assert sorted(seen) == sorted(polled * 2)


async def test_an_instance_is_one_trace_and_a_message_is_linked(site):
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))

    @site.jobs.job("work", fetch_variables="all")
    async def work(job: Job):
        assert dict(job.variables) == {"orderId": "A1"}

    paid = catch_event("paid", message("paid", "=orderId"))
    await site.deploy(paid, parallel("both", service_task("a", "work"), service_task("b", "work")))
    async with site.replica(tracer_provider=provider) as zeebe:
        instance = await zeebe.client.start_process("p", {"orderId": "A1"}, business_id="A1")
        await zeebe.client.publish_message("paid", "A1")
        await site.ended(instance.key)
    start, publish, *jobs = spans.get_finished_spans()
    assert [job.parent.span_id for job in jobs] == [start.context.span_id] * 2
    assert [job.links[0].context.span_id for job in jobs] == [publish.context.span_id] * 2
