"""Compiles the logic of a decision: a table, a literal expression, or one of DMN's other boxed expressions."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from xml.etree.ElementTree import Element

from fastapi_zeebe._embedded.dmn.graph import check_type
from fastapi_zeebe._embedded.dmn.table import AGGREGATORS, HIT_POLICIES, Input, Output, Rule, Table
from fastapi_zeebe._embedded.feel.basics import context_of
from fastapi_zeebe._embedded.feel.calls import function_of
from fastapi_zeebe._embedded.feel.compiler import constant
from fastapi_zeebe._embedded.feel.errors import MAX_NESTING, DmnError, Failure, FeelSyntaxError
from fastapi_zeebe._embedded.feel.expression import Expression, UnaryTests, parse, parse_unary_tests
from fastapi_zeebe._embedded.feel.run import Code, Run, Scope
from fastapi_zeebe._embedded.feel.values import Function

_FEEL = r"(?i)feel|https?://www\.omg\.org/spec/(FEEL/\d+|DMN/\d+/FEEL)/?"
_NOT_LOGIC = frozenset(
    {"description", "extensionElements", "question", "allowedAnswers", "variable", "parameter", "formalParameter"}
    | {"informationRequirement", "knowledgeRequirement", "authorityRequirement", "binding"}
    | {"supportedObjective", "impactedPerformanceIndicator", "decisionMaker", "decisionOwner"}
    | {"usingProcess", "usingTask"}
)


@dataclass(frozen=True, slots=True)
class Place:
    """The position of an element in the file, for error messages."""

    owner: str
    """The decision or business knowledge model, as an error names it."""
    knowledge: frozenset[str] = frozenset()
    depth: int = 0

    def error(self, element: Element, problem: str) -> DmnError:
        inner = f"{element.tag} '{element.get('id')}'" if element.get("id") else element.tag
        return DmnError(f"{self.owner}: {problem}" if inner == self.owner else f"{self.owner}, {inner}: {problem}")

    def child(self, element: Element, tag: str) -> Element:
        found = element.find(tag)
        if found is None:
            raise self.error(element, f"it has no {tag}")
        return found

    def name_of(self, element: Element) -> str:
        if not (name := element.get("name")):
            raise self.error(element, "it has no name")
        return name


def _boxes(parent: Element) -> list[Element]:
    return [child for child in parent if child.tag not in _NOT_LOGIC and not child.tag.startswith("{")]


def logic_in(parent: Element, place: Place) -> Element:
    boxes = _boxes(parent)
    if len(boxes) != 1:
        raise place.error(parent, f"expected one decision table or expression but found {len(boxes)}")
    return boxes[0]


def compile_logic(element: Element, place: Place) -> Code:
    if element.tag not in _COMPILERS:
        raise place.error(element, "Camunda does not run this kind of expression")
    if place.depth >= MAX_NESTING:
        raise place.error(element, f"it is nested deeper than the limit of {MAX_NESTING} levels")
    return _COMPILERS[element.tag](element, replace(place, depth=place.depth + 1))


def _feel(element: Element, place: Place, read: Callable[[str], Expression | UnaryTests] = parse) -> Code:
    language = element.get("expressionLanguage") or "feel"
    if not re.fullmatch(_FEEL, language):
        raise place.error(element, f"Expression language '{language}' is not supported")
    text = element.findtext("text", "")
    if read is parse and not text.strip():
        raise place.error(element, "the expression must not be empty")
    try:
        return read(text).code
    except FeelSyntaxError as error:
        raise place.error(element, f"failed to parse expression {text[:100]!r}: {error}") from None


def _input(element: Element, place: Place) -> Input:
    expression = place.child(element, "inputExpression")
    return Input(
        element.get("id", ""), element.get("label") or expression.findtext("text", ""), _feel(expression, place)
    )


def _output(element: Element, place: Place, needs_name: bool) -> Output:
    name = place.name_of(element) if needs_name else element.get("name", "")
    listed = element.findtext("outputValues/text", "")
    priorities = [quoted or bare.strip("' \t\r\n") for quoted, bare in re.findall(r'\s*(?:"([^"]*)"|([^,]+))', listed)]
    entry = element.find("defaultOutputEntry")
    default = None if entry is None else _feel(entry, place)
    return Output(element.get("id", ""), element.get("label") or name, name, priorities, default)


def _rule(element: Element, place: Place, index: int, shape: tuple[int, int]) -> Rule:
    tests = [_feel(entry, place, parse_unary_tests) for entry in element.findall("inputEntry")]
    outputs = [_feel(entry, place) for entry in element.findall("outputEntry")]
    if (len(tests), len(outputs)) != shape:
        expected = f"expected {shape[0]} input and {shape[1]} output entries"
        raise place.error(element, f"{expected} but found {len(tests)} and {len(outputs)}")
    return Rule(element.get("id", ""), index, tests, outputs)


def _table(element: Element, place: Place) -> Code:
    hit_policy, aggregation = element.get("hitPolicy", "UNIQUE"), element.get("aggregation")
    if hit_policy not in HIT_POLICIES:
        raise place.error(element, f"the hit policy '{hit_policy}' is none of {', '.join(HIT_POLICIES)}")
    if aggregation is not None and aggregation not in AGGREGATORS:
        raise place.error(element, f"the aggregation '{aggregation}' is none of {', '.join(AGGREGATORS)}")
    aggregation = aggregation if hit_policy == "COLLECT" else None
    place.child(element, "output")
    compound = len(element.findall("output")) > 1
    if aggregation and compound:
        raise place.error(element, "hit policy 'COLLECT' with aggregator is not defined for compound output")
    inputs = [_input(column, place) for column in element.findall("input")]
    outputs = [_output(column, place, compound) for column in element.findall("output")]
    shape = len(inputs), len(outputs)
    rules = [_rule(row, place, index, shape) for index, row in enumerate(element.findall("rule"), 1)]
    return Table(inputs, outputs, rules, hit_policy, aggregation)


def _context(element: Element, place: Place) -> Code:
    """A last entry without a name is the result."""
    place.child(element, "contextEntry")
    rows = element.findall("contextEntry")
    has_result = rows[-1].find("variable") is None
    names = [place.name_of(place.child(row, "variable")) for row in rows[: -1 if has_result else None]]
    entries = [compile_logic(logic_in(row, place), place) for row in rows]
    context = context_of(list(zip([*names, ""], entries, strict=False)))
    return (lambda run, scope: context(run, scope)[""]) if has_result else context


def _list(element: Element, place: Place) -> Code:
    items = [compile_logic(box, place) for box in _boxes(element)]
    return lambda run, scope: [item(run, scope) for item in items]


def _relation(element: Element, place: Place) -> Code:
    names = [place.name_of(column) for column in element.findall("column")]
    rows = []
    for row in element.findall("row"):
        cells = [compile_logic(box, place) for box in _boxes(row)]
        if len(cells) != len(names):
            raise place.error(row, f"expected row with {len(names)} elements but found {len(cells)}")
        rows.append(dict(zip(names, cells, strict=True)))
    return lambda run, scope: [{name: cell(run, scope) for name, cell in row.items()} for row in rows]


def compile_function(element: Element | None, place: Place) -> Code:
    """A function definition. In Camunda, a business knowledge model without one is a function that gives null."""
    if element is None:
        return function_of((), constant(None))
    if element.get("kind", "FEEL") != "FEEL":
        raise place.error(element, f"a function of kind '{element.get('kind')}' is not supported")
    types = {place.name_of(found): found.get("typeRef", "") for found in element.findall("formalParameter")}
    body = compile_logic(logic_in(element, place), place)

    def checked(run: Run, scope: Scope) -> Any:
        for name, type_ref in types.items():
            check_type(scope[name], type_ref)
        return body(run, scope)

    return function_of(tuple(types), checked)


def _invocation(element: Element, place: Place) -> Code:
    name = logic_in(element, place).findtext("text", "").strip()
    if name not in place.knowledge:
        raise place.error(element, f"no required business knowledge model has the name '{name}'")
    bindings = {
        place.name_of(place.child(binding, "parameter")): compile_logic(logic_in(binding, place), place)
        for binding in element.findall("binding")
    }

    def argument(parameter: str, run: Run, scope: Scope) -> Any:
        if parameter in bindings:
            return bindings[parameter](run, scope)
        for visible in (scope, run.variables):
            if parameter in visible:
                return visible[parameter]
        raise Failure(f"no parameter found with name '{parameter}'")

    def evaluate(run: Run, scope: Scope) -> Any:
        function = scope[name]
        if type(function) is not Function:
            raise Failure(f"another value hides the business knowledge model '{name}'")
        return function.invoke([argument(parameter, run, scope) for parameter in function.parameters])

    return evaluate


_COMPILERS: dict[str, Callable[[Element, Place], Code]] = {
    "decisionTable": _table,
    "literalExpression": _feel,
    "context": _context,
    "list": _list,
    "relation": _relation,
    "functionDefinition": compile_function,
    "invocation": _invocation,
}
