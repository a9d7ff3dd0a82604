"""Searches: sorting and paging. Unlike a cluster's, they are consistent at once."""

import base64
import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cmp_to_key
from operator import attrgetter
from typing import Any

from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.rest.bodies import Page, Query
from fastapi_zeebe._embedded.rest.filters import predicate
from fastapi_zeebe._embedded.rest.problems import invalid
from fastapi_zeebe._embedded.rest.views import Column, View

_DEFAULT_LIMIT = 100
Order = list[tuple[Column, bool]]
"""Columns to sort by, each with whether it is descending."""


class Searches:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._last: tuple[object, list[Any]] = (None, [])

    def run(self, view: View, query: Query) -> dict[str, Any]:
        order, page = _order(view, query), query.page or Page.model_construct()
        # Paging asks the same question many times, and would otherwise take quadratic time.
        question = (view, repr(query.filter), query.sort, self._engine.runtime.revision)
        if self._last[0] != question:
            self._last = (question, self._matches(view, query.filter or {}, order))
        matches = self._last[1]
        records = matches[_window(matches, order, page)]
        return {
            "items": [view.render(record) for record in records],
            "page": {
                "totalItems": len(matches),
                "hasMoreTotalItems": False,
                "startCursor": _cursor(records[0], order) if records else None,
                "endCursor": _cursor(records[-1], order) if records else None,
            },
        }

    def _matches(self, view: View, conditions: dict[str, Any], order: Order) -> list[Any]:
        test = predicate(view, conditions)
        matches = list(filter(test, self._candidates(view, conditions.get("processInstanceKey"))))
        for column, descending in reversed(order):
            present = [record for record in matches if column.read(record) is not None]
            absent = [record for record in matches if column.read(record) is None]
            matches = sorted(present, key=column.read, reverse=descending) + absent
        return matches

    def _candidates(self, view: View, instance_key: Any) -> Iterable[Any]:
        if isinstance(instance_key, dict):
            instance_key = instance_key.get("$eq")
        if instance_key is None or view.of_instance is None:
            return view.everything(self._engine)
        instance = self._engine.instances.get(int(instance_key))
        return view.of_instance(self._engine, instance) if instance else ()


def _order(view: View, query: Query) -> Order:
    order: Order = []
    for sort in query.sort or ():
        column = view.shown.get(sort.field)
        if column is None or column.type == "json" or sort.field == "tags":
            raise invalid(f"Unknown sortBy: {sort.field}")
        order.append((column, sort.order in ("DESC", "desc")))
    return [*order, (Column("key", attrgetter("key")), False)]


def _cursor(record: Any, order: Order) -> str:
    return base64.b64encode(json.dumps([column.read(record) for column, _ in order]).encode()).decode()


def _window(matches: list[Any], order: Order, page: Page) -> slice:
    limit = _DEFAULT_LIMIT if page.limit is None else page.limit
    if sum(given is not None for given in (page.offset, page.after, page.before)) > 1:
        raise invalid("Only one of from, after and before may be given.")
    cursor = page.after or page.before
    if not cursor:
        return slice(page.offset or 0, (page.offset or 0) + limit)

    def compare(ours: list[Any], theirs: list[Any]) -> int:
        for (_, descending), a, b in list(zip(order, ours, theirs, strict=True)):
            if a != b:
                return 1 if a is None else -1 if b is None or (a < b) != descending else 1
        return 0

    rank = cmp_to_key(compare)
    try:
        find = bisect_right if page.after else bisect_left
        wanted = rank(json.loads(base64.b64decode(cursor, validate=True)))
        at = find(matches, wanted, key=lambda record: rank([column.read(record) for column, _ in order]))
    except (ValueError, TypeError, RecursionError):
        raise invalid("The cursor does not come from a search with this sort order.") from None
    return slice(at, at + limit) if page.after else slice(max(at - limit, 0), at)
