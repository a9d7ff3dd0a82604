"""One engine for all the tests of a process, and none of their deployments left for the next."""

import atexit
from contextlib import ExitStack, asynccontextmanager
from functools import cache

import httpx

from tests.behaviour.site import open_site
from tests.camunda7 import engine
from tests.camunda7.models import for_camunda7
from tests.support.needs import need, program


def need_engine():
    program("java")
    need(engine.is_built(), "Camunda 7 is not built: run tests/camunda7/install")


@cache
def shared_address():
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(engine.started())[0]


@asynccontextmanager
async def camunda7_site():
    """Its `rest` is a plain HTTP client for the engine, to do what other programs would."""
    need_engine()
    address = shared_address()
    async with (
        httpx.AsyncClient(base_url=address, timeout=60, trust_env=False) as rest,
        open_site(for_camunda7, api="camunda7", rest_address=address) as site,
    ):
        site.rest = rest
        try:
            yield site
        finally:
            for deployment in (await rest.get("/deployment")).json():
                await rest.delete(f"/deployment/{deployment['id']}?cascade=true&skipIoMappings=true")
            for instance in (await rest.get("/history/process-instance")).json():
                await rest.delete(f"/history/process-instance/{instance['id']}")
