"""Results that a serialiser, a decorator or middleware may change on their way to the engine."""

import functools
import logging
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import pytest
from fastapi import FastAPI
from pydantic import BaseModel, PlainSerializer, field_serializer, model_serializer
from pydantic.alias_generators import to_camel
from pydantic.dataclasses import dataclass
from typing_extensions import TypedDict

from fastapi_zeebe import JobRouter, Zeebe
from fastapi_zeebe._app.inspection import findings_for, plans_of
from fastapi_zeebe._cli.jobs import describe
from fastapi_zeebe._contract.catalogue import catalogue
from fastapi_zeebe._contract.templates import template_for
from fastapi_zeebe.testing import Harness, assert_contract
from tests.contract.support import app_of
from tests.contract.variables import FIRST, THEN, by_parameter, decide, misspelt, reads, sets
from tests.support import bpmn as b

pytestmark = pytest.mark.usefixtures("in_empty_folder")

MODEL = b.process("p", FIRST, THEN)
FAULT = [("then", "orderId", "order_id")]
log = logging.getLogger(__name__)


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


class Typed(Plain):
    @model_serializer
    def keys(self) -> Keys:
        return {"order_id": self.order_id}


@pytest.mark.parametrize("annotation", [ByField, Nested])
def test_a_serialiser_within_hides_only_its_own_names(annotation):
    def first() -> annotation: ...

    model = b.process("p", FIRST, decide("=theOrder.orderID = 1"), b.task("x", inputs={"y": "=the_order"}))
    assert misspelt({"first": first}, model) == [("x", "the_order", "theOrder")]


def test_a_serialisers_keys_are_respelt_where_they_are_fields():
    def first() -> Typed:
        return Typed()

    with Harness(app_of({"first": first})) as h:
        assert h.run_job("first", {}).variables == {"orderId": 1}
    assert misspelt({"first": first, "then": by_parameter}, MODEL) == []


def in_camel_case(result):
    return result and {to_camel(name): value for name, value in result.items()}


def rewriting(function):
    @functools.wraps(function)
    def wrapper(**variables):
        return in_camel_case(function(**variables))

    return wrapper


def logged(function):
    @functools.wraps(function)
    def wrapper(**variables):
        result = function(**variables)
        log.info("%s gave %s", function.__name__, result)
        return result

    return wrapper


class Rewriter:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, **variables):
        return in_camel_case(self.__wrapped__(**variables))


@contextmanager
def timed():
    yield


def snake():
    return {"order_id": "1"}


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (rewriting(snake), []),
        (logged(rewriting(snake)), []),
        (functools.partial(rewriting(logged(snake))), []),
        (Rewriter(snake), []),
        (logged(snake), FAULT),
        (timed()(snake), FAULT),
    ],
)
def test_a_decorator_hides_a_dict_unless_it_passes_it_on(first, expected):
    assert misspelt({"first": first, "then": by_parameter}, MODEL) == expected


def test_a_decorator_is_held_to_the_annotation():
    @rewriting
    def first() -> Plain: ...

    assert misspelt({"first": first, "then": reads("orderID")}, MODEL) == [("then", "orderID", "orderId")]


async def renames(job, call_next):
    return in_camel_case(await call_next(job))


async def renames_in_place(job, call_next):
    result = same = await call_next(job)
    if result:
        same["orderId"] = same.pop("order_id")
    return result


async def renames_in_a_helper(job, call_next):
    async def run():
        return await call_next(job)

    return in_camel_case(await run())


async def passes_on(job, proceed):
    with timed():
        result = await proceed(job)
    if result is None:
        log.info("%s set nothing", job.type)
    return result


async def may_skip(job, call_next):
    if job.headers.get("skip"):
        return {"skipped": True}
    return await call_next(job)


class Counting:
    async def __call__(self, job, call_next):
        return await call_next(job)


def app_with(middleware, first, **options):
    zeebe, jobs, app = Zeebe(deploy=["p.bpmn"]), JobRouter(), FastAPI()
    jobs.middleware(middleware)
    jobs.job("first", **options)(first)
    zeebe.include_jobs(jobs)
    zeebe.job("then")(by_parameter)
    app.include_router(zeebe.router)
    Path("p.bpmn").write_text(MODEL)
    return app


def names_found(app):
    return [(each.element_id, each.name, each.nearest) for each in findings_for(app, (), external=(), ignore=())]


@pytest.mark.parametrize("middleware", [renames, renames_in_place, renames_in_a_helper])
def test_middleware_may_rewrite_a_result(middleware):
    app = app_with(middleware, snake)
    with Harness(app) as h:
        h.instance(h.client.start_process("p")).assert_completed()
    assert_contract(app)


@pytest.mark.parametrize("middleware", [passes_on, may_skip, Counting()])
def test_middleware_that_passes_a_result_on_hides_nothing(middleware):
    assert names_found(app_with(middleware, snake)) == FAULT


def test_middleware_is_not_held_to_the_annotation_but_the_catalogue_keeps_it():
    def first() -> Keys: ...

    app = app_with(renames, first)
    assert names_found(app) == []
    assert list(catalogue(plans_of(app))[0].output["properties"]) == ["order_id"]


def test_middleware_may_rename_a_named_result_too():
    first, options = sets("order_id")
    assert names_found(app_with(renames, first, **options)) == []
