"""Making and joining the parts that a `Zeebe` runs during one lifespan."""

import asyncio
import contextvars
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from fastapi_zeebe._app.lifespan import Lifespan
from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._client.connection import Connection
from fastapi_zeebe._handlers.fastapi.apps import AppLifespan
from fastapi_zeebe._handlers.fastapi.dependencies import Overrides
from fastapi_zeebe._handlers.handler import JobHandler
from fastapi_zeebe._handlers.plan import Host
from fastapi_zeebe._handlers.router import Declaration
from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe._model.errors import needs_extra
from fastapi_zeebe._model.protocols import Coordinator, Handler, Service
from fastapi_zeebe._model.runtime import current_runtime
from fastapi_zeebe._settings.settings import EMBEDDED, ZeebeSettings
from fastapi_zeebe._telemetry.logs import JobFields, add_job_fields_to_records, job_fields
from fastapi_zeebe._telemetry.metrics import Metrics
from fastapi_zeebe._worker.context import WorkerContext
from fastapi_zeebe._worker.limits.local import LocalCoordinator
from fastapi_zeebe._worker.pacing import LoopBreaks
from fastapi_zeebe._worker.suspects import Suspects
from fastapi_zeebe._worker.worker import Worker


@dataclass(frozen=True, kw_only=True)
class ServiceContext:
    """What a service, such as the outbox relay, is made from in each lifespan."""

    client: ZeebeClient
    connection: Connection
    clock: Clock
    metrics: Metrics


class Assembly:
    """The connection, the worker and the other services of one lifespan. Making it opens nothing.

    Args:
        job_context: The context variables that every job starts with.
    """

    def __init__(
        self,
        app: Any,
        app_lifespan: AppLifespan,
        settings: ZeebeSettings,
        *,
        client: ZeebeClient,
        declarations: Iterable[Declaration],
        job_overrides: Overrides,
        job_context: contextvars.Context,
        service_factories: Iterable[Callable[[ServiceContext], Service]],
    ) -> None:
        self._runtime = runtime = current_runtime.get()
        self._settings = settings
        self._environment = settings._read_environment()
        connection = Connection(settings, runtime.transport)
        metrics = Metrics(settings.meter_provider, connection.tracing.system)
        self.host = Host(
            app=app,
            encoder=connection.encoder,
            job_overrides=job_overrides,
            logged_variables=settings.log_variables,
            state=app_lifespan.state,
            max_processes=settings.max_processes,
        )
        add_job_fields_to_records()
        job_context.run(job_fields.set, JobFields(settings.worker_name, settings.log_variables))
        self.coordinator = _open_coordinator(settings, runtime.clock)
        tracks_crashes = runtime.tracks_crashes and settings.rest_address != EMBEDDED  # That engine dies with us.
        self.worker = Worker(
            WorkerContext(
                settings=settings,
                backend=connection.backend,
                streams_for=connection.streams_for,
                coordinator=self.coordinator,
                encoder=connection.encoder,
                clock=runtime.clock,
                tracing=connection.tracing,
                metrics=metrics,
                context_variables=job_context,
                observers=runtime.observers,
                loop_breaks=LoopBreaks() if runtime.paces_starts else None,
                suspects=Suspects(settings.rest_address if tracks_crashes else None, runtime.clock),
                app_is_ending=app_lifespan.is_ending,
            )
        )
        for declaration in declarations:
            self.worker.add(self.make_handler(declaration))
        context = ServiceContext(client=client, connection=connection, clock=runtime.clock, metrics=metrics)
        services = [self.worker, *(factory(context) for factory in service_factories)]
        self.lifespan = Lifespan(connection, metrics, services, app_lifespan.has_started)

    def make_handler(self, declaration: Declaration) -> Handler:
        options = self._settings._options_for(declaration.type, declaration.options, self._environment)
        return self._runtime.wrap_handler(JobHandler(declaration, options, self.host))

    def on_loop(self, action: Callable[[], object]) -> None:
        """Call `action` on the app's event loop: at once if that is the current one, and otherwise soon."""
        loop = self.lifespan.connection.loop
        if asyncio._get_running_loop() is loop:
            action()
        else:
            loop.call_soon_threadsafe(action)


def _open_coordinator(settings: ZeebeSettings, clock: Clock) -> Coordinator:
    if settings.redis_url is None:
        return LocalCoordinator(clock)
    with needs_extra("redis", "redis_url"):
        from fastapi_zeebe._worker.limits.redis import RedisCoordinator

    return RedisCoordinator(settings, settings.redis_url.get_secret_value())
