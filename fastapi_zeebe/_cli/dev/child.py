"""The app's process: it serves the app against the development engine, and reports to the engine's process."""

import asyncio
import os
import secrets
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import uvicorn
from pydantic import TypeAdapter
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fastapi_zeebe._app.admin.catalogue import outlined_catalogue
from fastapi_zeebe._app.admin.state import WorkerState
from fastapi_zeebe._app.admin.waits import Traceback
from fastapi_zeebe._app.extension import Zeebe
from fastapi_zeebe._app.inspection import extensions_in, plans_of
from fastapi_zeebe._cli.apps import fastapi_app_in, import_app
from fastapi_zeebe._cli.dev import messages
from fastapi_zeebe._contract.schemas import Schema, result_schema
from fastapi_zeebe._handlers.router import handles_of
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.events import RunRecord
from fastapi_zeebe._model.handles import MessageHandle, ProcessHandle
from fastapi_zeebe._model.job import DEFAULT_TENANT
from fastapi_zeebe._model.runtime import Runtime, set_process_runtime
from fastapi_zeebe._model.tracebacks import is_app_code
from fastapi_zeebe._settings.settings import EMBEDDED
from fastapi_zeebe._telemetry.logs import start_task

_REPORT_EVERY = 0.2
_ORPHAN_GRACE = 2
_UNSET = (
    *("redis_url", "auth", "client_id", "client_secret", "client_secret_file"),
    *("basic_auth_username", "basic_auth_password", "ssl_context", "ca_path", "mtls_ca"),
    *("mtls_cert", "mtls_cert_path", "mtls_key", "mtls_key_path", "mtls_key_passphrase"),
)
_SETTINGS = {
    **dict.fromkeys(_UNSET),
    "workers_enabled": True,
    "worker_name": messages.WORKER_NAME,
    "deploy_enabled": False,  # The engine's process deploys, so that a refused model does not stop the app.
    "drain_timeout": 0.2,
    "shutdown_delay": 0,
}


def run(launch: messages.Launch, listener: socket.socket, pipe: Connection, stdin: int | None) -> None:
    """The process's entry point. It starts, and loads the libraries, while the previous app still stops."""
    if stdin is not None:  # multiprocessing has closed it, and `breakpoint()` needs it.
        sys.stdin = os.fdopen(stdin)
    with suppress(KeyboardInterrupt, EOFError):
        pipe.recv()
        _redirect_to_engine(launch, pipe)
        _AppServer(launch, pipe).run([listener])


def _redirect_to_engine(launch: messages.Launch, pipe: Connection) -> None:
    engine = {
        "rest_address": launch.engine_address,
        "grpc_address": launch.grpc_address or EMBEDDED,  # Without a gRPC port, streaming handlers are only polled.
        "api": "camunda8",
        "auth_strategy": "none",
    }
    set_process_runtime(Runtime(settings=_SETTINGS | engine, observers=[_RunReporter(pipe)]))
    # The environment reaches settings that the app reads for itself, and the processes that it starts.
    os.environ.update({f"ZEEBE_{name.upper()}": value for name, value in engine.items()})
    exempt = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if exempt != "*":
        os.environ["no_proxy"] = f"{exempt},127.0.0.1".lstrip(",")


