"""The route for what only a cluster's search can tell: each job type's backlog, and BPMN errors that nothing caught.

It gives counts, and never a value. It is apart from the state's route so that a slow search holds up nothing else.
"""

import asyncio
import time
from collections import Counter
from contextlib import suppress

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from fastapi_zeebe._app.admin.index import UNCAUGHT_ERROR
from fastapi_zeebe._app.admin.view import AdminView
from fastapi_zeebe._client.commands import Query
from fastapi_zeebe._client.connection import Connection
from fastapi_zeebe._handlers.plan import Plan
from fastapi_zeebe._model.errors import ZeebeError

_FRESH_FOR = 5
_MOST_INCIDENTS = 100


class ClusterCounts(BaseModel):
    """Counts by job type. What the cluster did not tell is left out.

    Attributes:
        backlog: Open jobs that have retries left, running ones included.
        uncaught_errors: Active incidents for a BPMN error that nothing caught, among the first 100 such incidents.
    """

    backlog: dict[str, int] = {}
    uncaught_errors: dict[str, int] = {}


def add_routes(router: APIRouter, view: AdminView) -> None:
    counts, counted_at, counting = ClusterCounts(), -float("inf"), asyncio.Lock()

    @router.get("/cluster")
    async def read_cluster_counts(request: Request) -> ClusterCounts:
        """Each job type's backlog and uncaught BPMN errors, from the engine's search. Answers are kept for 5 s."""
        nonlocal counts, counted_at
        if view.settings is None:
            raise HTTPException(404, "The worker is not running")
        # However many pages are open, the cluster gets one search at a time from this process.
        if not counting.locked() and time.monotonic() - counted_at > _FRESH_FOR:
            async with counting:
                counts = await _count(view.connection(), await run_in_threadpool(view.plans, request.app))
                counted_at = time.monotonic()
        return counts


async def _count(connection: Connection, plans: list[Plan]) -> ClusterCounts:
    counts, backend = ClusterCounts(), connection.backend
    with suppress(ZeebeError):  # A worker's credentials need not allow searches.
        for plan in plans:
            job_type = plan.declaration.type
            counts.backlog[job_type] = await backend.count_open_jobs(job_type, plan.options.tenants)
        if connection.settings.api == "camunda8":  # Camunda 7 makes no incident of an uncaught error.
            tenants = sorted({tenant for plan in plans for tenant in plan.options.tenants})
            uncaught = await _uncaught_errors(connection, tenants)
            counts.uncaught_errors = {name: count for name, count in uncaught.items() if name in counts.backlog}
    return counts


async def _uncaught_errors(connection: Connection, tenants: list[str]) -> Counter[str]:
    """A worker is not told whether its error was caught, and an incident names only its job's key."""
    search = connection.backend.search
    incidents = await search(
        Query("incidents", {"error_type": UNCAUGHT_ERROR, "state": "ACTIVE"}), _MOST_INCIDENTS, None
    )
    if not (keys := [incident.job_key for incident in incidents.items if incident.job_key]):
        return Counter()
    jobs = await search(Query("jobs", {"job_key": {"$in": keys}, "tenant_id": {"$in": tenants}}), len(keys), None)
    return Counter(job.type for job in jobs.items)
