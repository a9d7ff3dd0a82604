"""Random nested types go through the engine and back.

Each sample has its annotation, a value, and the JSON that the engine must get. That JSON is built beside the value,
with no help from pydantic or the library.
"""

import dataclasses
import enum
import io
import itertools
import math
import random
import uuid
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

import pydantic
import pytest
from pydantic import BaseModel, Field, PlainSerializer, RootModel, SecretStr, WrapSerializer, create_model
from typing_extensions import TypedDict

from fastapi_zeebe import Zeebe
from fastapi_zeebe.testing import Harness
from tests.support.running import app_with

T = TypeVar("T")
SAMPLES_PER_SEED = 40
WORDS = ["net", "unit", "price", "due", "line", "tax"]


class Sample(NamedTuple):
    annotation: Any
    value: Any
    wire: Any


class Page(BaseModel, Generic[T]):
    page_items: list[T]


class Colour(enum.Enum):
    DARK_RED = "dark_red"


MOMENT = datetime(2027, 1, 2, 3, 4, 5, 678901, tzinfo=UTC)
SCALARS = [
    Sample(str, 'snake_case "я" \N{PARTY POPPER}', 'snake_case "я" \N{PARTY POPPER}'),
    Sample(int, -(2**63), -(2**63)),
    Sample(float, 0.1, 0.1),
    Sample(bool, True, True),
    Sample(Decimal, Decimal("19.99"), 19.99),
    Sample(date, MOMENT.date(), "2027-01-02"),
    Sample(datetime, MOMENT, "2027-01-02T03:04:05.678901+00:00"),
    Sample(timedelta, timedelta(days=400), "P400D"),
    Sample(uuid.UUID, uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    Sample(Colour, Colour.DARK_RED, "dark_red"),
    Sample(frozenset[Decimal], frozenset({Decimal("0.5")}), [0.5]),
    Sample(Any, {"unit_price": [1, {"netTax": None}]}, {"unit_price": [1, {"netTax": None}]}),
    Sample(Annotated[Decimal, PlainSerializer(str, when_used="json")], Decimal("1.10"), "1.10"),
]
UNSENDABLE = [
    (Sample(float, math.nan, None), "NaN"),
    (Sample(int, 2**63, None), "64 bits"),
    (Sample(Decimal, Decimal(1) / 3, None), "double cannot hold"),
    (Sample(SecretStr, SecretStr("hunter2"), None), "secret"),
    (Sample(bytes, b"\xff", None), "not text"),
    (Sample(Any, io.StringIO("hunter2"), None), "StringIO has no JSON form"),
]


class Builder:
    """Builds one random sample. `flaw` takes the place of its first scalar."""

    def __init__(self, seed, flaw=None):
        self.random, self.flaw, self.numbers = random.Random(seed), flaw, itertools.count()

    def any(self, depth):
        if depth == 0:
            scalar, self.flaw = self.flaw or self.random.choice(SCALARS), None
            return scalar
        kinds = [self.record] * 4 + [self.container, self.container, self.union, self.serialised]
        return self.random.choice(kinds)(depth - 1)

    def container(self, depth):
        annotation, value, wire = self.any(depth)
        return self.random.choice(
            [
                lambda: Sample(list[annotation], [value], [wire]),
                lambda: Sample(Sequence[annotation], [value], [wire]),
                lambda: Sample(Iterable[annotation], [value], [wire]),
                lambda: Sample(tuple[int, annotation], (1, value), [1, wire]),
                lambda: Sample(dict[str, annotation], {"unit_price": value}, {"unit_price": wire}),
                lambda: Sample(dict[int, annotation], {7: value}, {"7": wire}),
                lambda: Sample(annotation | None, value, wire),
                lambda: Sample(Page[annotation], Page[annotation](page_items=[value]), {"pageItems": [wire]}),
                lambda: Sample(RootModel[list[annotation]], RootModel[list[annotation]]([value]), [wire]),
                lambda: Sample(TypedDict("Row", {"kept_key": annotation}), {"kept_key": value}, {"kept_key": wire}),
            ]
        )()

    def record(self, depth, tag=None):
        annotations, values, wire = {}, {}, {}
        kind = self.random.choice(["model", "model", "wrapped model", "dataclass", "pydantic dataclass"])
        for first, second in self.random.sample(list(itertools.permutations(WORDS, 2)), self.random.randint(1, 3)):
            field = self.any(self.random.randint(0, depth))
            name = keyword = f"{first}_{second}"
            engine_name, annotations[name] = first + second.title(), field.annotation
            if kind.endswith("model") and self.random.random() < 0.25:
                keyword = engine_name = f"{name}_ALIAS"
                annotations[name] = Annotated[field.annotation, Field(alias=engine_name)]
            values[keyword], wire[engine_name] = field.value, field.wire
        if tag:
            annotations["the_kind"], values["the_kind"], wire["theKind"] = Literal[tag], tag, tag
        name = f"Record{next(self.numbers)}"
        if kind.endswith("model"):
            fields = {name: (annotation, ...) for name, annotation in annotations.items()}
            cls = create_model(name, __base__=Wrapping if kind == "wrapped model" else BaseModel, **fields)
        else:
            cls = dataclasses.make_dataclass(name, annotations.items())
            cls = cls if kind == "dataclass" else pydantic.dataclasses.dataclass(cls)
        return Sample(cls, cls(**values), wire)

    def union(self, depth):
        chosen, other = self.record(depth, "chosen"), self.record(0, "other")
        annotation = self.random.choice([chosen.annotation | other.annotation, other.annotation | chosen.annotation])
        tagged = Annotated[annotation, Field(discriminator="the_kind")]
        return chosen._replace(annotation=self.random.choice([annotation, annotation | int, tagged]))

    def serialised(self, depth):
        annotation, value, wire = self.record(depth)
        serialiser = self.random.choice(
            [
                PlainSerializer(lambda items: items[::-1]),
                PlainSerializer(lambda items: items, return_type=list[annotation], when_used="json"),
                WrapSerializer(lambda items, dump: [dict(item) for item in dump(items)]),
            ]
        )
        return Sample(Annotated[list[annotation], serialiser], [value], [wire])


class Wrapping(BaseModel):
    @pydantic.model_serializer(mode="wrap")
    def _by_pythons_names(self, dump):
        dumped = dump(self)
        keys = [field.alias or name for name, field in type(self).model_fields.items()]
        return {key: dumped[key] for key in keys}


def comparable(value):
    """The value with its classes, and with each iterator read."""
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return type(value).__name__, comparable(vars(value))
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Iterator):
        return [comparable(item) for item in value]
    return type(value), value


