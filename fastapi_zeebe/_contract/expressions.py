"""What a model's expressions tell without being run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from fastapi_zeebe._bpmn import Element
from fastapi_zeebe._feel import FeelError, FeelSyntaxError, parse

Path: TypeAlias = tuple[str, ...]

_JUEL = re.compile(r"[$#]\{")
_PREFIX = re.compile(r'=\s*"([^"\\]*)"\s*\+')
_TEXT_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|//.*|/\*[\s\S]*?\*/|`[^`]*`')
_DOTTED = re.compile(r"(?<![\w.])\w+(?:\.\w+)+")
# Those of an element's settings that are evaluated, and may read variables.
_EVALUATED = ("taskDefinition", "script", "calledElement", "calledDecision", "assignmentDefinition", "taskSchedule")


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
    for dotted in _DOTTED.findall(_TEXT_OR_COMMENT.sub(" ", written)):
        path = tuple(dotted.split("."))
        if path[0] in names:
            paths |= {path[:length]: None for length in range(2, len(path) + 1)}
    return list(paths)


def evaluated_before(element: Element) -> Iterator[str]:
    """What the engine evaluates for an element before its work is done."""
    yield from (mapping.source for mapping in element.inputs)
    yield from (element.event.name, element.event.correlation_key, element.event.timer, element.event.code)
    yield from (value for name in _EVALUATED for value in element.extensions.get(name, {}).values())
    yield element.setting("adHoc", "activeElementsCollection")
    if element.multi_instance:
        yield element.multi_instance.input_collection


def evaluated_after(element: Element) -> Iterator[str]:
    """What it evaluates with the result of that work in hand."""
    yield from (mapping.source for mapping in element.outputs)
    yield from (flow.condition for flow in element.outgoing)
    yield element.completion_condition
    if element.multi_instance:
        yield from (element.multi_instance.output_element, element.multi_instance.completion_condition)
