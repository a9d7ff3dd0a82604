"""Names and values, on their way into a handler and out of it."""

import dataclasses
import enum
import ipaddress
import json
import math
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

import pytest
from fastapi import Depends, Query
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AliasChoices,
    AliasPath,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    RootModel,
    SecretStr,
    computed_field,
    field_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.dataclasses import dataclass as pydantic_dataclass
from sqlalchemy.pool import StaticPool
from sqlmodel import Field as SqlField
from sqlmodel import Session, SQLModel, create_engine
from typing_extensions import TypeAliasType, TypedDict

from fastapi_zeebe import ConfigurationError, Defer, Incident, Job, TaskHeader, Variable, Variables
from fastapi_zeebe._variables import respelling
from fastapi_zeebe._variables.encoding import Encoder
from tests.handlers.support import run

T = TypeVar("T")


class Line(BaseModel):
    unit_price: Decimal
    line_note: str | None = None


@dataclasses.dataclass
class Address:
    post_code: str


@pydantic_dataclass
class Parcel:
    gross_weight: int
    tracking: Annotated[str, Field(alias="tracking_no")] = "none"


class Order(BaseModel):
    order_id: str
    order_lines: list[Line]
    ship_to: Address
    by_sku: dict[str, Line]
    legacy_id: int = Field(alias="LEGACY_ID")


class Tree(BaseModel):
    node_name: str
    sub_trees: list["Tree"] = []


class Page(BaseModel, Generic[T]):
    page_items: list[T]


class Card(BaseModel):
    pay_kind: Literal["card"]
    card_number: str


class Bank(BaseModel):
    pay_kind: Literal["bank"]
    account_number: str


class Row(TypedDict):
    kept_key: Line


class Pair(NamedTuple):
    number: int
    line: Line


class Before(BaseModel):
    full_name: str

    @model_validator(mode="before")
    @classmethod
    def trim(cls, data):
        return {"full_name": data["full_name"].strip()}


class Colour(enum.Enum):
    RED = "red"


LINE, WIRE_LINE = Line(unit_price=Decimal("1.1")), {"unitPrice": 1.1, "lineNote": None}
ORDER = Order(order_id="A", order_lines=[LINE], ship_to=Address("X1"), by_sku={"sku_one": LINE}, LEGACY_ID=7)
WIRE_ORDER = {
    "orderId": "A",
    "orderLines": [WIRE_LINE],
    "shipTo": {"postCode": "X1"},
    "bySku": {"sku_one": WIRE_LINE},
    "LEGACY_ID": 7,
}
BANK, WIRE_BANK = Bank(pay_kind="bank", account_number="1"), {"payKind": "bank", "accountNumber": "1"}

BOTH_WAYS = [
    (Order, ORDER, WIRE_ORDER),
    (Parcel, Parcel(gross_weight=2, tracking_no="T"), {"grossWeight": 2, "tracking_no": "T"}),
    (
        Tree,
        Tree(node_name="a", sub_trees=[Tree(node_name="b")]),
        {"nodeName": "a", "subTrees": [{"nodeName": "b", "subTrees": []}]},
    ),
    (Page[Line], Page[Line](page_items=[LINE]), {"pageItems": [WIRE_LINE]}),
    (RootModel[list[Line]], RootModel[list[Line]]([LINE]), [WIRE_LINE]),
    (Card | Bank, BANK, WIRE_BANK),
    (list[Annotated[Card | Bank, Field(discriminator="pay_kind")]], [BANK], [WIRE_BANK]),
    (Line | dict[str, Any], {"some_key": 1, "lineNote": "x"}, {"some_key": 1, "lineNote": "x"}),
    (list[Line] | Line | None, [LINE], [WIRE_LINE]),
    (Row, {"kept_key": LINE}, {"kept_key": WIRE_LINE}),
    (Pair, Pair(1, LINE), [1, WIRE_LINE]),
    (tuple[Line, ...], (LINE, LINE), [WIRE_LINE, WIRE_LINE]),
    (dict[int, list[Address]], {1: [Address("X")]}, {"1": [{"postCode": "X"}]}),
    (Decimal, Decimal("19.99"), 19.99),
    (Decimal, Decimal(2**63 - 1), 2**63 - 1),
    (datetime, datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC), "2027-01-02T03:04:05+00:00"),
    (date, date(2027, 1, 2), "2027-01-02"),
    (time, time(3, 4), "03:04:00"),
    (timedelta, timedelta(days=400, minutes=1, seconds=0.5), "P400DT1M0.5S"),
    (uuid.UUID, uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (Colour, Colour.RED, "red"),
    (HttpUrl, HttpUrl("https://example.com/a"), "https://example.com/a"),
    (ipaddress.IPv4Address, ipaddress.IPv4Address("127.0.0.1"), "127.0.0.1"),
    (bytes, b"text", "text"),
    (set[int], {1}, [1]),
    (int | None, None, None),
]


