"""The `dev` command: the engine, its page, the app's process, and the watch on the app's files."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from importlib.util import cache_from_source
from pathlib import Path

from watchfiles import PythonFilter, awatch

from fastapi_zeebe._cli.apps import check_target
from fastapi_zeebe._cli.dev.app_process import AppProcess
from fastapi_zeebe._cli.dev.messages import Launch
from fastapi_zeebe._cli.dev.models import Deployer
from fastapi_zeebe._cli.engine import EngineServer, GrpcPort, address_of, listen
from fastapi_zeebe._cli.page import engine_site
from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._telemetry.logs import start_task


def develop(
    target: str,
    folder: Path,
    *,
    factory: bool,
    port: int,
    engine_port: int,
    grpc_port: int | None,
    reload_folders: Sequence[Path],
    bpmn_js_url: str | None,
) -> None:
    """Run until Ctrl-C. Raises `ConfigurationError` if `target` is malformed or a port is taken."""
    check_target(target)
    engine_listener, app_listener = listen(engine_port, "--engine-port"), listen(port, "--port")
    gateway = Gateway(Engine())
    deployer = Deployer(gateway.engine)
    grpc = None if grpc_port is None else GrpcPort(gateway, grpc_port)
    launch = Launch(target, folder, factory, address_of(engine_listener), grpc.address if grpc else None)
    app = AppProcess(launch, app_listener, gateway, deployer)

    @asynccontextmanager
    async def app_running() -> AsyncIterator[None]:
        print(f"The app is at {app.address}", flush=True)
        print(f"The engine and its page are at {address_of(engine_listener)} until Ctrl-C", flush=True)
        edited = asyncio.Event()
        tasks = [
            start_task(_watch_code([folder, *reload_folders], edited), "zeebe dev code"),
            start_task(deployer.watch(), "zeebe dev models"),
            start_task(app.run(edited), "zeebe dev app"),
        ]
        async with grpc or nullcontext():  # It outlasts the app, whose streams would otherwise break.
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    site = engine_site(gateway, on_loopback=True, app=app, bpmn_js_url=bpmn_js_url)
    with app_listener:
        EngineServer(gateway, site, app_running()).run_until_stopped(engine_listener)


async def _watch_code(folders: Sequence[Path], edited: asyncio.Event) -> None:
    sources = PythonFilter(extra_extensions=[".env"])
    async for changes in awatch(*folders, watch_filter=sources, debounce=400, ignore_permission_denied=True):
        _note_edits(sorted({path for _, path in changes}))
        edited.set()


def _note_edits(paths: list[str]) -> None:
    print(f"Reloading, since {os.path.relpath(paths[0])} has changed", flush=True)
    for path in paths:
        # Python would trust its bytecode after an edit that keeps the file's size, within the same second.
        with suppress(OSError):
            os.remove(cache_from_source(path))
