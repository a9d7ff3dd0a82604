"""Searches on Camunda 7, which pages by position."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fastapi_zeebe._client.backends.camunda7 import rows
from fastapi_zeebe._client.backends.camunda7.base import Camunda7Base
from fastapi_zeebe._client.backends.camunda7.errors import expected
from fastapi_zeebe._client.backends.camunda7.history import with_bytes
from fastapi_zeebe._client.backends.camunda7.queries import EngineQuery, translate
from fastapi_zeebe._client.commands import Batch, Position, Query, SearchKind
from fastapi_zeebe._client.http.channel import segment
from fastapi_zeebe._client.rows import IncidentRow, ProcessInstanceRow, UserTaskRow
from fastapi_zeebe._model.errors import NotFound
from fastapi_zeebe._model.job import DEFAULT_TENANT

_READERS = {
    "process-definitions": rows.read_definition_row,
    "element-instances": rows.read_element,
    "jobs": rows.read_job,
    "message-subscriptions": rows.read_subscription,
}


@dataclass(slots=True)
class _Cursor:
    offset: int = 0
    seen: set[str] = field(default_factory=set)


class Camunda7Searches(Camunda7Base):
    async def search(self, query: Query, size: int, cursor: _Cursor | None) -> Batch:
        asked, cursor = translate(query), cursor or _Cursor()
        offset = cursor.offset
        with expected():
            # Rows move up when the caller resolves or cancels those that it has seen. Go back to one that it has seen.
            while True:
                items = await self._fetch(asked, offset, size + 1)
                if offset == 0 or (items and items[0]["id"] in cursor.seen):
                    break
                offset = max(offset - size, 0)
            unseen = [item for item in items if item["id"] not in cursor.seen]
            found = await self._matching_rows(query.kind, asked, unseen)
        cursor.offset = offset + size
        cursor.seen.update(item["id"] for item in unseen)
        return Batch(found, cursor if len(items) > size else None)

    async def search_page(self, query: Query, limit: int, position: Position) -> Batch:
        asked, offset = translate(query), position.offset
        found: list[Any] = []
        with expected():
            total = (await self._rest.read(f"{asked.path}/count", asked.params, asked.body))["count"]
            while len(found) < limit and (items := await self._fetch(asked, offset, limit)):
                places = {item["id"]: offset + number for number, item in enumerate(items, 1)}
                found += (await self._matching_rows(query.kind, asked, items))[: limit - len(found)]
                offset = places[found[-1].key] if len(found) == limit else offset + len(items)
                if len(items) < limit:
                    break
        return Batch(found, Position(offset) if len(found) == limit and offset < total else None, total)

    async def count_open_jobs(self, job_type: str, tenants: Sequence[str]) -> int:
        query: dict[str, Any] = {"topicName": job_type, "withRetriesLeft": True, "active": True}
        if DEFAULT_TENANT not in tenants:  # This query cannot ask for the tasks that have no tenant.
            query["tenantIdIn"] = tenants
        with expected():
            return int((await self._rest.read("/external-task/count", body=query))["count"])

    async def _fetch(self, asked: EngineQuery, offset: int, count: int) -> list[Any]:
        params = asked.params | {"firstResult": offset, "maxResults": count}
        return list(await self._rest.read(asked.path, params, asked.body))

    async def _matching_rows(self, kind: SearchKind, asked: EngineQuery, items: list[Any]) -> list[Any]:
        found: list[Any]
        if kind == "variables":
            found = [rows.read_variable(item) for item in await with_bytes(self._rest, items)]
        elif kind == "process-instances":
            found = await self._read_instances(items)
        elif kind == "user-tasks":
            found = [await self._read_user_task(item) for item in items]
        elif kind == "incidents":
            found = [await self._read_incident(item) for item in items]
        else:
            found = [_READERS[kind](item) for item in items]
        return [row for row in found if all(getattr(row, name) == value for name, value in asked.checks.items())]

    async def _read_instances(self, items: list[Any]) -> list[ProcessInstanceRow]:
        instances = [rows.read_instance(item) for item in items]
        if not (active := [instance.key for instance in instances if instance.state == "ACTIVE"]):
            return instances
        with_incident = await self._rest.read(
            "/process-instance", body={"processInstanceIds": active, "withIncident": True}
        )
        stuck = {item["id"] for item in with_incident}
        return [instance.model_copy(update={"has_incident": instance.key in stuck}) for instance in instances]

    async def _read_incident(self, item: rows.Item) -> IncidentRow:
        return rows.read_incident(item, await self._definitions.process_id(item["processDefinitionId"]))

    async def _read_user_task(self, item: rows.Item) -> UserTaskRow:
        process_id = await self._definitions.process_id(item["processDefinitionId"])
        return rows.read_user_task(item, process_id, await self._candidates(item["id"]))

    async def _candidates(self, task_key: str) -> dict[str, list[str]]:
        """The engine lists a task without its candidates."""
        links = []
        with suppress(NotFound):  # The task has just ended.
            links = await self._rest.read(f"/task/{segment(task_key)}/identity-links", {"type": "candidate"})
        return {
            "candidate_users": sorted(link["userId"] for link in links if link["userId"]),
            "candidate_groups": sorted(link["groupId"] for link in links if link["groupId"]),
        }