@pytest.mark.parametrize(("annotation", "value", "wire"), BOTH_WAYS)
@pytest.mark.parametrize("annotate_result", [True, False])
def test_a_value_keeps_its_meaning_both_ways(annotation, value, wire, annotate_result):
    seen = []

    async def echo(the_value: annotation):
        seen.append(the_value)
        return the_value

    if annotate_result:
        echo.__annotations__["return"] = annotation
    assert run(echo, {"theValue": wire}, result="out").variables == {"out": wire}
    assert seen == [value]


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a_b", "aB", "é", ""]), inner),
    max_leaves=8,
)


@settings(max_examples=40)
@given(json_values, st.decimals(min_value=-(10**9), max_value=10**9, places=4))
def test_any_json_value_and_any_amount_come_back_equal(value, amount):
    async def echo(value: Any, amount: Decimal):
        return {"value": value, "amount": amount, "exact": str(amount.normalize() + 0)}

    sent = run(echo, {"value": value, "amount": float(amount)}).variables
    assert sent["value"] == value
    assert Decimal(sent["exact"]) == Decimal(repr(sent["amount"])) == amount


def test_each_kind_of_parameter():
    class Either(BaseModel):
        model_config = ConfigDict(extra="forbid")
        order_id: str
        total: int = Field(validation_alias=AliasChoices("sum", "total_sum"))

    async def handler(
        order_id: str,
        exact: Annotated[int, Variable("exact_name")],
        either: Annotated[Either, Variables()],
        before: Before,
        limit: Annotated[int, TaskHeader("max-items")],
        job: Job,
        aliased: Annotated[int, Field(alias="other_name", gt=0)],
        page_size: int = Query(10),
        region: Annotated[str, TaskHeader("region")] = "eu",
        note: str | None = None,
    ):
        return {"got": [order_id, exact, either.total, before.full_name, limit, aliased, page_size, region, note]} | {
            "names": sorted(job.variables)
        }

    variables = {
        "orderId": "A",
        "exact_name": 1,
        "total_sum": 2,
        "before": {"fullName": " K "},
        "other_name": 3,
        "x": 0,
    }
    assert run(handler, variables, headers={"max-items": "5"}).variables == {
        "got": ["A", 1, 2, "K", 5, 3, 10, "eu", None],
        "names": ["before", "exact_name", "orderId", "other_name", "total_sum"],
    }


class Level(enum.Enum):
    LOW = 1


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [(Literal[1, 2], "1", 1), (Level, "1", Level.LOW), (list[str], '["a"]', ["a"]), (str, "1", "1")],
)
def test_a_task_header_may_be_written_as_json(annotation, text, value):
    def handler(level: Annotated[annotation, TaskHeader("level")]):
        return {"same": level == value}

    assert run(handler, headers={"level": text}).variables == {"same": True}
    if annotation is not str:
        assert "task header 'level' is not valid" in run(handler, headers={"level": "3"}).message


def test_a_return_type_may_be_an_alias_of_a_union_with_defer():
    def handler(later: bool) -> TypeAliasType("Result", Line | Defer):
        return Defer(5) if later else {"unit_price": 2, "secret": 1}

    assert run(handler, {"later": True}).status == "deferred"
    assert run(handler, {"later": False}).variables == {"unitPrice": 2, "lineNote": None}


