"""What only Camunda 8 does when a client reads and changes instances: lag, versions, and the shape of each request."""

import asyncio
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from fastapi_zeebe import (
    ConfigurationError,
    Conflict,
    EngineRejected,
    InvalidVariables,
    NotFound,
    Unauthorized,
    ZeebeClient,
)
from tests.client.engines import WORK, checked_engine, rows
from tests.support.bpmn import (
    boundary,
    conditional,
    error,
    message,
    multi_instance,
    process,
    service_task,
    start_event,
    timer,
    user_task,
)
from tests.support.gateway import answer

pytestmark = pytest.mark.anyio

MISSING = answer(404, b'{"title": "NOT_FOUND", "detail": "not yet"}')


@pytest.fixture
async def door(request):
    async with checked_engine(getattr(request, "param", "8.10.0")) as door:
        yield door


@pytest.fixture
async def client(door):
    async with ZeebeClient(rest_address=door.address) as client:
        yield client


async def start(client, *row, **variables):
    await client.deploy({"order.bpmn": process("order", *row)})
    return (await client.start_process("order", variables, business_id="A1")).key


async def incidents(client, count):
    await client.deploy({"order.bpmn": WORK})
    for _ in range(count):
        await client.start_process("order")
    await fail_jobs(client)


async def fail_jobs(client):
    activation = {"type": "work", "timeout": 60_000, "maxJobsToActivate": 999, "tenantIds": ["<default>"]}
    for job in (await client.request("POST", "/jobs/activation", json=activation))["jobs"]:
        await client.fail_job(job["jobKey"], retries=0)


@pytest.mark.parametrize("door", ["8.8.0", "8.9.0", "8.10.0"], indirect=True)
async def test_each_version_gets_requests_that_camundas_sdk_knows(client):
    key = await start(client, user_task("review", loop=multi_instance("=[1, 2]")), service_task("pay"))
    task = await client.search_user_tasks(sort=["-priority", "due_date"]).first()
    await client.assign_user_task(task.key, "kim", action="claim")
    await client.update_user_task(task.key, due_date=datetime(2030, 1, 1, tzinfo=UTC), candidate_users=["kim"])
    await client.unassign_user_task(task.key)
    assert await client.get_user_task_form(task.key) is await client.get_start_form("order") is None
    assert await client.get_user_task_variables(task.key) == {"loopCounter": 1}
    await client.modify_process(key, activate=["pay"], terminate=["review"], variables={"skipped": True})
    await client.deploy({"order.bpmn": process("order", service_task("charge"))})
    await client.migrate_process(key, version=2, mapping={"pay": "charge"})
    status = await client.get_process(key)
    assert (status.business_id, status.waiting_at, status.variables) == ("A1", ["charge"], {"skipped": True})


@pytest.mark.parametrize("door", ["8.8.0"], indirect=True)
async def test_what_8_8_cannot_do_is_refused_by_name(client):
    key = await start(client, user_task("review"), service_task("pay"))
    with pytest.raises(Conflict, match="'pay'"):
        await client.modify_process(key, terminate=["pay"])
    with pytest.raises(ConfigurationError, match=r"8\.9"):
        await client.evaluate_conditions({"a": 1})


async def test_a_read_by_key_waits_for_the_search(door, client):
    key = await start(client, user_task("review"))
    door.inject(key, MISSING, times=2)
    assert (await client.get_process(key)).waiting_at == ["review"]
    door.inject(key, MISSING, times=1)
    with pytest.raises(NotFound):
        await client.get_process(key, wait=0)


async def test_only_eight_reads_wait_at_once(door, client):
    keys = [str(number) for number in range(100, 120)]
    reads = [asyncio.create_task(client.get_user_task(key, wait=60)) for key in keys]
    waiting = set(reads)
    while len(waiting) > 8:
        _, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
    refused = [key for key, read in zip(keys, reads, strict=True) if read.done()]
    assert [len(door.seen(key)) for key in refused] == [1] * 12
    for read in waiting:
        read.cancel()
    await asyncio.gather(*reads, return_exceptions=True)

    with pytest.raises(NotFound):  # The cancelled reads gave up their places.
        await client.get_user_task("99", wait=0.01)
    assert len(door.seen("99")) == 2


async def test_first_waits_for_a_row(client):
    tasks = client.search_user_tasks()
    assert await tasks.first() is await tasks.first(wait=0.01) is None
    waiting = asyncio.create_task(tasks.first(wait=60))
    key = await start(client, user_task("review"))
    assert (await waiting).process_instance_key == key


async def test_a_page_is_not_taken_for_the_last_because_earlier_rows_have_gone(client):
    for _ in range(5):
        await start(client, user_task("review"))
    inbox = client.search_user_tasks(state="CREATED")
    page, seen = await inbox.page(limit=2), 0
    while True:
        for task in page.items:
            await client.complete_user_task(task.key)
            seen += 1
        if page.next is None:
            break
        page = await inbox.page(limit=2, after=page.next)
    assert seen == 5


