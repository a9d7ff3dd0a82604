"""Reads and validates the files of a deployment, before any of them takes effect."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from fastapi_zeebe._embedded.bpmn import BpmnModelError, Element, Kind, Model, Problem, check_deployable, read_bpmn
from fastapi_zeebe._embedded.dmn import DecisionGraph, read_dmn
from fastapi_zeebe._embedded.engine.ad_hoc_elements import activatable_elements, describe_element
from fastapi_zeebe._embedded.engine.errors import DeploymentRefused
from fastapi_zeebe._embedded.engine.expressions import compiled
from fastapi_zeebe._embedded.engine.mappings import input_expression, output_expression
from fastapi_zeebe._embedded.engine.timers import EXPECTED, due_dates, to_moment
from fastapi_zeebe._embedded.feel import DmnError, FeelSyntaxError

LATEST_MINOR_VERSION = 10


class FileSource(NamedTuple):
    """A form, an RPA script or any other file that the engine stores without running it."""

    id: str
    version_tag: str = ""
    is_form: bool = False


@lru_cache(maxsize=128)
def read_resource(
    name: str, content: bytes, minor_version: int = LATEST_MINOR_VERSION
) -> Model | DecisionGraph | FileSource:
    """Read one file as Camunda 8.`minor_version` would. Raises `DeploymentRefused` with all that is wrong in it."""
    suffix = name.rpartition(".")[2].lower()
    try:
        if suffix in ("bpmn", "xml"):
            model = read_bpmn(content, name)
            check_deployable(model, minor_version, (_mappings, _dates, _tool_parameters))
            return model
        if suffix == "dmn":
            return read_dmn(content)
    except BpmnModelError as error:
        raise DeploymentRefused([(name, problem) for problem in error.problems]) from error
    except DmnError as error:
        raise _refused(name, str(error)) from None
    if suffix in ("form", "rpa"):
        return _read_json(name, content, is_form=suffix == "form")
    if minor_version < 10:
        raise _refused(name, "before 8.10, Camunda deploys only .bpmn, .xml, .dmn, .form and .rpa files")
    return FileSource(name)


def _refused(name: str, reason: str) -> DeploymentRefused:
    return DeploymentRefused([(name, Problem(None, reason))])


def _read_json(name: str, content: bytes, *, is_form: bool) -> FileSource:
    what = "a form" if is_form else "an RPA script"
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise _refused(name, f"{what} must be JSON: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("id"), str) or not document["id"].strip():
        raise _refused(name, f"{what} must have an id")
    return FileSource(document["id"], str(document.get("versionTag") or ""), is_form)


def _mappings(element: Element) -> Iterator[str]:
    """Mappings that are valid one by one may not be together: a `//` comment at the end of one hides the next."""
    for source in filter(None, (input_expression(element), output_expression(element))):
        try:
            compiled(source)
        except FeelSyntaxError as error:
            yield f"its mappings, joined into one context, are not valid FEEL: {error}"


def _tool_parameters(element: Element) -> Iterator[str]:
    for tool in activatable_elements(element).values() if element.kind is Kind.AD_HOC_SUB_PROCESS else ():
        try:
            describe_element(tool)
        except ValueError as error:
            yield f"the parameters of '{tool.id}' cannot be read: {error}"


def _dates(element: Element) -> Iterator[str]:
    event = element.event
    if event.timer and not event.timer.startswith("="):
        try:
            due_dates(event.timer_kind, event.timer, 0)
        except ValueError as error:
            yield f"the timer '{event.timer}' is invalid: {error}"
    for attribute in ("dueDate", "followUpDate"):
        source = element.setting("taskSchedule", attribute)
        if source.strip() and not source.startswith("="):
            try:
                to_moment(source)
            except ValueError:
                yield f"{attribute} must be {EXPECTED['timeDate']}, but is '{source}'"