def test_a_dict_takes_every_variable_but_the_hidden_ones():
    async def handler(everything: Annotated[dict, Variables()]):
        return {"seen": everything}

    assert run(handler, {"a_b": 1, "traceparent": "x"}).variables == {"seen": {"a_b": 1}}


def test_preserve_turns_respelling_off():
    async def handler(the_line: Line) -> Line:
        return the_line

    line = {"unit_price": 2, "line_note": "n"}
    assert run(handler, {"the_line": line}, settings={"variable_case": "preserve"}).variables == line


@pytest.mark.parametrize(
    ("variables", "python", "engine"),
    [
        ({"order_id": "A"}, "order_id", "orderId"),
        ({"order_id": "A", "orderId": "A"}, "order_id", "orderId"),
        ({"lines": [{"unitPrice": 1, "line_note": "x"}]}, "line_note", "lineNote"),
        ({"post_code": "X"}, "post_code", "postCode"),
    ],
)
def test_pythons_spelling_in_the_data_is_an_incident_even_with_a_default(variables, python, engine):
    class Flat(BaseModel):
        post_code: str = ""

    async def handler(flat: Annotated[Flat, Variables()], order_id: str = "", lines: list[Line] = ()): ...

    outcome = run(handler, variables)
    assert outcome.retries == 0
    assert all(word in outcome.message for word in (repr(python), repr(engine), "variable_case"))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({}, "variable 'theOrder' is missing; task header 'n' is missing"),
        ({"theOrder": WIRE_ORDER | {"orderLines": [{}]}}, "variable 'theOrder.orderLines[].unitPrice' is missing"),
        ({"theOrder": WIRE_ORDER | {"bySku": {"k": 1}}}, "variable 'theOrder.bySku.*' is not valid (model_type)"),
    ],
)
def test_invalid_variables_are_an_incident_that_names_them_as_the_engine_does(variables, message):
    async def handler(the_order: Order, number: Annotated[int, TaskHeader("n")]): ...

    outcome = run(handler, variables)
    assert (outcome.retries, message in outcome.message) == (0, True)


@pytest.mark.parametrize(("fetch", "found"), [((), None), (["extra"], 1), ("all", 1)])
def test_only_what_was_fetched_can_be_looked_up(fetch, found):
    async def handler(job: Job):
        return {"found": job.variables.get("extra"), "hidden": "traceparent" in job.variables}

    outcome = run(handler, {"extra": 1}, fetch_variables=fetch)
    if found:
        assert outcome.variables == {"found": 1, "hidden": False}
    else:
        assert "fetch_variables" in outcome.message


class Custom(BaseModel):
    as_text: Decimal
    as_seconds: datetime
    as_number: Decimal
    blob: Base64Bytes
    left_out: int = Field(0, exclude=True)
    anything: Any = None

    @field_serializer("as_text")
    def _text(self, value):
        return str(value)

    @field_serializer("as_seconds", when_used="json")
    def _seconds(self, value):
        return value.timestamp()

    @computed_field
    def worked_out(self) -> Line:
        return LINE


def test_a_models_own_serialisers_are_kept():
    async def handler():
        moment, third = datetime.fromtimestamp(5, UTC), Decimal(1) / 3
        return Custom(as_text=third, as_seconds=moment, as_number=Decimal("2.5"), blob=b"/w==", anything=[Address("X")])

    assert run(handler).variables == {
        "asText": "0.3333333333333333333333333333",
        "asSeconds": 5,
        "asNumber": 2.5,
        "blob": "/w==",
        "anything": [{"postCode": "X"}],
        "workedOut": WIRE_LINE,
    }


class Login(BaseModel):
    pass_word: SecretStr


class Reading(BaseModel):
    the_level: float


