"""Filtering, sorting and paging."""

import base64
import json
import math
from bisect import bisect_left, bisect_right
from functools import cmp_to_key
from operator import attrgetter
from typing import Any, NamedTuple

from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.rest.problems import not_found
from fastapi_zeebe._embedded.rest.search.columns import Column, View
from fastapi_zeebe._embedded.rest.search.filters import as_list, predicate
from fastapi_zeebe._embedded.rest.search.tables import LaggingStorage, LiveStorage, Storage, Table
from fastapi_zeebe._embedded.service.bodies import Page, Query
from fastapi_zeebe._embedded.service.errors import InvalidRequest

_DEFAULT_LIMIT = 100
Order = list[tuple[Column, bool]]
"""Columns to sort by, each with whether it is descending."""


class Row:
    """One row of a table. `row[name]` reads any of its columns."""

    def __init__(self, view: View, record: Any) -> None:
        self._view = view
        self._record = record

    def __getitem__(self, name: str) -> Any:
        return self._view.columns[name].read(self._record)

    def render(self) -> dict[str, Any]:
        """The row as the REST API shows it."""
        return {name: column.on_the_wire(self._record) for name, column in self._view.shown.items()}


class Within(NamedTuple):
    """A condition that a route adds to a search: the column has one of the keys."""

    column: str
    keys: tuple[int, ...]


class Searches:
    """Answers searches and reads by key from the engine's state of `lag` seconds ago."""

    def __init__(self, engine: Engine, lag: float) -> None:
        if not 0 <= lag < math.inf:
            raise ValueError(f"The search lag must be zero or more seconds, but is {lag!r}")
        self._storage: Storage = LaggingStorage(engine, math.ceil(lag * 1000)) if lag else LiveStorage(engine)
        self._last_question: object = None
        self._last_matches: list[Any] = []

    def get(self, view: View, key: int) -> Row:
        """Raises `HttpProblem` with 404 if there is no such row."""
        self._storage.refresh()
        table = self._storage.tables[view]
        if (record := table.get(key)) is None:
            raise not_found(view.name, key)
        return Row(table.view, record)

    def all(self, view: View, conditions: dict[str, Any], within: Within | None = None) -> list[Row]:
        """Every row that matches a filter, in the order of their keys."""
        self._storage.refresh()
        table = self._storage.tables[view]
        return [Row(table.view, row) for row in sorted(_filter(table, conditions, within), key=attrgetter("key"))]

    def search(self, view: View, query: Query, within: Within | None = None) -> dict[str, Any]:
        """One page of a search, as the REST API shows it."""
        table = self._storage.tables[view]
        order = _order(table.view, query)
        # Each page repeats the same search, so without this cache paging would take quadratic time.
        question = (view, repr(query.filter), query.sort, within, self._storage.refresh())
        if self._last_question != question:
            self._last_matches = _sort(_filter(table, query.filter or {}, within), order)
            self._last_question = question
        matches = self._last_matches
        rows = matches[_page_slice(matches, order, query.page or Page.model_construct())]
        return {
            "items": [Row(table.view, row).render() for row in rows],
            "page": {
                "totalItems": len(matches),
                "hasMoreTotalItems": False,
                "startCursor": _cursor(rows[0], order) if rows else None,
                "endCursor": _cursor(rows[-1], order) if rows else None,
            },
        }


def _filter(table: Table, conditions: dict[str, Any], within: Within | None) -> list[Any]:
    test, instance_key = predicate(table.view, conditions), conditions.get("processInstanceKey")
    if isinstance(instance_key, dict):
        instance_key = instance_key.get("$eq")
    rows = table.rows(None if instance_key is None else int(instance_key))
    if within is not None:
        read, keys = table.view.columns[within.column].read, set(within.keys)
        rows = (row for row in rows if not keys.isdisjoint(as_list(read(row))))
    return list(filter(test, rows))


def _sort(rows: list[Any], order: Order) -> list[Any]:
    """Rows without a value come last, in either direction."""
    for column, descending in reversed(order):
        present = [row for row in rows if column.read(row) is not None]
        absent = [row for row in rows if column.read(row) is None]
        rows = sorted(present, key=column.read, reverse=descending) + absent
    return rows


def _order(view: View, query: Query) -> Order:
    """The query's order. The key comes last, so that no two rows tie."""
    order: Order = []
    for sort in query.sort or ():
        if sort.field not in view.sortable.split():
            raise InvalidRequest(f"Unknown sortBy: {sort.field}")
        order.append((view.shown[sort.field], sort.order in ("DESC", "desc")))
    return [*order, (Column("key", attrgetter("key")), False)]


def _cursor(row: Any, order: Order) -> str:
    return base64.b64encode(json.dumps([column.read(row) for column, _ in order]).encode()).decode()


def _page_slice(matches: list[Any], order: Order, page: Page) -> slice:
    """The part of the sorted rows that a page covers. A cursor holds the values that its row was sorted by."""
    limit = _DEFAULT_LIMIT if page.limit is None else page.limit
    if sum(given is not None for given in (page.offset, page.after, page.before)) > 1:
        raise InvalidRequest("Only one of from, after and before may be given.")
    cursor = page.after or page.before
    if not cursor:
        return slice(page.offset or 0, (page.offset or 0) + limit)

    def compare(ours: list[Any], theirs: list[Any]) -> int:
        for (_, descending), left, right in list(zip(order, ours, theirs, strict=True)):
            if left != right:
                return 1 if left is None else -1 if right is None or (left < right) != descending else 1
        return 0

    rank = cmp_to_key(compare)
    try:
        find = bisect_right if page.after else bisect_left
        wanted = rank(json.loads(base64.b64decode(cursor, validate=True)))
        position = find(matches, wanted, key=lambda row: rank([column.read(row) for column, _ in order]))
    except (ValueError, TypeError, RecursionError):
        raise InvalidRequest("The cursor does not come from a search with this sort order.") from None
    return slice(position, position + limit) if page.after else slice(max(position - limit, 0), position)
