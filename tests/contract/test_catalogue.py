import functools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from fastapi import Depends, FastAPI
from pydantic import AliasChoices, AliasPath, BaseModel, Field, PlainSerializer, RootModel, SecretStr, computed_field
from typing_extensions import TypedDict

from fastapi_zeebe import CircuitBreaker, Defer, Job, RateLimit, TaskHeader, UserTask, Variable, Variables, Zeebe
from fastapi_zeebe._contract.catalogue import catalogue
from fastapi_zeebe._contract.schemas import paths_in


@dataclass
class Address:
    zip_code: str


class Extras(TypedDict):
    gift_wrap: bool


class Card(BaseModel):
    pay_kind: Literal["card"]


class Invoice(BaseModel):
    pay_kind: Literal["invoice"]


class Order(BaseModel):
    order_id: str
    legacy_ref: str = Field(alias="legacy_REF")
    ship_to: list[Address] = [Address("1")]
    extra_wishes: Extras | None = None
    paid_by: Annotated[Card | Invoice, Field(discriminator="pay_kind")]
    split_from: "Order | None" = None


class Receipt(BaseModel):
    net_amount: Decimal

    @computed_field
    def gross_amount(self) -> Decimal:
        return self.net_amount * 2


def entry_of(function, settings=None, **options):
    zeebe = Zeebe(**settings or {})
    zeebe.job("work", **options)(function)
    (entry,) = catalogue(zeebe._plans(FastAPI()))
    return json.loads(entry.model_dump_json())


def test_names_are_the_engines_at_every_depth():
    def work(the_order: Order): ...

    schema = entry_of(work)["input"]
    assert {".".join(path) for path in paths_in(schema)} >= {
        "theOrder.orderId",
        "theOrder.legacy_REF",
        "theOrder.shipTo.zipCode",
        "theOrder.extraWishes.gift_wrap",
        "theOrder.paidBy.payKind",
        "theOrder.splitFrom.orderId",
    }
    order = schema["$defs"]["Order"]
    assert order["required"] == ["orderId", "legacy_REF", "paidBy"]
    assert order["properties"]["shipTo"]["default"] == [{"zipCode": "1"}]
    assert order["properties"]["paidBy"]["discriminator"]["propertyName"] == "payKind"


def test_preserved_names_stay_as_they_are():
    def work(the_order: Order) -> Receipt: ...

    entry = entry_of(work, {"variable_case": "preserve"})
    assert ("the_order", "ship_to", "zip_code") in paths_in(entry["input"])
    assert list(entry["output"]["properties"]) == ["net_amount", "gross_amount"]


def test_inputs_come_from_the_handler_and_its_dependencies():
    def customer(customer_id: int): ...

    def work(
        job: Job,
        who: Annotated[None, Depends(customer)],
        address: Annotated[Address, Variables()],
        exact: Annotated[str, Variable("Exact_Name")],
        url: Annotated[str, TaskHeader("url")],
        tries: Annotated[int, TaskHeader("tries")] = 2,
        amount: Annotated[Decimal, Field(gt=0, description="In euros")] = Decimal("1.5"),
    ): ...

    entry = entry_of(work, fetch_variables=["note"])
    assert entry["input"] == {
        "type": "object",
        "properties": {
            "zipCode": {"type": "string"},
            "Exact_Name": {"type": "string"},
            "amount": {"type": "number", "exclusiveMinimum": 0, "description": "In euros", "default": 1.5},
            "customerId": {"type": "integer"},
            "note": {},
        },
        "required": ["zipCode", "Exact_Name", "customerId"],
    }
    assert entry["headers"] == [
        {"name": "url", "required": True, "json_schema": {"type": "string"}},
        {"name": "tries", "required": False, "json_schema": {"type": "integer", "default": 2}},
    ]


def test_a_secret_default_is_left_out():
    class Login(BaseModel):
        password: SecretStr = SecretStr("hunter2")

    def work(login: Login, token: SecretStr = SecretStr("hunter2")): ...

    assert "default" not in json.dumps(entry_of(work)["input"])


