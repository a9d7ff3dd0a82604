"""Results that are untyped, or that a serialiser, a decorator or middleware may change."""

import functools
from pathlib import Path
from typing import Annotated, Any

import pytest
from fastapi import FastAPI
from pydantic import BaseModel, PlainSerializer, field_serializer, model_serializer
from pydantic.alias_generators import to_camel
from pydantic.dataclasses import dataclass
from typing_extensions import TypedDict

from fastapi_zeebe import Defer, Zeebe
from fastapi_zeebe._app.inspection import plans_of
from fastapi_zeebe._cli.jobs import describe
from fastapi_zeebe._contract.catalogue import catalogue
from fastapi_zeebe._contract.templates import template_for
from fastapi_zeebe.testing import Harness, assert_contract
from tests.contract.support import app_of
from tests.contract.variables import FIRST, THEN, by_parameter, decide, misspelt, reads
from tests.support import bpmn as b

pytestmark = pytest.mark.usefixtures("in_empty_folder")

MODEL = b.process("p", FIRST, THEN)


class Plain(BaseModel):
    order_id: int = 1


class Renamed(Plain):
    @model_serializer
    def rename(self):
        return {"orderID": self.order_id}


class Wrapped(Plain):
    @model_serializer(mode="wrap", when_used="json")
    def rename(self, dump) -> dict[str, Any]:
        return {"orderID": dump(self)["order_id"]}


@dataclass
class Record:
    order_id: int = 1

    @model_serializer
    def rename(self):
        return {"orderID": self.order_id}


class Other(BaseModel):
    other_thing: int


AsRenamed = Annotated[Plain, PlainSerializer(lambda plain: {"orderID": plain.order_id})]


@pytest.mark.parametrize("annotation", [Renamed, Wrapped, Record, AsRenamed, Renamed | None, Other | Renamed])
def test_a_serialiser_may_give_any_names(annotation):
    def first() -> annotation:
        return {"order_id": 1}

    app = app_of({"first": first})
    with Harness(app) as h:
        assert h.run_job("first", {}).variables == {"orderID": 1}
    assert misspelt({"first": first}, b.process("p", FIRST, decide("=orderID = 1"))) == []
    (entry,) = catalogue(plans_of(app))
    assert entry.output["additionalProperties"]
    assert "order" not in (describe(entry) + str(template_for(entry))).lower()


class ByField(BaseModel):
    the_order: Plain = Plain()

    @field_serializer("the_order")
    def rename(self, plain):
        return {"orderID": plain.order_id}


class Nested(BaseModel):
    the_order: list[Renamed]


class Keys(TypedDict):
    order_id: int


@pytest.mark.parametrize("annotation", [ByField, Nested])
def test_a_serialiser_within_hides_only_its_own_names(annotation):
    def first() -> annotation: ...

    model = b.process("p", FIRST, decide("=theOrder.orderID = 1"), b.sub_process("x", inputs={"y": "=the_order"}))
    assert misspelt({"first": first}, model) == [("x", "the_order", "theOrder")]


def in_camel_case(result):
    return result and {to_camel(name): value for name, value in result.items()}


def rewriting(function):
    @functools.wraps(function)
    def wrapper(**variables):
        return in_camel_case(function(**variables))

    return wrapper


def untyped():
    return {"order_id": "1"}


def as_mapping() -> dict[str, Any]:
    return {"order_id": "1"}


def as_any() -> Any:
    return Defer(60)


@pytest.mark.parametrize("first", [untyped, as_mapping, as_any, rewriting(untyped)])
def test_an_untyped_result_causes_no_finding(first):
    assert misspelt({"first": first, "then": by_parameter}, MODEL) == []
    (entry,) = catalogue(plans_of(app_of({"first": first})))
    assert "sets     not declared" in describe(entry)


def test_the_annotation_holds_under_a_decorator():
    @rewriting
    def first() -> Plain: ...

    assert misspelt({"first": first, "then": reads("orderID")}, MODEL) == [("then", "orderID", "orderId")]


def test_the_annotation_holds_under_middleware():
    zeebe, app = Zeebe(deploy=["p.bpmn"]), FastAPI()

    @zeebe.middleware
    async def timed(job, call_next):
        return await call_next(job)

    @zeebe.job("first")
    def first() -> Keys: ...

    zeebe.job("then")(by_parameter)
    app.include_router(zeebe.router)
    Path("p.bpmn").write_text(MODEL)
    with pytest.raises(AssertionError, match="reads 'orderId', but the handler of 'first' sets 'order_id'"):
        assert_contract(app)
