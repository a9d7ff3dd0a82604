"""Side by side with the other Python clients."""

from contextlib import ExitStack

from benchmarks.contenders import Ours, Pyzeebe, Sdk
from benchmarks.report import cpu_ratio, say, table, target
from benchmarks.rounds import Turns, entered, in_turns

# The pauses between polls that cost each peer the least CPU without leaving it idle for long.
_SDK_PAUSE = 0.01
_PYZEEBE_PAUSE = 0.002


def cpu(effort):
    """CPU per job: a backlog, a handler that returns at once, no network delay, 32 jobs at a time"""
    results = in_turns(_side_by_side({}), effort)
    table(results)
    cpu_ratio(results, "httpx", "SDK", at_most=0.5)
    cpu_ratio(results, "fast", "pyzeebe", at_most=0.5)
    cpu_ratio(results, "fast, one dependency", "pyzeebe", at_most=0.75)
    cpu_ratio(results, "fast", "SDK")
    cpu_ratio(results, "httpx", "pyzeebe")


def steady(effort):
    """CPU per job with no backlog, so that polls bring few jobs each: 500 jobs a second, a round trip of 2 ms"""
    results = in_turns(_side_by_side({"round_trip": 0.002}), effort, lambda each, jobs: each.work(jobs, 500))
    table(results)
    for name, peer in (("httpx", "SDK"), ("fast", "pyzeebe"), ("fast, one dependency", "pyzeebe")):
        cpu_ratio(results, name, peer)


def _side_by_side(gateway):
    return {
        "httpx": Ours("httpx", gateway),
        "SDK": Sdk(gateway, concurrency=32, pause=_SDK_PAUSE),
        "fast": Ours("fast", gateway),
        "fast, one dependency": Ours("fast", gateway, handler="one_dependency"),
        "pyzeebe": Pyzeebe(gateway, pause=_PYZEEBE_PAUSE),
    }


def concurrency(effort):
    """CPU per job, by the number of jobs at a time"""
    contenders = {
        f"{transport}, {slots:,}": Ours(transport, options={"concurrency": slots})
        for transport in ("httpx", "fast")
        for slots in (32, 256, 1000)
    }
    contenders |= {"pyzeebe, 1,000": Pyzeebe(concurrency=1000, pause=_PYZEEBE_PAUSE)}
    results = in_turns(contenders, effort, least=1000 if effort.quick else 2000)
    results |= in_turns({"SDK, 256": Sdk(concurrency=256, pause=_SDK_PAUSE)}, effort, least=256)
    table(results)
    cpu_ratio(results, "httpx, 1,000", "httpx, 32", at_least=0.8, at_most=1.2)
    cpu_ratio(results, "httpx, 256", "SDK, 256", at_most=0.5)
    cpu_ratio(results, "fast, 1,000", "fast, 32")
    cpu_ratio(results, "fast, 1,000", "pyzeebe, 1,000")


def throughput(effort):
    """Jobs a second: 32 slots, handlers that take 100 ms, a round trip of 20 ms"""
    distant = {"round_trip": 0.02}
    contenders = {
        "httpx": Ours("httpx", distant, handler="slow"),
        "fast": Ours("fast", distant, handler="slow"),
        "SDK": Sdk(distant, concurrency=32, pause=_SDK_PAUSE, handler_time=0.1),
        "pyzeebe": Pyzeebe(distant, pause=_PYZEEBE_PAUSE, handler_time=0.1),
    }
    with ExitStack() as stack:
        running = entered(contenders, stack)
        for each in running.values():
            each.work(64)
        # Whole waves of 32. The first poll and the last report are part of the time.
        rounds, jobs = (1, 640) if effort.quick else (3, 960)
        batches = [{name: each.work(jobs) for name, each in running.items()} for _ in range(rounds)]
    results = {name: Turns.of([each[name] for each in batches]) for name in running}
    table(results)
    for name in ("httpx", "fast"):
        target(f"share of the ideal 320 a second, {name}", 1 / results[name].wall / 320, "%", at_least=0.9)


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
            for each in entered({name: contender}, stack).values():
                each.work(1)
                results[name] = Turns.of([each.work(jobs // 2 if effort.quick else jobs)])
    table(results)


def start_process(effort):
    """CPU per call of start_process"""
    for at_once in (1, 32):
        say(f"  {at_once} at a time")
        contenders = {"httpx": Ours("httpx"), "fast": Ours("fast"), "SDK": Sdk(pause=_SDK_PAUSE)}
        if at_once == 1:
            contenders |= {f"{each}, client.sync": Ours(each, blocking=True) for each in ("httpx", "fast")}
        results = in_turns(contenders, effort, lambda each, count, at_once=at_once: each.start(count, at_once))
        table(results, "call")
        cpu_ratio(results, "fast", "SDK", at_most=0.5)
        cpu_ratio(results, "httpx", "SDK", at_most=1)
