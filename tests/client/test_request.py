"""`client.request`, for the calls that the client has no method for."""

import pytest

from fastapi_zeebe import NotFound, ZeebeClient
from tests.client.engines import WORK
from tests.client.sites import Guarded

pytestmark = pytest.mark.anyio


@pytest.fixture
async def site():
    async with Guarded(lambda headers: "authorization" in headers).serving() as site:
        yield site


@pytest.fixture
async def client(site, transport):
    credentials = {"basic_auth_username": "demo", "basic_auth_password": "demo"}
    async with ZeebeClient(rest_address=site.address, transport=transport, **credentials) as client:
        yield client


async def test_answers_come_parsed_as_bytes_or_as_none(client):
    [definition] = (await client.deploy({"order.bpmn": WORK})).processes
    start = {"processDefinitionId": "order", "tenantId": "<default>"}
    started = await client.request("post", "/process-instances", json=start)
    assert await client.request("POST", f"/process-instances/{started['processInstanceKey']}/cancellation") is None
    assert await client.request("GET", f"/process-definitions/{definition.key}/xml") == WORK.encode()
    assert "validLicense" in await client.request("GET", "/license")
    with pytest.raises(NotFound):
        await client.request("GET", "/process-instances/1")


async def test_text_stays_text_in_the_address(site, client):
    await client.request("GET", "/license?a=1 2#3\r\n", params={"b": "x&y=é", "c": False, "d": None, "e": [1, 2]})
    assert site.requests[-1].target == "/v2/license?a=1%202%233%0D%0A&b=x%26y%3D%C3%A9&c=false&e=1&e=2"


@pytest.mark.parametrize(
    "path", ["{address}/v2/license", "//{host}/v2/license", "@{host}/", "", "/../x", "/%2e%2E/x", "/..;/x", "/a\\..\\b"]
)
async def test_a_path_cannot_leave_the_engines_api(site, client, path):
    with pytest.raises(ValueError, match="path of the engine's API"):
        await client.request("GET", path.format(address=site.address, host=site.address.removeprefix("http://")))
    assert site.requests == []
