"""The embedded engine's speed and growth, without HTTP: `python benchmarks/engine.py`.

Each figure is CPU time, the best of three runs, so that other load on the machine matters little. The run of 1,000
is too short for Python to make a full garbage collection, so each ratio is also given with the collector off.
"""

import asyncio
import gc
import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from tests.support.bpmn import boundary, catch_event, message, multi_instance, process, service_task, timer

TASKS = [f"task-{number}" for number in range(5)]
FIVE_TASKS = process("p", *map(service_task, TASKS))
WAITING = process("p", catch_event("paid", message("paid", "=orderId")))
TIMED = process("p", service_task("work", boundaries=[boundary("late", timer("PT1H"))]))
EACH = process("p", service_task("work", loop=multi_instance("=items", "item", output=("results", "=result"))))
IN_TURN = process("p", service_task("work", loop=multi_instance("=items", "item", sequential=True)))


def five_tasks(engine, count):
    for number in range(count):
        engine.create_instance("p", {"orderId": number})
        for job_type in TASKS:
            [job] = engine.activate_jobs(job_type, 1, 60_000)
            engine.complete_job(job.key, {job_type: True})


def over_rest(scenario):
    def run(engine, count):
        gateway = Gateway(engine)

        async def post(path, **body):
            status, _, answer = await gateway.handle(
                "POST", f"/v2{path}", "application/json", json.dumps(body).encode()
            )
            assert status < 300, answer
            return json.loads(answer or "null")

        asyncio.run(scenario(post, count))
        gateway.close()

    return run


async def work(post, job_type, **options):
    """Complete jobs in batches of 32 until none is left."""
    poll = {"type": job_type, "timeout": 60_000, "maxJobsToActivate": 32, "requestTimeout": -1, **options}
    while jobs := (await post("/jobs/activation", **poll))["jobs"]:
        for job in jobs:
            await post(f"/jobs/{job['jobKey']}/completion", variables={"result": True})


@over_rest
async def five_tasks_over_rest(post, count):
    for number in range(count):
        await post("/process-instances", processDefinitionId="p", variables={"orderId": number})
    for job_type in TASKS:
        await work(post, job_type)


@over_rest
async def wait_for_messages(post, count):
    for number in range(count):
        await post("/process-instances", processDefinitionId="p", variables={"orderId": str(number)})
    seen, page = 0, {}
    while (found := await post("/process-instances/search", filter={"state": "ACTIVE"}, page=page))["items"]:
        seen, page = seen + len(found["items"]), {"after": found["page"]["endCursor"]}
    assert seen == count
    for number in range(count):
        await post("/messages/correlation", name="paid", correlationKey=str(number))


def wait_for_timers(engine, count):
    for _ in range(count):
        engine.create_instance("p")
    engine.advance(3_600_000)


@over_rest
async def iterate(post, count):
    await post("/process-instances", processDefinitionId="p", variables={"items": list(range(count))})
    await work(post, "work", fetchVariable=["item"])


def cpu_seconds(model, scenario, count):
    runs = []
    for _ in range(3):
        engine = Engine()
        engine.deploy([("p.bpmn", model.encode())])
        gc.collect()
        started = time.process_time()
        scenario(engine, count)
        runs.append(time.process_time() - started)
        assert {instance.state for instance in engine.instances.values()} == {"COMPLETED"}
    return min(runs)


def main():
    for name, scenario in (("engine calls", five_tasks), ("REST bodies", five_tasks_over_rest)):
        print(f"five-task instances a second, by {name}: {2_000 / cpu_seconds(FIVE_TASKS, scenario, 2_000):,.0f}")
    print(f"\n{'':48}{'1,000':>10}{'10,000':>10}{'ratio':>8}{'without GC':>12}")
    for name, model, scenario in (
        ("instances: start, page through, correlate", WAITING, wait_for_messages),
        ("instances: start, time out", TIMED, wait_for_timers),
        ("parallel multi-instance", EACH, iterate),
        ("sequential multi-instance", IN_TURN, iterate),
    ):
        small, large = (cpu_seconds(model, scenario, count) for count in (1_000, 10_000))
        gc.disable()
        bare = cpu_seconds(model, scenario, 10_000) / cpu_seconds(model, scenario, 1_000)
        gc.enable()
        print(f"{name:48}{small * 1000:>7.0f} ms{large * 1000:>7.0f} ms{large / small:>8.1f}{bare:>12.1f}")


if __name__ == "__main__":
    main()
