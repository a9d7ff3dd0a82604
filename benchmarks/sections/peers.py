"""Side by side with the other Python clients."""

from contextlib import ExitStack

from benchmarks.contenders import Ours, Pyzeebe, Sdk
from benchmarks.report import cpu_ratio, say, table, target
from benchmarks.rounds import Turns, entered, in_turns

# The pauses between polls that cost each peer the least CPU without leaving it idle for long.
_SDK_PAUSE = 0.01
_PYZEEBE_PAUSE = 0.002
# By our contender: the peer that it is held against, and the most that it may take with a backlog and at a steady load.
_TARGETS = {
    "plain handler": ("pyzeebe", 0.5, 0.35),
    "one async dependency": ("pyzeebe", 1.0, 0.5),
    "1,000 slots": ("pyzeebe, 1,000 slots", 1.0, None),
}


def headline(effort):
    """CPU per job under default settings, with a backlog and at a steady 500 jobs a second"""
    backlog = in_turns(_side_by_side({}), effort)
    many_slots = {
        "1,000 slots": Ours("auto", options={"concurrency": 1000}),
        "pyzeebe, 1,000 slots": Pyzeebe(concurrency=1000, pause=_PYZEEBE_PAUSE),
    }
    backlog |= in_turns(many_slots, effort, least=2000)
    steady = in_turns(_side_by_side({"round_trip": 0.002}), effort, lambda worker, jobs: worker.work(jobs, 500))
    for column, (title, results) in enumerate({"with a backlog": backlog, "steady": steady}.items()):
        say(f"  {title}")
        table(results)
        for name, (peer, *limits) in _TARGETS.items():
            cpu_ratio(results, name, peer, at_most=limits[column])
    say("\n| Worker | With a backlog | Steady |\n|---|---|---|")
    for name in backlog:
        say(f"| {name} | {_cell(backlog, name)} | {_cell(steady, name)} |")


def _side_by_side(gateway):
    return {
        "plain handler": Ours("auto", gateway),
        "one async dependency": Ours("auto", gateway, handler="one_dependency"),
        '`transport="httpx"`': Ours("httpx", gateway),
        "pyzeebe": Pyzeebe(gateway, pause=_PYZEEBE_PAUSE),
        "camunda-orchestration-sdk": Sdk(gateway, concurrency=32, pause=_SDK_PAUSE),
    }


def _cell(results, name):
    """A cell of the manual's table: the CPU per job and, if there is a target, its share of the peer's."""
    if name not in results:
        return ""
    cpu, peer = results[name].cpu, name in _TARGETS and results.get(_TARGETS[name][0])
    return f"{cpu.median * 1e6:,.0f} µs" + (f" ({(cpu / peer.cpu).median:.2f})" if peer else "")


def concurrency(effort):
    """CPU per job, by the number of jobs at a time"""
    contenders = {
        f"{transport}, {slots:,}": Ours(transport, options={"concurrency": slots})
        for transport in ("auto", "httpx")
        for slots in (32, 256, 1000)
    }
    results = in_turns(contenders, effort, least=1000 if effort.quick else 2000)
    results |= in_turns({"SDK, 256": Sdk(concurrency=256, pause=_SDK_PAUSE)}, effort, least=256)
    table(results)
    cpu_ratio(results, "auto, 1,000", "auto, 32")
    cpu_ratio(results, "httpx, 1,000", "httpx, 32", at_least=0.8, at_most=1.2)
    cpu_ratio(results, "httpx, 256", "SDK, 256", at_most=0.5)


def throughput(effort):
    """Jobs a second: 32 slots, handlers that take 100 ms, a round trip of 20 ms"""
    distant = {"round_trip": 0.02}
    contenders = {
        "auto": Ours("auto", distant, handler="slow"),
        "SDK": Sdk(distant, concurrency=32, pause=_SDK_PAUSE, handler_time=0.1),
        "pyzeebe": Pyzeebe(distant, pause=_PYZEEBE_PAUSE, handler_time=0.1),
    }
    with ExitStack() as stack:
        running = entered(contenders, stack)
        for contender in running.values():
            contender.work(64)
        # Whole waves of 32. The first poll and the last report are part of the time.
        rounds, jobs = (1, 640) if effort.quick else (3, 960)
        batches = [{name: running[name].work(jobs) for name in running} for _ in range(rounds)]
    results = {name: Turns.of([by_name[name] for by_name in batches]) for name in running}
    table(results)
    target("share of the ideal 320 a second", 1 / results["auto"].wall / 320, "%", at_least=0.9)


def defaults(effort):
    """The peers at their defaults: the SDK sleeps for 1 s after each poll, and pyzeebe for 5 s when it is full"""
    distant = {"round_trip": 0.02}
    contenders = {
        "SDK, as in cpu": (Sdk(), 50),
        "pyzeebe, as in cpu": (Pyzeebe(), 200),
        "SDK, as in throughput": (Sdk(distant, handler_time=0.1), 50),
        "pyzeebe, as in throughput": (Pyzeebe(distant, handler_time=0.1), 96),
    }
    results = {}
    for name, (contender, jobs) in contenders.items():
        with ExitStack() as stack:
            if entered({name: contender}, stack):
                contender.work(1)
                results[name] = Turns.of([contender.work(jobs // 2 if effort.quick else jobs)])
    table(results)


def start_process(effort):
    """CPU per call of start_process"""
    for at_once in (1, 32):
        say(f"  {at_once} at a time")
        contenders = {"auto": Ours("auto"), "fast": Ours("fast"), "SDK": Sdk(pause=_SDK_PAUSE)}
        if at_once == 1:
            contenders |= {f"{name}, client.sync": Ours(name, blocking=True) for name in ("auto", "fast")}
        results = in_turns(contenders, effort, lambda client, count, at_once=at_once: client.start(count, at_once))
        table(results, "call")
        cpu_ratio(results, "fast", "SDK", at_most=0.5)
        cpu_ratio(results, "auto", "SDK", at_most=1)
