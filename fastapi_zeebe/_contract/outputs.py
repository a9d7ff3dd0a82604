"""The schema of the variables that a handler sets."""

from functools import reduce
from operator import or_
from typing import Any

from pydantic import TypeAdapter

from fastapi_zeebe._contract.schemas import Schema, has_own_serializer, properties_of, result_schema
from fastapi_zeebe._contract.source import Returns
from fastapi_zeebe._contract.wrappers import Effect, effect_of_decorators, effect_of_middleware
from fastapi_zeebe._handlers.plan import Plan
from fastapi_zeebe._handlers.router import middleware_of
from fastapi_zeebe._model.listeners import AdHocResult


def output_of(plan: Plan, returned: tuple[Any, ...], in_source: Returns) -> Schema:
    """What the handler itself gives, by the types in its annotation and by its source. Middleware may change that."""
    decoder, name, camel = plan.results.decoder, plan.options.result, plan.results.encoder.camel
    decorators = effect_of_decorators(plan.function)
    if plan.declaration.is_task_listener:
        return _nothing()
    if AdHocResult in returned:
        return _anything()
    if decoder is None and name is None and Any not in returned:
        return _nothing()
    # What a decorator returns is validated against the annotation too, so that only the source is in doubt.
    schema = result_schema(decoder.adapter if decoder else None, name, camel=camel)
    if "properties" in schema or "anyOf" in schema:
        return schema
    is_rewritten = decorators is Effect.MAY_REWRITE or (decoder is not None and has_own_serializer(decoder.shape))
    returns = Returns() if is_rewritten else in_source
    values = schema.pop("additionalProperties", True)
    schema["properties"] = dict.fromkeys(returns.keys, {} if values is True else values)
    for *outer, last in returns.nested if values is True else ():
        holder = schema
        for key in outer:
            inner = holder["properties"][key] = holder["properties"].get(key) or {"properties": {}}
            holder = inner
        holder["properties"].setdefault(last, {})
    if returns.records and decoder is None:
        made = result_schema(TypeAdapter(reduce(or_, returns.records)), None, camel=camel)
        schema["properties"] |= properties_of(made)
        schema |= {"$defs": made["$defs"]} if "$defs" in made else {}
    is_closed = returns.is_whole and (returns.keys or decoder is None) and decorators is Effect.PASSES_ON
    return schema if is_closed else schema | {"additionalProperties": values}


def after_middleware(plan: Plan, output: Schema) -> Schema:
    """What is sure to reach the engine by these names. Nothing holds middleware to the handler's annotation."""
    effect = effect_of_middleware(middleware_of(plan.declaration))
    if effect is Effect.PASSES_ON or plan.declaration.is_task_listener:
        return output
    if effect is Effect.MAY_REWRITE:
        return _anything()
    return output | {"additionalProperties": True}


def _nothing() -> Schema:
    return {"type": "object", "properties": {}}


def _anything() -> Schema:
    return _nothing() | {"additionalProperties": True}