class _AppServer(uvicorn.Server):
    """The app's server, which reports how the import and the start went, and then the worker's state."""

    def __init__(self, launch: messages.Launch, pipe: Connection) -> None:
        super().__init__(uvicorn.Config(self._load, factory=True, lifespan="on", timeout_graceful_shutdown=1))
        self._launch = launch
        self._pipe = pipe

    def _load(self) -> ASGIApp:
        launch = self._launch
        try:
            served = import_app(launch.target, launch.folder, factory=launch.factory)
            self._app = fastapi_app_in(served, launch.target)
            self._extensions = list(extensions_in(self._app))
            _send(self._pipe, _imported(self._app, self._extensions))
        except ConfigurationError as error:
            cause = error.__context__
            reason = f"{error}\n\n{_format(cause)}" if isinstance(cause, Exception) else str(error)
            print(reason, file=sys.stderr, flush=True)
            _send(self._pipe, messages.StartFailed(reason))
            sys.exit(1)
        self._pipe.recv()
        threading.Thread(target=self._obey, name="zeebe dev", daemon=True).start()

        async def report_failed_start(scope: Scope, receive: Receive, send: Send) -> None:
            async def inspect(message: Message) -> None:
                if message["type"] == "lifespan.startup.failed":
                    _send(self._pipe, messages.StartFailed(message.get("message", "")))
                await send(message)

            await served(scope, receive, inspect if scope["type"] == "lifespan" else send)

        return report_failed_start

    def _obey(self) -> None:
        """Carry out pauses until the pipe closes. Then the engine's process was killed, so stop too."""
        with suppress(EOFError, OSError):
            while command := self._pipe.recv():
                for zeebe in self._extensions:
                    with suppress(ConfigurationError):  # The type is another Zeebe's.
                        (zeebe.pause if command.paused else zeebe.resume)(command.job_type)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_ORPHAN_GRACE)
        os._exit(1)

    async def main_loop(self) -> None:
        reporting = start_task(self._report(), "zeebe dev reports")
        try:
            await super().main_loop()
        finally:
            reporting.cancel()

    async def _report(self) -> None:
        run_id, catalogued = secrets.token_hex(8), None
        while True:
            jobs = sorted((job for zeebe in self._extensions for job in zeebe.job_types()), key=lambda job: job.type)
            if catalogued != (catalogued := [job.type for job in jobs]):
                _send(self._pipe, await asyncio.to_thread(_declared, self._app, self._extensions))
            health = min((zeebe.health() for zeebe in self._extensions), key=lambda found: found.status == "ok")
            _send(self._pipe, WorkerState(health=health, engine="embedded", job_types=jobs, run_id=run_id))
            await asyncio.sleep(_REPORT_EVERY)


class _RunReporter:
    """A `RunObserver` that tells the engine's process of each run that fails or defers its job."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def started(self, run: RunRecord) -> None:
        pass

    def ended(self, run: RunRecord) -> None:
        if run.status == "deferred":
            _send(self._pipe, messages.Deferred(int(run.job.key)))
        elif run.status in ("failed", "incident", "bpmn_error"):
            failure = None
            if (error := run.error) is not None:
                failure = Traceback(
                    exception="".join(traceback.format_exception_only(error)).strip(), text=_format(error)
                )
            _send(self._pipe, messages.RunFailed(int(run.job.key), failure))


def _send(pipe: Connection, message: object) -> None:
    with suppress(OSError):  # The engine's process has died, which `_obey` acts on.
        pipe.send(message)


def _format(error: BaseException) -> str:
    """A traceback that begins at the app's own code. It has no local variables."""
    start = error.__traceback__
    while start is not None and not is_app_code(start.tb_frame.f_code.co_filename):
        start = start.tb_next
    text = "".join(traceback.format_exception(type(error), error, start)).strip()
    return text.replace(f'File "{sys.path[0]}{os.sep}', 'File "')  # The app's folder, which `import_app` put first.


def _imported(app: Any, extensions: list[Zeebe]) -> messages.Imported:
    every = [zeebe.settings for zeebe in extensions]
    deployments = [
        messages.Deployment(tuple(settings.deploy), tuple(settings.deploy_tenants or [settings.tenant_id]))
        for settings in every
    ]
    tenants = {tenant for plan in plans_of(app) for tenant in plan.options.tenants}
    tenants.update(tenant for settings in every for tenant in (settings.tenant_id, *settings.deploy_tenants))
    return messages.Imported(deployments, multi_tenancy=tenants != {DEFAULT_TENANT})


def _declared(app: Any, extensions: list[Zeebe]) -> messages.Declared:
    schemas: dict[tuple[str, str], Schema] = {}
    for zeebe in extensions:
        for handle in handles_of(zeebe):
            if isinstance(handle, ProcessHandle | MessageHandle) and handle.input is not None:
                key = ("process", handle.id) if isinstance(handle, ProcessHandle) else ("message", handle.name)
                camel = zeebe.settings.variable_case == "camel"
                schemas[key] = result_schema(TypeAdapter(handle.input), None, camel=camel)
    return messages.Declared(outlined_catalogue(plans_of(app)), schemas)
