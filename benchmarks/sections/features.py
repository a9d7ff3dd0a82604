"""What each feature adds to a job."""

from benchmarks.contenders import Ours
from benchmarks.processes import free_port, redis_server
from benchmarks.report import row, table, target
from benchmarks.rounds import in_turns

_ATTRIBUTES_OF_A_JOB = 10
_NEVER_REACHED = "1000000/minute"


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
    table(in_turns(contenders, effort, least=4))


def models(effort):
    """A job that takes and returns nested models, beside what pydantic alone needs for the same JSON"""
    for payload in ("300 lines", "1 MB of lines"):
        results = in_turns(
            {
                f"a job, {payload}": Ours("auto", {"payload": payload}, handler="nested"),
                "pydantic alone, inside an empty job": Ours("auto", pydantic_alone=payload),
                "an empty job": Ours("auto"),
            },
            effort,
            least=4,
        )
        table(results)
        ours, with_pydantic, empty = (turns.cpu for turns in results.values())
        target(f"a job over pydantic alone, {payload}", ours / (with_pydantic - empty), at_most=2)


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
