"""Incidents on Camunda 7, where one in a called process has a copy in each of its callers."""

from collections.abc import Sequence

from fastapi_zeebe._client.backends.camunda7.errors import expected
from fastapi_zeebe._client.backends.camunda7.rows import Item
from fastapi_zeebe._client.backends.camunda7.searches import Camunda7Searches
from fastapi_zeebe._client.commands import OpenIncident
from fastapi_zeebe._client.http.channel import segment
from fastapi_zeebe._client.rows import IncidentRow

_RETRIED_AT = {"failedExternalTask": "/external-task", "failedJob": "/job"}


class Camunda7Incidents(Camunda7Searches):
    async def incidents_to_resolve(self, rows: Sequence[IncidentRow], job_type: str | None) -> list[OpenIncident]:
        with expected():
            if job_type is not None and rows:
                tasks = await self._rest.read("/external-task", {"topicName": job_type, "noRetriesLeft": True})
                failed = {task["id"] for task in tasks}
                rows = [row for row in rows if row.job_key in failed]
            return [OpenIncident(key) for key in dict.fromkeys(_cause_of(row.raw) for row in rows)]

    async def resolve_incident(self, incident: OpenIncident, retries: int) -> None:
        with expected():
            cause = await self._root_cause(await self._rest.read(f"/incident/{segment(incident.key)}"))
            place = _RETRIED_AT.get(cause["incidentType"])
        if place is None:
            await self._rest.send("DELETE", f"/incident/{segment(cause['id'])}")
        else:
            await self._rest.send("PUT", f"{place}/{segment(cause['configuration'])}/retries", {"retries": retries})

    async def _incidents_of(self, instance_key: str) -> list[IncidentRow]:
        """The open incidents of an instance and of the processes that it has called."""
        items = await self._rest.read("/incident", {"processInstanceId": instance_key})
        return [await self._read_incident(await self._root_cause(item)) for item in items]

    async def _root_cause(self, incident: Item) -> Item:
        key = _cause_of(incident)
        return incident if key == incident["id"] else await self._rest.read(f"/incident/{segment(key)}")


def _cause_of(incident: Item) -> str:
    return str(incident["rootCauseIncidentId"] or incident["id"])
