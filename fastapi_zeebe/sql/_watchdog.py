"""Keeps the transaction of a live run open, and ends that of a dead or abandoned one.

PostgreSQL cannot tell a node that has died from a handler that is slow: both leave their connections idle. So a run's
transaction gets an idle timeout of one lease, and the live run sends a heartbeat on its own connection. Both are
ordinary statements inside the transaction, so they work behind a pooler such as pgbouncer too.
"""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.util import await_only, greenlet_spawn

from fastapi_zeebe._model.around import Call
from fastapi_zeebe._telemetry.logs import log, start_task
from fastapi_zeebe.sql._availability import Availability

_TICKS_PER_LEASE = 3
# With a very short lease, one slow turn of the event loop would otherwise end a healthy transaction.
_SHORTEST_IDLE_TIMEOUT = 2
# A ping, a `SET` and the marker's insert wait at most briefly for a lock. After this many seconds, the line is dead.
_LONGEST_SILENCE = 5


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
        # A dead connection must be found before `max_runtime`, which would spend a retry.
        self._interval = min(call.options.lease, call.options.max_runtime) / _TICKS_PER_LEASE
        self._timer = self._loop.call_later(self._interval, self._tick)
        self._connection: Connection | None = None
        self._driver: Any = None
        self._needs_heartbeats = self._is_ending = False
        self._heartbeat: asyncio.Task[None] | None = None
        self._heartbeat_lock = threading.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._awaited: tuple[Any, float] | None = None  # A driver's connection that owes an answer, and since when.
        self.idle_timeout = round(max(call.options.lease, _SHORTEST_IDLE_TIMEOUT) * 1000)
        self.backend_pid: int | None = None
        self.has_cut = False

    def watch(self, connection: Connection, *, is_marking: bool) -> None:
        """Begin to watch a connection. The statement that writes the marker sets the timeout by itself."""
        self._connection, self._driver = connection, connection.connection.driver_connection
        if connection.dialect.name == "postgresql":
            if not is_marking:
                with self.expecting_answer(self._driver):
                    _set_idle_timeout(connection, self.idle_timeout)
            self._needs_heartbeats, self._is_ending = True, False

    @contextmanager
    def expecting_answer(self, driver: Any) -> Iterator[None]:
        """Around a statement that cannot take long. If it does, its connection is shut down, so that it raises."""
        self._awaited = driver, self._loop.time()
        try:
            yield
        finally:
            self._awaited = None

    def before_streaming(self, connection: Connection) -> None:
        """On asyncpg, a fetch from a server-side cursor fails if it meets a heartbeat. So such a run gets none."""
        if self._needs_heartbeats and connection.dialect.driver == "asyncpg":
            self._stop_heartbeats()
            _set_idle_timeout(connection, round(self._longest_run * 1000))

    def before_end(self) -> None:
        """Call it in the session's thread or greenlet, before the transaction commits or rolls back."""
        self._is_ending = True
        self._stop_heartbeats()

    def _stop_heartbeats(self) -> None:
        """It waits for one that is under way."""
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
        connection, awaited, now = self._connection, self._awaited, self._loop.time()
        if awaited is not None and now - awaited[1] >= min(_LONGEST_SILENCE, self._call.options.max_runtime / 3):
            log.warning("a connection of job %s is closed, as the database does not answer", self._call.job.key)
            self._awaited = None
            _shut_down(awaited[0])
        if connection is None or not connection.in_transaction() or connection.invalidated:
            return
        if self._call.job.cancelled or now >= self._abandoned_at:
            self._spawn(self._cut(connection, "its run was cancelled, and has not ended"))
        elif self._is_waiting:
            self._spawn(self._cut_if_gone(connection))
        elif self._needs_heartbeats:
            self._heartbeat = self._spawn(self._send_heartbeat(connection))

    @property
    def _is_waiting(self) -> bool:
        return self._is_ending or (self._heartbeat is not None and not self._heartbeat.done())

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
        """A heartbeat or the commit waits, either for a busy server or on a connection whose other end has vanished."""
        is_gone = self.backend_pid is not None and not await self._availability.has_transaction(self.backend_pid)
        if is_gone and self._is_waiting:
            await self._cut(connection, "the database does not answer")

    async def _cut(self, connection: Connection, reason: str) -> None:
        """End the transaction from outside the run, and give the pool its place back."""
        if not connection.in_transaction() or connection.invalidated:
            return
        if not self.has_cut:
            log.warning("the transaction of job %s is ended, as %s", self._call.job.key, reason)
            self.has_cut = True
            connection.detach()
        if connection.dialect.name == "sqlite":
            with suppress(Exception):  # It may be closed already.
                await self._blocking(connection, connection.connection.rollback)
        else:
            _shut_down(self._driver)
        self._on_cut()

    def _blocking(self, connection: Connection, work: Callable[[], None]) -> Awaitable[object]:
        return greenlet_spawn(work) if connection.dialect.is_async else self._availability.database.in_thread(work)


def _shut_down(driver: Any) -> None:
    """Break a driver's connection to PostgreSQL, so that whoever waits on it gets an error. SQLite's has no socket."""
    with suppress(Exception):  # It may be closed already.
        if hasattr(driver, "terminate"):  # asyncpg
            driver.terminate()
        else:  # Unlike `close`, this is safe while another thread uses the connection, and wakes that thread.
            with socket.socket(fileno=socket.dup(driver.fileno())) as duplicate:
                duplicate.shutdown(socket.SHUT_RDWR)


def _set_idle_timeout(connection: Connection, milliseconds: int) -> None:
    # Unlike a query, `SET` takes no snapshot, so the app may still choose its isolation level after it.
    connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = {min(milliseconds, 2**31 - 1)}")
