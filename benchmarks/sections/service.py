"""What the worker means for the service that it lives in: latency, idle cost, start-up and memory."""

import statistics
import time
from contextlib import ExitStack

from benchmarks.contenders import Gateway, Ours, timed, uvicorn
from benchmarks.processes import free_port
from benchmarks.report import Figures, row, say, target
from benchmarks.rounds import entered, in_turns
from benchmarks.standin.payloads import MEGABYTE

_TRANSPORTS = ("auto", "httpx")


def pickup(effort):
    """From the call of start_process to the start of its job's handler: an idle worker, a round trip of 20 ms"""
    for transport in _TRANSPORTS:
        with Ours(transport, {"round_trip": 0.02, "starts_make_jobs": True}, note_starts=True) as app:
            app.ask("POST", "/pickups?count=3")
            # Timers run late, so the round trip is measured too.
            pairs = [(app.ask("POST", "/pickups?count=7"), app.gateway.round_trip()) for _ in range(effort.rounds)]
        delays, round_trips = map(Figures, zip(*pairs, strict=True))
        row(transport, delays.show("ms"), f"a bare round trip takes {round_trips.show('ms')}")
        target(f"time beyond one round trip, {transport}", delays - round_trips, "ms", at_most=0.002)


def latency(effort):
    """A route's p99, alone and beside 500 jobs a second"""
    seconds = effort.seconds * 3
    row("", "alone", "beside jobs")
    for transport in _TRANSPORTS:
        alone, beside = [], []
        with Ours(transport) as app:
            app.work(200)
            _route_p99(app, 0.2)
            for _ in range(effort.rounds):
                alone.append(_route_p99(app, seconds))
                app.work(round(500 * seconds), 500, lambda app=app, p99=beside: p99.append(_route_p99(app, seconds)))
        alone, beside = Figures(alone), Figures(beside)
        row(transport, alone.show("ms"), beside.show("ms"))
        target(f"p99 beside jobs, {transport}", beside, "ms", at_most=max(2 * alone.median, alone.median + 0.002))


def processes(effort):
    """executor="process": a route's p99 beside a handler that computes, and the time of the hop"""
    row("a route's p99", "alone", "beside the job")
    for executor in ("auto", "process"):
        alone, beside = [], []
        with Ours("auto", handler="computing", options={"executor": executor}) as app:
            app.work(1)
            for _ in range(3):
                alone.append(_route_p99(app, 1.5))
                app.work(1, meanwhile=lambda app=app, p99=beside: p99.append(_route_p99(app, 1.5)))
        alone, beside = Figures(alone), Figures(beside)
        row("in a process" if executor == "process" else "on a thread", alone.show("ms"), beside.show("ms"))
    target("p99 beside a busy process over p99 alone", beside / alone, at_most=2)
    apps = {
        executor: Ours("auto", handler="blocking", options={"executor": executor, "concurrency": 1})
        for executor in ("auto", "process")
    }
    results = in_turns(apps, effort)
    target("a job's time beyond that on a thread", results["process"].wall - results["auto"].wall, "ms", at_most=0.001)


def _route_p99(app, seconds):
    app.reconnect()
    times, end = [], time.monotonic() + seconds
    while time.monotonic() < end or len(times) < 2:
        times.append(timed(app.ask, "GET", "/orders/A1"))
        time.sleep(0.0013)  # Out of step with the jobs.
    return statistics.quantiles(times, n=100, method="inclusive")[98]


def idle(effort):
    """100 idle job types"""
    with ExitStack() as stack:
        apps = entered({name: Ours(name, types=100) for name in _TRANSPORTS}, stack)
        time.sleep(1)
        shares = {name: [] for name in apps}
        for _ in range(1 if effort.quick else 3):
            before = {name: app.worker.cpu() for name, app in apps.items()}
            time.sleep(5)  # Each type polls once in this time.
            for name, app in apps.items():
                shares[name].append((app.worker.cpu() - before[name]) / 5)
    for name, share in shares.items():
        target(f"share of a core, {name}", Figures(share), "%", at_most=0.02)
    for transport in _TRANSPORTS:
        apps = {types: Ours(transport, types=types) for types in (1, 100)}
        results = in_turns(apps, effort, lambda app, count: app.start(count))
        # "As quick" allows for the noise between two processes.
        target(f"start_process's time over one type's, {transport}", results[100].wall / results[1].wall, at_most=1.1)


def startup(effort):
    """Import and start-up: from launching uvicorn until it listens"""
    transports = ("auto", "fast")
    apps = {"FastAPI alone": ("fastapi_alone", "auto")} | {name: ("with_worker", name) for name in transports}
    with Gateway() as gateway:
        # The first round fills the caches of files and bytecode.
        _, *rounds = [
            {name: _launch(gateway, *app) for name, app in apps.items()} for _ in range(2 * effort.rounds + 1)
        ]
    wall, cpu = ({name: Figures(launches[name][kind] for launches in rounds) for name in apps} for kind in (0, 1))
    row("", "time", "CPU")
    for name in apps:
        row(name, wall[name].show("ms"), cpu[name].show("ms"))
    for name in transports:
        target(f"time beyond FastAPI's, {name}", wall[name] - wall["FastAPI alone"], "ms", at_most=0.1)


def _launch(gateway, factory, transport):
    port, started = free_port(), time.perf_counter()
    with uvicorn(
        f"benchmarks.workers.smallest:{factory}", port, gateway, {"transport": transport}, "", "--factory"
    ) as app:
        app.await_port(port)
        return time.perf_counter() - started, app.cpu()


def memory(effort):
    """Resident memory over many jobs, and with 32 jobs at a time that each take and return 1 MB"""
    for transport, jobs in (("auto", 1_000_000), ("httpx", 100_000)):
        jobs //= 50 if effort.quick else 1
        sizes = []
        with Ours(transport) as app:
            for _ in range(10):
                app.work(jobs // 10)
                sizes.append(app.worker.memory())
        say(f"  {transport}, MB after each tenth: {' '.join(f'{size / MEGABYTE:.1f}' for size in sizes)}")
        growth = Figures([sizes[-1] / sizes[0]])
        target(f"memory after {jobs:,} jobs over that after {jobs // 10:,}, {transport}", growth, at_most=1.05)
    for transport in _TRANSPORTS:
        peaks = Figures(_peak_growth(transport) for _ in range(1 if effort.quick else 3))
        target(f"peak growth over the 32 MB in work, {transport}", peaks / (32 * MEGABYTE), at_most=5)


def _peak_growth(transport):
    with Ours(transport, {"payload": "1 MB of text"}, handler="slow_document") as app:
        sizes = [app.worker.memory()]

        def watch():
            for _ in range(500):
                time.sleep(0.002)
                sizes.append(app.worker.memory())

        app.work(400, meanwhile=watch)
    return max(sizes) - sizes[0]
