import pytest
from fastapi import Depends

from fastapi_zeebe import Job, Zeebe, get_client
from tests.support.bpmn import process, service_task
from tests.support.running import app_with, running

pytestmark = pytest.mark.anyio


async def test_one_app_works_both_engines_with_the_same_handlers(site):
    @site.jobs.job("work")
    async def work(job: Job, client=Depends(get_client)):
        await client.set_variables(job.process_instance_key, {"engine": (await client.topology()).gateway_version[0]})

    old, new = Zeebe(**site.settings, poll_wait=0.2), Zeebe(rest_address="embedded")
    app = app_with(old)
    app.include_router(new.router)
    for zeebe in (old, new):
        zeebe.include_jobs(site.jobs)
    await site.deploy()
    async with running(app):
        await new.client.deploy({"p.bpmn": process("p", service_task("work"))})
        results = [(await zeebe.client.start_process_and_wait("p")).variables for zeebe in (old, new)]
    assert results == [{"engine": "7"}, {"engine": "8"}]
