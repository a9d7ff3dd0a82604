"""Static analysis of a model's expressions: their constant values, and the variables that they read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from fastapi_zeebe._embedded.bpmn import Element
from fastapi_zeebe._embedded.feel import FeelError, FeelSyntaxError, parse

Path: TypeAlias = tuple[str, ...]

_JUEL = re.compile(r"[$#]\{")
_PREFIX = re.compile(r'=\s*"([^"\\]*)"\s*\+')
_TEXT_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|//.*|/\*[\s\S]*?\*/|`[^`]*`')
_DOTTED = re.compile(r"(?<![\w.])\w+(?:\.\w+)+")
_LOCAL_NAME = re.compile(r"(?<![\w.])\w+(?=\s*:|\s+in\b)|\bfunction\s*\([\w\s,]*")
_PLAIN_VARIABLE = re.compile(r"=\s*([^\W\d]\w*)(?:\.\w+)*\s*")
# The `zeebe:` extension elements whose attributes may be expressions.
_EXPRESSION_SETTINGS = (
    "taskDefinition",
    "script",
    "calledElement",
    "calledDecision",
    "assignmentDefinition",
    "taskSchedule",
    "priorityDefinition",
)


class Pattern(NamedTuple):
    """A name in a model, such as a job type. If an expression computes it, `text` is its known prefix."""

    text: str
    is_exact: bool

    def matches(self, name: str) -> bool:
        return name == self.text if self.is_exact else name.startswith(self.text)


def pattern_of(source: str) -> Pattern:
    """What is known of a name that may be plain text, FEEL or JUEL."""
    if source.startswith("="):
        if isinstance(value := constant_of(source), str):
            return Pattern(value, True)
        prefix = _PREFIX.match(source)
        return Pattern(prefix[1] if prefix else "", False)
    before, *after = _JUEL.split(source, maxsplit=1)
    return Pattern(before, not after)


def constant_of(source: str) -> Any:
    """The value of plain text, or of an expression that reads no variable. Otherwise `None`."""
    if not source.startswith("="):
        return source
    with suppress(FeelError, FeelSyntaxError):
        expression = parse(source[1:])
        return None if expression.names else expression.evaluate({})
    return None


def paths_read(source: str) -> list[Path]:
    """The variables that an expression is sure to read, and their fields that it names with a dot."""
    if not source.startswith("="):
        return []
    try:
        expression = parse(source[1:])
    except (FeelError, FeelSyntaxError):
        return []
    names = expression.names - expression.filter_names
    paths: dict[Path, None] = {(name,): None for name in sorted(names)}
    code = _TEXT_OR_COMMENT.sub(" ", source)
    # A loop, a context, a function or a filter may bind the same name, and then the fields may not be the variable's.
    roots = names - set(re.findall(r"\w+", " ".join(_LOCAL_NAME.findall(code)))) - ({"item"} if "[" in code else set())
    for dotted in _DOTTED.findall(code):
        path = tuple(dotted.split("."))
        if path[0] in roots:
            paths |= {path[:length]: None for length in range(2, len(path) + 1)}
    return list(paths)


def plain_variable(source: str) -> str | None:
    """The variable's name, if the whole expression is a variable or one of its fields."""
    match = _PLAIN_VARIABLE.fullmatch(source)
    return match[1] if match else None


def expressions_before_work(element: Element) -> Iterator[str]:
    """The expressions that the engine evaluates before the element's work is done."""
    yield from (mapping.source for mapping in element.inputs)
    yield from (*event_expressions(element), *work_expressions(element))
    if element.multi_instance:
        yield element.multi_instance.input_collection


def event_expressions(element: Element) -> tuple[str, ...]:
    return element.event.name, element.event.correlation_key, element.event.timer, element.event.code


def work_expressions(element: Element) -> Iterator[str]:
    yield from (value for name in _EXPRESSION_SETTINGS for value in element.extensions.get(name, {}).values())
    yield element.setting("adHoc", "activeElementsCollection")


def expressions_after_work(element: Element) -> Iterator[str]:
    """The expressions that the engine evaluates once the work's result is known."""
    yield from (mapping.source for mapping in element.outputs)
    yield from expressions_after_outputs(element)


def expressions_after_outputs(element: Element) -> Iterator[str]:
    """The expressions that the engine evaluates after the output mappings."""
    yield from (flow.condition for flow in element.outgoing)
    yield from (element.completion_condition, element.setting("adHoc", "outputElement"))
    if element.multi_instance:
        yield from (element.multi_instance.output_element, element.multi_instance.completion_condition)
