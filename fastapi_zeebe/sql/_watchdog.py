"""Keeps the transaction of a live run open, and ends that of a dead or abandoned one.

PostgreSQL cannot tell a node that has died from a handler that is slow: both leave their connections idle. So a run's
transaction gets an idle timeout of one lease, and the live run sends a heartbeat on its own connection. Both are
ordinary statements inside the transaction, so they work behind a pooler such as pgbouncer too.
"""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.util import await_only, greenlet_spawn

from fastapi_zeebe._model.around import Call
from fastapi_zeebe._telemetry.logs import log, start_task
from fastapi_zeebe.sql._availability import Availability

_TICKS_PER_LEASE = 3
# With a very short lease, one slow turn of the event loop would otherwise end a healthy transaction.
_SHORTEST_IDLE_TIMEOUT = 2
# Writing the marker waits only briefly for a lock, so after this many seconds the connection must be dead.
_LONGEST_MARKING = 5


class Watchdog:
    """Watches the connection of one run. A run that takes less than a third of a lease costs it one timer.

    It uses the event loop's time and not the harness's clock, because the server's timeout runs on real time.

    Attributes:
        idle_timeout: For `idle_in_transaction_session_timeout`, in milliseconds.
        backend_pid: The server process of the transaction, once the marker is written.
        has_cut: It has ended the transaction.
    """

    def __init__(self, call: Call, availability: Availability, on_cut: Callable[[], None]) -> None:
        self._call = call
        self._availability = availability
        self._on_cut = on_cut
        self._loop = asyncio.get_running_loop()
        self._longest_run = call.options.max_runtime + call.options.lease
        self._abandoned_at = self._loop.time() + self._longest_run
        self._interval = call.options.lease / _TICKS_PER_LEASE
        self._timer = self._loop.call_later(self._interval, self._tick)
        self._connection: Connection | None = None
        self._driver: Any = None
        self._needs_heartbeats = False
        self._heartbeat: asyncio.Task[None] | None = None
        self._heartbeat_lock = threading.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._marking_since: float | None = None
        self.idle_timeout = round(max(call.options.lease, _SHORTEST_IDLE_TIMEOUT) * 1000)
        self.backend_pid: int | None = None
        self.has_cut = False

    def watch(self, connection: Connection, *, is_marking: bool) -> None:
        """Begin to watch a connection. The statement that writes the marker sets the timeout by itself."""
        self._connection, self._driver = connection, connection.connection.driver_connection
        if connection.dialect.name == "postgresql":
            self._marking_since = self._loop.time() if is_marking else None
            if not is_marking:
                _set_idle_timeout(connection, self.idle_timeout)
            self._needs_heartbeats = True

    def marked(self, backend_pid: int | None) -> None:
        self._marking_since, self.backend_pid = None, backend_pid

    def before_streaming(self, connection: Connection) -> None:
        """On asyncpg, a fetch from a server-side cursor fails if it meets a heartbeat. So such a run gets none."""
        if self._needs_heartbeats and connection.dialect.driver == "asyncpg":
            self.stop_heartbeats()
            _set_idle_timeout(connection, round(self._longest_run * 1000))

    def stop_heartbeats(self) -> None:
        """Call it in the session's thread or greenlet before the transaction ends. It waits for one under way."""
        self._needs_heartbeats = False
        if self._heartbeat is not None and not self._heartbeat.done():
            if self._connection is not None and self._connection.dialect.is_async:
                await_only(asyncio.wait([self._heartbeat]))
            with self._heartbeat_lock:
                pass

    async def aclose(self) -> None:
        self._timer.cancel()
        self._needs_heartbeats = False
        if self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def _tick(self) -> None:
        self._timer = self._loop.call_later(self._interval, self._tick)
        connection, now = self._connection, self._loop.time()
        if connection is None or not connection.in_transaction() or connection.invalidated:
            return
        if self._call.job.cancelled or now >= self._abandoned_at:
            self._spawn(self._cut(connection, "its run was cancelled, and has not ended"))
        elif self._marking_since is not None and now - self._marking_since > _LONGEST_MARKING:
            self._spawn(self._cut(connection, "the database does not answer"))
        elif self._heartbeat is not None and not self._heartbeat.done():
            self._spawn(self._cut_if_gone(connection))
        elif self._needs_heartbeats:
            self._heartbeat = self._spawn(self._send_heartbeat(connection))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = start_task(work, "zeebe once watchdog")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _send_heartbeat(self, connection: Connection) -> None:
        def send() -> None:
            # Below SQLAlchemy, whose connection is not safe to share. The drivers make statements take turns.
            if self._needs_heartbeats:
                cursor = connection.connection.cursor()
                cursor.execute("SELECT 1")
                cursor.close()

        def send_in_thread() -> None:
            with self._heartbeat_lock:
                send()

        with suppress(Exception):  # If the connection is lost, the run's next statement says so.
            await self._blocking(connection, send if connection.dialect.is_async else send_in_thread)

    async def _cut_if_gone(self, connection: Connection) -> None:
        """The heartbeat waits either behind a long statement, or on a connection whose other end has vanished."""
        heartbeat = self._heartbeat
        is_gone = self.backend_pid is not None and not await self._availability.has_transaction(self.backend_pid)
        if is_gone and heartbeat is not None and not heartbeat.done():
            await self._cut(connection, "the database does not answer")

    async def _cut(self, connection: Connection, reason: str) -> None:
        """End the transaction from outside the run, and give the pool its place back."""
        if not connection.in_transaction() or connection.invalidated:
            return
        if not self.has_cut:
            log.warning("the transaction of job %s is ended, as %s", self._call.job.key, reason)
            self.has_cut = True
            connection.detach()
        with suppress(Exception):  # It may be closed already.
            if connection.dialect.name == "sqlite":
                await self._blocking(connection, connection.connection.rollback)
            elif connection.dialect.driver == "asyncpg":
                self._driver.terminate()
            else:  # Unlike `close`, this is safe while another thread uses the connection, and wakes that thread.
                with socket.socket(fileno=socket.dup(self._driver.fileno())) as duplicate:
                    duplicate.shutdown(socket.SHUT_RDWR)
        self._on_cut()

    def _blocking(self, connection: Connection, work: Callable[[], None]) -> Awaitable[object]:
        return greenlet_spawn(work) if connection.dialect.is_async else self._availability.database.in_thread(work)


def _set_idle_timeout(connection: Connection, milliseconds: int) -> None:
    # Unlike a query, `SET` takes no snapshot, so the app may still choose its isolation level after it.
    connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = {min(milliseconds, 2**31 - 1)}")