async def test_incidents_of_every_page_are_resolved_eight_at_a_time_and_once(door, client):
    await incidents(client, 120)
    gone = (await client.search_incidents().first()).key
    running = most = 0

    async def watch(request):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.002)
        running -= 1
        if gone in request.target:
            return await MISSING(request)
        resolved = await request.apply()
        if len(door.seen("resolution")) == 50:
            await fail_jobs(client)
        return resolved

    door.inject("resolution", watch)
    assert await client.resolve_incidents(job_type="work") == 119
    assert 1 < most <= 8
    assert len(door.seen("resolution")) == 120


async def test_another_error_ends_the_resolving(door, client):
    await incidents(client, 20)
    door.inject("resolution", answer(403, b'{"title": "FORBIDDEN"}'))
    with pytest.raises(Unauthorized):
        await client.resolve_incidents(process_id="order")
    assert len(door.seen("resolution")) < 20
    assert not asyncio.current_task().cancelling()


@pytest.mark.parametrize("filters", [{}, {"job_type": None}, {"process_id": ""}, {"state": "ACTIVE", "retries": 2}])
async def test_resolving_needs_a_filter(door, client, filters):
    with pytest.raises(ValueError, match="at least one filter"):
        await client.resolve_incidents(**filters)
    assert door.requests == []


async def test_an_empty_choice_matches_nothing(client):
    await start(client, user_task("review", groups="adjusters"), id="1")
    tasks = client.search_user_tasks(candidate_group={"$in": set()})
    assert ((await tasks.page()).total, await tasks.first(), await rows(tasks)) == (0, None, [])
    assert await client.search_process_instances(variables={"id": {"$in": []}}).first() is None
    for state, found in (("ACTIVE", 1), ("COMPLETED", 0)):
        either = {"$or": [{"process_id": {"$in": []}}, {"state": state}]}
        assert len(await rows(client.search_process_instances(**either))) == found
    await incidents(client, 1)
    assert await client.resolve_incidents(element_id={"$in": []}) == 0


async def test_a_misspelt_filter_resolves_nothing(door, client):
    await incidents(client, 1)
    with pytest.raises(EngineRejected, match="jobTyp"):
        await client.resolve_incidents(job_typ="other")
    door.requests.pop()  # Camunda's SDK does not know the filter either.
    assert len(await rows(client.search_incidents(state="ACTIVE"))) == 1


async def test_a_migration_keeps_catch_events_unless_they_moved_or_changed(door, client):
    def kept():
        return [boundary("late", timer("PT1H")), boundary("withdrawn", message("withdrawn", "=id"))]

    changed, moved = boundary("changed", timer("P1D")), boundary("moved", timer("P1D"))
    key = await start(client, user_task("a", boundaries=[*kept(), changed, moved]), user_task("b"), id="1")
    changed, moved = boundary("changed", error("E")), boundary("moved", timer("P1D"))
    model = process("order", user_task("a", boundaries=[*kept(), changed]), user_task("b", boundaries=[moved]))
    await client.deploy({"order.bpmn": model})
    await client.migrate_process(key, version=2)
    mapped = {pair["sourceElementId"] for pair in door.seen("migration")[0].body["mappingInstructions"]}
    assert mapped & {"late", "withdrawn", "changed", "moved"} == {"late", "withdrawn"}


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.update_user_task("1"),
        lambda client: client.update_user_task("1", due_date=datetime(2030, 1, 1)),
        lambda client: client.update_user_task("1", candidate_groups="sales"),
        lambda client: client.update_user_task("1", priority=101),
        lambda client: client.update_user_task("1", assignee="kim"),
        lambda client: client.assign_user_task("1", ""),
        lambda client: client.resolve_incidents(process_id="order", state="RESOLVED"),
        lambda client: client.modify_process("1"),
        lambda client: client.modify_process("1", terminate=["a"], variables={"a": 1}),
        lambda client: client.search_jobs().page(limit=0),
    ],
)
async def test_a_mistake_is_refused_before_anything_is_sent(door, client, call):
    with pytest.raises((ValueError, TypeError)):
        await call(client)
    assert door.requests == []


class Order(BaseModel):
    order_id: str


async def test_a_read_waits_for_variables_that_the_search_shows_later_than_their_instance(door, client):
    key = await start(client, user_task("review"), orderId="A1")
    nothing_yet = answer(200, b'{"items": [], "page": {"totalItems": 0}}', "application/json")
    door.inject("search?truncateValues=false", nothing_yet, times=2)
    assert (await client.get_process(key, model=Order)).variables == Order(order_id="A1")
    door.inject("search?truncateValues=false", nothing_yet)
    with pytest.raises(InvalidVariables, match="'orderId' is missing"):
        await client.get_process(key, model=Order, wait=0.01)


async def test_conditions_start_the_processes_that_they_are_true_for(client):
    await client.deploy({"large.bpmn": process("large", start_event("start", conditional("=amount > 100")))})
    assert await client.evaluate_conditions({"amount": 1}) == []
    [key] = await client.evaluate_conditions({"amount": 500})
    assert (await client.get_process(key)).process_id == "large"
