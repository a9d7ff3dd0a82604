"""The routes for the embedded engine's process instances. A cluster's instances are never shown."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel

from fastapi_zeebe._app.admin.index import STATES, InstanceIndex, InstanceState
from fastapi_zeebe._app.admin.instance import InstanceDetail, InstanceSummary, describe, summarise
from fastapi_zeebe._app.admin.waits import Tracebacks

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine import Instance


class InstanceList(BaseModel):
    """One page of instances. `counts` are by state, for all pages. `next` is the next page's `before`, if any."""

    counts: dict[InstanceState, int]
    instances: list[InstanceSummary]
    next: str | None


def add_routes(router: APIRouter, current_index: Callable[[], InstanceIndex | None], tracebacks: Tracebacks) -> None:
    def require_index() -> InstanceIndex:
        if (index := current_index()) is None:
            raise HTTPException(404, "Instances are shown only on the embedded engine")
        return index

    # These are async because the engine may be read only on the event loop.
    @router.get("/instances")
    async def list_instances(
        model_key: str | None = None,
        process_id: str | None = None,
        state: InstanceState | None = None,
        search: Annotated[str, Query(description="A key, or a part of a business id.")] = "",
        before: int | None = None,
        limit: Annotated[int, Query(ge=0, le=1000)] = 50,
    ) -> InstanceList:
        """The embedded engine's instances, newest first."""
        index = require_index()
        models = [
            model
            for model in index.engine.definitions.values()
            if model_key in (None, str(model.key)) and process_id in (None, model.id)
        ]
        found: Iterator[Instance]
        if search:
            matches = [instance for instance in _matching(index, search) if instance.definition in models]
            counts = Counter(map(index.state_of, matches))
            older = (instance for instance in matches if before is None or instance.key < before)
            found = (instance for instance in older if state in (None, index.state_of(instance)))
        else:
            counts = +Counter({counted: index.count(models, counted) for counted in STATES})
            found = index.newest_first(models, state, before)
        page = [summarise(instance, index) for instance in islice(found, limit)]
        has_more = next(found, None) is not None
        return InstanceList(counts=counts, instances=page, next=page[-1].key if page and has_more else None)

    @router.get("/instances/{instance_key}")
    async def read_instance(instance_key: int) -> InstanceDetail:
        """The path, waits, incidents and variables of one of the embedded engine's instances."""
        index = require_index()
        if (instance := index.engine.instances.get(instance_key)) is None:
            raise HTTPException(404, "No instance has this key")
        return describe(instance, index, tracebacks)


def _matching(index: InstanceIndex, search: str) -> list["Instance"]:
    """Newest first. Business ids are matched in any case."""
    text = search.strip().lower()
    key = int(text) if text.isdecimal() and len(text) < 20 else None
    return [
        instance
        for instance in reversed(list(index.engine.instances.values()))
        if instance.key == key or (instance.business_id and text in instance.business_id.lower())
    ]
