"""The evidence that the search has caught up, against a stand-in for the client, in virtual time."""

import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from fastapi_zeebe.sql._search_progress import SearchProgress

pytestmark = pytest.mark.anyio

BEGAN = datetime(2030, 1, 1, tzinfo=UTC)
STEP = timedelta(seconds=6)


class LaggingCluster:
    """It is both the clock and the client. Each partition's search lags by its own number of seconds."""

    def __init__(self, lags, chance):
        self.time, self.probes = BEGAN, 0
        self._lags, self._chance, self._shown_at = lags, chance, {}

    def utcnow(self):
        return self.time

    def start(self, start_id):
        partition = self._chance.randrange(len(self._lags))
        self._shown_at[start_id] = self.time + timedelta(seconds=self._lags[partition])
        return str((partition + 1) << 51)

    async def topology(self):
        return SimpleNamespace(partitions_count=len(self._lags))

    async def start_process(self, process_id, *, start_id):
        self.probes += 1
        return SimpleNamespace(key=self.start(start_id))

    async def find_process(self, start_id):
        return "1" if self._shown_at[start_id] <= self.time else None


@pytest.mark.parametrize("starts_a_second", [0, 5], ids=["quiet", "busy"])
async def test_evidence_comes_after_the_longest_lag_and_a_step_and_not_much_later(starts_a_second):
    for seed in range(30):
        chance = random.Random(seed)
        lags = [chance.choice([0, 1, 20, 300]) for _ in range(chance.randint(1, 4))]
        cluster = LaggingCluster(lags, chance)
        progress = SearchProgress(cluster, cluster, STEP)
        earliest = BEGAN + timedelta(seconds=max(lags)) + STEP
        while not progress.has_passed(BEGAN):
            assert cluster.time < earliest + 10 * STEP, (seed, lags)
            for number in range(starts_a_second):
                start_id = f"{cluster.time} {number}"
                progress.add_witness("order", start_id, cluster.start(start_id), cluster.time)
            await progress.seek(BEGAN)
            cluster.time += timedelta(seconds=1)
        assert cluster.time >= earliest, (seed, lags)
        assert cluster.probes <= 12 * len(lags)
