"""The contract check: where handlers and models disagree. What it cannot know, it does not report."""

import inspect
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from fastapi_zeebe._contract.catalogue import JobEntry, entry_for
from fastapi_zeebe._contract.expressions import pattern_of
from fastapi_zeebe._contract.findings import Finding, FindingKind
from fastapi_zeebe._contract.models import Models, Site, is_among, scopes_of, shortened
from fastapi_zeebe._contract.outputs import after_middleware
from fastapi_zeebe._contract.source import innermost
from fastapi_zeebe._contract.spelling import Spellings, nearest
from fastapi_zeebe._contract.variables import misspelt_variables
from fastapi_zeebe._embedded.bpmn import Element, EventKind, Kind
from fastapi_zeebe._handlers.plan import Plan
from fastapi_zeebe._variables.schemas import Shape, paths_of

_ENGINES_HEADERS = "io.camunda.zeebe:"
# Comparing each wrong name with each right one is quadratic, so past this only close spellings are offered.
_MOST_COMPARISONS = 20_000


def check(plans: Sequence[Plan], models: Models, *, external: Sequence[str], ignore: Sequence[str]) -> list[Finding]:
    """`external` are patterns of job types that other services work, and `ignore` patterns of `kind:name`."""
    counts = Counter(plan.declaration.type for plan in plans)
    # Where two `Zeebe` objects work one type, there is no telling which handler a task means.
    entries = {plan.declaration.type: _entry(plan) for plan in plans if counts[plan.declaration.type] == 1}
    handlers = {
        site: entries[site.type.text] for site in models.sites if site.type.is_exact and site.type.text in entries
    }
    findings = [
        *_unmatched(plans, models, external),
        *(finding for site, entry in handlers.items() for finding in _unmet(models, site, entry)),
        *misspelt_variables(models, handlers, {plan.declaration.type: _refused_spellings(plan) for plan in plans}),
    ]
    distinct = {(each.kind, each.file, each.element_id, each.name): each for each in findings}.values()
    kept = [each for each in distinct if not is_among(f"{each.kind}:{each.name}", ignore)]
    return sorted(kept, key=lambda finding: finding.file)


def _entry(plan: Plan) -> JobEntry:
    entry = entry_for(plan)
    either_way = {name for each in plan.inputs for name in _with_other_names(each.decoder.shape)}
    seen = {"input": _without(either_way, entry.input), "output": after_middleware(plan, entry.output)}
    return entry.model_copy(update=seen)


def _with_other_names(shape: Shape) -> Iterator[str]:
    """A schema shows only the first of a field's `AliasChoices`, and the others are no misspellings of it."""
    for node in shape.nodes:
        if len(choices := paths_of(node.get("validation_alias") or "")) > 1:
            yield from (path[0] for path in choices)


def _without(names: set[str], schema: Any) -> Any:
    if not names or not isinstance(schema, dict):
        return schema
    pruned = {key: _without(names, value) for key, value in schema.items()}
    if "properties" in pruned:
        pruned["properties"] = {name: each for name, each in pruned["properties"].items() if name not in names}
    return pruned


def _unmatched(plans: Sequence[Plan], models: Models, external: Sequence[str]) -> Iterator[Finding]:
    handled = {plan.declaration.type: plan for plan in plans}
    named = {site.type.text: None for site in models.sites if site.type.is_exact}
    computed = {site.type for site in models.sites if not site.type.is_exact}
    orphans = [
        site
        for site in models.sites
        if site.type.is_exact
        and not (site.type.text in handled or site.is_camundas_own or is_among(site.type.text, external))
    ]
    idle = [
        job_type
        for job_type, plan in handled.items()
        if not (job_type in named or plan.options.enabled is False or any(each.matches(job_type) for each in computed))
    ]
    missing = list({site.type.text: None for site in orphans})
    guesses = _guesses(missing, idle, list(handled)) | _guesses(idle, missing, list(named))
    for site in orphans:
        name = site.type.text
        yield _at(models, site, "no-handler", name, guesses[name], f"no handler works the {site.kind}'s type {name!r}")
    for name in idle:
        message = f"no model has a task or a listener for the handler of {name!r}"
        file = _source_file(handled[name])
        yield Finding(kind="no-task", file=file, element_id=None, name=name, nearest=guesses[name], message=message)


