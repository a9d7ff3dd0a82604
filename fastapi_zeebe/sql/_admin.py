"""Routes with which an operator sees the backlog, and retries or discards parked rows."""

from collections.abc import Sequence
from typing import Annotated, Protocol

from fastapi import APIRouter, HTTPException, Path, Query, params

from fastapi_zeebe.sql._rows import Backlog, ParkedRow

_RowId = Annotated[int, Path(ge=1, lt=2**63)]


class Operations(Protocol):
    """The methods of `SqlStore` that the routes call."""

    async def backlog(self) -> Backlog: ...

    async def parked(self, *, after: int, limit: int) -> list[ParkedRow]: ...

    async def retry(self, row_id: int) -> bool: ...

    async def retry_all(self) -> int: ...

    async def discard(self, row_id: int) -> bool: ...


def admin_router(store: Operations, dependencies: Sequence[params.Depends], prefix: str) -> APIRouter:
    router = APIRouter(prefix=prefix, dependencies=dependencies, tags=["outbox"])

    @router.get("")
    async def outbox_backlog() -> Backlog:
        return await store.backlog()

    @router.get("/parked")
    async def parked_rows(
        after: Annotated[int, Query(ge=0, lt=2**63)] = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 100
    ) -> list[ParkedRow]:
        return await store.parked(after=after, limit=limit)

    # PUT and DELETE, since a page on another site can make a signed-in browser send a POST.
    @router.put("/parked/retry")
    async def retry_all_rows() -> dict[str, int]:
        return {"retried": await store.retry_all()}

    @router.put("/parked/{row_id}/retry", status_code=204)
    async def retry_row(row_id: _RowId) -> None:
        _require(await store.retry(row_id))

    @router.delete("/parked/{row_id}", status_code=204)
    async def discard_row(row_id: _RowId) -> None:
        _require(await store.discard(row_id))

    return router


def _require(found: bool) -> None:
    if not found:
        raise HTTPException(404, "No parked row has this id")
