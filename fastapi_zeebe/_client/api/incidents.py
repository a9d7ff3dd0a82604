"""Calls that resolve incidents."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fastapi_zeebe._client.api.searches import SearchCalls
from fastapi_zeebe._client.commands import OpenIncident
from fastapi_zeebe._model.errors import NotFound
from fastapi_zeebe._variables.encoding import enum_value

_CONCURRENCY = 8


class IncidentCalls(SearchCalls):
    """The part of the client for incidents."""

    async def resolve_incident(self, key: str, *, retries: int = 1) -> None:
        """Resolve an incident. Its job, if it has run out of retries, gets `retries` first.

        Raises `NotFound` if it is already resolved.
        """
        await self._resolve(OpenIncident(str(key)), retries)

    async def resolve_incidents(self, /, *, job_type: str | None = None, retries: int = 1, **filters: Any) -> int:
        """Resolve every open incident that matches, eight at a time, and return how many were resolved.

        The filters are `job_type` and those of `search_incidents`, such as `process_id` or `element_id`. A job that has
        run out of retries gets `retries` first. An incident that is already gone is skipped, and any other error ends
        the call. Raises `ValueError` without a filter.
        """
        narrowing = [job_type, *(value for name, value in filters.items() if name not in ("state", "tenant_id"))]
        if all(value in (None, "", [], {}) for value in narrowing):
            raise ValueError("resolve_incidents needs at least one filter, such as job_type or process_id")
        if filters.get("state") not in (None, "ACTIVE"):
            raise ValueError("resolve_incidents resolves only incidents whose state is ACTIVE")
        # All are listed before any is resolved. Otherwise a job that fails again would be found again, without end.
        rows = [row async for row in self.search_incidents(**filters | {"state": "ACTIVE"})]
        job_type = enum_value(job_type)
        incidents = await self._call(
            "search jobs", lambda backend: backend.incidents_to_resolve(rows, job_type), idempotent=True
        )
        remaining = iter(incidents)
        # Not a `TaskGroup`: before Python 3.13, one that fails leaves the caller's task marked as cancelling.
        tasks = [
            asyncio.create_task(self._resolve_remaining(remaining, retries), name="zeebe incidents")
            for _ in incidents[:_CONCURRENCY]
        ]
        try:
            return sum(await asyncio.gather(*tasks))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _resolve_remaining(self, incidents: Iterator[OpenIncident], retries: int) -> int:
        resolved = 0
        for incident in incidents:
            with suppress(NotFound):
                await self._resolve(incident, retries)
                resolved += 1
        return resolved

    async def _resolve(self, incident: OpenIncident, retries: int) -> None:
        await self._call("resolve_incident", lambda backend: backend.resolve_incident(incident, retries))
