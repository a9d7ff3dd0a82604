"""The job catalogue: what each handler takes, gives and promises, as data."""

import inspect
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from fastapi_zeebe._contract.outputs import output_of
from fastapi_zeebe._contract.schemas import Schema, inputs_schema
from fastapi_zeebe._contract.source import innermost, returns_of
from fastapi_zeebe._handlers.plan import Plan
from fastapi_zeebe._handlers.router import name_of
from fastapi_zeebe._handlers.signature import return_type_of, union_members
from fastapi_zeebe._model.clock import seconds
from fastapi_zeebe._model.options import JobOptions
from fastapi_zeebe._model.outcomes import Defer


class HeaderEntry(BaseModel):
    name: str
    required: bool
    json_schema: Schema


class Limits(BaseModel):
    """Durations are seconds. `enabled` is `"dynamic"` where a predicate decides."""

    concurrency: int
    max_runtime: float
    lease: float
    backoff: dict[str, float]
    rate_limit: str | None
    rate_limit_per_tenant: bool
    breaker: dict[str, int | float] | None
    serialize_by: str | None
    tenants: list[str]
    enabled: bool | Literal["dynamic"]


class JobEntry(BaseModel):
    """One job type.

    Attributes:
        input: JSON Schema of an object with a property for each variable that it reads.
        output: The same for those it sets. `additionalProperties` says that it may set others.
        defers: It may return `Defer`.
    """

    type: str
    kind: Literal["job", "task_listener"]
    handler: str
    description: str
    input: Schema
    output: Schema
    headers: list[HeaderEntry]
    errors: list[str]
    defers: bool
    limits: Limits


def catalogue(plans: Iterable[Plan]) -> list[JobEntry]:
    """An entry for each handler, in the order of their types."""
    return sorted(map(entry_for, plans), key=lambda entry: entry.type)


def entry_for(plan: Plan) -> JobEntry:
    camel = plan.results.encoder.camel
    written = innermost(plan.function)
    returned, in_source = union_members(return_type_of(plan.function)), returns_of(plan.function)
    return JobEntry(
        type=plan.declaration.type,
        kind="task_listener" if plan.declaration.is_task_listener else "job",
        handler=f"{written.__module__}.{name_of(plan.function)}",
        description=inspect.cleandoc(written.__doc__ or ""),
        input=_input(plan, camel),
        output=output_of(plan, returned, in_source),
        headers=_headers(plan, camel),
        errors=list(plan.options.errors),
        defers=Defer in returned or in_source.defers,
        limits=_limits(plan.options),
    )


def _input(plan: Plan, camel: bool) -> Schema:
    schema = inputs_schema([each for each in plan.inputs if each.kind != "header"], camel=camel)
    if plan.options.fetch_variables == "all":
        return schema | {"additionalProperties": True}
    for name in plan.options.fetch_variables:
        schema["properties"].setdefault(name, {})
    return schema


def _headers(plan: Plan, camel: bool) -> list[HeaderEntry]:
    entries: dict[str, HeaderEntry] = {}
    for each in plan.inputs:
        if each.kind == "header" and (each.name not in entries or each.parameter.required):
            whole = inputs_schema([each], camel=camel)
            schema = whole["properties"][each.name] | ({"$defs": whole["$defs"]} if "$defs" in whole else {})
            entries[each.name] = HeaderEntry(name=each.name, required=each.parameter.required, json_schema=schema)
    return list(entries.values())


def _limits(options: JobOptions) -> Limits:
    backoff, breaker, rate = options.backoff, options.breaker, options.rate_limit
    return Limits(
        concurrency=options.concurrency,
        max_runtime=options.max_runtime,
        lease=options.lease,
        backoff={
            "initial": seconds(backoff.initial, "initial"),
            "factor": backoff.factor,
            "max": seconds(backoff.max, "max"),
        },
        rate_limit=rate.rate if rate else None,
        rate_limit_per_tenant=bool(rate and rate.per_tenant),
        breaker=breaker and {"failures": breaker.failures, "reset_after": seconds(breaker.reset_after, "reset_after")},
        serialize_by=options.serialize_by,
        tenants=list(options.tenants),
        enabled=options.enabled if isinstance(options.enabled, bool) else "dynamic",
    )
