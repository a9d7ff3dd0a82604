"""What the engine's process and the app's process tell each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastapi_zeebe._app.admin.waits import Traceback

WORKER_NAME = "fastapi-zeebe-dev"


@dataclass(frozen=True)
class Launch:
    """Which app to run, and the addresses of the engine that it must use."""

    target: str
    folder: Path
    factory: bool
    engine_address: str
    grpc_address: str | None


@dataclass(frozen=True)
class Deployment:
    """The `deploy` patterns of one `Zeebe`, and the tenants that they go to."""

    patterns: tuple[str, ...]
    tenants: tuple[str, ...]


# To the app.


class Proceed:
    """Sent twice: when the previous app has gone, and when the models are deployed."""


@dataclass(frozen=True)
class SetPaused:
    job_type: str
    paused: bool


# From the app. It also sends its `WorkerState`, several times a second.


@dataclass(frozen=True)
class Imported:
    """The app was imported, and waits for its models."""

    deployments: list[Deployment]
    multi_tenancy: bool


@dataclass(frozen=True)
class Declared:
    """The job catalogue, and the input schema of each typed handle by its kind and name."""

    catalogue: list[dict[str, Any]]
    schemas: dict[tuple[str, str], dict[str, Any]]


@dataclass(frozen=True)
class RunFailed:
    """Without a `traceback`, the run failed with no exception, as when it took too long."""

    job_key: int
    traceback: Traceback | None


@dataclass(frozen=True)
class Deferred:
    """A job was left open on purpose, so it must not be delivered again when the app stops."""

    job_key: int


@dataclass(frozen=True)
class StartFailed:
    reason: str
