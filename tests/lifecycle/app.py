"""The app that real servers run. Files in the folder `NOTES` tell what it does, and tell it when to go on."""

import asyncio
import os
import signal
import threading
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI

from fastapi_zeebe import Job, Zeebe
from tests.support.running import until

notes = Path(os.environ["NOTES"])


@asynccontextmanager
async def lifespan(app):
    yield
    (notes / f"closed-{os.getpid()}").touch()


zeebe = Zeebe()
app = FastAPI(lifespan=lifespan)
app.include_router(zeebe.router)


@app.get("/ping")
def ping():
    return "pong"


def note_start(job):
    (notes / f"started-{job.key}-{os.getpid()}").touch(exist_ok=False)


@zeebe.job("finishes", concurrency=2)
async def finishes(job: Job):
    note_start(job)
    await until((notes / "finish").exists, 100)


@zeebe.job("endless")
async def endless(job: Job):
    note_start(job)
    await asyncio.Event().wait()


@zeebe.job("may-kill")
async def may_kill(job: Job, kills: bool, seconds: float = 0.05):
    with (notes / "runs").open("a") as runs:
        print(job.key, file=runs)
    await asyncio.sleep(seconds)
    if kills:
        os.kill(os.getpid(), signal.SIGKILL)


@zeebe.job("hangs")
def hangs(job: Job):
    note_start(job)
    threading.Event().wait()
