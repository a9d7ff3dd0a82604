"""Variables are validated as JSON, and a model's own code sees the names that it declares."""

import enum
from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import pytest
from pydantic import BaseModel, Discriminator, RootModel, Strict, Tag, field_validator, model_validator
from sqlmodel import SQLModel

from fastapi_zeebe import Variables
from fastapi_zeebe._variables.decoding import Decoder
from tests.handlers.support import run


def received(annotation, wire):
    seen = []

    async def handler(value: annotation):
        seen.append(value)

    assert run(handler, {"value": wire}).message is None
    return seen[0]


class Kind(enum.Enum):
    RUSH = "rush"


class Exacting(BaseModel, strict=True):
    order_id: UUID
    due_on: date
    the_kind: Kind
    net_amount: Decimal
    the_size: tuple[int, int]


class Plain(BaseModel):
    full_name: str = ""


EXACTING = Exacting(
    order_id=UUID(int=1), due_on=date(2030, 1, 1), the_kind=Kind.RUSH, net_amount=Decimal("1.5"), the_size=(1, 2)
)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Exacting, EXACTING),
        (Plain | Exacting, EXACTING),
        (dict[str, Exacting], {"order_id": EXACTING}),
        (Annotated[date, Strict()], date(2030, 1, 1)),
    ],
)
def test_a_strict_type_reads_what_was_sent_for_it(annotation, value):
    assert received(annotation, value) == value


def test_a_strict_model_of_several_variables_stays_strict():
    def handler(order: Annotated[Exacting, Variables()]):
        return order

    sent = run(handler, EXACTING).variables
    assert "'theSize[]' is not valid (int_type)" in run(handler, sent | {"theSize": ["1", "2"]}).message


class HeroBase(SQLModel):
    full_name: str = ""


class WithInit(BaseModel):
    full_name: str = ""

    def __init__(self, *, full_name=""):
        super().__init__(full_name=full_name)


class Parent(BaseModel):
    the_child: Plain

    @model_validator(mode="before")
    @classmethod
    def _read_the_child(cls, data):
        return {"the_child": {"full_name": data["the_child"]["full_name"]}}


class FieldParent(BaseModel):
    the_child: Plain

    @field_validator("the_child", mode="wrap")
    @classmethod
    def _read_the_child(cls, data, validate):
        return validate({"full_name": data["full_name"]})


def by_name(data):
    return "named" if "full_name" in data else None


@pytest.mark.parametrize(
    "model",
    [HeroBase, WithInit, Annotated[Annotated[Plain, Tag("named")] | Annotated[int, Tag("n")], Discriminator(by_name)]],
)
def test_a_model_with_code_of_its_own_gets_its_fields(model):
    assert received(list[model], [{"fullName": "Kim"}])[0].full_name == "Kim"


@pytest.mark.parametrize("model", [Parent, FieldParent])
def test_a_parents_validator_sees_the_child_as_python_spells_it(model):
    assert received(model, {"theChild": {"fullName": "Kim"}}).the_child.full_name == "Kim"


def test_a_zone_that_feel_wrote_can_be_read_inside_a_model():
    class Visit(BaseModel):
        starts_at: datetime

    visit = received(Visit, {"startsAt": "2027-01-01T10:00:00+01:00[Europe/Berlin]"})
    assert visit.starts_at == datetime(2027, 1, 1, 9, tzinfo=UTC)


@pytest.mark.parametrize("depth", [220, 300])
def test_data_too_deep_for_pydantics_json_still_arrives(depth):
    class Envelope(BaseModel, strict=True):
        the_body: Any

    body = []
    for _ in range(depth):
        body = [body]
    assert Decoder(Envelope, camel=True)({"theBody": body}, "value").the_body == body


class Tree(BaseModel):
    node_name: str = ""
    sub_trees: list["Tree"] = []


class Pair(NamedTuple):
    number: int
    person: Plain


MISSPELT = {"full_name": "Kim"}


@pytest.mark.parametrize(
    ("annotation", "wire"),
    [
        (dict[str, list[Plain | None]], {"a": [None, {"fullName": "Kim"}], "b": [MISSPELT]}),
        (tuple[int, Plain], [1, MISSPELT]),
        (Sequence[Plain], [MISSPELT]),
        (defaultdict[str, list[Plain]], {"a": [MISSPELT]}),
        (Pair, [1, MISSPELT]),
        (RootModel[deque[Plain]], [MISSPELT]),
        (Tree, {"subTrees": [{}, {"subTrees": [{"node_name": "Kim"}]}]}),
    ],
)
def test_pythons_spelling_is_found_wherever_it_is(annotation, wire):
    def handler(value: annotation): ...

    assert "_name', where" in run(handler, {"value": wire}).message
