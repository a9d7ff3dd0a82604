"""Resolving incidents on Camunda 8."""

from collections.abc import Sequence

from fastapi_zeebe._client.backends.camunda8.searches import Camunda8Searches
from fastapi_zeebe._client.commands import OpenIncident
from fastapi_zeebe._client.http.channel import segment
from fastapi_zeebe._client.rows import IncidentRow
from fastapi_zeebe._model.errors import Conflict

_KEYS_PER_SEARCH = 500


class Camunda8Incidents(Camunda8Searches):
    async def incidents_to_resolve(self, rows: Sequence[IncidentRow], job_type: str | None) -> list[OpenIncident]:
        if job_type is not None:  # An incident does not tell its job's type.
            job_keys, matching = [row.job_key for row in rows if row.job_key], set()
            for start in range(0, len(job_keys), _KEYS_PER_SEARCH):
                filters = {"type": job_type, "key": {"$in": job_keys[start : start + _KEYS_PER_SEARCH]}}
                matching.update([job.key for job in await self._rows("jobs", filters)])
            rows = [row for row in rows if row.job_key in matching]
        return [OpenIncident(row.key, row.job_key if row.error_type.endswith("NO_RETRIES") else None) for row in rows]

    async def resolve_incident(self, incident: OpenIncident, retries: int) -> None:
        path, job_key = f"/incidents/{segment(incident.key)}/resolution", incident.exhausted_job
        if job_key is None:
            try:
                await self._channel.send("POST", path, {})
                return
            except Conflict:  # Its job has no retries left.
                job_key = next((row.job_key for row in await self._rows("incidents", {"key": incident.key})), None)
                if job_key is None:
                    raise
        await self._channel.send("PATCH", f"/jobs/{segment(job_key)}", {"changeset": {"retries": retries}})
        await self._channel.send("POST", path, {})