def sender(sample, *, annotated):
    def send():
        return sample.value

    if annotated:
        send.__annotations__["return"] = sample.annotation
    return send


def receiver(sample, received):
    def receive(out: sample.annotation):
        received.append(comparable(out))

    return receive


@pytest.mark.parametrize("seed", range(3))
def test_a_random_model_goes_with_the_engines_spelling_and_comes_back_equal(seed):
    zeebe, received, expected = Zeebe(), [], {}
    for number in range(seed * SAMPLES_PER_SEED, (seed + 1) * SAMPLES_PER_SEED):
        # An iterator can be read only once, so the same sample is built twice.
        sample, twin = Builder(number).record(3), Builder(number).record(3)
        zeebe.job(f"send-{number}", result="out")(sender(sample, annotated=number % 2))
        zeebe.job(f"receive-{number}")(receiver(sample, received))
        expected[number] = twin
    with Harness(app_with(zeebe)) as h:
        for number, twin in expected.items():
            sent = h.run_job(f"send-{number}")
            assert (number, sent.message, sent.variables) == (number, None, {"out": twin.wire})
            assert (number, h.run_job(f"receive-{number}", sent.variables).message) == (number, None)
            assert (number, received.pop()) == (number, comparable(twin.value))


@pytest.mark.parametrize(("flaw", "reason"), UNSENDABLE)
def test_a_value_that_would_change_is_refused_by_name_wherever_it_is(flaw, reason):
    zeebe, numbers = Zeebe(), range(15)
    for number in numbers:
        sample = Builder(f"{reason} {number}", flaw).record(3)
        zeebe.job(f"send-{number}", result="out")(sender(sample, annotated=number % 2))
    with Harness(app_with(zeebe)) as h:
        for number in numbers:
            outcome = h.run_job(f"send-{number}")
            assert (number, outcome.retries) == (number, 0)
            assert outcome.message.startswith("variable 'out.")
            assert reason in outcome.message
            assert "hunter2" not in outcome.message
