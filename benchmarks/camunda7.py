"""Tasks per second on a real Camunda 7, beside the Python peers: `python -m benchmarks.camunda7`.

Run `tests/camunda7/install` first. Each contender is one process that works off a backlog of one-task instances, with
handlers that wait 50 ms. The rate and the CPU times are taken between a tenth and nine tenths of the backlog, as the
engine counts it, or for three seconds at most. The engine shares the machine. A contender's figure is the median of its
rounds, and a library's is that of its best settings.
"""

import argparse
import asyncio
import os
import signal
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path

import httpx
import psutil

from fastapi_zeebe import ZeebeClient
from tests.camunda7 import engine
from tests.camunda7.models import for_camunda7
from tests.support.bpmn import process, service_task

ROOT = Path(__file__).parents[1]
PEERS = ROOT / ".cache" / "camunda7-peers"
PINS = Path(__file__).with_name("camunda7_peers.txt")
LONGEST_WINDOW = 3

BARE = "bare requests, no handler"
CONTENDERS = {
    "fastapi-zeebe": ["ours 128", "ours 512"],
    "camunda-external-task-client-python3": [
        "threads 64 10",
        "threads 48 50",
        "threads 64 25",
        "coroutines 64",
    ],
    "operaton-tasks": ["operaton_tasks"],  # It has no setting for batches or concurrency.
    BARE: ["bare 16"],
}


def install_peers():
    installed = PEERS / PINS.name
    if not installed.exists() or installed.read_text() != PINS.read_text():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, PEERS], check=True)
        subprocess.run([*uv, "pip", "install", "--python", PEERS / "bin" / "python", "-r", PINS], check=True)
        installed.write_text(PINS.read_text())


async def top_up(address, http, tasks):
    """Bring the backlog back to this many tasks, none of them locked."""

    async def start(share):
        for number in share:
            await client.start_process("p", {"amount": number})

    for task in http.get("/external-task?locked=true").json():
        http.post(f"/external-task/{task['id']}/unlock")  # The last worker's final calls may yet complete it.
    missing = tasks - backlog(http)
    async with ZeebeClient(api="camunda7", rest_address=address) as client:
        await client.deploy({"p.bpmn": for_camunda7(process("p", service_task("work")))})
        await asyncio.gather(*(start(range(first, missing, 8)) for first in range(8)))


def backlog(http):
    return http.get("/external-task/count").json()["count"]


def measure(contender, http, server, tasks):
    """Tasks a second, and the milliseconds of CPU that each cost the worker and the engine."""
    name, *settings = contender.split()
    address = str(http.base_url).rstrip("/")
    asyncio.run(top_up(address, http, tasks))
    python = sys.executable if name == "ours" else PEERS / "bin" / "python"
    command = [python, "-P", Path(__file__).with_name("camunda7_workers.py"), name, address, *settings]
    samples, give_up_at = [], time.monotonic() + 120
    with psutil.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}) as worker:
        try:
            while not samples or (samples[-1][0] < 0.9 * tasks and samples[-1][1] - samples[0][1] < LONGEST_WINDOW):
                if worker.poll() is not None or time.monotonic() > give_up_at:
                    raise SystemExit(f"{contender} did not work off its tasks")
                time.sleep(0.1)
                done = tasks - backlog(http)
                if done >= 0.1 * tasks:
                    samples.append((done, time.monotonic(), sum(worker.cpu_times()[:2]), sum(server.cpu_times()[:2])))
        finally:
            worker.kill()
    time.sleep(1.2)  # A poll outlives its worker, and would lock tasks of the next round.
    done, seconds, worker_cpu, engine_cpu = (last - first for first, last in zip(samples[0], samples[-1], strict=True))
    if not done:
        raise SystemExit("the backlog was gone between two samples: raise --tasks")
    return done / seconds, 1000 * worker_cpu / done, 1000 * engine_cpu / done


def report(libraries, rounds):
    medians = {name: [*map(statistics.median, zip(*figures, strict=True))] for name, figures in rounds.items()}
    print("| Library | Settings | Tasks/s | Range | Worker CPU per task | Engine CPU per task | Cores busy |")
    print("|---|---|---|---|---|---|---|")
    for library, contenders in libraries.items():
        best = max(contenders, key=medians.get)
        (rate, worker, server), rates = medians[best], [figures[0] for figures in rounds[best]]
        cores = f"{rate * (worker + server) / 1000:.1f} of {os.cpu_count()}"
        spread = f"{min(rates):.0f} to {max(rates):.0f}"
        print(f"| {library} | {best} | {rate:.0f} | {spread} | {worker:.2f} ms | {server:.2f} ms | {cores} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=6000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--no-peers", action="store_true", help="only our worker and the engine's limit")
    arguments = parser.parse_args()
    libraries = {name: CONTENDERS[name] for name in ("fastapi-zeebe", BARE)} if arguments.no_peers else CONTENDERS
    if not engine.is_built():
        print("skipped, as Camunda 7 is not built: run tests/camunda7/install")
        return
    install_peers()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no worker outlives us.
    rounds = defaultdict(list)
    with (
        engine.started({}, ["-XX:+UseParallelGC"]) as (address, pid),
        httpx.Client(base_url=address, timeout=300, trust_env=False) as http,
    ):
        server = psutil.Process(pid)
        for _ in range(3):  # Until Java has compiled the hot paths.
            measure(CONTENDERS[BARE][0], http, server, arguments.tasks)
        for _ in range(arguments.rounds):
            for contender in chain.from_iterable(libraries.values()):
                rounds[contender].append(figures := measure(contender, http, server, arguments.tasks))
                print(
                    "{:20} {:6.0f}/s, worker {:.2f} ms, engine {:.2f} ms".format(contender, *figures), file=sys.stderr
                )
    report(libraries, rounds)


if __name__ == "__main__":
    main()