def cycle():
    loop = []
    loop.append(loop)
    return {"loop": loop}


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"level": math.nan}, "'level' cannot be sent: JSON has no NaN"),
        (Reading(the_level=math.inf), "'theLevel' cannot be sent: JSON has no NaN"),
        ({"count": [2**63]}, "'count[]' cannot be sent: it is an integer beyond 64 bits"),
        ({"count": -(2**63) - 1}, "'count' cannot be sent: it is an integer beyond 64 bits"),
        ({"rates": [Decimal("9.0000000000000001")]}, "'rates[]' cannot be sent: it is a Decimal"),
        ({"rates": [Decimal("1.5E-400")]}, "'rates[]' cannot be sent: it is a Decimal"),
        (Line(unit_price=Decimal(1) / 3), "'unitPrice' cannot be sent: it is a Decimal that a double cannot hold"),
        ({"big": Decimal("1e999999")}, "'big' cannot be sent: it is a Decimal"),
        (Login(pass_word="x"), "'passWord' cannot be sent: it is a secret"),
        ({"ann@example.org": math.nan}, "variable '*' cannot be sent"),
        ({"DE89370400440532013000": math.nan}, "variable '*' cannot be sent"),
        ({"address-line2": {"Kim": math.nan}}, "variable 'address-line2.*' cannot be sent"),
        ({"blob": b"\xff"}, "'blob' cannot be sent: the engine has no type for bytes"),
        ({"thing": object()}, "'thing' cannot be sent: object has no JSON form"),
        ({"keys": {1: "a", "1": "b"}}, "two keys or fields have this name"),
        (cycle(), "nested more than 100 levels"),
        ({"cut": "\ud83d"}, "'cut' cannot be sent: it has half of a surrogate pair"),
        (Reading.model_construct(), "'theLevel' cannot be sent: it has no value"),
        ([1], "result='name'"),
    ],
)
def test_what_would_not_arrive_intact_is_refused_by_name(result, message):
    outcome = run(lambda: result)
    assert outcome.retries == 0
    assert message in outcome.message


def test_the_return_annotation_validates_and_filters_as_a_response_model_does():
    class Private(Line):
        our_cost: int = 1

    async def subclass() -> Line:
        return Private(unit_price=2)

    async def mapping() -> Line | None:
        return {"unit_price": "2"}

    async def wrong() -> Line:
        return {}

    assert run(subclass).variables == run(mapping).variables == {"unitPrice": 2, "lineNote": None}
    assert run(wrong).message == "the result is not valid: variable 'unitPrice' is missing"


def received(annotation, wire):
    seen = []

    async def handler(value: annotation):
        seen.append(value)

    assert run(handler, {"value": wire}).message is None
    return seen[0]


class InCents(BaseModel):
    net_amount: int

    @model_validator(mode="after")
    def scale(self):
        self.net_amount *= 100
        return self


class All(BaseModel):
    rule_kind: Literal["all"]
    sub_rules: list["All | Some"]


class Some(BaseModel):
    rule_kind: Literal["some"]
    sub_rules: list["All | Some"]


class Wrapped(BaseModel):
    first_line: Line = Field(validation_alias=AliasPath("body", "lines", 0))
    last_line: Line = Field(validation_alias=AliasPath("body", "last"))


def test_a_validator_in_a_union_takes_effect_once():
    assert received(InCents | Bank, {"netAmount": 2}).net_amount == 200


def test_a_deep_recursive_union_takes_no_exponential_time(monkeypatch):
    trials, depth = [], 10
    validate = respelling.validate_as_json
    monkeypatch.setattr(respelling, "validate_as_json", lambda *given: trials.append(None) or validate(*given))
    wire = {"ruleKind": "some", "subRules": []}
    for _ in range(depth - 1):
        wire = {"ruleKind": "some", "subRules": [wire]}
    assert isinstance(received(All | Some, wire).sub_rules[0], Some)
    assert depth <= len(trials) <= 4 * depth


def test_names_are_respelt_inside_json_text_and_along_alias_paths():
    noted = {"unitPrice": 1, "lineNote": "n"}
    assert received(Json[Line], json.dumps(noted)).line_note == "n"
    wrapped = received(Wrapped, {"body": {"lines": [noted], "last": noted}})
    assert wrapped.first_line.line_note == wrapped.last_line.line_note == "n"


