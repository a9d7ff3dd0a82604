"""Random orders of activation, expiry, outcome and shutdown. `DELIVERY_SEEDS=5000` tries more of them."""

import logging
import os
from collections import Counter

import pytest

from tests.faults.rules import check
from tests.faults.simulation import ENDINGS, simulate

# In 1028, a slow delivery arrives after a later renewal.
SEEDS = sorted({*range(int(os.environ.get("DELIVERY_SEEDS", 90))), 1028})


@pytest.fixture(autouse=True)
def _no_logs():
    logging.disable(logging.CRITICAL)
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("seed", SEEDS)
def test_delivery_rules_hold(seed):
    check(simulate(seed))


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_delivery_rules_hold_with_streaming(seed):
    world = simulate(seed, streaming=True)
    check(world)
    assert any(replica.link.read for replica in world.replicas)


def test_simulation_meets_every_ending_and_every_answer():
    worlds = [simulate(seed) for seed in range(20)]
    assert {run.ending for world in worlds for run in world.runs} == set(ENDINGS)
    answers = Counter((c.kind, c.status) for world in worlds for each in world.replicas for c in each.calls)
    for kind in ("completion", "failure", "renewal"):
        assert all(answers[kind, status] for status in (204, 404, 500, 503, None)), answers


def test_seed_gives_the_same_history_each_time():
    first, second = ([(run.ending, run.opened) for run in simulate(1).runs] for _ in range(2))
    assert first == second
