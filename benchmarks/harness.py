"""What a test with the harness costs, start-up and shutdown included: `python benchmarks/harness.py`.

Each figure is the median of several runs, by the wall clock and in CPU time. Imports are not counted.
"""

import asyncio
import statistics
import sys
import time
from datetime import timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from fastapi_zeebe import Zeebe
from fastapi_zeebe.testing import AsyncHarness, Harness
from tests.support.bpmn import multi_instance, process, service_task, start_event, timer
from tests.support.running import app_with

TASKS = [f"task-{number}" for number in range(5)]
FIVE_TASKS = process("p", *map(service_task, TASKS))
DAILY = process("p", start_event("daily", timer(cycle="R/P1D")), service_task(TASKS[0]))
EACH = process("p", service_task(TASKS[0], loop=multi_instance("=items", "item")))


async def async_handler(order_id: str = ""):
    return {"done": True}


def def_handler(order_id: str = ""):
    return {"done": True}


def app_of(handler):
    zeebe = Zeebe()
    app = app_with(zeebe)
    for job_type in TASKS:
        zeebe.job(job_type)(handler)

    @app.post("/orders")
    async def place():
        return (await zeebe.client.start_process("p", {"orderId": "A1"})).key

    return app


def five_tasks(app):
    with Harness(app, deploy=FIVE_TASKS) as h:
        h.instance(h.http.post("/orders").json()).assert_completed()


async def five_tasks_async(app):
    async with AsyncHarness(app, deploy=FIVE_TASKS) as h:
        h.instance((await h.http.post("/orders")).json()).assert_completed()


def daily(app, days):
    with Harness(app, deploy=DAILY) as h:
        h.advance(timedelta(days=days))
        assert len(h.instances("p")) == days


def each(app, count):
    with Harness(app, deploy=EACH, timeout=120) as h:
        h.instance(h.client.start_process("p", {"items": list(range(count))})).assert_completed()


def measure(name, test, runs):
    walls, cpus = [], []
    for _ in range(runs):
        wall, cpu = time.perf_counter(), time.process_time()
        test()
        walls.append((time.perf_counter() - wall) * 1000)
        cpus.append((time.process_time() - cpu) * 1000)
    print(f"{name:<44}{statistics.median(walls):9.1f} ms{statistics.median(cpus):9.1f} ms CPU")


def main():
    app, def_app = app_of(async_handler), app_of(def_handler)
    measure("five tasks, the first test of a run", lambda: five_tasks(app), 1)
    measure("five tasks", lambda: five_tasks(app), 51)
    measure("five tasks, def handlers", lambda: five_tasks(def_app), 51)
    measure("five tasks, AsyncHarness", lambda: asyncio.run(five_tasks_async(app)), 51)
    for days in (365, 3650):
        measure(f"advance over {days:,} daily timers", lambda days=days: daily(app, days), 3)
    for count in (1000, 10_000):
        measure(f"a multi-instance of {count:,} jobs", lambda count=count: each(app, count), 3)


if __name__ == "__main__":
    main()
