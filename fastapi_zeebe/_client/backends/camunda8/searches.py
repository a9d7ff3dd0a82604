"""Searches on Camunda 8, which pages by cursors."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi_zeebe._client.backends.camunda8.answers import expected
from fastapi_zeebe._client.backends.camunda8.base import Camunda8Base, given, path_of
from fastapi_zeebe._client.backends.camunda8.filters import with_business_id_as_variable, write_filter
from fastapi_zeebe._client.backends.camunda8.rows import read_row, wire_name
from fastapi_zeebe._client.commands import Batch, Position, Query, SearchKind
from fastapi_zeebe._model.errors import EngineRejected, InvalidCursor

_LARGE_PAGE = 1000
# A job's state in the search is its latest event, and activation is not one.
_OPEN_JOB_STATES = ("CREATED", "FAILED", "TIMED_OUT", "RETRIES_UPDATED", "MIGRATED")
_OPEN_JOB_STATES_SINCE_8_10 = ("TIMEOUT_UPDATED", "PRIORITY_UPDATED")


class Camunda8Searches(Camunda8Base):
    async def search(self, query: Query, size: int, cursor: str | None, within: str = "") -> Batch:
        """`within` is the path of the instance or task that has a search of its own for this kind of row."""
        kind = query.kind
        wanted = write_filter(kind, query.filters)
        if kind == "process-instances" and "businessId" in wanted and await self._known_version() < (8, 9):
            wanted = with_business_id_as_variable(wanted)
        order = [{"field": wire_name(kind, name), "order": "DESC" if down else "ASC"} for name, down in query.sort]
        body = given(filter=wanted or None, sort=order or None, page=given(limit=size, after=cursor))
        path = f"{within}/{kind}/search" + ("?truncateValues=false" if kind == "variables" else "")
        answer = await self._channel.send("POST", path, body)
        with expected():
            items, page = answer["items"], answer["page"]
            if kind == "variables":
                items = [await self._whole_variable(item) for item in items]
            total = page.get("totalItems") or 0
            # A full page has a cursor even if it is the last. Only on the first page does the total prove that.
            is_all = cursor is None and total == len(items) and not page.get("hasMoreTotalItems")
            end_cursor = None if is_all or len(items) < size else page.get("endCursor")
            return Batch([read_row(kind, item) for item in items], end_cursor, total)

    async def search_page(self, query: Query, limit: int, position: Position) -> Batch:
        try:
            items, cursor, total = await self.search(query, limit, position.token or None)
        except EngineRejected as error:
            if position.token and error.status == 400:
                raise InvalidCursor from error
            raise
        offset = position.offset + len(items)
        # Rows of earlier pages may have left the search since, so the total only hints that this page is the last.
        if cursor is not None and offset >= total and not (await self.search(query, 1, cursor)).items:
            cursor = None
        return Batch(items, cursor and Position(offset, cursor), total)

    async def count_open_jobs(self, job_type: str, tenants: Sequence[str]) -> int:
        states = _OPEN_JOB_STATES + (_OPEN_JOB_STATES_SINCE_8_10 if await self._known_version() >= (8, 10) else ())
        filters = {"type": job_type, "tenant_id": {"$in": tenants}, "state": {"$in": states}, "retries": {"$gt": 0}}
        return (await self.search(Query("jobs", filters), 1, None)).total

    async def _rows(self, kind: SearchKind, filters: Mapping[str, Any], within: str = "") -> list[Any]:
        """Every row that matches, in any tenant."""
        rows, cursor = [], None
        while True:
            items, cursor, _ = await self.search(Query(kind, filters), _LARGE_PAGE, cursor, within)
            rows += items
            if cursor is None:
                return rows

    async def _get(self, kind: SearchKind, key: str) -> Any:
        answer = await self._channel.send("GET", path_of(kind, key))
        with expected():
            return read_row(kind, answer)

    async def _whole_variable(self, item: dict[str, Any]) -> Any:
        """A gateway that does not know `truncateValues` shortens a long variable, which is then no longer JSON."""
        if not item.get("isTruncated"):
            return item
        return await self._channel.send("GET", path_of("variables", item["variableKey"]))
