"""The agent, and the handlers of its two service tasks."""

import os
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from fastapi import Depends
from pydantic_ai import Agent
from pydantic_ai.models import Model

from example_agent.scripted import scripted_model
from fastapi_zeebe import AdHocResult, AdHocTools, JobRouter
from fastapi_zeebe.ai import agent_turn


@dataclass
class Order:
    order_id: str
    item: str
    total: Decimal
    status: str


ORDERS = {
    "kim": [Order("A1", "kettle", Decimal("39.90"), "delivered"), Order("A2", "teapot", Decimal("24.50"), "shipped")],
    "sam": [Order("B1", "mug", Decimal("8.00"), "delivered")],
}

jobs = JobRouter()
agent = Agent(instructions="You answer a shop's customers, briefly. Look an order up before you ask for its refund.")


async def get_model() -> Model | str:
    """`SUPPORT_MODEL` names a real model as pydantic-ai does, as `provider:name`."""
    return os.environ.get("SUPPORT_MODEL") or scripted_model


async def find_order(customer: str, order_id: str) -> Order | None:
    """The language model chooses `order_id`. It cannot choose `customer`, which is a variable of the process."""
    return next((order for order in ORDERS.get(customer, ()) if order.order_id == order_id), None)


FoundOrder = Annotated[Order | None, Depends(find_order)]


@jobs.job("support-agent", errors=["MAXIMUM_NUMBER_OF_MODEL_CALLS_REACHED"])
async def take_turn(question: str, tools: AdHocTools, model: Annotated[Model | str, Depends(get_model)]) -> AdHocResult:
    """Answer a customer's question."""
    return await agent_turn(agent, question, tools, model=model, result="answer", max_turns=6)


@jobs.job("look-up-order", result="order")
async def look_up_order(order: FoundOrder) -> Order | str:
    return order or "There is no such order."


@jobs.job("pay-refund", result="toolCallResult")
async def pay_refund(order: FoundOrder) -> str:
    """A real one would call the payment provider, with `job.idempotency_key`."""
    return f"{order.total} was refunded for order {order.order_id}." if order else "There is no such order."
