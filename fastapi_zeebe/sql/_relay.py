"""The service that moves committed rows from the outbox to the engine and the broker."""

import asyncio
import contextvars
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection

from fastapi_zeebe._app.assembly import ServiceContext
from fastapi_zeebe._model.clock import Alarm
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.protocols import ServiceState
from fastapi_zeebe._telemetry.logs import log, start_task
from fastapi_zeebe._telemetry.tracing import stay_quiet
from fastapi_zeebe.sql import _upkeep
from fastapi_zeebe.sql._database import Database
from fastapi_zeebe.sql._errors import StoreError
from fastapi_zeebe.sql._queue import BATCH, Queue
from fastapi_zeebe.sql._rows import Chain, Room, Verdict
from fastapi_zeebe.sql._schema import EVENT, KINDS, Tables
from fastapi_zeebe.sql._sender import RelayOptions, Sender
from fastapi_zeebe.sql._upkeep import Retention, Upkeep

# For each kind of row. While it is sent, a payload takes several times its size in memory.
_FULL_ROOM = Room(rows=BATCH, size=8 * 1024 * 1024)
_NO_ROOM = Room(rows=0, size=0)


class Relay:
    """The service that sends the outbox. One task claims and records rows, and each claimed chain gets a task.

    Args:
        running: The store's list of running relays. This one is in it from `prepare` to `aclose`.
        sends: With `False`, it only checks the tables, prunes and measures.
    """

    def __init__(
        self,
        context: ServiceContext,
        database: Database,
        tables: Tables,
        options: RelayOptions,
        retention: Retention,
        running: list["Relay"],
        *,
        sends: bool,
    ) -> None:
        self.context = context
        self._database = database
        self._tables = tables
        self._options = options
        self._running = running
        self._sender = Sender(context, options)
        self._upkeep = Upkeep(context, database, tables, retention, options.lease)
        self._rooms = {
            kind: _FULL_ROOM if sends and (kind != EVENT or options.publisher) else _NO_ROOM for kind in KINDS
        }
        self._queue: Queue | None = None
        self._alarm, self._upkeep_alarm = Alarm(context.clock), Alarm(context.clock)
        self._loops: list[asyncio.Task[None]] = []
        self._sending: set[asyncio.Task[None]] = set()
        self._finished: list[Chain] = []
        self._notified = False
        self._trouble: str | None = None

    def notify(self) -> None:
        """Wake the relay, because rows were committed. Any thread may call it."""
        if not self._notified:
            self._notified = True
            loop = self.context.connection.loop
            if asyncio._get_running_loop() is loop:
                self._alarm.wake()
            else:
                with suppress(RuntimeError):  # The loop has closed, and the rows wait for the next relay.
                    loop.call_soon_threadsafe(self._alarm.wake)

    async def prepare(self) -> None:
        settings = self.context.connection.settings
        if any(other.context.connection.settings.rest_address != settings.rest_address for other in self._running):
            raise ConfigurationError(
                "this SqlStore already sends to another engine: make one for each, with its own table_prefix"
            )
        self._running.append(self)
        try:
            async with asyncio.timeout(max(settings.startup_timeout, 1)):
                await self._open()
        except StoreError as error:
            if not (error.is_outage or error.is_contention):
                code = f" ({error.code})" if error.code else ""
                raise ConfigurationError(
                    f"the store cannot use its database: {error}{code}. Check the database's URL, its credentials and "
                    "their rights, and the session factory that store.bind was given"
                ) from None
            self._report(error)
        except TimeoutError as error:
            self._report(StoreError("checking the tables", error))

    def recount(self) -> None:
        """Measure the outbox again, because an operator has changed it. Any thread may call it."""
        with suppress(RuntimeError):  # The loop has closed.
            self.context.connection.loop.call_soon_threadsafe(self._upkeep_alarm.wake)

    def start(self) -> None:
        self._loops = [_task(self._relay(), "zeebe outbox relay"), _task(self._keep_up(), "zeebe outbox upkeep")]

    def stop(self) -> None:
        self._sender.stopping = True
        self._alarm.wake()
        self._upkeep_alarm.wake()

    async def drained(self) -> None:
        if self._loops:
            await asyncio.wait(self._loops)

    def interrupt(self) -> None:
        for task in self._sending:
            task.cancel()

    async def aclose(self) -> None:
        self.stop()
        if self in self._running:
            self._running.remove(self)
        tasks = [*self._loops, *self._sending]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._database.close()

    def busy(self) -> int:
        # The harness may ask from another thread, so read the stages in the order in which work moves through them.
        notified = self._notified and not self._sender.stopping
        alarms = zip(self._loops, (self._alarm, self._upkeep_alarm), strict=False)
        return notified + sum(not task.done() and not alarm.sleeping for task, alarm in alarms) + len(self._sending)

    def state(self) -> ServiceState:
        died = not self._sender.stopping and any(task.done() for task in self._loops)
        degraded = self._trouble or self._upkeep.trouble or self._sender.trouble
        return ServiceState(dead="the outbox relay has died" if died else None, degraded=degraded)

    async def _open(self) -> Queue:
        def check(connection: Connection) -> Queue:
            self._tables.check(connection)
            queue = Queue(self._tables.outbox, connection.dialect.name)
            queue.any_due(self.context.clock.utcnow(), self._rooms, connection)  # Fails without the right to read.
            return queue

        self._queue = self._queue or await self._database.transact("checking the tables", check)
        return self._queue

    async def _relay(self) -> None:
        while not (self._sender.stopping and not self._sending and not self._finished):
            try:
                again = await self._turn()
            except (StoreError, ConfigurationError) as error:
                self._report(error)
                if self._sender.stopping and not self._sending:
                    return  # What we could not record comes due again when its lease ends.
                again = False
            else:
                if self._trouble is not None:
                    self._trouble = None
                    log.info("the outbox relay has its database again")
            if not again:
                await self._alarm.sleep(self._options.poll_interval)

    async def _turn(self) -> bool:
        """Record what is finished and claim what is due, in one transaction. Says whether to go on at once."""
        notified, self._notified = self._notified, False
        queue, clock = await self._open(), self.context.clock
        finished = self._finished[:]
        rooms = dict.fromkeys(KINDS, _NO_ROOM) if self._sender.stopping else dict(self._rooms)
        if not finished:
            peek = partial(queue.any_due, clock.utcnow(), rooms)
            if not any(rooms.values()) or not (notified or await self._database.transact("reading the outbox", peek)):
                return False

        def exchange(connection: Connection) -> tuple[list[Chain], bool]:
            queue.lock(connection)
            queue.record(connection, finished, clock.utcnow())
            return queue.claim(connection, rooms, clock, self._options.lease, self._options.settle)

        chains, again = await self._database.transact("claiming outbox rows", exchange)
        del self._finished[: len(finished)]
        if any(map(_concerns_a_start_in_doubt, finished)):
            self._upkeep_alarm.wake()
        for chain in chains:
            for row in chain.rows:
                self._rooms[row.kind] = self._rooms[row.kind].after_taking(row)
            task = asyncio.create_task(self._sender.send(chain), name="zeebe outbox send")
            self._sending.add(task)
            task.add_done_callback(partial(self._finish, chain))
        return again or self._sender.stopping

    def _finish(self, chain: Chain, task: asyncio.Task[None]) -> None:
        for row in chain.rows:
            self._rooms[row.kind] = self._rooms[row.kind].after_releasing(row)
        chain.large_payloads.clear()
        self._finished.append(chain)
        self._alarm.wake()
        self._sending.discard(task)

    async def _keep_up(self) -> None:
        while not self._sender.stopping:
            if self._queue is None or not await self._upkeep.step(self._queue):
                await self._upkeep_alarm.sleep(_upkeep.EVERY)

    def _report(self, error: StoreError | ConfigurationError) -> None:
        away = isinstance(error, StoreError)
        trouble = "the outbox's database cannot be used" if away else "the outbox's tables are not usable: see the log"
        if trouble != self._trouble:
            self._trouble = trouble
            (log.warning if away else log.error)("the outbox relay waits, and keeps trying: %s", error)


def _concerns_a_start_in_doubt(chain: Chain) -> bool:
    """Whether recording this chain may change the number of starts in doubt."""
    return chain.rows[0].parked_at is not None or bool(chain.failure and chain.failure.verdict is Verdict.IN_DOUBT)


def _task(work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
    """A background task whose SQL statements make no spans."""
    context = contextvars.copy_context()
    context.run(stay_quiet)
    return start_task(work, name, context)
