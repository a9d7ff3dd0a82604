"""A model's own serialisers apply, and neither they nor the data change the rules for names and types."""

import dataclasses
import enum
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any

import pytest
from pydantic import (
    BaseModel,
    Field,
    IPvAnyAddress,
    PlainSerializer,
    RootModel,
    SecretStr,
    SerializeAsAny,
    WrapSerializer,
    computed_field,
    field_serializer,
    model_serializer,
)
from typing_extensions import TypeAliasType

from fastapi_zeebe import ConfigurationError
from fastapi_zeebe._variables import dumping
from tests.handlers.support import run

Cents = Annotated[Decimal, PlainSerializer(lambda value: f"{value:.2f}", when_used="json")]
Exact = TypeAliasType("Exact", Annotated[Decimal, PlainSerializer(str, when_used="json")])
THIRD = Decimal(1) / 3


class Line(BaseModel, frozen=True):
    unit_price: Decimal


class Voucher(BaseModel):
    face_value: int


class Open(Voucher, extra="allow"): ...


class Money(BaseModel):
    net_amount: Cents
    tax_rate: Decimal = Decimal("0.19")


@dataclasses.dataclass
class Till:
    day_totals: list[Cents]


class Ledger(BaseModel):
    the_debit: Exact
    the_credit: Exact | None
    by_year: dict[int, Line]

    @computed_field
    def the_balance(self) -> Exact:
        return self.the_debit


class Blob(BaseModel, ser_json_bytes="base64", val_json_bytes="base64", ser_json_timedelta="float"):
    raw_data: bytes
    kept_for: timedelta = timedelta(minutes=1)


class ByMode(BaseModel):
    due_on: date

    @field_serializer("due_on")
    def _local(self, value, info):
        return f"{value:%d.%m.%Y}" if info.mode == "json" else value


class Rate(enum.Enum):
    REDUCED = Decimal("0.07")


class Rates(BaseModel, ser_json_bytes="base64"):
    the_rate: Rate
    all_rates: set[Decimal]
    paid_lines: Annotated[list[Line], WrapSerializer(lambda lines, dump: dump(lines[1:]), when_used="json")]


class Envelope(BaseModel):
    the_body: Any


class Lines(BaseModel):
    all_lines: set[Line]


Day = Annotated[date, PlainSerializer(lambda value: f"{value:%d.%m.}", when_used="json")]
DAY = date(2027, 1, 2)


class Mixed(BaseModel):
    one_pair: tuple[Day, Decimal]
    by_day: dict[Day, Line]
    by_flag: dict[bool, int]


class Starred(BaseModel):
    due_on: date
    net_amount: Decimal

    @field_serializer("*", when_used="json")
    def _local(self, value):
        return f"{value:%d.%m.}" if isinstance(value, date) else value


class Wrapped(Voucher):
    @model_serializer(mode="wrap")
    def _wrap(self, dump):
        return {"data": dump(self)}


def reshaped(reshape, lines):
    class Basket(BaseModel):
        all_lines: Annotated[list[Line | Voucher] | dict[str, Line], PlainSerializer(reshape)]

    return Basket(all_lines=lines)


ONE, TWO, VOUCHER = Line(unit_price=1), Line(unit_price=2), Voucher(face_value=5)


