"""The contract check, which finds where handlers and models disagree. It reports only what it is sure of."""

import inspect
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from fastapi_zeebe._contract.agents import ad_hoc_findings
from fastapi_zeebe._contract.catalogue import JobEntry, entry_for, unwrapped
from fastapi_zeebe._contract.data_flow import DataFlow
from fastapi_zeebe._contract.deployment import invalid_models, missing_resources, tasks_without_topics
from fastapi_zeebe._contract.expressions import pattern_of
from fastapi_zeebe._contract.findings import Finding
from fastapi_zeebe._contract.handles import handle_findings
from fastapi_zeebe._contract.models import Models, Site, files_at, matches_any, relative_to_cwd, scopes_of
from fastapi_zeebe._contract.spelling import Spellings, nearest
from fastapi_zeebe._contract.variables import misspelt_variables
from fastapi_zeebe._embedded.bpmn import Element, EventKind, Kind
from fastapi_zeebe._handlers.plan import Plan
from fastapi_zeebe._model.handles import Handle
from fastapi_zeebe._variables.schemas import Shape, paths_of

_ENGINE_HEADER_PREFIX = "io.camunda.zeebe:"
# Comparing each wrong name with each right one is quadratic, so past this only close spellings are offered.
_MAX_COMPARISONS = 20_000


@dataclass(frozen=True)
class Service:
    """What one `Zeebe` object brings to the check.

    Attributes:
        camel: Whether fields are sent in camel case.
        deploy: The patterns of the files that it deploys together, if those are the files to check.
    """

    plans: Sequence[Plan]
    handles: Sequence[Handle]
    camel: bool
    is_on_camunda_8: bool
    deploy: Sequence[str | os.PathLike[str]]


def check(
    services: Sequence[Service], models: Models, *, external: Sequence[str], ignore: Sequence[str]
) -> list[Finding]:
    """`external` are patterns of job types that other services work, and `ignore` patterns of `kind:name`."""
    findings: dict[tuple[str | None, ...], Finding] = {}
    for finding in _all_findings(services, models, external):
        if not matches_any(f"{finding.kind}:{finding.name}", ignore):
            # One element may be invalid in several ways. For the other kinds, one message about a name is enough.
            reason = finding.message if finding.kind == "invalid-model" else None
            findings[finding.kind, finding.file, finding.element_id, finding.name, reason] = finding
    return sorted(findings.values(), key=lambda finding: finding.file)


def _all_findings(services: Sequence[Service], models: Models, external: Sequence[str]) -> Iterator[Finding]:
    plans = [plan for service in services for plan in service.plans]
    flow = DataFlow(models, _handlers_by_site(plans, models))
    if on_camunda_8 := [service for service in services if service.is_on_camunda_8]:
        deployments = [files for service in on_camunda_8 if (files := files_at(service.deploy))]
        yield from invalid_models(models, deployments)
    yield from tasks_without_topics(models)
    yield from missing_resources(models)
    yield from _unmatched_types(plans, models, external)
    for site, entry in flow.handlers.items():
        yield from _unmet_requirements(models, site, entry)
    yield from misspelt_variables(flow, {plan.declaration.type: _python_spellings(plan) for plan in plans})
    yield from ad_hoc_findings(flow)
    for service in services:
        for handle in service.handles:
            yield from handle_findings(flow, handle, camel=service.camel)


def _handlers_by_site(plans: Sequence[Plan], models: Models) -> dict[Site, JobEntry]:
    counts = Counter(plan.declaration.type for plan in plans)
    # If two `Zeebe` objects work one type, a task could mean either handler, so neither is checked against it.
    entries = {entry.type: entry for entry in map(_entry_without_aliases, plans) if counts[entry.type] == 1}
    return {site: entries[site.type.text] for site in models.sites if site.type.is_exact and site.type.text in entries}


def _entry_without_aliases(plan: Plan) -> JobEntry:
    entry = entry_for(plan)
    aliases = {name for argument in plan.inputs for name in _alias_choices(argument.decoder.shape)}
    return entry.model_copy(update={"input": _without_properties(aliases, entry.input)})


def _alias_choices(shape: Shape) -> Iterator[str]:
    """The names in fields' `AliasChoices`. They are left out of the check, as each is a right spelling."""
    for node in shape.nodes:
        if len(choices := paths_of(node.get("validation_alias") or "")) > 1:
            yield from (path[0] for path in choices)


def _without_properties(names: set[str], schema: Any) -> Any:
    if not names or not isinstance(schema, dict):
        return schema
    pruned = {key: _without_properties(names, value) for key, value in schema.items()}
    if "properties" in pruned:
        pruned["properties"] = {name: inner for name, inner in pruned["properties"].items() if name not in names}
    return pruned


