"""Zeebe's rules for single XML elements: which attributes they need, and which of those must be FEEL.

Zeebe applies these rules wherever such an element stands, even where it has no effect. A task definition left over
on a user task must still have a type, and so must be checked in the XML rather than in the model.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element as Node

from fastapi_zeebe._embedded.bpmn.model import TASK_LISTENER_EVENTS, Problem
from fastapi_zeebe._embedded.bpmn.schema import BPMN, EXTENSIONS, ZEEBE, find_all, is_true, walk_with_ids
from fastapi_zeebe._embedded.feel import FeelSyntaxError, parse

Check = Callable[[str], str | None]
"""Takes an attribute's value, which is "" if it is absent, and says what is wrong with it."""

MAX_NAME_LENGTH = 32_768
"""Of a job type or a message's name."""

_PATH = re.compile(r"[a-zA-Z_]\w*(\.[a-zA-Z_]\w*)*", re.ASCII)
_KEYWORDS = {"null", "true", "false", "function", "if", "then", "else", "for", "between", "instance", "of"}
_RESERVED_HEADER_PREFIX = "io.camunda.zeebe:"


def _required(value: str) -> str | None:
    return None if value else "is missing"


def _short(value: str) -> str | None:
    return f"is longer than {MAX_NAME_LENGTH} characters" if len(value) > MAX_NAME_LENGTH else None


def _text_or_feel(value: str) -> str | None:
    try:
        if value.startswith("="):
            parse(value[1:].strip())
    except FeelSyntaxError as error:
        return f"is not valid FEEL: {error}"
    return None


def _feel(value: str) -> str | None:
    if value and not value.startswith("="):
        return f"must be a FEEL expression, which starts with '=', but is '{value}'"
    return _text_or_feel(value)


def _path(value: str) -> str | None:
    if _PATH.fullmatch(value) and value not in _KEYWORDS:
        return None
    return f"must be a variable name or a path such as a.b, in ASCII letters, digits and '_', but is '{value}'"


def _list_or_feel(value: str) -> str | None:
    if value.strip() and not value.startswith("=") and not all(part.strip() for part in value.split(",")):
        return f"must be a list such as 'a,b,c', but is '{value}'"
    return _text_or_feel(value)


def _one_of(*choices: str) -> Check:
    return lambda value: None if value in ("", *choices) else f"must be one of {', '.join(choices)}, but is '{value}'"


def _integer_or_feel(low: int, high: int) -> Check:
    def check(value: str) -> str | None:
        if not value or value.startswith("="):
            return _text_or_feel(value)
        if re.fullmatch(r"[+-]?\d{1,10}", value) and low <= int(value) <= high:
            return None
        return f"must be a whole number from {low} to {high} or an expression, but is '{value}'"

    return check


def _variable_events(value: str) -> str | None:
    if {event.strip() for event in value.split(",")} <= {"", "create", "update"}:
        return None
    return f"must be create, update or both, but is '{value}'"


