"""All that is live during one lifespan of one `Zeebe`: reaching the engine, its services, their health and drain."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress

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
_HEARTBEAT = 10
# For the reports of what the drain cancelled, and for polls that are still open.
_GRACE = 5
_HURRIED_GRACE = 1


class Lifespan:
    """`app_is_up` says whether the lifespans that come after ours have been entered too."""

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
        self._reached = False
        self._reason = "the engine has not been reached yet"
        self._keeper: asyncio.Task[None] | None = None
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
        verdict: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._keeper = start_task(self._keep(resources, verdict), "zeebe connection")
        either = [verdict, self._keeper]
        await asyncio.wait(either, timeout=settings.startup_timeout, return_when=asyncio.FIRST_COMPLETED)
        if not verdict.cancel():
            verdict.result()
        elif self._drain is None:
            log.warning("the engine was not reached during start-up: the API starts, and the worker keeps trying")

    def health(self) -> Health:
        states = [service.state() for service in self.services]
        keeper_died = self._keeper is not None and self._keeper.done() and self._drain is None
        if dead := next((each.dead for each in states if each.dead), keeper_died and "the connection task has died"):
            return Health("failed", live=False, ready=False, reason=dead)
        if self._drain is not None:
            return Health("draining", live=True, ready=False)
        if not self._reached:
            return Health("starting", live=True, ready=self._settings.ready_when == "started", reason=self._reason)
        if not self.connection.access.reachable:
            ready = self._settings.ready_when != "connected"
            return Health("degraded", live=True, ready=ready, reason="the engine cannot be reached")
        degraded = next((each.degraded for each in states if each.degraded), None)
        return Health("degraded" if degraded else "ok", live=True, ready=True, reason=degraded)

    def drain(self) -> asyncio.Task[None]:
        """Flip readiness and begin the drain, once."""
        if self._drain is None:
            self._drain = asyncio.create_task(self._run_drain(), name="zeebe drain")
            if self._keeper is not None:
                self._keeper.cancel()
            for service in self.services:
                service.stop()
            if isinstance(transport := self.connection.transport, EmbeddedTransport):
                transport.gateway.release_polls()  # Only a remote engine's polls must be waited for.
        return self._drain

    def hurry(self) -> None:
        self._hurried.set()

    async def aclose(self) -> None:
        async with AsyncExitStack() as closing:  # One that fails must not leave the others open.
            closing.push_async_callback(self.connection.backend.aclose)
            closing.callback(self._metrics.close)
            for service in reversed(self.services):
                closing.push_async_callback(service.aclose)
            await self.drain()
            if self._keeper is not None:
                await asyncio.wait([self._keeper])

    async def _keep(self, resources: dict[str, bytes], verdict: asyncio.Future[None]) -> None:
        stay_quiet()
        await self._reach(resources, verdict)
        self._reached = True
        if not verdict.done():
            verdict.set_result(None)
        pause = 0.0
        while not self._app_is_up():  # Starlette has no event for it.
            await asyncio.sleep(pause)
            pause = min(pause * 2 + 0.0002, 0.05)
        for service in self.services:
            service.start()
        self.working = True
        access = self.connection.access
        while True:  # A replica without workers has no polls to tell it how the engine is.
            await asyncio.sleep(_HEARTBEAT / 2 if access.reachable else 1)
            if not access.reachable or time.monotonic() - access.answered_at > _HEARTBEAT:
                with suppress(Exception):
                    await self.connection.backend.topology()

    async def _reach(self, resources: dict[str, bytes], verdict: asyncio.Future[None]) -> None:
        backend, failures = self.connection.backend, 0
        while True:
            step = "reading the engine's version"
            try:
                await backend.topology()
                for tenant in (self._settings.deploy_tenants or [self._settings.tenant_id]) if resources else ():
                    step = f"deploying {', '.join(resources)}"
                    await backend.deploy(resources, tenant)
                return
            except (EngineRejected, TlsRefused, ConfigurationError) as error:
                refusal = _explain(step, error)
                if not verdict.done():
                    verdict.set_exception(refusal)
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
            await asyncio.wait(either, timeout=self._settings.drain_timeout, return_when=asyncio.FIRST_COMPLETED)
            if not drained.done():
                for service in self.services:
                    service.interrupt()
                await asyncio.wait(either, timeout=_GRACE, return_when=asyncio.FIRST_COMPLETED)
            if not drained.done() and hurried.done():
                await asyncio.wait([drained], timeout=_HURRIED_GRACE)
            if not drained.done():
                log.warning("the drain ended with work in hand, which is left to its leases")
        finally:
            for each in either:
                each.cancel()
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
