"""The embedded engine on a socket, with all that it was sent checked against Camunda's SDK afterwards."""

from contextlib import asynccontextmanager

from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from tests.client.sdk_bodies import check_with_sdk
from tests.support import bpmn
from tests.support.gateway import serving

WORK = bpmn.process("order", bpmn.service_task("work"))


@asynccontextmanager
async def checked_engine(version="8.10.0"):
    gateway = Gateway(Engine(multi_tenancy=True), version=version)
    try:
        async with serving(gateway) as door:
            yield door
    finally:
        gateway.close()
    for request in {(each.method, each.target, each.content) for each in door.requests}:
        check_with_sdk(*request)


async def rows(search):
    return [row async for row in search]


async def only(search):
    [row] = await rows(search)
    return row