_BINDING = {"bindingType": [_one_of("deployment", "latest", "versionTag")]}
_JOB: dict[str, list[Check]] = {"type": [_required, _short, _text_or_feel], "retries": [_text_or_feel]}
_ATTRIBUTES: dict[str, dict[str, list[Check]]] = {
    BPMN + "message": {"id": [_required], "name": [_short, _text_or_feel]},
    BPMN + "signal": {"id": [_required], "name": [_text_or_feel]},
    BPMN + "error": {"errorCode": [_text_or_feel]},
    BPMN + "escalation": {"id": [_required], "escalationCode": [_text_or_feel]},
    BPMN + "sequenceFlow": {"id": [_required]},
    ZEEBE + "taskDefinition": _JOB,
    ZEEBE + "executionListener": {**_JOB, "eventType": [_required]},
    ZEEBE + "taskListener": {**_JOB, "eventType": [_required, _one_of(*TASK_LISTENER_EVENTS)]},
    ZEEBE + "input": {"source": [_text_or_feel], "target": [_path]},
    ZEEBE + "output": {"source": [_required, _feel], "target": [_path]},
    ZEEBE + "subscription": {"correlationKey": [_required, _feel]},
    ZEEBE + "loopCharacteristics": {"inputCollection": [_required, _feel], "outputElement": [_feel]},
    ZEEBE + "adHoc": {"activeElementsCollection": [_feel], "outputElement": [_feel]},
    ZEEBE + "script": {"expression": [_required, _feel], "resultVariable": [_required]},
    ZEEBE + "calledElement": {**_BINDING, "processId": [_required, _text_or_feel], "businessId": [_text_or_feel]},
    ZEEBE + "calledDecision": {
        **_BINDING,
        "decisionId": [_required, _text_or_feel],
        "resultVariable": [_required],
        "versionTag": [_text_or_feel],
    },
    ZEEBE + "formDefinition": {**_BINDING, "formId": [_text_or_feel], "externalReference": [_text_or_feel]},
    ZEEBE + "userTaskForm": {"id": [_required]},
    ZEEBE + "linkedResource": {**_BINDING, "resourceId": [_required], "resourceType": [_required]},
    ZEEBE + "assignmentDefinition": {
        "assignee": [_text_or_feel],
        "candidateGroups": [_list_or_feel],
        "candidateUsers": [_list_or_feel],
    },
    ZEEBE + "taskSchedule": {"dueDate": [_text_or_feel], "followUpDate": [_text_or_feel]},
    ZEEBE + "priorityDefinition": {"priority": [_integer_or_feel(0, 100)]},
    ZEEBE + "jobPriorityDefinition": {"priority": [_integer_or_feel(-(2**31), 2**31 - 1)]},
    ZEEBE + "agentDefinition": {"agentType": [_required]},
    ZEEBE + "conditionalFilter": {"variableEvents": [_variable_events]},
}
_TEXTS: dict[str, list[Check]] = {
    BPMN + "conditionExpression": [_required, _feel],
    BPMN + "condition": [_required, _feel],
    BPMN + "completionCondition": [_text_or_feel],
    **{BPMN + timer: [_required, _text_or_feel] for timer in ("timeDate", "timeDuration", "timeCycle")},
    ZEEBE + "userTaskForm": [_required],
}
_ONCE_ON_ANY_NODE = ("ioMapping", "executionListeners")
_ONCE: dict[str, tuple[str, ...]] = {
    "process": ("versionTag",),
    "serviceTask": ("taskDefinition", "taskHeaders", "linkedResources"),
    "sendTask": ("taskDefinition", "taskHeaders", "linkedResources"),
    "scriptTask": ("taskDefinition", "taskHeaders", "script"),
    "businessRuleTask": ("taskDefinition", "taskHeaders", "calledDecision"),
    "userTask": (
        *("userTask", "taskHeaders", "taskListeners", "formDefinition"),
        *("assignmentDefinition", "taskSchedule", "priorityDefinition"),
    ),
    "callActivity": ("calledElement",),
    "adHocSubProcess": ("adHoc",),
    "endEvent": ("taskDefinition",),
    "intermediateThrowEvent": ("taskDefinition",),
    "multiInstanceLoopCharacteristics": ("loopCharacteristics",),
    "message": ("subscription",),
}


def attribute_problems(root: Node) -> Iterator[Problem]:
    """The problems of every XML element in the file, except those inside processes that are not executable."""
    for top in root:
        if top.tag == BPMN + "process" and not is_true(top, "isExecutable", default=False):
            continue
        for node, element_id in walk_with_ids(top):
            for rule in _rules_for(node):
                for reason in rule(node):
                    yield Problem(element_id, reason)


