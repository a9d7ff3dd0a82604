"""The app as the engine's process sees it: starting and stopping its process, and what that last reported."""

import asyncio
import multiprocessing
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fastapi import HTTPException

from fastapi_zeebe._app.admin.state import JobSwitch, WorkerState
from fastapi_zeebe._app.admin.waits import Traceback
from fastapi_zeebe._cli.dev import child, messages
from fastapi_zeebe._cli.dev.models import Deployer
from fastapi_zeebe._cli.engine import address_of
from fastapi_zeebe._cli.page import Notice
from fastapi_zeebe._cli.page.samples import Schemas
from fastapi_zeebe._embedded.engine import Job, JobState
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._model.health import Health

_RELOAD_GRACE = 1
_EXIT_GRACE = 5
_SILENT_AFTER = 3
_STEP = 0.02
_TRACEBACKS_KEPT = 1000


class _Process:
    """One process of the app. `take` is called with each message from it, and `closed` is set after the last."""

    def __init__(
        self, launch: messages.Launch, listener: socket.socket, take: Callable[[object, "_Process"], None]
    ) -> None:
        spawning = multiprocessing.get_context("spawn")
        self._pipe, its_end = spawning.Pipe()
        stdin = sys.stdin.fileno() if sys.stdin else None
        self.process = spawning.Process(target=child.run, args=(launch, listener, its_end, stdin))
        self.process.start()
        its_end.close()
        self.closed = asyncio.Event()
        self._take = take
        threading.Thread(target=self._read, args=[asyncio.get_running_loop()], daemon=True).start()

    def send(self, message: object) -> None:
        with suppress(OSError):  # It has ended, which `closed` will tell.
            self._pipe.send(message)

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(EOFError, OSError):
                while True:
                    loop.call_soon_threadsafe(self._take, self._pipe.recv(), self)
            loop.call_soon_threadsafe(self.closed.set)


