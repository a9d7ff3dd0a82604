import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.soak.storm import LEASE, Record
from tests.soak.verdict import Run, judge
from tests.support.needs import ROOT


@pytest.mark.once
@pytest.mark.timeout(300)
@pytest.mark.parametrize("streaming", [False, True])
def test_short_soak(streaming):
    command = [sys.executable, "-m", "tests.soak", "--seed", "1", "--jobs", "1200", *["--streaming"] * streaming]
    soak = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert soak.returncode == 0, soak.stdout + soak.stderr
    assert re.search(r"jobs lost +0\n", soak.stdout)
    assert all(harm in soak.stdout for harm in ("sigterm", "sigkill", "outage", "silence", "slow link", "faulty"))
    assert all((harm in soak.stdout) is streaming for harm in ("pushed jobs", "stream_cut", "stream_stall"))


ONCE = [Run(0, "a", False)]
TWICE = [*ONCE, Run(LEASE + 1, "b", False)]
LEVEL = [(1, 50e6)] * 6


@pytest.mark.parametrize(
    ("given", "fails"),
    [
        ({}, None),
        ({"state": "FAILED"}, "jobs lost"),
        ({"retries": 2}, "retries spent"),
        ({"runs": TWICE}, "no such reason"),
        ({"runs": TWICE, "killed": {"a"}}, None),
        ({"runs": TWICE, "outages": [(1, LEASE)]}, None),
        ({"runs": [*ONCE, Run(1, "b", False)], "outages": [(0, 1)]}, "no such reason"),
        ({"usage": [(1, 50e6 + step * 5e6) for step in range(6)]}, "memory"),
        ({"descriptors": (20, 40)}, "descriptors"),
    ],
)
def test_verdict(given, fails):
    job = SimpleNamespace(key=1, state=given.get("state", "COMPLETED"), retries=given.get("retries", 3))
    record = Record(killed=given.get("killed", set()), usage=given.get("usage", LEVEL))
    record.descriptors = given.get("descriptors", (20, 20))
    record.deliveries[1].append((0, "a"))
    record.outages["a"] = given.get("outages", [])
    failing = [name for name, _, passes in judge([job], {1: given.get("runs", ONCE)}, record) if not passes]
    assert [fails in name for name in failing] == ([True] if fails else [])
