"""An engine as a user of the library sees it: through a client, and the replicas of an app."""

import asyncio
from contextlib import asynccontextmanager

from fastapi_zeebe import JobRouter, Zeebe, ZeebeClient
from tests.support.bpmn import process, service_task
from tests.support.running import app_with, running


async def rows(search):
    return [row async for row in search]


async def eventually(look, within=20):
    """For what only a search shows. Gives the first true value of `await look()`."""
    async with asyncio.timeout(within):
        while not (value := await look()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return value


@asynccontextmanager
async def open_site(dialect, **settings):
    async with ZeebeClient(**settings) as client:
        yield Site(client, dialect, settings)


class Site:
    """`jobs` takes the test's handlers, which every `replica()` then runs."""

    def __init__(self, client, dialect, settings):
        self.client, self.dialect, self.settings = client, dialect, settings
        self.jobs = JobRouter()

    @asynccontextmanager
    async def replica(self, jobs=None, **settings):
        zeebe = Zeebe(**{**self.settings, "poll_wait": 0.2, **settings})
        zeebe.include_jobs(jobs or self.jobs)
        async with running(app_with(zeebe)):
            yield zeebe

    async def deploy(self, *row, id="p", tenant="<default>", **options):
        """A process of these elements, or else of one task `work`."""
        model = self.dialect(process(id, *(row or [service_task("work")])), **options)
        return await self.client.for_tenant(tenant).deploy({f"{id}.bpmn": model})

    async def start(self, variables=None, **options):
        return (await self.client.start_process("p", variables, **options)).key

    async def run(self, variables=None, *row, **settings):
        """Deploys, and runs one instance to its end. Gives its variables."""
        await self.deploy(*row)
        async with self.replica(**settings):
            return dict((await self.client.start_process_and_wait("p", variables, timeout=20)).variables)

    async def run_to_incident(self, variables=None, *row, **settings):
        await self.deploy(*row)
        async with self.replica(**settings):
            return await self.incident(await self.start(variables))

    async def ended(self, key, within=20):
        filters = {"process_instance_key": key, "state": "COMPLETED", "tenant_id": None}
        await eventually(lambda: rows(self.client.search_process_instances(**filters)), within)

    async def incident(self, key):
        [found] = await eventually(lambda: rows(self.client.search_incidents(process_instance_key=key, state="ACTIVE")))
        return found

    async def variables(self, key):
        return {each.name: each.value async for each in self.client.search_variables(process_instance_key=key)}

    async def passed(self, key):
        found = self.client.search_element_instances(process_instance_key=key, state="COMPLETED")
        return {each.element_id async for each in found}
