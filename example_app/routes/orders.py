"""Placing an order, and following it."""

import uuid
from decimal import Decimal

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from example_app.database import CurrentOrder, Session, store
from example_app.tables import Order, Product, Status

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


class OrderPlaced(BaseModel):
    """The variables that the process starts with: `orderId` and `amount`."""

    order_id: str
    amount: Decimal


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
        "order", OrderPlaced(order_id=order.id, amount=order.amount), business_id=order.id
    )
    await session.commit()
    return order


@router.get("/{order_id}", response_model=OrderView)
async def show_order(order: CurrentOrder) -> Order:
    return order
