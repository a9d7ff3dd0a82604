"""The payment provider's webhook."""

from fastapi import APIRouter, HTTPException

from example_app.database import CurrentOrder, Session, store
from example_app.partners import Payments
from example_app.workflow import payment_message

router = APIRouter(prefix="/payments", tags=["payments"])


@router.post("/{order_id}", status_code=204)
async def payment_received(order: CurrentOrder, payments: Payments, session: Session) -> None:
    """Anyone can call a webhook, so ask the provider whether the order is really paid."""
    if not await payments.is_paid(order.id):
        raise HTTPException(409, "The order has not been paid")
    store.outbox(session).publish_message(payment_message, order.id)
    await session.commit()
