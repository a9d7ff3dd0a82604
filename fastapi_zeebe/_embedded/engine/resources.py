"""Reading and checking the files of a deployment, before any of them takes effect."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from fastapi_zeebe._embedded.bpmn import BpmnModelError, Element, EventKind, Kind, Model, check_deployable, read_bpmn
from fastapi_zeebe._embedded.dmn import DecisionGraph, read_dmn
from fastapi_zeebe._embedded.engine.ad_hoc_elements import activatable_elements, describe_element
from fastapi_zeebe._embedded.engine.errors import InvalidArgument
from fastapi_zeebe._embedded.engine.expressions import compiled
from fastapi_zeebe._embedded.engine.timers import due_dates, parse_moment
from fastapi_zeebe._embedded.feel import DmnError, FeelSyntaxError

_EXPRESSION_SETTINGS = {
    "script": ("expression",),
    "calledElement": ("processId",),
    "calledDecision": ("decisionId",),
    "assignmentDefinition": ("assignee", "candidateGroups", "candidateUsers"),
    "taskSchedule": ("dueDate", "followUpDate"),
    "priorityDefinition": ("priority",),
    "jobPriorityDefinition": ("priority",),
    "formDefinition": ("externalReference",),
    "adHoc": ("activeElementsCollection", "outputElement"),
}


class FormSource(NamedTuple):
    id: str
    version_tag: str


@lru_cache(maxsize=128)
def read_resource(name: str, content: bytes) -> Model | DecisionGraph | FormSource:
    """Raises `InvalidArgument` with the file's name and what is wrong in it."""
    suffix = name.rpartition(".")[2].lower()
    try:
        if suffix in ("bpmn", "xml"):
            model = read_bpmn(content, name)
            check_deployable(model, (_expressions, _numbers, _dates, _tool_parameters))
            return model
        if suffix == "dmn":
            return read_dmn(content)
    except BpmnModelError as error:
        raise InvalidArgument(str(error)) from None
    except DmnError as error:
        raise InvalidArgument(f"'{name}': {error}") from None
    if suffix == "form":
        return _read_form(name, content)
    raise InvalidArgument(f"'{name}': the embedded engine deploys only .bpmn, .xml, .dmn and .form files")


def _read_form(name: str, content: bytes) -> FormSource:
    try:
        form = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"'{name}': a form must be JSON: {error}") from None
    if not isinstance(form, dict) or not isinstance(form.get("id"), str) or not form["id"].strip():
        raise InvalidArgument(f"'{name}': a form must have an id")
    return FormSource(form["id"], str(form.get("versionTag") or ""))


def _sources(element: Element) -> Iterator[tuple[str, str]]:
    event = element.event
    yield from (("the job type", element.job_type or ""), ("retries", element.retries))
    yield from ((f"the {event.kind} name", event.name), (f"the {event.kind} code", event.code))
    yield from (("the correlation key", event.correlation_key), ("the timer", event.timer))
    yield "the completion condition", element.completion_condition
    for mapping in (*element.inputs, *element.outputs):
        yield f"the mapping to '{mapping.target}'", mapping.source
    for listener in (*element.execution_listeners, *element.task_listeners):
        yield from (("a listener's job type", listener.job_type), ("a listener's retries", listener.retries))
    for flow in element.outgoing:
        yield f"the condition of flow '{flow.id}'", flow.condition
    if loop := element.multi_instance:
        yield from (("inputCollection", loop.input_collection), ("outputElement", loop.output_element))
        yield "the completion condition", loop.completion_condition
    for extension, attributes in _EXPRESSION_SETTINGS.items():
        yield from ((attribute, element.setting(extension, attribute)) for attribute in attributes)


def _expressions(element: Element) -> Iterator[str]:
    for what, source in _sources(element):
        if source.startswith("="):
            try:
                compiled(source)
            except FeelSyntaxError as error:
                yield f"{what} is not valid FEEL: {error}"


def _numbers(element: Element) -> Iterator[str]:
    for what, source in _sources(element):
        if what.endswith(("retries", "priority")) and source.strip() and not source.startswith("="):
            try:
                int(source)
            except ValueError:
                yield f"{what} must be a whole number or an expression, but is '{source}'"
    priority = element.setting("priorityDefinition", "priority").strip()
    if priority.lstrip("-").isdecimal() and not 0 <= float(priority) <= 100:
        yield f"the priority must be from 0 to 100, but is {priority}"


def _tool_parameters(element: Element) -> Iterator[str]:
    for tool in activatable_elements(element).values() if element.kind is Kind.AD_HOC_SUB_PROCESS else ():
        try:
            describe_element(tool)
        except ValueError as error:
            yield f"the parameters of '{tool.id}' cannot be read: {error}"


def _dates(element: Element) -> Iterator[str]:
    event = element.event
    if event.kind is EventKind.TIMER and event.timer and not event.timer.startswith("="):
        try:
            due_dates(event.timer_kind, event.timer, 0)
        except ValueError as error:
            yield f"the timer '{event.timer}' is invalid: {error}"
    for attribute in _EXPRESSION_SETTINGS["taskSchedule"] if element.kind is Kind.USER_TASK else ():
        source = element.setting("taskSchedule", attribute).strip()
        if source and not source.startswith("="):
            try:
                parse_moment(source)
            except ValueError:
                yield f"{attribute} must be an ISO 8601 date and time with a zone, but is '{source}'"
