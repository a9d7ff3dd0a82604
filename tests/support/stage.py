"""One embedded engine on the real clock, which any number of replicas can join."""

from contextlib import asynccontextmanager

from fastapi_zeebe._embedded.engine import Engine, JobState
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe._model.protocols import Rig
from tests.support.running import app_with, running, until


class Stage:
    def __init__(self):
        self.engine = Engine(multi_tenancy=True)
        self.gateway = Gateway(self.engine)

    @asynccontextmanager
    async def replica(self, zeebe, clock=None):
        app = app_with(zeebe)
        app.state.fastapi_zeebe_rig = Rig(
            clock=clock or Clock(), gateway=self.gateway, settings={"rest_address": "embedded"}
        )
        async with running(app) as http:
            yield http

    def jobs(self, type, count=1, variables=None, **options):
        return [self.engine.create_job(type, variables, **options) for _ in range(count)]

    async def polling(self, count=1):
        await until(lambda: self.gateway.parked_polls == count)


def completed(jobs):
    return sum(job.state is JobState.COMPLETED for job in jobs)


async def all_completed(jobs, within=20):
    await until(lambda: completed(jobs) == len(jobs), within)
