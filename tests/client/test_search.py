import pytest

from fastapi_zeebe import EngineRejected, ZeebeClient
from tests.client.engines import WORK, checked_engine, only, rows
from tests.support.gateway import lose_answer

pytestmark = pytest.mark.anyio


@pytest.fixture
async def door():
    async with checked_engine() as door:
        yield door


@pytest.fixture
async def client(door):
    async with ZeebeClient(rest_address=door.address) as client:
        await client.deploy({"order.bpmn": WORK})
        yield client


@pytest.mark.parametrize("count", [0, 100, 205])
async def test_every_page_is_followed_once(door, client, count):
    keys = [(await client.start_process("order")).key for _ in range(count)]
    door.inject("search", lose_answer, times=1)
    assert [each.key async for each in client.search_process_instances(process_id="order")] == keys


async def test_a_page_is_read_only_when_it_is_needed(door, client):
    for _ in range(101):
        await client.start_process("order")
    search = client.search_jobs()
    await anext(search)
    await search.aclose()
    assert len(door.seen("search")) == 1


@pytest.mark.parametrize("value", ['é"\\ *', 3, 1.5, True, None, ["a", 1], {"name": "Zoë"}], ids=repr)
async def test_variables_are_found_by_their_python_value(client, value):
    await client.start_process("order", {"it": "another"})
    instance = await client.start_process("order", {"it": value})
    for wanted in (value, {"$eq": value}, {"$in": [value, "none"]}):
        assert (await only(client.search_variables(name="it", value=wanted))).value == value
        assert (await only(client.search_process_instances(variables={"it": wanted}))).key == instance.key
        as_list = [{"name": "it", "value": wanted}]
        assert (await only(client.search_process_instances(variables=as_list))).key == instance.key


async def test_a_long_variable_comes_whole(client):
    await client.start_process("order", {"note": "x" * 20_000})
    assert (await only(client.search_variables(name="note"))).value == "x" * 20_000


async def test_filters(client):
    first, second = [await client.start_process("order") for _ in range(2)]
    await client.cancel_process(second.key)
    search = client.search_process_instances
    assert (await only(search(state={"$in": ["ACTIVE"]}, version=1, business_id=None))).key == first.key
    assert (await only(search(process_instance_key={"$in": [int(second.key)]}))).state == "TERMINATED"
    assert len(await rows(search(**{"$or": [{"state": "ACTIVE"}, {"process_instance_key": second.key}]}))) == 2
    assert (await only(client.search_process_definitions(process_id="order", version=1))).resource_name == "order.bpmn"


async def test_a_misspelt_filter_is_named():
    async with ZeebeClient(rest_address="embedded") as client:
        with pytest.raises(EngineRejected, match="colour"):
            await rows(client.search_jobs(colour="red"))
