"""An app and an engine in virtual time, with faults between them and no sockets."""

import inspect

from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from tests.support.gateway import Request
from tests.support.running import app_with
from tests.support.stage import running_against
from tests.support.virtual_time import run_in_virtual_time


class Network:
    """`fault` answers each request in the engine's place."""

    def __init__(self, fault):
        self.engine = Engine()
        self._fault, self.gateway = fault, Gateway(self.engine)

    async def handle(self, *request):
        return await self._fault(Request(self.gateway, *request))

    def release_polls(self):
        self.gateway.release_polls()


async def no_fault(request):
    return await request.apply()


def behind(fault, zeebe):
    network = Network(fault)
    return network.engine, running_against(network, app_with(zeebe))


def in_virtual_time(test):
    def run(**keywords):
        run_in_virtual_time(test(**keywords))

    run.__signature__ = inspect.signature(test)
    return run
