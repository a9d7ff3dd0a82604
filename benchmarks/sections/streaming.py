"""Streaming beside polling, and beside pyzeebe's streaming."""

import time
from contextlib import ExitStack

from benchmarks.contenders import Gateway, Ours, Pyzeebe
from benchmarks.processes import pyzeebe_python
from benchmarks.report import Figures, cpu_ratio, row, target
from benchmarks.rounds import Turns, entered

_PER_SECOND = 500
_DISTANT = {"round_trip": 0.02, "timed": True}


class _Streaming(Ours):
    def _open_gateway(self):
        gateway = Gateway(pyzeebe_python(), "both", **self._gateway_options)
        self._settings |= {"streaming": True, "grpc_address": f"127.0.0.1:{gateway.ports[1]}"}
        return gateway


def streaming(effort):
    """From a job's creation to its handler: 500 jobs a second, a round trip of 20 ms"""
    contenders = {
        "polling": Ours("auto", _DISTANT, handler="timed"),
        "streaming": _Streaming("auto", _DISTANT, handler="timed"),
        "pyzeebe, streaming": Pyzeebe(_DISTANT, pause=0.002, streaming=True),
    }
    jobs = _PER_SECOND * (1 if effort.quick else 2)
    with ExitStack() as stack:
        running = entered(contenders, stack)
        time.sleep(0.5)  # The streams open.
        for contender in running.values():
            contender.work(_PER_SECOND // 2, _PER_SECOND)
        rounds = [{name: running[name].work(jobs, _PER_SECOND) for name in running} for _ in range(effort.rounds)]
    results = {name: Turns.of([batches[name] for batches in rounds]) for name in running}
    pickups = {name: Figures(batches[name].counts["pickup"] for batches in rounds) for name in running}
    row("", "median time to the handler", "CPU per job", "share of jobs pushed")
    for name in running:
        pushed = Figures(batches[name].counts["pushed"] / jobs for batches in rounds)
        row(name, pickups[name].show("ms"), results[name].cpu.show("µs"), pushed.show("%"))
    if "streaming" in running:
        target("time of [streaming] over [polling]", pickups["streaming"] / pickups["polling"], at_most=0.6)
    cpu_ratio(results, "streaming", "pyzeebe, streaming", at_most=1)
