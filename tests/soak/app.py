"""One replica of the soak. Each run adds a line to the file `RUNS` as it starts, which a SIGKILL cannot take back."""

import asyncio
import os
import time

from fastapi import FastAPI

from fastapi_zeebe import Backoff, Job, Retry, Zeebe

runs = os.open(os.environ["RUNS"], os.O_WRONLY | os.O_APPEND)
zeebe = Zeebe(backoff=Backoff(0.1))
app = FastAPI()
app.include_router(zeebe.router)


def begin(job, fails):
    fails = fails and not job.failures
    os.write(runs, f"{job.key} {time.monotonic()} {zeebe.settings.worker_name} {fails:d}\n".encode())
    if fails:
        raise Retry("it fails once, as planned")


@zeebe.job("awaits")
async def awaits(job: Job, seconds: float, fails: bool):
    begin(job, fails)
    await asyncio.sleep(seconds)
    return {"done": True}


@zeebe.job("stalls")
async def stalls(job: Job, seconds: float, fails: bool):
    begin(job, fails)
    time.sleep(seconds)  # noqa: ASYNC251 - as `requests` in an `async def` does
    return {"done": True}


@zeebe.job("uploads")
async def uploads(job: Job, seconds: float, fails: bool):
    begin(job, fails)
    return {"document": "x" * 400_000}


@zeebe.job("blocks", concurrency=8)
def blocks(job: Job, seconds: float, fails: bool):
    begin(job, fails)
    time.sleep(seconds)
    return {"done": True}
