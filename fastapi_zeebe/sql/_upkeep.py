"""The relay's periodic work: pruning old rows, measuring the backlog, and ending stalled transactions."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Delete, bindparam, delete, false, select, true

from fastapi_zeebe._app.assembly import ServiceContext
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._telemetry.metrics import Reading
from fastapi_zeebe.sql._database import Database
from fastapi_zeebe.sql._errors import StoreError
from fastapi_zeebe.sql._queue import Queue
from fastapi_zeebe.sql._rows import Backlog
from fastapi_zeebe.sql._schema import Tables
from fastapi_zeebe.sql._stalled import end_stalled_transactions

EVERY = 10
_PRUNE_EVERY = 600
_PRUNE_BATCH = 500
_GAUGES = {
    "zeebe.outbox.backlog": ("{row}", "Rows that are not sent yet, parked ones included"),
    "zeebe.outbox.parked": ("{row}", "Rows that were refused or are in doubt, and wait for an operator"),
    "zeebe.outbox.age": ("s", "How long the oldest unsent row has waited"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Retention:
    """How many seconds sent rows, the markers of jobs and the markers of keys are kept. `None` is for ever."""

    outbox: float | None
    inbox: float | None
    keys: float | None


class Upkeep:
    """Prunes old rows, and measures the outbox for the gauges and for health.

    Attributes:
        trouble: For health: set while any start is in doubt, whichever replica has parked it.
    """

    def __init__(
        self, context: ServiceContext, database: Database, tables: Tables, retention: Retention, lease: float
    ) -> None:
        self._clock, self._metrics = context.clock, context.metrics
        self._database = database
        self._end_stalled = partial(end_stalled_transactions, tables, lease)
        inbox, outbox = tables.inbox.c, tables.outbox.c
        prunings = (
            (retention.outbox, _oldest(outbox.id, outbox.sent_at)),
            (retention.inbox, _oldest(inbox.id, inbox.created_at, inbox.keyed == false())),
            (retention.keys, _oldest(inbox.id, inbox.created_at, inbox.keyed == true())),
        )
        self._prunings = [(timedelta(seconds=kept), pruning) for kept, pruning in prunings if kept is not None]
        self._pruned_at = self._measured_at = -math.inf
        self._backlog: Backlog | None = None
        self.trouble: str | None = None
        self._labels = {"messaging.system": self._metrics.system, "db.collection.name": tables.outbox.name}
        self._metrics.observe(_GAUGES, self._readings)

    async def step(self, queue: Queue) -> bool:
        """Do what is due, up to one batch of each table. Says whether there is more to prune."""
        now = self._clock.now()
        try:
            self._metrics.refresh()
            in_doubt = await self._database.transact("counting the starts in doubt", queue.count_in_doubt)
            self.trouble = f"process starts in doubt, and parked in the outbox: {in_doubt}" if in_doubt else None
            if self._metrics.enabled and now - self._measured_at >= EVERY / 2:
                self._backlog = await self._database.transact("measuring the outbox", queue.backlog)
                self._measured_at = now
            if now - self._pruned_at >= _PRUNE_EVERY:
                if await self._database.transact("pruning", partial(self._prune, self._clock.utcnow())):
                    return True
                self._pruned_at = now
            if ended := await self._database.transact("ending stalled transactions", self._end_stalled):
                log.warning("%s transactions of a dead replica held locks of the store's, and were ended", ended)
        except StoreError as error:
            log.debug("%s", error)  # The relay reports a database that is away.
        return False

    def _prune(self, now: datetime, connection: Connection) -> bool:
        counts = [connection.execute(pruning, {"before": now - kept}).rowcount for kept, pruning in self._prunings]
        return _PRUNE_BATCH in counts

    def _readings(self) -> list[Reading]:
        if (backlog := self._backlog) is None:
            return []
        age = max((self._clock.utcnow() - backlog.oldest).total_seconds(), 0) if backlog.oldest else 0
        values = backlog.unsent, backlog.parked, age
        return [(name, value, self._labels) for name, value in zip(_GAUGES, values, strict=True)]


def _oldest(key: Column[Any], moment: Column[Any], *conditions: ColumnElement[bool]) -> Delete:
    batch = select(key).where(moment < bindparam("before"), *conditions).order_by(moment).limit(_PRUNE_BATCH)
    return delete(key.table).where(key.in_(batch.with_for_update(skip_locked=True).correlate(None)))
