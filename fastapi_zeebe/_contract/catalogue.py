"""The job catalogue: each handler's inputs, outputs, errors and limits, as data."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Literal

from pydantic import BaseModel

from fastapi_zeebe._contract.schemas import Schema, inputs_schema, result_schema
from fastapi_zeebe._handlers.plan import Plan
from fastapi_zeebe._handlers.router import name_of
from fastapi_zeebe._handlers.signature import layers_of, return_type_of, union_members
from fastapi_zeebe._model.clock import seconds
from fastapi_zeebe._model.listeners import AdHocResult
from fastapi_zeebe._model.options import JobOptions
from fastapi_zeebe._model.outcomes import Defer

NOT_DECLARED = "not declared"


class HeaderEntry(BaseModel):
    """A task header that a handler reads."""

    name: str
    required: bool
    json_schema: Schema


class Limits(BaseModel):
    """A job type's limits. Durations are seconds. `enabled` is `"dynamic"` if a predicate decides it."""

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
    """The catalogue's entry for one job type.

    Attributes:
        input: The JSON Schema of an object with a property for each variable that the handler reads.
        output: The same for the variables that it sets. With `additionalProperties`, it may set others too. If the
            return annotation names no variables, the schema's `description` is "not declared".
        defers: Whether the return annotation includes `Defer`.
    """

    type: str
    kind: Literal["job", "task_listener", "agent"]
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
    """Describe one handler, from its signature and options alone."""
    camel = plan.results.encoder.camel
    function = unwrapped(plan.function)
    return_types = union_members(return_type_of(plan.function))
    return JobEntry(
        type=plan.declaration.type,
        kind="task_listener" if plan.declaration.is_task_listener else "agent" if plan.is_agent else "job",
        handler=f"{function.__module__}.{name_of(plan.function)}",
        description=inspect.cleandoc(function.__doc__ or ""),
        input=_input(plan, camel),
        output=_output(plan, return_types, camel),
        headers=_headers(plan, camel),
        errors=list(plan.options.errors),
        defers=Defer in return_types,
        limits=_limits(plan.options),
    )


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that the user wrote, below any partials and decorators."""
    *_, innermost = layers_of(function)
    return innermost


def _input(plan: Plan, camel: bool) -> Schema:
    schema = inputs_schema([argument for argument in plan.inputs if argument.kind != "header"], camel=camel)
    if plan.options.fetch_variables == "all":
        return schema | {"additionalProperties": True}
    for name in plan.options.fetch_variables:
        schema["properties"].setdefault(name, {})
    return schema


def _output(plan: Plan, return_types: tuple[Any, ...], camel: bool) -> Schema:
    """The variables that the return annotation and the `result` option declare."""
    decoder, name = plan.results.decoder, plan.options.result
    no_variables: Schema = {"type": "object", "properties": {}}
    if plan.declaration.is_task_listener:
        return no_variables
    if AdHocResult in return_types:
        return no_variables | {"additionalProperties": True, "description": NOT_DECLARED}
    if decoder is None and name is None and Any not in return_types:
        return no_variables
    schema = result_schema(decoder.adapter if decoder else None, name, camel=camel)
    if "properties" in schema or "anyOf" in schema:
        return schema
    # A mapping, an untyped result or a custom serialiser: the names are known only at run time.
    return no_variables | {"additionalProperties": True} | schema | {"description": NOT_DECLARED}


def _headers(plan: Plan, camel: bool) -> list[HeaderEntry]:
    entries: dict[str, HeaderEntry] = {}
    for argument in plan.inputs:
        if argument.kind == "header" and (argument.name not in entries or argument.parameter.required):
            whole = inputs_schema([argument], camel=camel)
            schema = whole["properties"][argument.name] | ({"$defs": whole["$defs"]} if "$defs" in whole else {})
            entries[argument.name] = HeaderEntry(
                name=argument.name, required=argument.parameter.required, json_schema=schema
            )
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