def test_results():
    def model() -> Receipt: ...
    def maybe() -> Receipt | Defer | None: ...
    def nothing() -> None: ...
    def named() -> list[Address]: ...
    def either() -> Card | Receipt: ...

    def open_ended() -> dict[str, int]: ...
    def untyped(): ...

    undeclared = {"type": "object", "properties": {}, "description": "not declared"}
    assert entry_of(model)["output"]["properties"]["netAmount"] == {"type": "number"}
    assert entry_of(model)["output"]["required"] == ["netAmount", "grossAmount"]
    assert "required" not in entry_of(maybe)["output"]
    assert entry_of(nothing)["output"] == {"type": "object", "properties": {}}
    assert paths_in(entry_of(named, result="stops")["output"]) == [("stops",), ("stops", "zipCode")]
    assert paths_in(entry_of(either)["output"]) == [("payKind",), ("netAmount",), ("grossAmount",)]
    assert entry_of(untyped)["output"] == undeclared | {"additionalProperties": True}
    assert entry_of(open_ended)["output"] == undeclared | {"additionalProperties": {"type": "integer"}}
    assert [entry_of(each)["defers"] for each in (model, maybe, untyped)] == [False, True, False]


class Opaque: ...


class Unusual(BaseModel, arbitrary_types_allowed=True):
    live_thing: Opaque = Opaque()
    call_back: Callable[[], None] = print
    not_a_number: float = float("nan")
    unit_price: Annotated[Decimal, Field(ge=Decimal("0.5"), decimal_places=2)] = Decimal("0.1") / 3
    by_path: Annotated[int, Field(validation_alias=AliasChoices("a", AliasPath("b", 0)))] = 1
    both_ways: tuple[Address, set[int]] | None = None
    many_more: "list[Unusual]" = []
    as_text: Annotated[Address, PlainSerializer(str, return_type=str)] | None = None


@pytest.mark.parametrize(
    "annotation", [Unusual, Order, RootModel[dict[str, Address]], dict[str, Order], Extras, Order | dict[str, int]]
)
def test_any_type_that_a_handler_may_have_gives_a_whole_schema(annotation):
    def work(value: annotation) -> annotation: ...

    entry = entry_of(work)
    for schema in (entry["input"], entry["output"]):
        assert set(re.findall(r'"#/\$defs/([^"]+)"', json.dumps(schema))) == set(schema.get("$defs", ()))
    assert entry["output"]["type"] == "object"


def test_description_errors_and_limits(monkeypatch):
    def work(region: str, order_id: str):
        """Charge the card.

        Twice is once.
        """

    async def in_office_hours():
        return True

    monkeypatch.setenv("ZEEBE_JOBS__WORK__CONCURRENCY", "3")
    entry = entry_of(
        functools.partial(work, region="eu"),
        errors=["DECLINED"],
        max_runtime=timedelta(minutes=1),
        rate_limit=RateLimit("5/second", per_tenant=True),
        breaker=CircuitBreaker(2, timedelta(seconds=9)),
        enabled=in_office_hours,
    )
    assert entry["description"] == "Charge the card.\n\nTwice is once."
    assert entry["handler"].endswith(".work")
    assert entry["errors"] == ["DECLINED"]
    assert entry["limits"] == {
        "concurrency": 3,
        "max_runtime": 60,
        "lease": 60,
        "backoff": {"initial": 5, "factor": 3, "max": 600},
        "rate_limit": "5/second",
        "rate_limit_per_tenant": True,
        "breaker": {"failures": 2, "reset_after": 9},
        "serialize_by": None,
        "tenants": ["<default>"],
        "enabled": "dynamic",
    }


def test_a_task_listener_sets_no_variables():
    zeebe = Zeebe()

    @zeebe.task_listener("audit")
    def audit(task: UserTask): ...

    (entry,) = catalogue(zeebe._plans(FastAPI()))
    assert (entry.kind, entry.output["properties"]) == ("task_listener", {})
