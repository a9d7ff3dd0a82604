"""The handler on camunda-orchestration-sdk. A line of input, `COUNT AT_ONCE`, makes it start processes."""

import asyncio
import json
import sys

import uvloop
from camunda_orchestration_sdk import CamundaAsyncClient, WorkerConfig, models
from camunda_orchestration_sdk.runtime.clock import LiveClock
from camunda_orchestration_sdk.runtime.logging import NullLogger

from benchmarks.standin.jobs import JOB_TYPE
from benchmarks.standin.payloads import ORDER


class HastyClock(LiveClock):
    """The worker sleeps for a second after each poll. It has no setting for that, but it takes a clock."""

    def __init__(self, pause):
        super().__init__()
        self._pause = pause

    async def sleep(self, seconds):
        await asyncio.sleep(min(seconds, self._pause))


async def start_processes(client, count):
    for _ in range(count):
        creation = models.ProcessCreationById.from_dict({"processDefinitionId": "order", "variables": ORDER})
        await client.create_process_instance(data=creation)


async def main(port, concurrency=None, pause=None, handler_time=0):
    async def price(job):
        if handler_time:
            await asyncio.sleep(handler_time)
        return {"total": job.variables["amount"] * job.variables["quantity"]}

    settings = {"CAMUNDA_REST_ADDRESS": f"http://127.0.0.1:{port}", "CAMUNDA_AUTH_STRATEGY": "NONE"}
    tuning = {}
    if pause is not None:
        settings |= {"CAMUNDA_SDK_LOG_LEVEL": "silent", "CAMUNDA_SDK_BACKPRESSURE_PROFILE": "LEGACY"}
        tuning = {"logger": NullLogger(), "clock": HastyClock(pause)}
    # A poll that the client gave up on would still get jobs, and a stand-in has no lease to bring them back.
    async with CamundaAsyncClient(configuration=settings, timeout=60, **tuning) as client:
        config = WorkerConfig(JOB_TYPE, 60_000, max_concurrent_jobs=concurrency, fetch_variables=list(ORDER))
        client.create_job_worker(config, price)
        print("ready", flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            count, at_once = map(int, line.split())
            await asyncio.gather(*(start_processes(client, count // at_once) for _ in range(at_once)))
            print("done", flush=True)


if __name__ == "__main__":
    uvloop.run(main(**json.loads(sys.argv[1])))
