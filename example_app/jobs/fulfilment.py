"""Jobs that call other companies. With `job.idempotency_key`, they can tell a repeated job from a new order."""

from decimal import Decimal

from pydantic import BaseModel
from sqlalchemy import update

from example_app.database import Session
from example_app.partners import Payments, Shipping
from example_app.tables import Order, Status
from fastapi_zeebe import CircuitBreaker, Job, JobRouter

jobs = JobRouter(concurrency=8, max_runtime=15)


class PaymentRequest(BaseModel):
    payment_id: str


class Shipment(BaseModel):
    tracking_number: str


@jobs.job("request-payment", breaker=CircuitBreaker(failures=10, reset_after=30))
async def request_payment(
    order_id: str, amount: Decimal, payments: Payments, session: Session, job: Job
) -> PaymentRequest:
    """Ask the customer to pay."""
    payment_id = await payments.request(order_id, amount, idempotency_key=job.idempotency_key)
    # If this job runs again late, it must not reset the status of a shipped order.
    reserved = update(Order).where(Order.id == order_id, Order.status == Status.RESERVED)
    await session.execute(reserved.values(status=Status.AWAITING_PAYMENT))
    await session.commit()
    return PaymentRequest(payment_id=payment_id)


@jobs.job("ship-order", rate_limit="600/minute")
async def ship_order(order_id: str, carrier: Shipping, session: Session, job: Job) -> Shipment:
    """Book a parcel with the carrier."""
    number = await carrier.book(order_id, idempotency_key=job.idempotency_key)
    await session.execute(
        update(Order).where(Order.id == order_id).values(status=Status.SHIPPED, tracking_number=number)
    )
    await session.commit()
    return Shipment(tracking_number=number)
