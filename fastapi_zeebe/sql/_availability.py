"""Whether the database can take `once` jobs, and how many of them its pool has room for."""

import asyncio
from collections.abc import Hashable

from sqlalchemy import Connection, QueuePool, Table, false, text, update

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe.sql._database import Database
from fastapi_zeebe.sql._errors import StoreError, is_outage

_TIMEOUT = 5
_HAS_TRANSACTION = text(
    "SELECT count(*) FROM pg_stat_activity WHERE pid = :pid AND state <> 'idle' AND pid <> pg_backend_pid()"
)


class Availability:
    """The `SharedResource` that the `once` jobs of one store need: its database.

    Attributes:
        problem: Set from the moment that a job finds the database away, until a check succeeds.
    """

    def __init__(self, database: Database, inbox: Table) -> None:
        self.database = database
        self.problem: str | None = None
        self._write_nothing = update(inbox).where(false()).values(result=None)  # A standby refuses even this.
        self._check: asyncio.Task[bool] | None = None

    @property
    def key(self) -> Hashable:
        """Stores on one pool share its room."""
        engine = self.database.engine
        return engine and engine.pool

    @property
    def capacity(self) -> int | None:
        """Under half of the pool, so that each job can take a second connection and routes still get one."""
        pool = self.key
        if not isinstance(pool, QueuePool) or pool._max_overflow < 0:  # No public call gives the overflow's limit.
            return None
        return max((pool.size() + pool._max_overflow - 1) // 2, 1)

    def may_have_caused(self, error: BaseException) -> bool:
        """Whether the error could come from an outage of this database. Only `check` can tell for sure."""
        engine = self.database.engine
        if isinstance(error, OSError):  # Any service may raise one, but not a database without a network.
            return engine is not None and engine.dialect.name != "sqlite"
        return isinstance(error, StoreError) or is_outage(error)

    async def check(self) -> bool:
        """Ask the database whether it takes writes, and set `problem`. Callers at the same time share one check."""
        loop = asyncio.get_running_loop()
        if self._check is None or self._check.done() or self._check.get_loop() is not loop:
            self._check = loop.create_task(self._try_to_write(), name="zeebe database check")
        return await asyncio.shield(self._check)

    async def has_transaction(self, backend_pid: int) -> bool:
        """Whether this PostgreSQL process is still in a transaction. It is not if the database is away."""

        def ask(connection: Connection) -> bool:
            return bool(connection.scalar(_HAS_TRANSACTION, {"pid": backend_pid}))

        try:
            return await self.database.transact("looking for a transaction", ask, timeout=_TIMEOUT)
        except StoreError as error:
            return not error.is_outage

    async def _try_to_write(self) -> bool:
        try:
            await self.database.transact("writing", lambda db: db.execute(self._write_nothing), timeout=_TIMEOUT)
        except (StoreError, ConfigurationError) as error:
            if not (isinstance(error, StoreError) and error.is_contention):
                if self.problem is None:
                    log.warning("jobs under store.once wait for their database, as %s", error)
                self.problem = "it waits for its database"
                return False
        if self.problem is not None:
            log.info("jobs under store.once have their database again")
        self.problem = None
        return True
