"""What the shop stores."""

from decimal import Decimal
from enum import StrEnum

from sqlalchemy import ForeignKey
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Status(StrEnum):
    PLACED = "placed"
    RESERVED = "reserved"
    AWAITING_PAYMENT = "awaiting_payment"
    SHIPPED = "shipped"
    REJECTED = "rejected"
    CANCELLED = "cancelled"


class Base(DeclarativeBase):
    pass


class Product(Base):
    __tablename__ = "products"

    sku: Mapped[str] = mapped_column(primary_key=True)
    price_cents: Mapped[int]
    in_stock: Mapped[int]


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[str] = mapped_column(primary_key=True)
    sku: Mapped[str] = mapped_column(ForeignKey(Product.sku))
    quantity: Mapped[int]
    amount_cents: Mapped[int]
    status: Mapped[Status] = mapped_column(default=Status.PLACED)
    tracking_number: Mapped[str | None]

    @property
    def amount(self) -> Decimal:
        return Decimal(self.amount_cents).scaleb(-2)