@pytest.mark.parametrize(
    ("result", "sent"),
    [
        (Money(net_amount="19.9"), {"netAmount": "19.90", "taxRate": 0.19}),
        (Money(net_amount="19.90"), {"netAmount": "19.90", "taxRate": 0.19}),
        (Till([Decimal("1.5"), Decimal("1.50")]), {"dayTotals": ["1.50", "1.50"]}),
        (
            Ledger(the_debit=THIRD, the_credit=1, by_year={2027: ONE}),
            {"theDebit": str(THIRD), "theCredit": "1", "byYear": {"2027": {"unitPrice": 1}}, "theBalance": str(THIRD)},
        ),
        (Blob(raw_data=b"\xff\xfe"), {"rawData": "__4=", "keptFor": 60}),
        (ByMode(due_on=date(2027, 1, 2)), {"dueOn": "02.01.2027"}),
        (Envelope(the_body=[Money(net_amount=3)]), {"theBody": [{"netAmount": "3.00", "taxRate": 0.19}]}),
        (
            Envelope(the_body=[{"unit_price": 1}, ONE, Open(face_value=5, other_one=6), RootModel[Line](TWO)]),
            {"theBody": [{"unit_price": 1}, {"unitPrice": 1}, {"faceValue": 5, "other_one": 6}, {"unitPrice": 2}]},
        ),
        (
            Mixed(one_pair=(DAY, "7.25"), by_day={DAY: ONE}, by_flag={True: 1}),
            {"onePair": ["02.01.", 7.25], "byDay": {"02.01.": {"unitPrice": 1}}, "byFlag": {"true": 1}},
        ),
        (Starred(due_on=DAY, net_amount="7.25"), {"dueOn": "02.01.", "netAmount": 7.25}),
        (Wrapped(face_value=5), {"data": {"faceValue": 5}}),
        (Open(face_value=5, other_one=ONE), {"faceValue": 5, "other_one": {"unitPrice": 1}}),
        (reshaped(lambda lines: {"first": lines[0]}, [ONE, TWO]), {"allLines": {"first": {"unitPrice": 1}}}),
        (Lines(all_lines={TWO}), {"allLines": [{"unitPrice": 2}]}),
        (reshaped(lambda lines: lines[1:], [ONE, TWO]), {"allLines": [{"unitPrice": 2}]}),
        (reshaped(lambda lines: lines[::-1], [ONE, VOUCHER]), {"allLines": [{"faceValue": 5}, {"unitPrice": 1}]}),
        (reshaped(lambda lines: list(lines.values()), {"a": ONE}), {"allLines": [{"unitPrice": 1}]}),
    ],
)
@pytest.mark.parametrize("annotated", [False, True])
def test_what_a_model_sends(result, sent, annotated):
    def handler():
        return result

    if annotated:
        handler.__annotations__["return"] = type(result)
    assert run(handler).variables == sent


@pytest.mark.parametrize(
    ("annotation", "value", "sent"),
    [
        (Annotated[Decimal, PlainSerializer(str)], Decimal("1.10"), "1.10"),
        (Cents, Decimal("1.10"), "1.10"),
        (dict[str, Exact], {"a_b": THIRD}, {"a_b": str(THIRD)}),
    ],
)
def test_a_serialiser_in_the_return_annotation_applies(annotation, value, sent):
    def handler() -> annotation:
        return value

    assert run(handler, result="total").variables == {"total": sent}


def test_a_model_reads_back_the_bytes_that_it_wrote():
    def handler(blob: Blob):
        return {"same": blob.raw_data == b"hello world!"}

    assert run(handler, {"blob": Blob(raw_data=b"hello world!")}).variables == {"same": True}


def test_a_decimal_stays_a_number_beside_a_serialiser():
    quarters = {Decimal(each) / 4 for each in range(40)}
    sent = run(lambda: Rates(the_rate=Rate.REDUCED, all_rates=quarters, paid_lines=[ONE, TWO])).variables
    assert (sent["theRate"], set(sent["allRates"]), sent["paidLines"]) == (0.07, quarters, [{"unitPrice": 2}])


def test_an_alias_that_is_another_fields_name_is_refused():
    class Clashing(BaseModel):
        user_id: str = "new"
        legacy: str = Field("old", serialization_alias="user_id")

    class Apart(Clashing):
        user_id: str = Field("new", serialization_alias="userId")

    assert "two fields have the name or alias 'user_id'" in run(lambda: Clashing()).message
    assert run(lambda: Apart()).variables == {"userId": "new", "user_id": "old"}


class Private(Line):
    our_cost: int = 1


class Redacted(BaseModel):
    card_number: SecretStr
    paid_at: datetime
    net_amount: Decimal
    the_line: Any

    @model_serializer(mode="wrap")
    def _redact(self, dump):
        dumped = dump(self)
        del dumped["card_number"]
        dumped["paid_at"] = dumped.pop("paid_at").removesuffix("Z")
        return dumped | {"first_price": dumped["the_line"]["unit_price"]}


def holding(annotation, value, **config):
    """A model with one field, whose value was never validated."""

    class Holder(BaseModel, **config):
        the_field: annotation

    return Holder.model_construct(the_field=value)


def by_mode(value, info):
    return str(value) if info.mode == "json" else value


