"""From what a soak recorded to its figures, and whether they pass."""

from collections import Counter, defaultdict
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from tests.soak.storm import LEASE

# Resident memory keeps the mark of the largest burst so far, and a burst may hold 4 MB of large results.
MEMORY_GROWTH = 8 * 2**20
DESCRIPTOR_GROWTH = 15
RETRIES = 3


class Run(NamedTuple):
    at: float
    worker: str
    failed: bool


def read_runs(path):
    runs = defaultdict(list)
    for key, at, worker, failed in map(str.split, path.read_text().splitlines()):
        runs[int(key)].append(Run(float(at), worker, failed == "1"))
    return {key: sorted(each) for key, each in runs.items()}


def why_again(key, run, following, record):
    """A lease counts as lost only if it could have passed, and a fault explains why it was not renewed."""
    if run.failed:
        return "planned"
    if run.worker in record.killed and following.worker != run.worker:
        return "killed"
    delivered = max(at for at, worker in record.deliveries[key] if worker == run.worker and at <= run.at)
    harmed = any(delivered <= at <= following.at for at in record.harmed[key])
    cut_off = any(began <= following.at and delivered <= ended for began, ended in record.outages[run.worker])
    return "lease" if following.at - delivered > LEASE - 0.5 and (harmed or cut_off) else "unexplained"


def judge(jobs, runs, record):
    """Lines of a name, a figure and whether it passes."""
    lost = sum(job.state != "COMPLETED" or job.key not in runs for job in jobs)
    again = Counter(why_again(key, *pair, record) for key, each in runs.items() for pair in pairwise(each))
    spent = sum(max(RETRIES - job.retries - any(run.failed for run in runs.get(job.key, ())), 0) for job in jobs)
    # The first third warms up.
    steady = [each for each in record.usage if each[0] >= len(jobs) / 3] or record.usage
    early, late = steady[: len(steady) // 2 + 1], steady[len(steady) // 2 :]
    memory = [median(size for _, size in part) for part in (early, late)]
    descriptors = record.descriptors
    return [
        ("harm done", ", ".join(f"{count} {name}" for name, count in sorted(record.events.items())), True),
        ("jobs lost", lost, not lost),
        ("jobs run twice: held by a killed replica", again["killed"], True),
        ("jobs run twice: past their lease", again["lease"], True),
        ("jobs run twice: for no such reason", again["unexplained"], not again["unexplained"]),
        ("retries spent by restarts or faults", spent, not spent),
        ("unclean exits on SIGTERM", record.unclean_exits or 0, not record.unclean_exits),
        (
            "memory",
            f"{memory[0] / 2**20:.1f} MB, then {memory[1] / 2**20:.1f} MB",
            memory[1] - memory[0] < MEMORY_GROWTH,
        ),
        (
            "descriptors at rest",
            f"{descriptors[0]:g}, then {descriptors[1]:g}",
            descriptors[1] - descriptors[0] < DESCRIPTOR_GROWTH,
        ),
    ]
