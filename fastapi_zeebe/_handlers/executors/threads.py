"""The worker's own threads, for `def` handlers and dependencies."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from anyio import CancelScope

from fastapi_zeebe._telemetry.logs import log

_T = TypeVar("_T")

_IDLE_TIME = 30


class Threads:
    """A pool with one thread for each call that is under way. The slots bound their number.

    Unlike an executor's or anyio's threads, these are not joined at exit, so a hung one cannot keep the process alive.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._closed = False

    def run(self, function: Callable[[], _T]) -> asyncio.Future[tuple[_T, BaseException | None]]:
        """The future gives the result and the error, since it could not itself hold every kind of error."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
        context, scope = contextvars.copy_context(), CancelScope()

        def call() -> None:
            try:
                with _as_anyio_thread(loop, scope):
                    ending = context.run(function), None
            except BaseException as error:
                ending = None, error  # type: ignore[assignment]
            self._idle.release()  # Before the loop hears of it, so that the next call reuses this thread.
            with suppress(RuntimeError):  # The loop closed while the call hung.
                loop.call_soon_threadsafe(lambda: None if future.done() else future.set_result(ending))

        self._calls.put(call)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="zeebe job", daemon=True).start()
        return future

    def close(self) -> None:
        self._closed = True
        while self._idle.acquire(blocking=False):
            self._calls.put(None)

    def _serve(self) -> None:
        while True:
            try:
                call = self._calls.get(timeout=0 if self._closed else _IDLE_TIME)
            except Empty:
                # Unless a call has just counted on this thread.
                if self._idle.acquire(blocking=False):
                    return
                continue
            if call is None:
                return
            call()
            del call


@contextmanager
def _as_anyio_thread(loop: asyncio.AbstractEventLoop, scope: CancelScope) -> Iterator[None]:
    """`anyio.from_thread.run` works in a `def` route, so it must here. Anyio has no public way to adopt a thread."""
    with ExitStack() as adopted:
        try:
            internals = import_module("anyio._core._eventloop")
            adopted.enter_context(internals.claim_worker_thread(internals.get_async_backend("asyncio"), loop))
            internals.threadlocals.current_cancel_scope = scope
        except (ImportError, AttributeError, TypeError):
            _warn_of_unknown_anyio()
        yield


@cache
def _warn_of_unknown_anyio() -> None:
    log.warning("with this version of anyio, anyio.from_thread does not work in `def` handlers and dependencies")
