"""A signature that can never work stops start-up. One that works on a route works on a job."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated

import pytest
from fastapi import Depends, WebSocket
from pydantic import BaseModel, InstanceOf

from fastapi_zeebe import ConfigurationError, Job, Variable, Zeebe
from tests.handlers.support import run


class Billing:
    async def charge(self, order_id: str):
        return {"charged": order_id}

    @classmethod
    def refund(cls, order_id: str):
        return {"charged": order_id}

    @staticmethod
    def link(self: Annotated[str, Variable("orderId")]):
        return {"charged": self}


@pytest.mark.parametrize("handler", [Billing.charge, Billing.refund.__func__, lambda billed=Depends(Billing.charge): 0])
def test_a_method_without_its_instance_stops_start_up(handler):
    with pytest.raises(ConfigurationError, match="a method without an instance"):
        run(handler)


@pytest.mark.parametrize(
    "handler", [Billing().charge, Billing.refund, Billing.link, functools.partial(Billing.charge, Billing())]
)
def test_a_method_that_has_all_it_needs_is_a_handler(handler):
    assert run(handler, {"orderId": "1"}).variables == {"charged": "1"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("place", ["order", "return"])
def test_a_model_of_pydantic_1_stops_start_up(place):
    import pydantic.v1

    class Old(pydantic.v1.BaseModel):
        total: int

    class New(BaseModel):
        lines: list[Old]

    for annotation in (Old, New):

        def handler(order): ...

        handler.__annotations__[place] = annotation
        with pytest.raises(ConfigurationError, match=r"Old is a pydantic\.v1 model"):
            run(handler)


@pytest.mark.parametrize("annotation", [Callable[[], int], type[int], InstanceOf[Billing]])
def test_a_type_that_no_json_has_stops_start_up_unless_it_has_a_default(annotation):
    def required(clock: annotation): ...
    def optional(clock: annotation = None): ...

    assert run(optional).completed
    with pytest.raises(ConfigurationError, match="'clock' would be a variable"):
        run(required)


def pyzeebes_order(error, job): ...
def by_annotation(problem: ValueError, context): ...
def by_job_annotation(problem, context: Job): ...
def by_name(exc, _): ...


@pytest.mark.parametrize("function", [pyzeebes_order, by_annotation, by_job_annotation, by_name])
def test_an_exception_handler_with_the_error_first_is_refused(function):
    with pytest.raises(ConfigurationError, match=r"wrong order: it gets \(job, error\)"):
        Zeebe().exception_handler(ValueError)(function)


@pytest.mark.parametrize("function", [lambda job, error: 0, lambda _, exc: 0, lambda *given: 0, lambda request, e: 0])
def test_an_exception_handler_may_name_its_parameters_as_it_likes(function):
    assert Zeebe().exception_handler(ValueError)(function) is function


def test_middleware_with_the_job_last_is_refused():
    with pytest.raises(ConfigurationError, match=r"wrong order: it gets \(job, call_next\)"):
        Zeebe().middleware(lambda call_next, job: 0)


def announcing_a_websocket(function):
    """As dishka's `inject` does, so that one decorator serves both kinds of route."""

    @functools.wraps(function)
    async def wrapper(*, _socket=None, **arguments):
        return await function(**arguments)

    socket = inspect.Parameter("_socket", inspect.Parameter.KEYWORD_ONLY, annotation=WebSocket)
    wrapper.__signature__ = inspect.Signature([*inspect.signature(function).parameters.values(), socket])
    return wrapper


def test_a_websocket_is_left_out_if_the_function_can_do_without():
    async def optional(socket: WebSocket = None):
        return {"socket": socket}

    async def required(socket: WebSocket): ...

    assert run(optional).variables == run(announcing_a_websocket(optional)).variables == {"socket": None}
    for handler in (required, announcing_a_websocket(required)):
        with pytest.raises(ConfigurationError, match="'socket' is WebSocket, which a job does not have"):
            run(handler)


@pytest.mark.parametrize(
    "read", [dict, len, list, lambda variables: dict(**variables), lambda variables: {**variables}]
)
def test_iterating_the_variables_is_an_error_if_none_were_declared(read):
    def handler(job: Job):
        return {"read": read(job.variables), "shown": repr(job.variables)}

    assert "fetch_variables" in run(handler, {"dryRun": True}).message
    assert run(handler, {"dryRun": True}, fetch_variables="all").variables["read"] in ({"dryRun": True}, 1, ["dryRun"])
    assert not run(handler, fetch_variables=["dryRun"]).variables["read"]
