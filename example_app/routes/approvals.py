"""The managers' inbox: large orders wait here for a decision."""

from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from example_app.security import require_admin
from example_app.workflow import Client
from fastapi_zeebe import Document, Page, UserTaskRow

router = APIRouter(prefix="/approvals", tags=["approvals"], dependencies=[Depends(require_admin)])


class LargeOrder(BaseModel):
    """What a manager sees of an order."""

    order_id: str
    amount: Decimal
    purchase_order: Document | None = None


class Verdict(BaseModel):
    approved: bool


async def get_approval(key: str, client: Client) -> UserTaskRow:
    """The engine lets this service act on any task, so check that this one is the managers'."""
    task = await client.get_user_task(key)
    if "managers" not in task.candidate_groups:
        raise HTTPException(404, "There is no such approval")
    return task


Approval = Annotated[UserTaskRow, Depends(get_approval)]


@router.get("")
async def list_approvals(client: Client, after: str | None = None) -> Page[UserTaskRow]:
    tasks = client.search_user_tasks(candidate_group="managers", state="CREATED", sort="creation_date")
    return await tasks.page(limit=20, after=after)


@router.get("/{key}")
async def show_approval(task: Approval, client: Client) -> LargeOrder:
    return await client.get_user_task_variables(task.key, model=LargeOrder)


@router.get("/{key}/purchase-order")
async def download_purchase_order(
    order: Annotated[LargeOrder, Depends(show_approval)], client: Client
) -> StreamingResponse:
    if (document := order.purchase_order) is None:
        raise HTTPException(404, "No purchase order is attached")
    return StreamingResponse(await client.stream_document(document), headers=document.download_headers)


@router.post("/{key}", status_code=204)
async def decide(task: Approval, verdict: Verdict, client: Client) -> None:
    """A second decision on the same task answers 404."""
    await client.complete_user_task(task.key, verdict)