def _guesses(wrong: Sequence[str], unmatched: Sequence[str], known: Sequence[str]) -> dict[str, str | None]:
    """A name that has no partner either is the likelier one."""
    if len(wrong) * len(known) > _MOST_COMPARISONS:
        spellings = Spellings(known)
        return {name: next(iter(spellings.near(name)), None) for name in wrong}
    return {name: nearest(name, unmatched) or nearest(name, known) for name in wrong}


def _unmet(models: Models, site: Site, entry: JobEntry) -> Iterator[Finding]:
    handler = f"the handler of {entry.type!r}"
    for header in entry.headers:
        if header.required and header.name not in site.headers and not header.name.startswith(_ENGINES_HEADERS):
            message = f"{handler} requires the header {header.name!r}, which is not set"
            yield _at(models, site, "missing-header", header.name, nearest(header.name, site.headers), message)
    if site.kind != "task":
        return  # A listener can throw no error, and has no boundary of its own.
    for code in entry.errors:
        if models.may_go_unheard(site.element, partial(_catches, code)):
            around = [pattern_of(each.event.code).text for each in models.events_around(site.element, EventKind.ERROR)]
            is_caught_elsewhere = code in around or "" in around
            where = " under one of the calls of this process" * is_caught_elsewhere
            message = f"{handler} may throw the error {code!r}, which nothing catches{where}"
            near = None if is_caught_elsewhere else nearest(code, around)
            yield _at(models, site, "uncaught-error", code, near, message)
    if entry.defers and site.element.kind.is_activity and _is_unbounded(models, site.element):
        message = f"{handler} may defer its job, and no timer bounds the wait: add a boundary timer"
        yield _at(models, site, "no-timer", entry.type, None, message)


def _catches(code: str, event: Element) -> bool:
    return event.event.kind is EventKind.ERROR and (not (own := pattern_of(event.event.code)).text or own.matches(code))


def _is_unbounded(models: Models, element: Element) -> bool:
    """A timer on another branch bounds the wait too, if that branch can end the whole scope."""
    if not models.may_go_unheard(element, lambda each: each.event.kind is EventKind.TIMER):
        return False
    return not any(map(_may_end_by_timer, scopes_of(element)))


@lru_cache(maxsize=256)
def _may_end_by_timer(scope: Element) -> bool:
    kinds = {(each.kind, each.event.kind) for each in scope.children}
    ends = {(Kind.END_EVENT, EventKind.TERMINATE), (Kind.END_EVENT, EventKind.ERROR)}
    return (Kind.INTERMEDIATE_CATCH_EVENT, EventKind.TIMER) in kinds and not ends.isdisjoint(kinds)


def _at(models: Models, site: Site, kind: FindingKind, name: str, near: str | None, message: str) -> Finding:
    file = models.file_of(site.element)
    return Finding(kind=kind, file=file, element_id=site.element.id, name=name, nearest=near, message=message)


def _refused_spellings(plan: Plan) -> dict[str, str]:
    names = {name: python for each in plan.inputs if each.kind != "header" for name, python in each.names.items()}
    declared = {*names, *(() if plan.options.fetch_variables == "all" else plan.options.fetch_variables)}
    return {name: python for name, python in names.items() if python not in declared}


def _source_file(plan: Plan) -> str:
    written = innermost(plan.function)
    try:
        file = Path(inspect.getfile(written))
    except (TypeError, OSError):
        return written.__module__
    return str(shortened(file))