@pytest.mark.parametrize(
    ("annotation", "value", "sent"),
    [
        (Annotated[Line, PlainSerializer(lambda line: {"unit_price": 1})], ONE, {"unit_price": 1}),
        (Annotated[int, PlainSerializer(lambda price: Line(unit_price=price))], 1, {"unitPrice": 1}),
        (Annotated[int, PlainSerializer(lambda _: Private(unit_price=1), Line)], 1, {"unitPrice": 1}),
        (Annotated[Line, PlainSerializer(lambda line: {"a_b": [[line]]})], ONE, {"a_b": [[{"unitPrice": 1}]]}),
        (Annotated[Line, WrapSerializer(lambda line, dump: {"a_b": dump(line)})], ONE, {"a_b": {"unitPrice": 1}}),
        (Annotated[Decimal, WrapSerializer(lambda price, dump: dump(price) + " EUR")], Decimal("1.5"), "1.5 EUR"),
        (Annotated[Decimal, PlainSerializer(by_mode)], Decimal("1.5"), "1.5"),
        (Annotated[SecretStr, PlainSerializer(SecretStr.get_secret_value)], SecretStr("meant"), "meant"),
        (Iterable[Line], (ONE, Private(unit_price=2)), [{"unitPrice": 1}, {"unitPrice": 2}]),
        (Voucher | Line, Private(unit_price=1), {"unitPrice": 1}),
        (Exact | Line, ONE, {"unitPrice": 1}),
        (Cents | int, 5, 5),
        (int | Cents, Decimal(5), "5.00"),
        (IPvAnyAddress | Line, ONE, {"unitPrice": 1}),
        (Wrapped | Line, ONE, {"unitPrice": 1}),
        (SerializeAsAny[Line], Private(unit_price=1), {"unitPrice": 1, "ourCost": 1}),
        (list[Line], [VOUCHER, Private(unit_price=1), {"a_b": 1}], [{"faceValue": 5}, {"unitPrice": 1}, {"a_b": 1}]),
        (list[Line], (ONE,), [{"unitPrice": 1}]),
        (str, ONE, {"unitPrice": 1}),
        (Decimal, 0, 0),
        (
            Redacted,
            Redacted(card_number="4111", paid_at=datetime(2027, 1, 2, tzinfo=UTC), net_amount="1.5", the_line=ONE),
            {"paidAt": "2027-01-02T00:00:00", "netAmount": 1.5, "theLine": {"unitPrice": 1}, "first_price": 1},
        ),
    ],
)
def test_what_a_field_sends(annotation, value, sent):
    assert run(lambda: holding(annotation, value)).variables == {"theField": sent}


def test_a_serialiser_reads_an_iterator_only_once():
    class Batch(BaseModel):
        the_ids: Annotated[Any, PlainSerializer(list)]
        the_line: Line

    batch = Batch(the_ids=map(int, "12"), the_line=Private(unit_price=1))
    assert run(lambda: batch).variables == {"theIds": [1, 2], "theLine": {"unitPrice": 1}}


def test_a_polymorphic_model_sends_its_subclass_whole():
    class Base(BaseModel, polymorphic_serialization=True): ...

    class Sub(Base):
        our_cost: int = 1

    assert run(lambda: holding(Base, Sub())).variables == {"theField": {"ourCost": 1}}


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (Annotated[SecretStr, PlainSerializer(str)], SecretStr("4111"), "'theField' cannot be sent: it is a secret"),
        (
            Annotated[list[SecretStr], WrapSerializer(lambda value, dump: dump(value))],
            [SecretStr("4111")],
            "'theField[]' cannot be sent: it is a secret",
        ),
        (
            Annotated[str, PlainSerializer(float)],
            "4111x",
            "'theField' cannot be sent: its serialiser raised ValueError",
        ),
        (Open, Open(face_value=1, faceValue=4111), "'theField.faceValue' cannot be sent: two keys or fields"),
        (list[Line] | int, [Line.model_construct()], "'theField[].unitPrice' cannot be sent: it has no value"),
        (dict[str, int], {"4111\ud83d": 1}, "'theField' cannot be sent: it has half of a surrogate pair"),
    ],
)
def test_what_a_field_cannot_send(annotation, value, message):
    outcome = run(lambda: holding(annotation, value))
    assert message in outcome.message
    assert "4111" not in outcome.message


def test_a_pydantic_without_the_argument_that_we_need_stops_start_up(monkeypatch):
    monkeypatch.setattr(dumping, "SchemaSerializer", lambda schema: None)

    def handler() -> Line: ...

    with pytest.raises(ConfigurationError, match=r"does not work with pydantic.*_use_prebuilt"):
        run(handler)
