"""The contenders of `camunda7.py`. Each handler reads `amount`, waits 50 ms, and sets `paid`.

Run as `camunda7_workers.py NAME ADDRESS [SETTING...]`. Each imports only its own library, as the peers have a virtual
environment of their own. All run on uvloop, with logging off.
"""

import asyncio
import logging
import os
import sys
import threading
import time

import uvloop

TOPIC = "work"
WAIT = 0.05


async def ours(address, concurrency):
    from fastapi import FastAPI

    from fastapi_zeebe import Zeebe

    zeebe = Zeebe(api="camunda7", rest_address=address, poll_wait=1)
    app = FastAPI()
    app.include_router(zeebe.router)

    @zeebe.job(TOPIC, concurrency=int(concurrency))
    async def work(amount: int):
        await asyncio.sleep(WAIT)
        return {"paid": amount}

    async with app.router.lifespan_context(app):
        await asyncio.Event().wait()


async def threads(address, count, batch):
    from camunda.external_task.external_task_worker import ExternalTaskWorker

    def work(task):
        time.sleep(WAIT)
        return task.complete({"paid": task.get_variable("amount")})

    for number in range(int(count)):
        config = {"maxTasks": int(batch), "asyncResponseTimeout": 1000, "sleepSeconds": 0.05}
        worker = ExternalTaskWorker(f"worker-{number}", address, config)
        threading.Thread(target=worker.subscribe, args=(TOPIC, work, None, ["amount"]), daemon=True).start()
    await asyncio.Event().wait()


async def coroutines(address, count):
    from camunda.external_task.async_external_task_worker import AsyncExternalTaskWorker

    async def work(task):
        await asyncio.sleep(WAIT)
        return task.complete({"paid": task.get_variable("amount")})

    config = {"maxConcurrentTasks": int(count), "asyncResponseTimeout": 1000, "sleepSeconds": 0}
    await AsyncExternalTaskWorker("worker", address, config).subscribe({TOPIC: work}, variables=["amount"])


async def operaton_tasks(address):
    os.environ |= {"ENGINE_REST_BASE_URL": address, "LOG_LEVEL": "ERROR", "ENGINE_REST_POLL_TTL_SECONDS": "1"}
    from operaton.tasks import external_task_worker, handlers, task
    from operaton.tasks.runtime import ExternalTaskComplete
    from operaton.tasks.types import CompleteExternalTaskDto

    @task(TOPIC, localVariables=False)
    async def work(locked):
        await asyncio.sleep(WAIT)
        paid = {"paid": {"type": "Integer", "value": locked.variables["amount"].value}}
        return ExternalTaskComplete(
            task=locked, response=CompleteExternalTaskDto(workerId=locked.workerId, variables=paid)
        )

    await external_task_worker(handlers)


async def bare(address, connections):
    """No library and no waiting: the same requests, in large batches, as fast as the engine takes them."""
    import aiohttp

    topics = [{"topicName": TOPIC, "lockDuration": 60_000, "variables": ["amount"]}]
    fetch = {"workerId": "bare", "maxTasks": 256, "asyncResponseTimeout": 1000, "topics": topics}
    queue = asyncio.Queue(256)

    async def complete(http):
        while task := await queue.get():
            body = {"workerId": "bare", "variables": {"paid": task["variables"]["amount"]}}
            await http.post(f"{address}/external-task/{task['id']}/complete", json=body)

    async with aiohttp.ClientSession(raise_for_status=True) as http, asyncio.TaskGroup() as group:
        for _ in range(int(connections)):
            group.create_task(complete(http))
        while True:
            for task in await (await http.post(f"{address}/external-task/fetchAndLock", json=fetch)).json():
                await queue.put(task)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    uvloop.run(globals()[sys.argv[1]](*sys.argv[2:]))
