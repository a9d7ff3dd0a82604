"""Placing an order, and following it."""

import uuid
from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, UploadFile
from pydantic import BaseModel, Field

from example_app.database import CurrentOrder, Session, store
from example_app.tables import Order, Product, Status
from example_app.workflow import Client, OrderPlaced, order_process

router = APIRouter(prefix="/orders", tags=["orders"])


class NewOrder(BaseModel):
    sku: str = Field(pattern=r"^[\w-]{1,64}$", examples=["kettle"])
    quantity: int = Field(default=1, ge=1, le=1000)


class OrderView(BaseModel):
    id: str
    sku: str
    quantity: int
    amount: Decimal
    status: Status
    tracking_number: str | None


class Progress(BaseModel):
    """What a customer may see of the order's process. An incident's text is for operators only."""

    state: str
    waiting_at: list[str]
    stuck: bool


async def get_instance_key(order: CurrentOrder, session: Session, client: Client) -> str:
    """The outbox starts the process a moment after the order is placed, and the search shows it a moment later."""
    await session.close()  # Hold no database connection during the wait: the outbox needs one to send the start.
    instances = client.search_process_instances(process_id=order_process, business_id=order.id)
    if (instance := await instances.first(wait=2)) is None:
        raise HTTPException(409, "The order's process has not started yet")
    return instance.key


InstanceKey = Annotated[str, Depends(get_instance_key)]


@router.post("", status_code=202, response_model=OrderView)
async def place_order(new: NewOrder, session: Session) -> Order:
    if (product := await session.get(Product, new.sku)) is None:
        raise HTTPException(422, "There is no such product")
    order = Order(
        id=str(uuid.uuid4()), sku=new.sku, quantity=new.quantity, amount_cents=product.price_cents * new.quantity
    )
    session.add(order)
    # One commit holds the order and its start, so neither exists without the other, even while the engine is down.
    store.outbox(session).start_process(
        order_process, OrderPlaced(order_id=order.id, amount=order.amount), business_id=order.id
    )
    await session.commit()
    return order


@router.get("/{order_id}", response_model=OrderView)
async def show_order(order: CurrentOrder) -> Order:
    return order


@router.get("/{order_id}/progress")
async def show_progress(key: InstanceKey, client: Client) -> Progress:
    status = await client.get_process(key)
    return Progress(state=status.state, waiting_at=status.waiting_at, stuck=status.has_incident)


@router.put("/{order_id}/purchase-order", status_code=204)
async def attach_purchase_order(file: UploadFile, key: InstanceKey, client: Client) -> None:
    """Attach a file for the manager who approves a large order."""
    await client.set_variables(key, {"purchaseOrder": await client.upload_document(file)})
