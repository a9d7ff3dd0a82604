"""The order process as the app's code sees it. `fastapi-zeebe check` holds these handles against the model."""

from decimal import Decimal
from typing import Annotated

from fastapi import Depends
from pydantic import BaseModel

from fastapi_zeebe import JobRouter, ZeebeClient, get_client

Client = Annotated[ZeebeClient, Depends(get_client)]


class OrderPlaced(BaseModel):
    """The variables that the process starts with: `orderId` and `amount`."""

    order_id: str
    amount: Decimal


handles = JobRouter()
order_process = handles.process("order", input=OrderPlaced)
payment_message = handles.message("payment-received")
