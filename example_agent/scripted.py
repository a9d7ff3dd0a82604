"""A stand-in for a language model, so that the example runs without a key."""

import re
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel


async def _reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Look up each order that the question names, ask to refund the delivered ones if it says so, and then sum up."""
    parts = [part for message in messages for part in message.parts]
    question = next(str(part.content) for part in parts if isinstance(part, UserPromptPart))
    results = [part for part in parts if isinstance(part, ToolReturnPart)]
    calls: list[ModelResponsePart] = []
    if len(messages) == 1:
        order_ids = dict.fromkeys(re.findall(r"\b[A-Z]\d+\b", question))
        calls = [ToolCallPart("look-up-order", {"orderId": order_id}) for order_id in order_ids]
    elif "refund" in question.lower() and all(result.tool_name != "refund" for result in results):
        orders: list[Any] = [result.content for result in results if isinstance(result.content, dict)]
        delivered = [order["orderId"] for order in orders if order["status"] == "delivered"]
        calls = [ToolCallPart("refund", {"orderId": order_id, "reason": question}) for order_id in delivered]
    answer = " ".join(_sentence(result.content) for result in results) or "Which order is it about?"
    return ModelResponse(calls or [TextPart(answer)])


def _sentence(result: object) -> str:
    return f"Order {result['orderId']} is {result['status']}." if isinstance(result, dict) else str(result)


scripted_model = FunctionModel(_reply)
