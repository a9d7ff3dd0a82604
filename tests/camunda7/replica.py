"""The app of test_replicas.py. Each run adds a line to the file that RUNS names."""

import asyncio
import os

from fastapi_zeebe import Job, Zeebe
from tests.support.running import app_with

# On a busy machine, a short lease would lapse while its job waits for the engine, and the job would run again.
zeebe = Zeebe(lease=30, poll_wait=1)
app = app_with(zeebe)
runs = os.open(os.environ["RUNS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


async def work(number: int, job: Job):
    os.write(runs, f"{os.getpid()} {job.key} {job.retries}\n".encode())
    await asyncio.sleep(0.05)
    return {job.type: number, "last": job.type}


for name in ("pick", "bill", "notify", "ship"):
    zeebe.job(name)(work)