def _rules_for(node: Node) -> Iterator[Callable[[Node], Iterator[str]]]:
    if node.tag in _ATTRIBUTES or node.tag in _TEXTS:
        yield _values
    if node.find(EXTENSIONS) is not None:
        yield _repeated_extensions
    if node.tag in _RULES:
        yield _RULES[node.tag]


def _name(node: Node) -> str:
    return node.tag.removeprefix(BPMN).replace(ZEEBE, "zeebe:")


def _values(node: Node) -> Iterator[str]:
    for attribute, checks in _ATTRIBUTES.get(node.tag, {}).items():
        for check in checks:
            if reason := check(node.get(attribute, "")):
                yield f"the {attribute} of its {_name(node)} {reason}"
    for check in _TEXTS.get(node.tag, ()):
        if reason := check((node.text or "").strip()):
            yield f"the text of its {_name(node)} {reason}"


def _repeated_extensions(node: Node) -> Iterator[str]:
    tags = [extension.tag for extension in find_all(node, EXTENSIONS, "*")]
    for name in (*_ONCE_ON_ANY_NODE, *_ONCE.get(_name(node), ())):
        if tags.count(ZEEBE + name) > 1:
            yield f"it has more than one zeebe:{name}"


def _headers(node: Node) -> Iterator[str]:
    for key, count in Counter(header.get("key", "") for header in node.iterfind(ZEEBE + "header")).items():
        if key.startswith(_RESERVED_HEADER_PREFIX):
            yield f"the header '{key}' starts with '{_RESERVED_HEADER_PREFIX}', which is reserved"
        if count > 1:
            yield f"the header '{key}' is defined more than once"


def _version_tag(node: Node) -> Iterator[str]:
    bound_to_tag, has_tag = node.get("bindingType") == "versionTag", bool(node.get("versionTag", "").strip())
    if bound_to_tag and not has_tag:
        yield f"the versionTag of its {_name(node)} is missing"
    elif has_tag and not bound_to_tag:
        yield f'the versionTag of its {_name(node)} needs bindingType="versionTag"'


def _output_collection(node: Node) -> Iterator[str]:
    if bool(node.get("outputCollection")) != bool(node.get("outputElement")):
        yield "outputCollection and outputElement must be set together"


def _form(extensions: Node) -> Iterator[str]:
    alternative = "formKey" if extensions.find(ZEEBE + "userTask") is None else "externalReference"
    for form in extensions.findall(ZEEBE + "formDefinition"):
        if bool(form.get("formId", "").strip()) == bool(form.get(alternative, "").strip()):
            yield f"its zeebe:formDefinition must have exactly one of formId and {alternative}"


def _ad_hoc_condition(node: Node) -> Iterator[str]:
    for condition in node.iterfind(BPMN + "completionCondition"):
        if not (condition.text or "").strip().startswith("="):
            yield "its completionCondition must be a FEEL expression, which starts with '='"


def _flow_listeners(node: Node) -> Iterator[str]:
    if find_all(node, EXTENSIONS, ZEEBE + "executionListeners", ZEEBE + "executionListener"):
        yield "a sequence flow cannot have execution listeners"


def _wait_for_completion(node: Node) -> Iterator[str]:
    for definition in node.findall(BPMN + "compensateEventDefinition"):
        if definition.get("waitForCompletion", "true") != "true":
            yield "waitForCompletion must be true or absent"


_RULES: dict[str, Callable[[Node], Iterator[str]]] = {
    ZEEBE + "taskHeaders": _headers,
    **{ZEEBE + name: _version_tag for name in ("calledElement", "calledDecision", "formDefinition")},
    **{ZEEBE + name: _output_collection for name in ("loopCharacteristics", "adHoc")},
    **{BPMN + name: _wait_for_completion for name in ("intermediateThrowEvent", "endEvent")},
    EXTENSIONS: _form,
    BPMN + "adHocSubProcess": _ad_hoc_condition,
    BPMN + "sequenceFlow": _flow_listeners,
}