@pytest.mark.parametrize("annotation", [datetime, datetime | int])
def test_a_date_and_time_that_feel_wrote_with_its_zone_can_be_read(annotation):
    assert received(annotation, "2027-01-01T10:00:00+01:00[Europe/Berlin]") == datetime(2027, 1, 1, 9, tzinfo=UTC)


def test_a_subclass_is_filtered_at_any_depth_of_the_return_annotation():
    class Private(Line):
        our_cost: int = 1

    async def handler() -> dict[str, list[Line]]:
        return {"lines": [Private(unit_price=Decimal("1.1"))]}

    assert run(handler).variables == {"lines": [WIRE_LINE]}


def test_without_an_annotation_each_item_of_a_list_goes_by_its_own_class():
    class Private(Line):
        our_cost: int = 1

    sent = run(lambda: {"lines": [LINE, Private(unit_price=Decimal("1.1"))]}).variables
    assert sent == {"lines": [WIRE_LINE, WIRE_LINE | {"ourCost": 1}]}


class Entry(BaseModel):
    the_text: str = "я"
    the_count: int = 1
    the_level: float = 0.5
    the_line: Line = LINE


def test_a_long_list_is_sent_as_a_short_one_is():
    entries = [Entry(the_count=count, the_line=Line(unit_price=count)) for count in range(40)]
    alone = [run(lambda entry=entry: entry).variables for entry in (entries[0], entries[-1])]
    assert run(lambda: {"entries": entries}).variables["entries"][::39] == alone

    def payments() -> list[Card | Bank]:
        return [BANK] * 39 + [Card(pay_kind="card", card_number="2")]

    assert run(payments, result="out").variables["out"][38:] == [WIRE_BANK, {"payKind": "card", "cardNumber": "2"}]


@pytest.mark.parametrize(
    ("flaw", "path"),
    [
        ({"the_text": "\ud83d"}, "theText"),
        ({"the_count": 2**63}, "theCount"),
        ({"the_count": -(2**63) - 1}, "theCount"),
        ({"the_level": math.inf}, "theLevel"),
        ({"the_line": Line(unit_price=Decimal(1) / 3)}, "theLine.unitPrice"),
    ],
)
def test_one_flaw_in_a_long_list_is_refused_by_name(flaw, path):
    entries = [Entry()] * 20 + [Entry.model_construct(**flaw)] + [Entry()] * 20
    assert run(lambda: {"entries": entries}).message.startswith(f"variable 'entries[].{path}' cannot be sent")


def test_only_a_variable_itself_keeps_a_type_that_json_lacks():
    moment = datetime(2027, 1, 2, tzinfo=UTC)
    encoded = Encoder(camel=True, binary=True).variables({"at": moment, "raw": b"a", "inner": [moment, b"a"]})
    assert encoded == {"at": moment, "raw": b"a", "inner": ["2027-01-02T00:00:00+00:00", "a"]}


def test_the_size_limit_counts_text_as_utf_8():
    text = "я" * 1_500_000
    assert run(lambda: {"text": text}).variables == {"text": text}


def test_a_message_with_half_a_surrogate_pair_is_still_reported():
    def handler():
        raise Incident("no file named \udcff")

    assert run(handler).message.startswith("no file named ")


class Hero(SQLModel, table=True):
    __tablename__ = "handler_test_hero"
    id: int | None = SqlField(default=None, primary_key=True)
    full_name: str


