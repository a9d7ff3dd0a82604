"""One embedded engine on the real clock, which any number of replicas can join."""

from contextlib import AsyncExitStack, asynccontextmanager

from fastapi_zeebe._client.http.in_process import EmbeddedTransport
from fastapi_zeebe._embedded.engine import Engine, JobState
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe._model.runtime import Runtime, current_runtime
from tests.support.running import app_with, running, until


@asynccontextmanager
async def running_against(gateway, app, clock=None):
    """Run the app with no socket between it and the gateway."""
    transport, settings = EmbeddedTransport(gateway), {"rest_address": "embedded"}
    token = current_runtime.set(Runtime(clock=clock or Clock(), transport=transport, settings=settings))
    async with AsyncExitStack() as stack:
        try:
            http = await stack.enter_async_context(running(app))
        finally:
            current_runtime.reset(token)
        yield http


class Stage:
    def __init__(self):
        self.engine = Engine(multi_tenancy=True)
        self.gateway = Gateway(self.engine)

    @asynccontextmanager
    async def replica(self, zeebe, clock=None):
        async with running_against(self.gateway, app_with(zeebe), clock) as http:
            yield http

    def jobs(self, type, count=1, variables=None, **options):
        return [self.engine.create_job(type, variables, **options) for _ in range(count)]

    async def polling(self, count=1):
        await until(lambda: self.gateway.parked_polls == count)


def completed(jobs):
    return sum(job.state is JobState.COMPLETED for job in jobs)


async def all_completed(jobs, within=20):
    await until(lambda: completed(jobs) == len(jobs), within)
