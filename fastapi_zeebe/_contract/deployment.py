"""Findings about the files themselves: what a deployment would refuse, and decisions and forms that are missing."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import fromstring

from fastapi_zeebe._contract.camunda7 import is_for_camunda_7
from fastapi_zeebe._contract.expressions import pattern_of
from fastapi_zeebe._contract.findings import Finding, FindingKind
from fastapi_zeebe._contract.models import Models
from fastapi_zeebe._contract.spelling import nearest
from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.engine.errors import DeploymentRefused


def invalid_models(models: Models, deployments: Sequence[Sequence[Path]]) -> Iterator[Finding]:
    """What Camunda 8 would refuse: in each set of files that are deployed together, and in each other file."""
    # A drawing, or a model for Camunda 7, is a fault only once it is deployed.
    skipped = {model.name for model in models.models if is_for_camunda_7(model) or not model.executable_processes}
    skipped.update(str(path) for paths in deployments for path in paths)
    problems, repository = [], Engine().runtime.repository
    for path in models.files:
        try:
            if str(path) not in skipped:
                repository.check(str(path), path.read_bytes())
        except DeploymentRefused as refusal:
            problems += refusal.problems
    for paths in deployments:
        try:
            Engine().deploy((str(path), path.read_bytes()) for path in paths)
        except DeploymentRefused as refusal:
            problems += refusal.problems
    for file, problem in problems:
        # A start event may read a cluster variable, which only the cluster knows.
        needs_cluster = "camunda.vars" in problem.reason and problem.reason.startswith("Expected result")
        if not problem.zeebe_accepts and not needs_cluster:
            name, message = problem.element_id or Path(file).name, f"the engine would refuse it: {problem.reason}"
            yield Finding(kind="invalid-model", file=file, element_id=problem.element_id, name=name, message=message)


def tasks_without_topics(models: Models) -> Iterator[Finding]:
    """On Camunda 8, a task with no job type is among `invalid_models`."""
    for element in models.elements:
        if element.setting("camunda7", "type") == "external" and not element.job_type:
            yield models.finding_at(element, "invalid-model", element.id, "the external task has no topic")


def missing_resources(models: Models) -> Iterator[Finding]:
    """If no file of a kind is given, that kind is taken to be deployed from elsewhere."""
    yield from _missing(models, "no-decision", "calledDecision", "decisionId", decision_ids(models))
    yield from _missing(models, "no-form", "formDefinition", "formId", _form_ids(models))


def _missing(models: Models, kind: FindingKind, extension: str, attribute: str, ids: list[str]) -> Iterator[Finding]:
    known = set(ids)
    for element in models.elements if known else ():
        wanted = pattern_of(element.setting(extension, attribute))
        if wanted.is_exact and wanted.text and wanted.text not in known:
            message = f"none of the files has the {kind.removeprefix('no-')} {wanted.text!r}"
            yield models.finding_at(element, kind, wanted.text, message, nearest(wanted.text, ids))


def decision_ids(models: Models) -> list[str]:
    ids: list[str] = []
    for content in _contents(models, ".dmn"):
        with suppress(ParseError, ValueError, LookupError):  # That is an `invalid-model` already.
            ids += (decision.get("id", "") for decision in fromstring(content).iterfind("{*}decision"))
    return ids


def _form_ids(models: Models) -> list[str]:
    ids = []
    for content in _contents(models, ".form"):
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            ids.append(str(json.loads(content)["id"]))
    return ids


def _contents(models: Models, suffix: str) -> Iterator[bytes]:
    return (path.read_bytes() for path in models.files if path.suffix.lower() == suffix)
