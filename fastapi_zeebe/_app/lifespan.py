"""One lifespan of one `Zeebe`: reaching the engine, starting the services, their health, and the drain."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress

from fastapi_zeebe._app.signals import is_under_gunicorn
from fastapi_zeebe._client.connection import Connection
from fastapi_zeebe._client.http.in_process import EmbeddedTransport
from fastapi_zeebe._client.resources import read_resources
from fastapi_zeebe._model.errors import (
    ConfigurationError,
    EngineRejected,
    TlsRefused,
    Unauthorized,
    ZeebeError,
)
from fastapi_zeebe._model.health import Health
from fastapi_zeebe._model.options import Backoff
from fastapi_zeebe._model.protocols import Service
from fastapi_zeebe._telemetry.logs import log, start_task
from fastapi_zeebe._telemetry.metrics import Metrics
from fastapi_zeebe._telemetry.tracing import stay_quiet

_RECONNECT = Backoff(initial=0.05, factor=2, max=2)
_AFTER_REFUSAL = 10
_HEARTBEAT = 5
# For the reports of what the drain cancelled, and for polls that are still open.
_GRACE = 5
_HURRIED_GRACE = 1
# A gunicorn worker that has left its serving loop sends no heartbeats, and is killed after as little as half of
# `--timeout`. Its successor starts only once it has gone.
_DRAIN_TIMEOUT_WITHOUT_HEARTBEAT = 2


class Lifespan:
    """Runs the services of one `Zeebe` from start-up to the end of the drain.

    `app_is_up` says whether the lifespans that come after ours have been entered too.
    """

    def __init__(
        self, connection: Connection, metrics: Metrics, services: Sequence[Service], app_is_up: Callable[[], bool]
    ) -> None:
        self.connection = connection
        self.services = services
        self.shutdown_delay = connection.settings.shutdown_delay
        self.working = False
        self._settings = connection.settings
        self._metrics = metrics
        self._app_is_up = app_is_up
        self._drain_timeout = connection.settings.drain_timeout
        self._reached = self._had_leader = False
        self._cluster_outage: str | None = None
        self._cluster_problem: str | None = None
        self._reason = "the engine has not been reached yet"
        self._watcher: asyncio.Task[None] | None = None
        self._drain: asyncio.Task[None] | None = None
        self._hurried = asyncio.Event()

    async def open(self) -> None:
        """Wait a short while for the engine. What it refuses in that time stops start-up; its absence does not."""
        settings = self._settings
        resources = read_resources(settings.deploy) if settings.deploy_enabled else {}
        for service in self.services:
            await service.prepare()
        if self._drain is not None:  # The signal came during start-up.
            return
        first_answer: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._watcher = start_task(self._connect_and_watch(resources, first_answer), "zeebe connection")
        either = [first_answer, self._watcher]
        await asyncio.wait(either, timeout=settings.startup_timeout, return_when=asyncio.FIRST_COMPLETED)
        if not first_answer.cancel():
            first_answer.result()
        elif self._drain is None:
            log.warning("the engine was not reached during start-up: the API starts, and the worker keeps trying")

    def health(self) -> Health:
        states = [service.state() for service in self.services]
        watcher_died = self._watcher is not None and self._watcher.done() and self._drain is None
        if dead := next(
            (state.dead for state in states if state.dead), watcher_died and "the connection task has died"
        ):
            return Health("failed", live=False, ready=False, reason=dead)
        if self._drain is not None:
            return Health("draining", live=True, ready=False)
        if not (self._reached and self._had_leader):
            reason = self._cluster_outage or self._reason
            return Health("starting", live=True, ready=self._settings.ready_when == "started", reason=reason)
        if outage := self.connection.access.problem or self._cluster_outage:
            return Health("degraded", live=True, ready=self._settings.ready_when != "connected", reason=outage)
        degraded = self._cluster_problem or next((state.degraded for state in states if state.degraded), None)
        return Health("degraded" if degraded else "ok", live=True, ready=True, reason=degraded)

    def drain(self) -> asyncio.Task[None]:
        """Flip readiness and begin the drain, once."""
        if self._drain is None:
            self._drain = asyncio.create_task(self._run_drain(), name="zeebe drain")
            if self._watcher is not None:
                self._watcher.cancel()
            for service in self.services:
                service.stop()
            if isinstance(transport := self.connection.transport, EmbeddedTransport):
                transport.gateway.release_polls()  # Only a remote engine's polls must be waited for.
        return self._drain

    def drain_without_server(self) -> None:
        """The server has stopped serving. Begin the drain, if no signal has done so."""
        if self._drain is None and is_under_gunicorn():
            self._drain_timeout = min(self._drain_timeout, _DRAIN_TIMEOUT_WITHOUT_HEARTBEAT)
        self.drain()

    def hurry(self) -> None:
        self._hurried.set()

    async def aclose(self) -> None:
        async with AsyncExitStack() as closing:  # One that fails must not leave the others open.
            closing.push_async_callback(self.connection.backend.aclose)
            closing.callback(self._metrics.close)
            for service in reversed(self.services):
                closing.push_async_callback(service.aclose)
            await self.drain()
            if self._watcher is not None:
                await asyncio.wait([self._watcher])

    async def _connect_and_watch(self, resources: dict[str, bytes], first_answer: asyncio.Future[None]) -> None:
        stay_quiet()
        await self._reach(resources, first_answer)
        self._reached = True
        if not first_answer.done():
            first_answer.set_result(None)
        pause = 0.0
        while not self._app_is_up():  # Starlette has no event for it.
            await asyncio.sleep(pause)
            pause = min(pause * 2 + 0.0002, 0.05)
        for service in self.services:
            service.start()
        self.working = True
        while True:  # Polls cannot tell: a replica may have none, and a lost partition looks like a lack of jobs.
            await asyncio.sleep(1 if self.connection.access.problem or self._cluster_outage else _HEARTBEAT)
            with suppress(Exception):  # `access.problem` has the cause.
                await self._check_cluster()

    async def _check_cluster(self) -> None:
        working, total = await self.connection.backend.count_partitions()
        self._had_leader |= working > 0
        self._cluster_outage = None if working else "no partition has a healthy leader"
        self._cluster_problem = (
            f"{total - working} of {total} partitions have no healthy leader" if working < total else None
        )

    async def _reach(self, resources: dict[str, bytes], first_answer: asyncio.Future[None]) -> None:
        backend, failures = self.connection.backend, 0
        while True:
            step = "reading the engine's version"
            try:
                await self._check_cluster()
                for tenant in (self._settings.deploy_tenants or [self._settings.tenant_id]) if resources else ():
                    step = f"deploying {', '.join(resources)}"
                    await backend.deploy(resources, tenant)
                return
            except (EngineRejected, TlsRefused, ConfigurationError) as error:
                refusal = _explain(step, error)
                if not first_answer.done():
                    first_answer.set_exception(refusal)
                else:
                    log.error("the worker cannot start, and keeps trying: %s", refusal)
                self._reason = "the engine refuses this app: see the log"
                await asyncio.sleep(_AFTER_REFUSAL)
            except Exception as error:
                if failures % 30 == 0:
                    expected = isinstance(error, ZeebeError)
                    log.warning("%s failed, and is tried again: %s", step, error, exc_info=not expected)
                await asyncio.sleep(max(_RECONNECT.delay(failures), getattr(error, "retry_after", 0)))
                failures += 1

    async def _run_drain(self) -> None:
        began = time.monotonic()
        drained = asyncio.gather(*(service.drained() for service in self.services), return_exceptions=True)
        hurried = asyncio.ensure_future(self._hurried.wait())
        either: list[asyncio.Future[object]] = [drained, hurried]  # type: ignore[list-item]
        try:
            await asyncio.wait(either, timeout=self._drain_timeout, return_when=asyncio.FIRST_COMPLETED)
            if not drained.done():
                for service in self.services:
                    service.interrupt()
                await asyncio.wait(either, timeout=_GRACE, return_when=asyncio.FIRST_COMPLETED)
            if not drained.done() and hurried.done():
                await asyncio.wait([drained], timeout=_HURRIED_GRACE)
            if not drained.done():
                log.warning("the drain ended with work in hand, which is left to its leases")
        finally:
            for future in either:
                future.cancel()
            await asyncio.gather(*either, return_exceptions=True)
            self._metrics.drain_duration.record(time.monotonic() - began)


def _explain(step: str, error: ZeebeError) -> ConfigurationError:
    hint = ""
    if isinstance(error, TlsRefused):
        hint = "; check ca_path, and mtls_cert_path with mtls_key_path"
    elif isinstance(error, Unauthorized):
        hint = "; check the credentials, and the tenants that they may use"
    elif isinstance(error, EngineRejected) and step.startswith("reading"):
        hint = "; check rest_address and api"
    refusal = ConfigurationError(f"{step} failed: {error}{hint}")
    refusal.__cause__ = error
    return refusal
