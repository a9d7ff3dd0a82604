"""What runs inside a handler's process: it takes one request at a time from the app, and answers it."""

import asyncio
import contextvars
import inspect
import logging
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from fastapi_zeebe._handlers.executors.pickling import LENGTH, framed, with_stand_ins
from fastapi_zeebe._model.job import Job, running_job
from fastapi_zeebe._model.outcomes import Incident
from fastapi_zeebe._model.runtime import Runtime, set_process_runtime
from fastapi_zeebe._telemetry.tracing import continued

# Ctrl-C and systemd signal every process of a service. Only the app may decide when a running job ends.
SHUTDOWN_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_NICENESS = 10


class Request(NamedTuple):
    """A call of a handler. One without a `job` only has the handler's module imported."""

    function: Callable[..., Any]
    job: Job | None
    arguments: dict[str, Any]
    trace: dict[str, str]
    log_levels: dict[str, int]


class Reply(NamedTuple):
    """A message to the app. Any number of log records come before the one that ends a request."""

    kind: Literal["logged", "returned", "raised"]
    value: Any


def serve(connection: socket.socket, settings: dict[str, Any]) -> None:
    """The process's main function. It returns when the app closes the connection.

    `settings` are those of the app's runtime, so that a client which a handler opens is redirected as the app's is.
    """
    set_process_runtime(Runtime(settings=settings))
    _detach_from_signals()
    _end_with_the_app()
    connection.setblocking(True)
    connection.set_inheritable(False)  # The app learns of our death when the last copy of it closes.
    replies = _Replies(connection)
    with connection, connection.makefile("rb") as requests, suppress(ConnectionError):
        while length := requests.read(LENGTH.size):
            # In a copy, so that nothing that one job sets in a context variable reaches the next.
            contextvars.copy_context().run(_answer, requests.read(*LENGTH.unpack(length)), replies)


def _answer(content: bytes, replies: "_Replies") -> None:
    try:
        reply = Reply("returned", _call(content, replies))
    except BaseException as error:
        reply = Reply("raised", error)
    try:
        message = framed(reply)
    except Exception as error:
        what = f"the handler {reply.kind} {type(reply.value).__name__}"
        message = framed(Reply("raised", _incident(f"{what}, which cannot be pickled to leave its process", error)))
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()  # The process may be killed before its buffers fill.
    replies.send(message)


def _call(content: bytes, replies: "_Replies") -> Any:
    try:
        function, job, arguments, trace, log_levels = pickle.loads(content)
    except Exception as error:
        raise _incident("the handler or an argument could not be loaded in its process", error)  # noqa: B904 - chained
    replies.take_over_logging(log_levels, after_import=job is None)
    if job is None:
        return None
    running_job.set(job)
    with continued(trace):
        returned = function(**arguments)
        return asyncio.run(returned) if inspect.iscoroutine(returned) else returned


def _incident(problem: str, cause: Exception) -> Incident:
    # An import error names a module. Any other's text may hold a value, so it goes to the app's own log only.
    detail = cause if isinstance(cause, ImportError) else type(cause).__name__
    logging.getLogger("fastapi_zeebe.app").error(problem, exc_info=cause)
    return Incident(f"{problem} ({detail})")


class _Replies(logging.Handler):
    """Sends messages to the app. As the process's only log handler, it sends each record there too."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connection = connection
        self._pid = os.getpid()
        self._levels: dict[str, int] = {}

    def send(self, message: bytes) -> None:
        assert self.lock is not None
        with self.lock:  # A handler's own threads may log.
            self._connection.sendall(message)

    def take_over_logging(self, levels: dict[str, int], *, after_import: bool) -> None:
        """Use the app's levels, and drop the handlers that an import has set up, or each line would come twice."""
        if after_import or levels != self._levels:
            self._levels = levels
            for name in {*logging.root.manager.loggerDict, *levels}:
                logger = logging.getLogger(name)
                logger.handlers, logger.filters, logger.propagate = [], [], True
                logger.setLevel(levels.get(name, logging.NOTSET))
            logging.root.handlers = [self]

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if os.getpid() != self._pid:  # A fork of the handler's own must not write into our messages.
                print(self.format(record), file=sys.stderr)
                return
            text = {"msg": record.getMessage(), "args": ()} if record.args else {}
            self.send(framed(Reply("logged", with_stand_ins(vars(record) | text))))
        except Exception:
            self.handleError(record)


def _detach_from_signals() -> None:
    """Also give way to the app's routes for the CPU."""
    for number in SHUTDOWN_SIGNALS:
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to the programs that a handler starts.
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        os.setpgid(0, 0)  # So that those programs can be killed together with this process.
        os.nice(_NICENESS)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SHUTDOWN_SIGNALS)


def _end_with_the_app() -> None:
    """Die when the app does, even if it was killed. Its end of the sentinel pipe closes then."""
    app = multiprocessing.parent_process()
    assert app is not None

    def wait_and_exit() -> None:
        app.join()
        os._exit(1)

    if sys.platform == "linux":
        import fcntl

        # The kernel kills our whole group. A thread would have to wait for a handler that holds the GIL in C code.
        fcntl.fcntl(app.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(app.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(app.sentinel, fcntl.F_SETFL, os.O_ASYNC)
    else:
        threading.Thread(target=wait_and_exit, name="zeebe app watch", daemon=True).start()
