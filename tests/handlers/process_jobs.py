"""Handlers for `executor="process"`, in a module that another process can import."""

import contextvars
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Annotated

import psutil
from fastapi import Depends
from opentelemetry import trace
from pydantic import BaseModel

from fastapi_zeebe import BpmnError, Defer, Incident, Job, Retry, Snooze, ZeebeClient, current_job

log = logging.getLogger("scoring")
if "pytest" not in sys.modules:  # As an app does that sets up its logging on import.
    logging.basicConfig()
leftover = contextvars.ContextVar("leftover", default=None)


class Claim(BaseModel):
    amount: int


class Score(BaseModel):
    points: int
    pid: int
    rate_pid: int


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code
        self.lock = threading.Lock()


class OneWay:
    def __reduce__(self):
        return int, ("it pickles, but does not unpickle",)


class OneWayError(OneWay, LookupError):
    pass


def get_rate():
    return 2, os.getpid()


def score(claim: Claim, rate: Annotated[tuple, Depends(get_rate)]) -> Score:
    return Score(points=claim.amount * rate[0], pid=os.getpid(), rate_pid=rate[1])


async def describe(job: Job, text: str = ""):
    seen = leftover.get()
    leftover.set(job.key)
    span = trace.get_current_span().get_span_context()
    log.debug("hidden")
    log.info("scored %s", job.type, extra={"points": 3, "lock": threading.Lock(), "odd": OneWay()})
    return {
        "same": current_job() is job,
        "key": job.key,
        "header": job.headers.get("mode"),
        "leftover": seen,
        "trace": trace.format_trace_id(span.trace_id),
        "text": text,
    }


def misbehave(how: str):
    class Local(KeyError):
        pass

    match how:
        case "defer":
            return Defer(60)
        case "lock":
            return {"lock": threading.Lock()}
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "exit":
            os._exit(3)
        case "invalid":
            Claim(amount="many")
        case "fine":
            return {"pid": os.getpid()}
    raise {
        "bpmn": BpmnError("NO_COVER", "not covered", {"gap": 5}),
        "retry": Retry("busy", after=7),
        "snooze": Snooze(9),
        "incident": Incident("look at this"),
        "declined": Declined(code=51),
        "one way": OneWayError("odd"),
        "local": Local("gone"),
        "file": FileNotFoundError(2, "No such file", "rates.csv"),
        "group": ExceptionGroup("both", [Declined(code=1), ValueError()]),
        "sys.exit": SystemExit(1),
    }[how] from OSError("the cause")


def takes_a_lock(guard=Depends(lambda: threading.Lock())):
    pass


def wait(folder: str, job: Job, with_program: bool = False):
    """Notes its process, and that of a program that it starts. It ends when the file `finish` exists."""
    pids = [os.getpid()]
    if with_program:
        pids.append(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"]).pid)
    for pid in pids:
        Path(folder, f"started-{job.key}-{pid}").touch()
    while not Path(folder, "finish").exists():
        time.sleep(0.01)


def hold_the_gil(folder: str, job: Job):
    Path(folder, f"started-{job.key}-{os.getpid()}").touch()
    sum(range(10**12))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def started_pids(folder):
    return [int(note.name.rpartition("-")[2]) for note in folder.glob("started-*")]


def publish(address: str) -> None:
    with ZeebeClient(rest_address=address, request_timeout=1) as client:
        client.sync.publish_message("scored", "A1")
