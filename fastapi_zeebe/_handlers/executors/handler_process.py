"""One process that runs handlers, as the app sees it. `child` is its other side."""

import asyncio
import logging
import multiprocessing
import multiprocessing.connection
import multiprocessing.util
import os
import pickle
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any

from fastapi_zeebe._handlers.executors import child
from fastapi_zeebe._handlers.executors.pickling import LENGTH, framed
from fastapi_zeebe._handlers.executors.threads import Threads
from fastapi_zeebe._model.outcomes import Incident, Retry
from fastapi_zeebe._model.runtime import current_runtime

_IMPORT_SECONDS = 120
# For a process to exit by itself, which exports its spans, or to finish dying.
_EXIT_SECONDS = 2


class HandlerProcess:
    """A spawned process, and the connection to it. Making one starts it, and `stop` must follow."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._loaded: list[Callable[..., Any]] = []
        self._stopped: asyncio.Future[Any] | None = None
        self._socket, far_end = socket.socketpair()
        self._socket.setblocking(False)
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        spawn = multiprocessing.get_context("spawn")
        arguments = (far_end, current_runtime.get().plain_settings())
        self._process = spawn.Process(target=child.serve, args=arguments, name="zeebe job process", daemon=False)
        with far_end, _allowed_to_start_children(), _shutdown_signals_blocked():
            self._process.start()
        # If the lifespan never ends, multiprocessing would wait at exit for a process that waits for us.
        self._kill_once = multiprocessing.util.Finalize(None, self._kill, exitpriority=0)

    @property
    def is_alive(self) -> bool:
        return self._stopped is None and self._process.is_alive()

    async def load(self, function: Callable[..., Any]) -> None:
        """Have the process import the function, unless it has already."""
        if function not in self._loaded:
            try:
                async with asyncio.timeout(_IMPORT_SECONDS):
                    await self.request(framed(child.Request(function, None, {}, {}, log_levels())))
            except TimeoutError:
                raise Retry(f"the handler's process did not start within {_IMPORT_SECONDS} s") from None
            self._loaded.append(function)

    async def request(self, message: bytes) -> Any:
        """Give what the handler returns, or raise what it raises. Cancelling this kills the process."""
        try:
            reply = await self._exchange(message)
        except (asyncio.IncompleteReadError, ConnectionError):
            await self.stop(gently=True)
            code = self._process.exitcode or 0
            how = f"exit code {code}" if code >= 0 else f"signal {-code}, {signal.strsignal(-code)}"
            when = "" if self._loaded else " while it imported the app"
            raise Retry(f"the handler's process died{when} ({how})") from None
        except BaseException:
            await self.stop()  # It must be dead before the job's dependencies close, and before the job runs again.
            raise
        if reply.kind == "raised":
            raise reply.value
        return reply.value

    async def stop(self, *, gently: bool = False) -> None:
        """End the process and the programs that it has started. `gently` first gives it a moment to exit."""
        if self._stopped is None:
            if self._streams is None:
                self._socket.close()
            else:
                self._streams[1].transport.abort()
            if not gently:
                self._kill_once()
            self._stopped = self._threads.run(self._wait_for_exit)
        await asyncio.shield(self._stopped)

    async def _exchange(self, message: bytes) -> child.Reply:
        reader, writer = self._streams = self._streams or await asyncio.open_connection(sock=self._socket)
        writer.write(message)
        while True:
            [length] = LENGTH.unpack(await reader.readexactly(LENGTH.size))
            content = await reader.readexactly(length)
            try:
                reply: child.Reply = pickle.loads(content)
            except Exception as error:
                raise Incident(f"what the handler gave cannot be unpickled ({type(error).__name__})") from error
            if reply.kind != "logged":
                return reply
            _log(reply.value)
            await asyncio.sleep(0)  # A handler that logs without pause must not keep the event loop to itself.

    def _wait_for_exit(self) -> None:
        multiprocessing.connection.wait([self._process.sentinel], _EXIT_SECONDS)
        self._kill_once()
        self._process.join()

    def _kill(self) -> None:
        if sys.platform != "win32" and self._process.pid is not None:
            with suppress(ProcessLookupError, PermissionError):  # It has no group of its own yet, or none is left.
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()


def log_levels() -> dict[str, int]:
    """The levels that the app has set, by the logger's name."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {logger.name: logger.level for logger in loggers if isinstance(logger, logging.Logger) and logger.level}


def _log(fields: dict[str, Any]) -> None:
    """Pass a process's record to the app's own handlers. It is made here, so that it gets the job's fields."""
    logger = logging.getLogger(fields["name"])
    if logger.isEnabledFor(fields["levelno"]):
        record = logger.makeRecord(logger.name, fields["levelno"], "", 0, "", (), None)
        vars(record).update(fields)
        logger.handle(record)


@contextmanager
def _allowed_to_start_children() -> Iterator[None]:
    """Hypercorn's workers are daemons, which may have no children lest these outlive them. Ours never do."""
    ourselves = multiprocessing.current_process()
    was_daemon, ourselves.daemon = ourselves.daemon, False
    try:
        yield
    finally:
        ourselves.daemon = was_daemon


@contextmanager
def _shutdown_signals_blocked() -> Iterator[None]:
    """A new process inherits this, so Ctrl-C cannot kill it before it has set its own handlers."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # Or `start` would do this, which unblocks the signals.
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, child.SHUTDOWN_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
