"""The benchmark still runs, and counts only work that was done. Nothing here asserts a time."""

import subprocess
import sys

import pytest

from benchmarks.contenders import Ours, Sdk
from benchmarks.processes import ROOT, Failed


def test_a_section_prints_its_figures_and_verdicts():
    command = [sys.executable, "-m", "benchmarks", "--quick", "pickup"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert output.count("target at most 2.00 ms") >= 2
    assert " of 2 targets hold" in output


@pytest.mark.parametrize("contender", [Ours("httpx"), Ours("fast"), Sdk(pause=0.01)], ids=["httpx", "fast", "SDK"])
def test_every_job_and_start_is_counted_once(contender):
    with contender:
        contender.gateway.supply(100)
        counts = contender.gateway.counts()
        assert (counts["completed"], counts["wrong"]) == (100, 0)
        assert contender.work(50).count == 50
        assert contender.start(10, at_once=4).count == 8


def test_jobs_that_fail_give_no_figure():
    # This handler needs a variable that these jobs lack.
    with Ours("httpx", handler="document") as app, pytest.raises(Failed, match="of 5 jobs, 0 were right"):
        app.work(5)