def _unmatched_types(plans: Sequence[Plan], models: Models, external: Sequence[str]) -> Iterator[Finding]:
    handled = {plan.declaration.type: plan for plan in plans}
    named = {site.type.text: None for site in models.sites if site.type.is_exact}
    computed = {site.type for site in models.sites if not site.type.is_exact}
    unhandled = [
        site
        for site in models.sites
        if site.type.is_exact
        and not (site.type.text in handled or site.is_camundas_own or matches_any(site.type.text, external))
    ]
    unused = [
        job_type
        for job_type, plan in handled.items()
        if not (
            job_type in named or plan.options.enabled is False or any(pattern.matches(job_type) for pattern in computed)
        )
    ]
    missing = list({site.type.text: None for site in unhandled})
    suggestions = _suggestions(missing, unused, list(handled)) | _suggestions(unused, missing, list(named))
    for site in unhandled:
        name = site.type.text
        message = f"no handler works the {site.kind}'s type {name!r}"
        yield models.finding_at(site.element, "no-handler", name, message, suggestions[name])
    for name in unused:
        message = f"no model has a task or a listener for the handler of {name!r}"
        file = _source_file(handled[name])
        yield Finding(kind="no-task", file=file, element_id=None, name=name, nearest=suggestions[name], message=message)


def _suggestions(wrong: Sequence[str], unmatched: Sequence[str], known: Sequence[str]) -> dict[str, str | None]:
    """The likely intended name for each wrong one. A name that is itself unmatched is preferred."""
    if len(wrong) * len(known) > _MAX_COMPARISONS:
        spellings = Spellings(known)
        return {name: next(iter(spellings.near(name)), None) for name in wrong}
    return {name: nearest(name, unmatched) or nearest(name, known) for name in wrong}


def _unmet_requirements(models: Models, site: Site, entry: JobEntry) -> Iterator[Finding]:
    handler = f"the handler of {entry.type!r}"
    for header in entry.headers:
        if header.required and header.name not in site.headers and not header.name.startswith(_ENGINE_HEADER_PREFIX):
            message = f"{handler} requires the header {header.name!r}, which is not set"
            yield models.finding_at(
                site.element, "missing-header", header.name, message, nearest(header.name, site.headers)
            )
    if site.kind != "task":
        return  # A listener can throw no error, and has no boundary of its own.
    for code in entry.errors:
        if models.may_go_uncaught(site.element, partial(_catches, code)):
            around = [
                pattern_of(catcher.event.code).text for catcher in models.events_around(site.element, EventKind.ERROR)
            ]
            is_caught_elsewhere = code in around or "" in around
            where = " under one of the calls of this process" * is_caught_elsewhere
            message = f"{handler} may throw the error {code!r}, which nothing catches{where}"
            near = None if is_caught_elsewhere else nearest(code, around)
            yield models.finding_at(site.element, "uncaught-error", code, message, near)
    if entry.defers and site.element.kind.is_activity and _has_no_timer(models, site.element):
        message = f"{handler} may defer its job, and no timer bounds the wait: add a boundary timer"
        yield models.finding_at(site.element, "no-timer", entry.type, message)


def _catches(code: str, event: Element) -> bool:
    return event.event.kind is EventKind.ERROR and (not (own := pattern_of(event.event.code)).text or own.matches(code))


def _has_no_timer(models: Models, element: Element) -> bool:
    """A timer on another branch bounds the wait too, if that branch can end the whole scope."""
    if not models.may_go_uncaught(element, lambda catcher: catcher.event.kind is EventKind.TIMER):
        return False
    return not any(map(_may_end_by_timer, scopes_of(element)))


@lru_cache(maxsize=256)
def _may_end_by_timer(scope: Element) -> bool:
    kinds = {(child.kind, child.event.kind) for child in scope.children}
    ends = {(Kind.END_EVENT, EventKind.TERMINATE), (Kind.END_EVENT, EventKind.ERROR)}
    return (Kind.INTERMEDIATE_CATCH_EVENT, EventKind.TIMER) in kinds and not ends.isdisjoint(kinds)


def _python_spellings(plan: Plan) -> dict[str, str]:
    """By variable, its Python spelling. A job that has a variable of that spelling gets an incident."""
    names = {
        name: python for argument in plan.inputs if argument.kind != "header" for name, python in argument.names.items()
    }
    declared = {*names, *(() if plan.options.fetch_variables == "all" else plan.options.fetch_variables)}
    return {name: python for name, python in names.items() if python not in declared}


def _source_file(plan: Plan) -> str:
    function = unwrapped(plan.function)
    try:
        file = Path(inspect.getfile(function))
    except (TypeError, OSError):
        return function.__module__
    return str(relative_to_cwd(file))
