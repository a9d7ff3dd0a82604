"""The payment provider and the carrier. Both are fakes: a real service calls their APIs here."""

import asyncio
from decimal import Decimal
from typing import Annotated

from fastapi import Depends

from example_app.settings import CurrentSettings
from example_app.telemetry import tracer


class PaymentProvider:
    async def request(self, order_id: str, amount: Decimal, *, idempotency_key: str) -> str:
        """Ask the customer to pay. The same key gives the same payment."""
        with tracer.start_as_current_span("ask the payment provider"):
            return f"pay-{idempotency_key[:8]}"

    async def is_paid(self, order_id: str) -> bool:
        return True

    async def void(self, payment_id: str) -> None:
        """Withdraw the request, and refund it if it was paid meanwhile. A repeat does nothing."""


class Carrier:
    def __init__(self, delay: float) -> None:
        self._delay = delay

    async def book(self, order_id: str, *, idempotency_key: str) -> str:
        """Returns the tracking number. The same key gives the same parcel."""
        with tracer.start_as_current_span("book the carrier"):
            await asyncio.sleep(self._delay)
            return f"TRK-{idempotency_key[:8].upper()}"


async def get_payment_provider() -> PaymentProvider:
    return PaymentProvider()


async def get_carrier(settings: CurrentSettings) -> Carrier:
    return Carrier(settings.carrier_delay)


Payments = Annotated[PaymentProvider, Depends(get_payment_provider)]
Shipping = Annotated[Carrier, Depends(get_carrier)]
