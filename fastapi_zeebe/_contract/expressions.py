"""What a model's expressions tell without being run."""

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
_BOUND = re.compile(r"(?<![\w.])\w+(?=\s*:|\s+in\b)|\bfunction\s*\([\w\s,]*")
_SOLE_VARIABLE = re.compile(r"=\s*([^\W\d]\w*)(?:\.\w+)*\s*")
# Those of an element's settings that are evaluated, and may read variables.
_EVALUATED = (
    "taskDefinition",
    "script",
    "calledElement",
    "calledDecision",
    "assignmentDefinition",
    "taskSchedule",
    "priorityDefinition",
)


class Pattern(NamedTuple):
    """A name that a model gives. Where an expression makes it, `text` is only how it surely begins."""

    text: str
    is_exact: bool

    def matches(self, name: str) -> bool:
        return name == self.text if self.is_exact else name.startswith(self.text)


def pattern_of(written: str) -> Pattern:
    if written.startswith("="):
        if isinstance(value := constant_of(written), str):
            return Pattern(value, True)
        prefix = _PREFIX.match(written)
        return Pattern(prefix[1] if prefix else "", False)
    before, *after = _JUEL.split(written, maxsplit=1)
    return Pattern(before, not after)


def constant_of(written: str) -> Any:
    """The value of a text or of an expression that reads nothing, and else `None`."""
    if not written.startswith("="):
        return written
    with suppress(FeelError, FeelSyntaxError):
        expression = parse(written[1:])
        return None if expression.names else expression.evaluate({})
    return None


def paths_read(written: str) -> list[Path]:
    """The variables that it surely reads, and the fields that it names right after them."""
    if not written.startswith("="):
        return []
    try:
        expression = parse(written[1:])
    except (FeelError, FeelSyntaxError):
        return []
    names = expression.names - expression.filter_names
    paths: dict[Path, None] = {(name,): None for name in sorted(names)}
    code = _TEXT_OR_COMMENT.sub(" ", written)
    # Where a loop, a context, a function or a filter gives the name another meaning too, the fields may be that one's.
    roots = names - set(re.findall(r"\w+", " ".join(_BOUND.findall(code)))) - ({"item"} if "[" in code else set())
    for dotted in _DOTTED.findall(code):
        path = tuple(dotted.split("."))
        if path[0] in roots:
            paths |= {path[:length]: None for length in range(2, len(path) + 1)}
    return list(paths)


def sole_variable(written: str) -> str | None:
    """The variable, if the expression is no more than it or one of its fields."""
    match = _SOLE_VARIABLE.fullmatch(written)
    return match[1] if match else None


def evaluated_before(element: Element) -> Iterator[str]:
    """What the engine evaluates for an element before its work is done."""
    yield from (mapping.source for mapping in element.inputs)
    yield from (*evaluated_for_event(element), *evaluated_for_work(element))
    if element.multi_instance:
        yield element.multi_instance.input_collection


def evaluated_for_event(element: Element) -> tuple[str, ...]:
    return element.event.name, element.event.correlation_key, element.event.timer, element.event.code


def evaluated_for_work(element: Element) -> Iterator[str]:
    yield from (value for name in _EVALUATED for value in element.extensions.get(name, {}).values())
    yield element.setting("adHoc", "activeElementsCollection")


def evaluated_after(element: Element) -> Iterator[str]:
    """What it evaluates with the result of that work in hand."""
    yield from (mapping.source for mapping in element.outputs)
    yield from evaluated_last(element)


def evaluated_last(element: Element) -> Iterator[str]:
    """The part of that which follows the output mappings."""
    yield from (flow.condition for flow in element.outgoing)
    yield from (element.completion_condition, element.setting("adHoc", "outputElement"))
    if element.multi_instance:
        yield from (element.multi_instance.output_element, element.multi_instance.completion_condition)
