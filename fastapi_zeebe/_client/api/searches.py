"""Searches: iterators over all the rows that match, which can also be read a page at a time."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, TypeAlias, TypeVar, cast

from fastapi_zeebe._client.api.base import BaseCalls, as_list, lag_pauses
from fastapi_zeebe._client.commands import Position, Query, SearchKind, Sort
from fastapi_zeebe._client.cursors import read_cursor, write_cursor
from fastapi_zeebe._client.rows import (
    ElementInstanceRow,
    IncidentRow,
    JobRow,
    MessageSubscriptionRow,
    Page,
    ProcessDefinitionRow,
    ProcessInstanceRow,
    Row,
    UserTaskRow,
    VariableRow,
)
from fastapi_zeebe._model.clock import Duration, seconds

_Row = TypeVar("_Row", bound=Row)

Order: TypeAlias = str | Sequence[str]

BATCH_SIZE = 100
_MAX_LIMIT = 10_000


class Search(AsyncIterator[_Row]):
    """The rows that match a search, within the client's tenant. A cluster's search lags a little behind its engine.

    Iterate over it for every row, or call `page` or `first`. Nothing is sent until then. Each of these raises
    `EngineRejected` for a filter or a sort field that the engine does not know.
    """

    def __init__(self, calls: BaseCalls, query: Query, row_type: type[_Row]) -> None:
        self._calls = calls
        filters = _satisfiable(query.filters)
        self._matches_nothing = filters is None
        self._query = query._replace(filters=filters or {})
        self._row_type = row_type
        self._operation = f"search {query.kind}"
        self._rows = self._every_row()

    async def __anext__(self) -> _Row:
        return await anext(self._rows)

    async def aclose(self) -> None:
        """End the iteration early. A search holds no connection, so this is optional."""
        await self._rows.aclose()

    async def page(self, limit: int = BATCH_SIZE, after: str | None = None) -> Page[_Row]:
        """Up to `limit` rows, from the start or `after` the `next` cursor of an earlier page.

        Raises `InvalidCursor` if `after` is not a cursor of such a search, which a route answers with 400.
        """
        if isinstance(limit, bool) or not isinstance(limit, int) or not 1 <= limit <= _MAX_LIMIT:
            raise ValueError(f"limit must be from 1 to {_MAX_LIMIT}")
        query = self._query
        position = read_cursor(after, query) if after else Position()
        page_type = cast(Any, Page)[self._row_type]
        if self._matches_nothing:
            return cast(Page[_Row], page_type(items=[], next=None, total=0))
        page = await self._calls._call(
            self._operation, lambda backend: backend.search_page(query, limit, position), idempotent=True
        )
        cursor = page.cursor and write_cursor(page.cursor, query)
        return cast(Page[_Row], page_type(items=page.items, next=cursor, total=page.total))

    async def first(self, *, wait: Duration = 0) -> _Row | None:
        """The first row, or `None` if none has appeared within `wait`."""
        pauses = lag_pauses(seconds(wait, "wait"))
        while True:
            async with aclosing(self._every_row(batch_size=1)) as rows:
                row = await anext(rows, None)
            if row is not None or (pause := next(pauses, None)) is None:
                return row
            await self._calls._link.get().pause(pause)

    async def _every_row(self, batch_size: int = BATCH_SIZE) -> AsyncGenerator[_Row]:
        query, cursor = self._query, None
        while not self._matches_nothing:
            batch = await self._calls._call(
                self._operation, lambda backend: backend.search(query, batch_size, cursor), idempotent=True
            )
            for row in batch.items:
                yield row
            if (cursor := batch.cursor) is None:
                return


class SearchCalls(BaseCalls):
    """The part of the client for searches."""

    def search_process_instances(self, /, *, sort: Order = (), **filters: Any) -> Search[ProcessInstanceRow]:
        """Search process instances.

        The filters of every search are Camunda's, spelt as in Python: `process_id="order", state="ACTIVE"`, or
        `state={"$in": [...]}`, or `variables={"orderId": "A1"}`. `tenant_id=None` searches every tenant. `sort` is a
        field or a list of fields, with `-` in front for descending order: `sort="-start_date"`.
        """
        return self._search("process-instances", ProcessInstanceRow, sort, filters)

    def search_process_definitions(self, /, *, sort: Order = (), **filters: Any) -> Search[ProcessDefinitionRow]:
        """Search deployed versions of processes, such as by `process_id` and `is_latest_version`."""
        return self._search("process-definitions", ProcessDefinitionRow, sort, filters)

    def search_element_instances(self, /, *, sort: Order = (), **filters: Any) -> Search[ElementInstanceRow]:
        """Search the elements that instances have visited, such as by `process_instance_key` and `state`."""
        return self._search("element-instances", ElementInstanceRow, sort, filters)

    def search_variables(self, /, *, sort: Order = (), **filters: Any) -> Search[VariableRow]:
        """Search the variables of every scope, such as by `process_instance_key`, `name` and `value`."""
        return self._search("variables", VariableRow, sort, filters)

    def search_incidents(self, /, *, sort: Order = (), **filters: Any) -> Search[IncidentRow]:
        """Search incidents, such as by `process_id`, `element_id` and `state="ACTIVE"`."""
        return self._search("incidents", IncidentRow, sort, filters)

    def search_user_tasks(self, /, *, sort: Order = (), **filters: Any) -> Search[UserTaskRow]:
        """Search user tasks, such as by `assignee`, `candidate_group` and `state="CREATED"` for open ones."""
        return self._search("user-tasks", UserTaskRow, sort, filters)

    def search_jobs(self, /, *, sort: Order = (), **filters: Any) -> Search[JobRow]:
        """Search jobs, such as by `type` and `state`."""
        return self._search("jobs", JobRow, sort, filters)

    def search_message_subscriptions(self, /, *, sort: Order = (), **filters: Any) -> Search[MessageSubscriptionRow]:
        """Search the waits for messages, such as by `message_name` and `process_instance_key`."""
        return self._search("message-subscriptions", MessageSubscriptionRow, sort, filters)

    def _search(self, kind: SearchKind, row_type: type[_Row], sort: Order, filters: dict[str, Any]) -> Search[_Row]:
        order = tuple(Sort(field.removeprefix("-"), descending=field.startswith("-")) for field in as_list(sort))
        return Search(self, Query(kind, self._filters(filters), order), row_type)


def _satisfiable(filters: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The filters without the alternatives that no row can meet, or `None` if no row can meet the whole.

    Camunda ignores an empty `$in`, so the inbox of a user who is in no group would have everyone's tasks.
    """
    if any(_has_empty_choice(value) for name, value in filters.items() if name != "$or"):
        return None
    if not filters.get("$or"):
        return filters
    alternatives = [alternative for alternative in filters["$or"] if not _has_empty_choice(alternative)]
    return {**filters, "$or": alternatives} if alternatives else None


def _has_empty_choice(condition: Any) -> bool:
    if isinstance(condition, dict):
        return condition.get("$in") == [] or any(map(_has_empty_choice, condition.values()))
    return isinstance(condition, list) and any(map(_has_empty_choice, condition))
