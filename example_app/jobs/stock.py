"""Jobs that change the stock. A job can be delivered twice, so `once` commits their writes with a marker."""

from sqlalchemy import update

from example_app.database import CurrentOrder, Session, store
from example_app.partners import Payments
from example_app.tables import Order, Product, Status
from fastapi_zeebe import BpmnError, JobRouter

jobs = JobRouter(concurrency=4, max_runtime=15)


@jobs.job("reserve-stock", errors=["OUT_OF_STOCK"])
@store.once()
async def reserve_stock(order: CurrentOrder, session: Session) -> None:
    """Take the order's quantity out of the stock."""
    taken = await session.scalar(
        update(Product)
        .where(Product.sku == order.sku, Product.in_stock >= order.quantity)
        .values(in_stock=Product.in_stock - order.quantity)
        .returning(Product.sku)
    )
    if taken is None:
        raise BpmnError("OUT_OF_STOCK")
    order.status = Status.RESERVED


@jobs.job("reject-order")
async def reject_order(order: CurrentOrder, session: Session) -> None:
    """Record that the order cannot be filled. Doing so twice does no harm."""
    order.status = Status.REJECTED
    await session.commit()


@jobs.job("cancel-order")
@store.once()
async def cancel_order(order: CurrentOrder, payment_id: str, payments: Payments, session: Session) -> None:
    """Withdraw the request for payment, and put the goods back."""
    await payments.void(payment_id)
    await _put_back(order, session)
    order.status = Status.CANCELLED


@jobs.job("decline-order")
@store.once()
async def decline_order(order: CurrentOrder, session: Session) -> None:
    """Put back the goods of an order that a manager has declined."""
    await _put_back(order, session)
    order.status = Status.REJECTED


async def _put_back(order: Order, session: Session) -> None:
    await session.execute(
        update(Product).where(Product.sku == order.sku).values(in_stock=Product.in_stock + order.quantity)
    )
