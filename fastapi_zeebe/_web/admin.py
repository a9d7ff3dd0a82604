"""The admin routes: live state, pause and resume."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, params

from fastapi_zeebe._client.connection import Connection
from fastapi_zeebe._core.health import Health
from fastapi_zeebe._handlers.plan import Plan
from fastapi_zeebe._worker.worker import JobTypeState


@dataclass(frozen=True, kw_only=True)
class AdminView:
    """What the routes may see of a `Zeebe`, and do to it. `plans` takes the app."""

    plans: Callable[[Any], list[Plan]]
    job_types: Callable[[], list[JobTypeState]]
    health: Callable[[], Health]
    pause: Callable[[str], Awaitable[None]]
    resume: Callable[[str], Awaitable[None]]
    connection: Callable[[], Connection]


def admin_router(view: AdminView, *, dependencies: Sequence[params.Depends], prefix: str) -> APIRouter:
    router = APIRouter(prefix=prefix, dependencies=dependencies, tags=["jobs"])

    @router.get("/state")
    async def state() -> list[JobTypeState]:
        return view.job_types()

    return router
