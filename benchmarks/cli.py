"""Times each command as a user runs it, on a small and a large project: `python -m benchmarks.cli`.

A figure is the whole process, Python's start included, and the best of `--runs`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import bpmn

COMMAND = str(Path(sys.executable).with_name("fastapi-zeebe"))
APP = """
from decimal import Decimal
from typing import Annotated
from fastapi import FastAPI
from pydantic import BaseModel
from fastapi_zeebe import TaskHeader, Zeebe

zeebe = Zeebe(deploy=["*.bpmn"])
app = FastAPI()
app.include_router(zeebe.router)

class Line(BaseModel):
    product_id: str
    unit_price: Decimal
"""
HANDLER = '''
class Result{n}(BaseModel):
    is_done{n}: bool
    order_lines: list[Line]

@zeebe.job("step-{n}", errors=["FAILED"])
def step{n}(order_id: str, order_lines: list[Line], region: Annotated[str, TaskHeader("region")]) -> Result{n}:
    """Step {n}."""
'''


def write_project(folder: Path, handlers: int) -> None:
    """One process, in which each handler has a task with a mapping, a header, a boundary and a gateway."""
    row = []
    for n in range(handlers):
        failed = bpmn.boundary(f"failed-{n}", bpmn.error("FAILED"))
        options = {"inputs": {"orderId": "=order.id"}, "headers": {"region": "eu"}, "boundaries": [failed]}
        row.append(bpmn.service_task(f"step-{n}", **options))
        row.append(bpmn.exclusive(f"done-{n}", bpmn.when(f"=isDone{n}"), bpmn.otherwise(bpmn.end_event(f"end-{n}"))))
    (folder / "order.bpmn").write_text(bpmn.process("order", *row))
    (folder / "main.py").write_text(APP + "".join(HANDLER.format(n=n) for n in range(handlers)))


def report(label: str, command: list[str], runs: int, folder: Path | None = None, **variables: str) -> None:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ZEEBE_", "CAMUNDA_"))}
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, env=environment | variables, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    print(f"{label:<40}{min(times):6.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--handlers", type=int, nargs="+", default=[10, 500])
    parser.add_argument("--runs", type=int, default=1)
    options = parser.parse_args()
    report("--help", [COMMAND, "--help"], options.runs)
    began = time.perf_counter()
    with subprocess.Popen([COMMAND, "engine", "--port", "0"], stdout=subprocess.PIPE, text=True) as engine:
        try:
            (address,) = re.findall(r"http://\S+", engine.stdout.readline())
            print(f"{'engine, until it listens':<40}{time.perf_counter() - began:6.2f} s")
            report("doctor", [COMMAND, "doctor"], options.runs, ZEEBE_REST_ADDRESS=address, no_proxy="*")
        finally:
            engine.terminate()
    for handlers in options.handlers:
        with tempfile.TemporaryDirectory() as name:
            write_project(folder := Path(name), handlers)
            report(f"{handlers} handlers: importing the app alone", [sys.executable, "main.py"], options.runs, folder)
            for command in ("check main:app", "jobs main:app", "templates main:app", "scaffold order.bpmn --force"):
                report(f"{handlers} handlers: {command.split()[0]}", [COMMAND, *command.split()], options.runs, folder)


if __name__ == "__main__":
    main()