class AppProcess:
    """The app under `dev`. Its port, its catalogue and its tracebacks outlast each of its processes."""

    def __init__(self, launch: messages.Launch, listener: socket.socket, gateway: Gateway, deployer: Deployer) -> None:
        self.address = address_of(listener)
        self.catalogue: list[dict[str, Any]] = []
        self.schemas: Schemas = {}
        self.tracebacks: dict[int, Traceback] = {}
        self._launch = launch
        self._listener = listener
        self._gateway = gateway
        self._deployer = deployer
        self._current: _Process | None = None
        self._state = WorkerState(health=Health("starting", live=True, ready=False), engine="embedded")
        self._reported_at: float | None = None
        self._failure: str | None = None
        self._deferred: dict[Job, int] = {}  # Each with the number of the delivery that deferred it.

    def state(self) -> WorkerState:
        """What the app last reported. Unless that is recent, it has no `run_id`, and its health says why."""
        if self._failure is not None:
            health = Health("stopped", live=False, ready=False, reason="the app is down")
        elif self._reported_at is None:
            health = Health("starting", live=True, ready=False)
        elif time.monotonic() - self._reported_at > _SILENT_AFTER:
            health = Health("stopped", live=False, ready=False, reason="the app does not answer: its loop is blocked")
        else:
            return self._state
        return self._state.model_copy(update={"health": health, "run_id": None})

    def notices(self) -> list[Notice]:
        problems = {
            "The app is down. Save a Python file to start it again.": self._failure,
            "The models were not deployed. Their last versions stay.": self._deployer.refusal,
        }
        return [Notice(title=title, text=text) for title, text in problems.items() if text is not None]

    async def switch(self, job_type: str, *, paused: bool) -> JobSwitch:
        """Pause or resume a job type, and wait until the app reports that."""
        if self._current is None or self._reported_at is None or self._failure is not None:
            raise HTTPException(409, "The app is not running")
        if all(job.type != job_type for job in self._state.job_types):
            raise HTTPException(404, f"No handler has the job type {job_type!r}")
        self._current.send(messages.SetPaused(job_type, paused))
        deadline = time.monotonic() + _SILENT_AFTER
        while not any((job.type, job.paused) == (job_type, paused) for job in self._state.job_types):
            if time.monotonic() > deadline:
                raise HTTPException(504, "The app does not answer")
            await asyncio.sleep(_STEP)
        detail = "Paused until the app reloads." if paused else "Resumed."
        return JobSwitch(type=job_type, paused=paused, holds_for="this_process", detail=detail)

    async def run(self, edited: asyncio.Event) -> None:
        """Keep the app running until this is cancelled, and replace it each time that `edited` is set."""
        following: _Process | None = None
        try:
            while True:
                following = _Process(self._launch, self._listener, self._take)
                await self._stop(_RELOAD_GRACE)
                self._current, following = following, None
                self._reported_at = self._failure = None
                edited.clear()  # The new process has not imported the app yet, so it sees every edit so far.
                self._current.send(messages.Proceed())
                async with asyncio.TaskGroup() as group:
                    standing_by = group.create_task(self._stand_in_after(self._current))
                    await edited.wait()
                    standing_by.cancel()
        finally:
            if following is not None:
                following.process.kill()
                following.process.join()
            await self._stop(_EXIT_GRACE)

    async def _stand_in_after(self, app: _Process) -> None:
        """If the app ends by itself, say so, and answer its requests. They would else wait, with no word of why."""
        await app.closed.wait()
        await self._stop(_RELOAD_GRACE)
        self._failure = self._failure or f"Its process has ended, with the exit code {app.process.exitcode}."
        print("The app is down. The engine keeps its instances: save a Python file to try again.", flush=True)
        async with await asyncio.start_server(_refuse_request, sock=self._listener.dup()) as stand_in:
            await stand_in.serve_forever()

    def _take(self, message: object, app: _Process) -> None:
        if app is not self._current:  # A process that was killed may have had messages under way.
            return
        match message:
            case WorkerState():
                self._state, self._reported_at = message, time.monotonic()
            case messages.Imported(deployments, multi_tenancy):
                self._gateway.engine.multi_tenancy = multi_tenancy
                self._deployer.follow(deployments)
                app.send(messages.Proceed())
            case messages.Declared(catalogue, schemas):
                self.catalogue, self.schemas = catalogue, schemas
            case messages.RunFailed(job_key, traceback):
                self.tracebacks.pop(job_key, None)
                if traceback is not None:
                    self.tracebacks[job_key] = traceback
                if len(self.tracebacks) > _TRACEBACKS_KEPT:
                    del self.tracebacks[next(iter(self.tracebacks))]
            case messages.Deferred(job_key) if job := self._gateway.engine.jobs.get(job_key):
                self._deferred[job] = job.deliveries
            case messages.StartFailed(reason):
                self._failure = reason

    async def _stop(self, grace: float) -> None:
        """End the current process, by force after `grace` seconds, and free the jobs that it still held."""
        if (app := self._current) is None:
            return
        deadline = time.monotonic() + grace
        app.process.terminate()
        while (app.process.is_alive() or not app.closed.is_set()) and time.monotonic() < deadline:
            self._gateway.release_polls()  # Its drain waits for them.
            await asyncio.sleep(_STEP)
        if app.process.is_alive():
            print(f"The app did not stop within {grace} s, and was killed.", flush=True)
            app.process.kill()
            app.process.join()
        self._current = None
        self._gateway.release_polls()  # A poll whose caller has gone would still be given jobs.
        engine = self._gateway.engine
        for job in list(engine.jobs.values()):
            is_held = job.state is JobState.ACTIVATED and job.worker == messages.WORKER_NAME
            if is_held and self._deferred.get(job) != job.deliveries:
                engine.expire_job(job.key)
        self._deferred = {job: delivery for job, delivery in self._deferred.items() if job.ended is None}


async def _refuse_request(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, TimeoutError):
        await asyncio.wait_for(reader.read(65536), 1)
        writer.write(b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-type: text/plain\r\n\r\n")
        writer.write(b"The app is down: see the terminal, or the page of fastapi-zeebe dev.\n")
    writer.close()
