"""What each feature adds to a job."""

import time

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from benchmarks.contenders import Ours
from benchmarks.processes import free_port, redis_server
from benchmarks.report import Figures, row, table, target
from benchmarks.rounds import in_turns
from benchmarks.standin.payloads import variables

_ATTRIBUTES_OF_A_JOB = 10
_NEVER_REACHED = "1000000/minute"


class Address(BaseModel, alias_generator=to_camel):
    """This, `Line` and `Basket` are the models of the `nested` handler, as pydantic alone would need them."""

    full_name: str
    postal_code: str
    country_code: str


class Line(BaseModel, alias_generator=to_camel):
    product_id: str
    unit_price: float
    item_count: int


class Basket(BaseModel, alias_generator=to_camel):
    ship_to: Address
    lines: list[Line]


def handlers(effort):
    """Kinds of handler"""
    kinds = {
        "async def": "plain",
        "def": "blocking",
        "three dependencies, two with yield": "three_dependencies",
        "one def dependency": "blocking_dependency",
    }
    table(in_turns({name: Ours("auto", handler=handler) for name, handler in kinds.items()}, effort))


def payloads(effort):
    """Larger variables, taken and returned"""
    contenders = {
        f"nested models, {payload}": Ours("auto", {"payload": payload}, handler="nested")
        for payload in ("3 lines", "300 lines", "1 MB of lines")
    }
    for transport in ("auto", "httpx"):
        contenders[f"1 MB of text, {transport}"] = Ours(transport, {"payload": "1 MB of text"}, handler="document")
    results = in_turns(contenders, effort, least=4)
    table(results)
    for payload in ("300 lines", "1 MB of lines"):
        ours = results[f"nested models, {payload}"].cpu
        alone = Figures(_pydantic_alone(payload, effort.seconds) for _ in ours)
        row(f"pydantic alone, {payload}", alone.show("µs"))
        target(f"a job over pydantic alone, {payload}", ours / alone, at_most=2)


def _pydantic_alone(payload, seconds):
    """The CPU that it takes to validate the same basket from JSON text, and to dump it as text again."""
    text = Basket.model_validate(variables(payload)["basket"]).model_dump_json(by_alias=True)
    began, count = time.process_time(), 0
    while (spent := time.process_time() - began) < seconds or not count:
        Basket.model_validate_json(text).model_dump_json(by_alias=True)
        count += 1
    return spent / count


def tracing(effort):
    """Tracing with a batch processor, beside a handler that makes a span of its own; metrics"""
    traced = {"payload": "traced"}
    results = in_turns(
        {
            "no telemetry": Ours("auto", traced),
            "a bare span": Ours("auto", traced, span_attributes=0),
            "a span with as many attributes as ours": Ours("auto", traced, span_attributes=_ATTRIBUTES_OF_A_JOB),
            "tracing": Ours("auto", traced, traced=True),
            "metrics": Ours("auto", traced, metered=True),
        },
        effort,
    )
    nothing = results.pop("no telemetry").cpu
    added = {name: turns.cpu - nothing for name, turns in results.items()}
    row("", "CPU added to a job")
    for name, cost in added.items():
        row(name, cost.show("µs"))
    row("tracing over as many attributes", (added["tracing"] / added["a span with as many attributes as ours"]).show())
    target("tracing over a bare span", added["tracing"] / added["a bare span"], at_most=1.3)


def limits(effort):
    """Limits within a process. Every job has the same key, and the rate is never reached"""
    table(in_turns(_limited({}), effort))


def redis(effort):
    """The same limits through Redis"""
    port = free_port()
    with redis_server(port) as server:
        server.await_port(port)
        table(in_turns(_limited({"redis_url": f"redis://127.0.0.1:{port}"}), effort))


def _limited(settings):
    options = {
        "no limit": {},
        "rate_limit": {"rate_limit": _NEVER_REACHED},
        "serialize_by, one hot key": {"serialize_by": "order_id"},
        "serialize_by, one hot key, 320 slots": {"serialize_by": "order_id", "concurrency": 320},
    }
    return {name: Ours("auto", settings=settings, options=limit) for name, limit in options.items()}
