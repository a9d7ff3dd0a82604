"""The output of the `jobs` command: each entry of the catalogue as text."""

import json
from collections.abc import Iterator
from textwrap import indent

from fastapi_zeebe._contract.catalogue import NOT_DECLARED, JobEntry, Limits
from fastapi_zeebe._contract.schemas import Schema, properties_of, type_label
from fastapi_zeebe._model.job import DEFAULT_TENANT


def describe(entry: JobEntry) -> str:
    headers = [_line(header.name, header.json_schema, header.json_schema, header.required) for header in entry.headers]
    sections = {
        "reads": list(_variables(entry.input)),
        "headers": headers,
        "sets": [NOT_DECLARED] if entry.output.get("description") == NOT_DECLARED else list(_variables(entry.output)),
        "errors": [", ".join(entry.errors)] if entry.errors else [],
        "defers": ["its job may be completed later, from elsewhere"] if entry.defers else [],
        "limits": [", ".join(_limits(entry.limits))],
    }
    kind = "" if entry.kind == "job" else f"{entry.kind.replace('_', ' ')}, "
    lines = [
        f"{entry.type}  ({kind}{entry.handler})",
        *([indent(entry.description, "  ")] if entry.description else []),
    ]
    for title, rows in sections.items():  # A section's title stands beside its first row only.
        lines += (f"  {title if number == 0 else '':<9}{row}" for number, row in enumerate(rows))
    return "\n".join(lines)


def _variables(whole: Schema) -> Iterator[str]:
    for name, schema in properties_of(whole).items():
        yield _line(name, schema, whole, name in whole.get("required", ()))
    if whole.get("additionalProperties"):
        yield "any other variable" if whole.get("properties") else "any variable"


def _line(name: str, schema: Schema, whole: Schema, required: bool) -> str:
    default = f" = {json.dumps(schema['default'], ensure_ascii=False)}" if "default" in schema else " (optional)"
    description = f"  # {' '.join(schema['description'].split())}" if "description" in schema else ""
    return f"{name}: {type_label(schema, whole.get('$defs', {}))}{'' if required else default}{description}"


def _limits(limits: Limits) -> Iterator[str]:
    yield f"{limits.concurrency} at once, max_runtime {limits.max_runtime:g} s, lease {limits.lease:g} s"
    if limits.rate_limit:
        yield limits.rate_limit + (" per tenant" if limits.rate_limit_per_tenant else "")
    if breaker := limits.breaker:
        yield f"breaker open for {breaker['reset_after']:g} s after {breaker['failures']} failures"
    if limits.serialize_by:
        yield f"one at a time for each {limits.serialize_by}"
    if limits.tenants != [DEFAULT_TENANT]:
        yield f"tenants {' '.join(limits.tenants)}"
    if limits.enabled is not True:
        yield "enabled by a predicate" if limits.enabled else "disabled"
