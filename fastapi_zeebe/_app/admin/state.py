"""The routes for live state, pause and resume."""

import asyncio
import secrets
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from fastapi_zeebe._app.admin.index import InstanceIndex
from fastapi_zeebe._app.admin.view import AdminView
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.health import Health
from fastapi_zeebe._telemetry.logs import log
from fastapi_zeebe._worker.job_type import JobTypeState

_REDIS_TIMEOUT = 2


class WorkerState(BaseModel):
    """The state of the process that answers.

    Attributes:
        engine: Null while the worker is not running.
        run_id: Differs for each replica, and after each restart.
        backlog: By job type, how many jobs wait in the embedded engine. For a cluster, see `/cluster`.
        uncaught_errors: By job type, that engine's active incidents for a BPMN error that nothing caught.
        newest_model: The key of the embedded engine's newest model.
    """

    health: Health
    engine: Literal["embedded", "camunda8", "camunda7"] | None
    workers_enabled: bool = True
    job_types: list[JobTypeState] = []
    run_id: str | None = None
    backlog: dict[str, int] = {}
    uncaught_errors: dict[str, int] = {}
    newest_model: str | None = None

    def add_engine_facts(self, index: InstanceIndex) -> None:
        """Fill in what the embedded engine knows."""
        waiting = index.engine.runtime.jobs.waiting
        self.backlog = {job.type: len(waiting.get(job.type, ())) for job in self.job_types}
        self.uncaught_errors = index.uncaught_errors()
        self.newest_model = str(max(index.engine.definitions, default=""))


class JobSwitch(BaseModel):
    """The answer to a pause or a resume: how far it reaches. While it is `pending`, Redis has not taken it yet."""

    type: str
    paused: bool
    holds_for: Literal["this_process", "all_replicas"]
    pending: bool = False
    detail: str


def add_routes(router: APIRouter, view: AdminView, current_index: Callable[[], InstanceIndex | None]) -> None:
    run_id_of = lru_cache(maxsize=1)(lambda connection: secrets.token_hex(8))

    @router.get("/state")
    async def read_worker_state() -> WorkerState:
        """Health, and each job type's state and counts in the process that answers."""
        settings = view.settings
        state = WorkerState(
            health=view.health(),
            engine="embedded" if view.engine else settings.api if settings else None,
            workers_enabled=settings is not None and settings.workers_enabled,
            job_types=sorted(view.job_types(), key=lambda job: job.type),
            run_id=run_id_of(view.connection()) if settings else None,
        )
        if index := current_index():
            state.add_engine_facts(index)
        return state

    @router.post("/jobs/{job_type:path}/pause")
    async def pause_job_type(job_type: str, response: Response) -> JobSwitch:
        """Take no more jobs of a type. Running ones finish. A 202 says that other replicas have not been told yet."""
        return await _switch(view, job_type, response, paused=True)

    @router.post("/jobs/{job_type:path}/resume")
    async def resume_job_type(job_type: str, response: Response) -> JobSwitch:
        """Undo a pause. A 202 says that other replicas have not been told yet."""
        return await _switch(view, job_type, response, paused=False)


async def _switch(view: AdminView, job_type: str, response: Response, *, paused: bool) -> JobSwitch:
    try:
        everywhere = (view.pause if paused else view.resume)(job_type)
    except ConfigurationError as unknown:
        raise HTTPException(404, str(unknown)) from None
    verb = "Paused" if paused else "Resumed"
    log.info("job type %r was %s through the admin routes", job_type, verb.lower())
    answer = JobSwitch(type=job_type, paused=paused, holds_for="this_process", detail=f"{verb} in this process only.")
    if view.settings is None or view.settings.redis_url is None:
        return answer
    written = asyncio.ensure_future(everywhere)
    await asyncio.wait([written], timeout=_REDIS_TIMEOUT)
    if written.cancel() or written.cancelled():  # The write itself goes on, and only a shutdown cancels it.
        response.status_code, answer.pending = 202, True
        answer.detail += " Redis is away: other replicas follow when it is back, if this process is still running."
    else:
        answer.holds_for, answer.detail = "all_replicas", f"{verb} on every replica."
    return answer