def test_a_row_that_its_commit_expired_is_sent_whole_and_is_no_variable_type():
    database = create_engine("sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False})
    Hero.__table__.create(database)

    def open_session():
        with Session(database) as session:
            yield session

    def handler(session=Depends(open_session)):
        session.add(hero := Hero(full_name="Kim"))
        session.commit()
        return {"heroes": [hero]}

    async def takes_a_row(hero: Hero): ...

    assert run(handler).variables == {"heroes": [{"id": 1, "fullName": "Kim"}]}
    database.dispose()
    with pytest.raises(ConfigurationError, match="does not validate a table model"):
        run(takes_a_row)


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    note_text: str = ""


@pytest.mark.parametrize("name", ["noteText", "note_text"])
def test_a_mapping_returned_for_a_model_may_have_either_spelling(name):
    class Plain(BaseModel):
        note_text: str = ""

    for model in (Plain, Camel):

        async def handler() -> list[model]:
            return [{name: "kept"}]

        assert run(handler, result="out").variables == {"out": [{"noteText": "kept"}]}


def test_pythons_spelling_is_an_incident_for_a_model_with_camel_case_aliases_too():
    async def handler(fields: Annotated[Camel, Variables()]): ...

    assert "'note_text', where 'noteText'" in run(handler, {"note_text": "x"}).message


@pytest.mark.parametrize("annotation", [list[int], Decimal, str | None, Literal["a"], Colour, tuple[Line, ...]])
def test_a_return_type_that_can_never_be_variables_stops_start_up(annotation):
    async def handler() -> annotation: ...

    with pytest.raises(ConfigurationError, match="result='name'"):
        run(handler)


def test_a_name_that_was_not_fetched_is_told_only_if_it_is_no_data():
    async def handler(name: str, job: Job):
        return job.variables[name] if name else job.variables["spelt"]

    assert "'spelt' was not fetched" in run(handler, {"name": ""}).message
    assert "4111" not in run(handler, {"name": "4111"}).message


def test_a_marker_holds_inside_an_optional_type():
    limit_header, promo = Annotated[int, TaskHeader("limit")], Annotated[str, Variable("promo-code")]

    def handler(limit: limit_header | None = None, code: promo | None = None):
        return {"got": [limit, code]}

    assert run(handler, {"limit": 999, "promo-code": "X"}, headers={"limit": "5"}).variables == {"got": [5, "X"]}
    assert run(handler, {"limit": 999}).variables == {"got": [None, None]}


def test_a_parameter_with_a_choice_of_names_stops_start_up():
    def handler(count: Annotated[int, Field(validation_alias=AliasChoices("qty", "quantity"))] = 1): ...

    with pytest.raises(ConfigurationError, match="'count' is one variable, of one name"):
        run(handler)


ITEMS = [
    uuid.UUID(int=7),
    date(33, 1, 2),
    datetime(2027, 1, 2, tzinfo=UTC),
    {"on": date(2027, 1, 2), "prices": [Decimal("1.5")], "line": Line(unit_price=1)},
    {1: "a"},
    {True: "a"},
    {"ключ": {"a": None}},
    {},
    {"a": {"b": math.nan}},
    {"a": SecretStr("x")},
    2**63,
    "\ud800",
    Line(unit_price=1),
]


@pytest.mark.parametrize("item", ITEMS, ids=range(len(ITEMS)))
@pytest.mark.parametrize("in_a_model", [False, True])
def test_a_long_list_is_sent_or_refused_as_a_short_one_is(item, in_a_model):
    class Row(BaseModel):
        any_value: Any

    def outcome_for(count):
        return run(lambda: {"rows": [Row(any_value=item) if in_a_model else item] * count})

    before = repr(item)
    short, long = outcome_for(1), outcome_for(40)
    assert (long.status, long.message, repr(item)) == (short.status, short.message, before)
    assert not short.completed or long.variables["rows"] == short.variables["rows"] * 40


def test_a_long_list_of_dicts_that_hold_themselves_is_refused():
    row = {}
    row["left"] = row["right"] = row
    assert "nested more than 100" in run(lambda: {"rows": [row] * 40}).message


def test_pythons_spelling_inside_a_union_is_an_incident():
    class Gift(BaseModel):
        gift_note: str | None = None

    def handler(items: list[Line | Gift]):
        return {"kinds": [type(item).__name__ for item in items]}

    assert run(handler, {"items": [{"unitPrice": 1}, {"giftNote": "a"}]}).variables == {"kinds": ["Line", "Gift"]}
    assert "giftNote" in run(handler, {"items": [{"gift_note": "a"}]}).message
