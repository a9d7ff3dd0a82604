"""Our handlers. Each gives the same result from the same three variables, in another of the ways that users write."""

import asyncio
import json
import time
from typing import Annotated

from fastapi import Depends
from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from benchmarks.standin.payloads import variables


async def plain(order_id: str, amount: float, quantity: int):
    return {"total": amount * quantity}


async def timed(order_id: str, amount: float, quantity: int):
    return {"total": amount * quantity, "began": time.monotonic()}


async def slow(order_id: str, amount: float, quantity: int):
    await asyncio.sleep(0.1)
    return {"total": amount * quantity}


def blocking(order_id: str, amount: float, quantity: int):
    return {"total": amount * quantity}


def computing(order_id: str, amount: float, quantity: int):
    """Holds the GIL for two seconds."""
    end = time.monotonic() + 2
    while time.monotonic() < end:
        sum(range(1000))
    return {"total": amount * quantity}


async def get_rate():
    return 1


async def get_session():
    yield object()


async def get_repository(session: Annotated[object, Depends(get_session)]):
    yield [session]


def get_blocking_rate():
    return 1


async def one_dependency(order_id: str, amount: float, quantity: int, rate: Annotated[int, Depends(get_rate)]):
    return {"total": amount * quantity * rate}


async def three_dependencies(
    order_id: str,
    amount: float,
    quantity: int,
    rate: Annotated[int, Depends(get_rate)],
    repository: Annotated[list, Depends(get_repository)],
):
    return {"total": amount * quantity * rate}


async def blocking_dependency(
    order_id: str, amount: float, quantity: int, rate: Annotated[int, Depends(get_blocking_rate)]
):
    return {"total": amount * quantity * rate}


class Address(BaseModel):
    full_name: str
    postal_code: str
    country_code: str


class Line(BaseModel):
    product_id: str
    unit_price: float
    item_count: int


class Basket(BaseModel):
    ship_to: Address
    lines: list[Line]


class Priced(BaseModel):
    total: float
    basket: Basket


async def nested(order_id: str, amount: float, quantity: int, basket: Basket) -> Priced:
    return Priced(total=amount * quantity, basket=basket)


def running_pydantic(payload):
    """The yardstick for `nested`: pydantic validates and dumps the same basket, in a process with the same heap."""

    class CamelAddress(Address, alias_generator=to_camel): ...

    class CamelLine(Line, alias_generator=to_camel): ...

    class CamelBasket(BaseModel, alias_generator=to_camel):
        ship_to: CamelAddress
        lines: list[CamelLine]

    text = json.dumps(variables(payload)["basket"], separators=(",", ":")).encode()

    async def handler(order_id: str, amount: float, quantity: int):
        CamelBasket.model_validate_json(text).model_dump_json(by_alias=True)
        return {"total": amount * quantity}

    return handler


async def document(order_id: str, amount: float, quantity: int, document: str):
    return {"total": amount * quantity, "document": document}


async def slow_document(order_id: str, amount: float, quantity: int, document: str):
    await asyncio.sleep(0.1)
    return {"total": amount * quantity, "document": document}
