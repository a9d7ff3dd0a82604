"""An engine on the event loop."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable

from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.engine.errors import InvalidState
from fastapi_zeebe._embedded.engine.records import DEFAULT_TENANT, Instance, Transition, Variables
from fastapi_zeebe._embedded.service.deliveries import Activator
from fastapi_zeebe._embedded.service.errors import InvalidRequest, TimedOut
from fastapi_zeebe._embedded.service.polls import Polls, Timer
from fastapi_zeebe._embedded.service.streams import Streams

_REQUEST_TIMEOUT = 15_000
_TENANT = re.compile(r"[\w.-]{1,31}", re.ASCII)


def _call_later(seconds: float, callback: Callable[[], None]) -> Timer:
    return asyncio.get_running_loop().call_later(seconds, callback)


class Service:
    """An engine whose timers fire in real time, and whose callers can wait. An engine has one service at a time.

    Raises `ValueError` if `version` is not 8.8 or a later 8.x.
    """

    def __init__(self, engine: Engine, *, version: str = "8.10.0") -> None:
        match = re.match(r"8\.(\d+)", version)
        if not match or int(match[1]) < 8:
            raise ValueError(f"The gateway's version must be 8.8 or a later 8.x, but is {version!r}")
        self.engine = engine
        self.version = version
        self.minor_version = engine.runtime.minor_version = int(match[1])
        activator = Activator(engine, self.minor_version)
        self.polls = Polls(activator, _call_later)
        self.streams = Streams(activator)
        self.closed = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0
        self._waits: set[asyncio.Future[None]] = set()
        self._handing_out = False
        engine.observers.append(self._after_command)
        engine.runtime.jobs.on_offer = self.streams.note_offer

    @property
    def parked_polls(self) -> int:
        """The number of polls that wait for jobs, including those whose caller has gone."""
        return self.polls.parked

    def release_polls(self) -> None:
        """Answer every parked poll with no jobs."""
        self.polls.release()

    def close(self) -> None:
        """End every wait and cancel every timer. Later calls are still served, but do not wait."""
        if not self.closed:
            self.closed = True
            self.engine.observers.remove(self._after_command)
        self.release_polls()
        self.streams.end_all()
        self._cancel_timer()
        for wait in self._waits:
            if not wait.done():
                wait.set_exception(TimeoutError())

    def start(self) -> None:
        """Fire the engine's timers on the running loop from now on. Each request calls this first."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            self._cancel_timer()
            self._loop = loop
            self._set_timer()

    def tenant(self, given: str | None) -> str:
        """The tenant of a request. Raises `InvalidRequest` if it is malformed, missing or not allowed."""
        if not self.engine.multi_tenancy:
            if given and given != DEFAULT_TENANT:
                raise InvalidRequest(
                    f"Expected to handle request with tenant identifier '{given}', but multi-tenancy is disabled"
                )
            return DEFAULT_TENANT
        if not given:
            raise InvalidRequest(
                "Expected to handle request with multi-tenancy enabled, but no tenant identifier was provided."
            )
        if given != DEFAULT_TENANT and not _TENANT.fullmatch(given):
            raise InvalidRequest(
                f"Expected a tenant identifier of at most 31 letters, digits, '.', '-' or '_', but got '{given}'"
            )
        return given

    # Calls that wait

    async def result_of(self, instance: Instance, names: list[str] | None, timeout: int | None) -> Variables:
        """Wait for an instance to complete, and give its variables. Raises `TimedOut` if it does not."""
        if instance.state == "ACTIVE":
            instance.on_end = callbacks = list(instance.on_end)
            await self.wait_for(callbacks, timeout)
        if instance.state != "COMPLETED":
            # A cluster gives this error too, but only when the request's time is up.
            raise TimedOut("Expected the process instance to complete, but it was terminated")
        return instance.root.copy_variables(names)

    async def wait_for_listeners(self, transition: Transition) -> None:
        """Wait until a change to a user task has passed its listeners. Raises `InvalidState` if one denies it."""
        if transition.open:
            await self.wait_for(transition.on_end, None)
        if transition.rejection:
            raise InvalidState(transition.rejection)

    async def wait_for(self, callbacks: list[Callable[[], None]], timeout: int | None) -> None:
        """Wait until the engine calls the callbacks. Raises `TimedOut` after `timeout` milliseconds, 15 s if unset."""
        wait: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        callbacks.append(lambda: None if wait.done() else wait.set_result(None))
        self._waits.add(wait)
        milliseconds = timeout if timeout and timeout > 0 else _REQUEST_TIMEOUT
        try:
            async with asyncio.timeout(0 if self.closed else milliseconds / 1000):
                await wait
        except TimeoutError:
            raise TimedOut from None
        finally:
            self._waits.discard(wait)

    # After each command

    def _after_command(self) -> None:
        # Activating a job is a command too, so this is called again while jobs are handed out.
        if self.engine.runtime.jobs.fresh_types and not self._handing_out:
            self._hand_out_jobs()
        self._set_timer()

    def _hand_out_jobs(self) -> None:
        fresh_types = self.engine.runtime.jobs.fresh_types
        self._handing_out = True
        try:
            while fresh_types:
                self.streams.push_offered()
                job_type, _ = fresh_types.popitem()
                self.polls.serve(job_type)
        finally:
            self._handing_out = False

    def _set_timer(self) -> None:
        loop, due = self._loop, self.engine.next_due()
        pinned = self.engine.runtime.clock.pinned is not None
        if due is None or loop is None or self.closed or pinned or loop.is_closed():
            return
        # A timer that fires too early only sets the next one, so move it only if it would fire too late.
        when = loop.time() + (due - self.engine.now()) / 1000
        if self._timer is None or when < self._timer_at - 0.002:
            self._cancel_timer()
            self._timer, self._timer_at = loop.call_at(when, self._fire_timer), when

    def _fire_timer(self) -> None:
        self._timer = None
        self.engine.tick()
        self._set_timer()

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
