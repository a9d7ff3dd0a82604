"""Evidence of how far Camunda 8's search has caught up with its engine.

Each partition applies its commands in order, and exports them to the search in order. So if the search shows an
instance that was started after some moment, it shows all that reached that partition before the moment. We call such an
instance a witness. The relay's own starts are witnesses, and where a partition has none, it starts a probe.
"""

import asyncio
import uuid
from datetime import datetime, timedelta
from typing import NamedTuple

from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe._model.errors import ZeebeError
from fastapi_zeebe.sql._probe import PROBE_ID, start_probe
from fastapi_zeebe.sql._schema import AT_ONCE

# An instance's key holds its partition's number above this many bits.
_KEY_BITS = 51
# The gateway takes the partitions in turn, but other clients' starts come between ours.
_PROBES_PER_PARTITION = 4
_MOST_STEPS_BETWEEN_PROBES = 100
# A process's sample is replaced at this age, long before the engine's history would drop it.
_SAMPLE_AGE = timedelta(hours=1)
_LAGS = "the search does not show later instances: it lags, or the client may not read them"


class _Witness(NamedTuple):
    start_id: str
    sent_at: datetime


class SearchProgress:
    """Finds out up to which moment the search shows every instance of one tenant.

    Args:
        step: The least time between two rounds of searches or probes. Evidence also counts only after this time, since
            the shards of a search index do not all refresh at once.

    Attributes:
        seeking_since: Since when `seek` has been without success.
        trouble: The likely reason for that.
    """

    def __init__(self, client: ZeebeClient, clock: Clock, step: timedelta) -> None:
        self._client = client
        self._clock = clock
        self._step = step
        self._lock = asyncio.Lock()
        # By partition: the newest witness, the oldest that was not found yet, and when the newest found one was sent.
        self._newest: dict[int, _Witness] = {}
        self._awaited: dict[int, _Witness] = {}
        self._shown: dict[int, datetime] = {}
        self._samples: dict[str, _Witness] = {}  # By process id, an instance that surely exists.
        self._searched_at = self._probed_at = AT_ONCE
        self._complete_until = self._soon_complete_until = AT_ONCE
        self.seeking_since: datetime | None = None
        self.trouble = _LAGS

    def add_witness(self, process_id: str, start_id: str, key: str, sent_at: datetime) -> None:
        """Note a start that the engine has confirmed. `sent_at` is from before the request."""
        self._newest[int(key) >> _KEY_BITS] = witness = _Witness(start_id, sent_at)
        if self._samples.setdefault(process_id, witness).sent_at < sent_at - _SAMPLE_AGE:
            self._samples[process_id] = witness

    async def hides(self, process_id: str) -> bool:
        """Whether the search leaves out an instance of this process that surely exists. Raises `ZeebeError`.

        Permission to read is given for each process, and a search without it finds nothing and gives no error.
        """
        sample = self._samples.get(process_id)
        return sample is not None and await self._client.find_process(sample.start_id) is None

    def has_passed(self, moment: datetime) -> bool:
        """Whether a search that begins now shows every start that reached the engine before `moment`."""
        if self._clock.utcnow() >= self._searched_at + self._step:
            self._complete_until = self._soon_complete_until
        return moment <= self._complete_until

    async def seek(self, moment: datetime) -> bool:
        """Look for evidence that the search has passed `moment`, and say whether `has_passed` will soon be true.

        All the rows in doubt share one round in each `step`. Raises `ZeebeError` if a search fails.
        """
        async with self._lock:
            if not self.has_passed(moment) and self._clock.utcnow() >= self._searched_at + self._step:
                self.seeking_since = self.seeking_since or self._clock.utcnow()
                await self._round(moment)
            return moment <= self._soon_complete_until

    async def _round(self, moment: datetime) -> None:
        partitions = range(1, (await self._client.topology()).partitions_count + 1)
        if self._is_time_to_probe(moment):
            await self._probe(partitions, moment)
        for partition in partitions:
            if self._shown.get(partition, AT_ONCE) < moment:
                await self._search(partition)
        self._searched_at = self._clock.utcnow()
        self._soon_complete_until = min(self._shown.get(partition, AT_ONCE) for partition in partitions)
        if moment <= self._soon_complete_until:
            self.seeking_since = None

    def _is_time_to_probe(self, moment: datetime) -> bool:
        """The pause doubles while a start stays in doubt, so a partition that is down does not cost many probes."""
        pause = min(max(self._probed_at - moment, self._step), self._step * _MOST_STEPS_BETWEEN_PROBES)
        return self._clock.utcnow() >= self._probed_at + pause

    async def _probe(self, partitions: range, moment: datetime) -> None:
        self._probed_at = self._clock.utcnow()
        # An old witness is replaced too: it may have been deleted from the history, or lost with a rebuilt cluster.
        too_old = max(moment, self._probed_at - self._step * _MOST_STEPS_BETWEEN_PROBES)

        def uncovered() -> list[int]:
            covered = {partition for partition, witness in self._newest.items() if witness.sent_at >= too_old}
            return [partition for partition in partitions if partition not in covered]

        try:
            for _ in range(_PROBES_PER_PARTITION * len(partitions)):
                if not uncovered():
                    break
                start_id, sent_at = uuid.uuid4().hex, self._clock.utcnow()
                self.add_witness(PROBE_ID, start_id, await start_probe(self._client, start_id), sent_at)
        except ZeebeError as error:
            self.trouble = f"the process {PROBE_ID!r} cannot be deployed or started ({type(error).__name__})"
        else:
            missed = uncovered()
            self.trouble = f"no instance can be started on partition {missed[0]}" if missed else _LAGS

    async def _search(self, partition: int) -> None:
        """On a busy cluster the newest witness is always too new for a search that lags, so an older one is kept."""
        if (newest := self._newest.get(partition)) is None:
            return
        for witness in dict.fromkeys((newest, self._awaited.setdefault(partition, newest))):
            if await self._client.find_process(witness.start_id) is not None:
                self._shown[partition] = max(witness.sent_at, self._shown.get(partition, AT_ONCE))
                self._awaited[partition] = newest
                return
