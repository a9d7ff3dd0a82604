"""Measures the worker and the client against stand-in gateways, beside the other Python clients.

A figure is the median of several rounds, with their range. The exit status is 1 if a measurement went wrong; a missed
target is only reported, as a busy machine can cause one.
"""

import argparse
import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version

from benchmarks.processes import ROOT, Failed, Unavailable
from benchmarks.report import say, verdicts
from benchmarks.rounds import FULL, QUICK
from benchmarks.sections import features, peers, service, streaming

_PACKAGES = ("fastapi", "uvicorn", "httpx", "httptools", "camunda-orchestration-sdk")


def script(name, title):
    """A section for a benchmark that is a program of its own."""

    def run(effort):
        if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT):
            raise Failed(f"benchmarks/{name}.py ended with an error")

    run.__name__, run.__doc__ = name, title
    return run


MEASUREMENTS = [
    peers.headline,
    peers.concurrency,
    peers.throughput,
    peers.defaults,
    peers.start_process,
    service.pickup,
    streaming.streaming,
    service.latency,
    service.processes,
    service.idle,
    service.startup,
    service.memory,
    features.tracing,
    features.handlers,
    features.payloads,
    features.models,
    features.limits,
    features.redis,
]
SCRIPTS = [
    script("engine", "The embedded engine"),
    script("harness", "Tests with the harness"),
    script("agents", "One turn of an agent"),
    script("client_calls", "Status, user tasks, documents and migration, beside the SDK"),
    script("cli", "Each command of the command line"),
    script("sql", "once and the relay, on PostgreSQL"),
]
ON_REQUEST = [
    script("camunda7", "Beside Camunda 7's Python clients, on a real engine. Takes minutes: runs only if named")
]
SECTIONS = {section.__name__: section for section in (*MEASUREMENTS, *SCRIPTS, *ON_REQUEST)}


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {name:<15}{section.__doc__}" for name, section in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="by default, all but camunda7")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds, for a rough figure")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section is named {unknown[0]!r}: choose from {', '.join(SECTIONS)}")
    return arguments


def main():
    arguments = parse_arguments()
    by_default = MEASUREMENTS if arguments.quick else MEASUREMENTS + SCRIPTS
    say(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    say(", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _PACKAGES)]))
    say("auto (the default), fast and httpx are our transports. SDK is camunda-orchestration-sdk.")
    started, failed = time.monotonic(), []
    for section in [SECTIONS[name] for name in arguments.sections] or by_default:
        say(f"\n{section.__name__}: {section.__doc__}")
        try:
            section(QUICK if arguments.quick else FULL)
        except Unavailable as reason:
            say(f"  skipped, as {reason}")
        except Failed as reason:
            say(f"  FAILED: {reason}")
            failed.append(section.__name__)
    missed = [line for line, holds in verdicts if not holds]
    say(f"\n{len(verdicts) - len(missed)} of {len(verdicts)} targets hold, after {time.monotonic() - started:.0f} s")
    for line in missed:
        say(f"  MISSED  {line}")
    if failed:
        sys.exit(f"no figures from: {', '.join(failed)}")


if __name__ == "__main__":
    main()
