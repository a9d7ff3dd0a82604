"""The payment provider's webhook."""

from fastapi import APIRouter, HTTPException

from example_app.database import CurrentOrder, Session, store
from example_app.partners import Payments

router = APIRouter(prefix="/payments", tags=["payments"])


@router.post("/{order_id}", status_code=204)
async def payment_received(order: CurrentOrder, payments: Payments, session: Session) -> None:
    """Anyone can call a webhook, so the provider is asked whether it is true."""
    if not await payments.is_paid(order.id):
        raise HTTPException(409, "The order has not been paid")
    store.outbox(session).publish_message("payment-received", order.id)
    await session.commit()
