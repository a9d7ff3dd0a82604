"""A value that only looks like a list or a date is refused. One that has a single meaning is sent."""

import base64
import collections
import csv
import dataclasses
import io
import itertools
import tempfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel
from pydantic_core import core_schema
from starlette.datastructures import QueryParams

from tests.handlers.support import run


class Holder(BaseModel):
    the_value: Any


class Listing(BaseModel):
    the_value: list[str]


class NotATime(datetime):
    """As pandas' `NaT`."""

    year = property(lambda self: float("nan"))


class WithNanoseconds(datetime):
    """As pandas' `Timestamp`, which then equals no datetime."""

    def __eq__(self, other):
        return False


class Months(timedelta):
    """As pendulum's `Duration`."""

    months = 1


class Day(date):
    def isoformat(self):
        return "someday"


class Scalar(float):
    """As numpy's `float64`."""


class Rows:
    """As a data frame, which yields the names of its columns."""

    def __iter__(self):
        return iter(["id", "total"])


class Sku:
    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        as_text = core_schema.plain_serializer_function_ser_schema(lambda _: "A-1", when_used="json")
        return core_schema.is_instance_schema(cls, serialization=as_text)


@dataclasses.dataclass
class Unreadable:
    the_sku: "NotImported"  # noqa: F821


def used_up():
    rows = (row for row in "ab")
    list(rows)
    return rows


def closed_file():
    with tempfile.SpooledTemporaryFile() as file:
        return file


PLACES = [lambda value: {"theValue": value}, lambda value: Holder(the_value=value)]


@pytest.mark.parametrize("place", [*PLACES, lambda value: Listing.model_construct(the_value=value)])
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: io.StringIO("a\nb"), "StringIO has no JSON form: send the file's content"),
        (lambda: io.BytesIO(b"a\nb"), "BytesIO has no JSON form"),
        (closed_file, "send the file's content"),
        (lambda: csv.reader(["a,b"]), "send list(...) of it"),
        (Rows, "Rows has no JSON form"),
        (used_up, "used up"),
        (itertools.count, "more than 2,097,152 items"),
        (lambda: map(int, ["secret"]), "reading its items raised ValueError"),
        (lambda: NotATime(1, 1, 1), "not exactly a date"),
        (lambda: WithNanoseconds(2027, 1, 1), "not exactly a date"),
        (lambda: Months(30), "not exactly a timedelta"),
        (lambda: time(9, tzinfo=ZoneInfo("Europe/Berlin")), "offset depends on the date"),
        (lambda: QueryParams("a=1&a=2"), "two keys or fields have this name"),
    ],
)
def test_a_look_alike_is_refused_by_name(make, reason, place):
    outcome = run(lambda: place(make()))
    assert (outcome.retries, outcome.message.startswith("variable 'theValue")) == (0, True)
    assert reason in outcome.message


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("make", "sent"),
    [
        (lambda: (Holder(the_value=Decimal(number)) for number in range(2)), [{"theValue": 0}, {"theValue": 1}]),
        (lambda: map(str.upper, "ab"), ["A", "B"]),
        (lambda: {"a": 1}.keys(), ["a"]),
        (lambda: range(2), [0, 1]),
        (lambda: collections.Counter("aa"), {"a": 2}),
        (lambda: Day(2027, 1, 2), "2027-01-02"),
        (lambda: Scalar(0.5), 0.5),
        (lambda: [PurePosixPath("/a"), Fraction(1, 3), ZoneInfo("UTC")], ["/a", "1/3", "UTC"]),
        (Sku, "A-1"),
        (lambda: Unreadable(Sku()), {"theSku": "A-1"}),
    ],
)
def test_what_has_one_meaning_is_sent(make, sent, place):
    assert run(lambda: place(make())).variables == {"theValue": sent}


def test_a_look_alike_is_refused_where_a_model_has_a_form_of_its_own_for_dates():
    class Stamped(BaseModel, ser_json_temporal="seconds"):
        seen_at: datetime

    assert run(lambda: Stamped(seen_at=5)).variables == {"seenAt": 5}
    assert "'seenAt' cannot be sent" in run(lambda: Stamped.model_construct(seen_at=NotATime(1, 1, 1))).message


def test_encoding_leaves_the_handlers_own_objects_as_they_were():
    kept = {"prices": [Decimal("1.5")], "days": {"first": date(2027, 1, 2)}}
    for result in (kept, Holder(the_value=kept)):
        assert run(lambda result=result: result).completed
    assert [type(kept["prices"][0]), type(kept["days"]["first"])] == [Decimal, date]


def test_the_advice_for_binary_data_works():
    data = bytes(range(256))
    advice = run(lambda: {"file": data}).message.partition(": send ")[2]
    sent = run(lambda: {"file": eval(advice, {"base64": base64, "data": data})}).variables
    assert base64.b64decode(sent["file"]) == data
