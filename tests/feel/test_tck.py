"""The DMN TCK: every case that Camunda's own DMN engine passes, by its published results, must pass here too."""

import csv
import re
from collections import defaultdict
from copy import deepcopy
from decimal import Decimal
from functools import cache
from xml.etree import ElementTree

import pytest

from fastapi_zeebe._embedded.dmn import read_dmn
from fastapi_zeebe._embedded.feel import DmnError, parse, to_json
from tests.support.needs import ROOT

TCK = ROOT / ".cache" / "dmn-tck"
XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
CONVERSIONS = {"date": "date", "time": "time", "dateTime": "date and time", "duration": "duration"}

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif(not (TCK / "commit").exists(), reason="tests/feel/install could not fetch the DMN TCK"),
]

# How many cases fail in each folder. Those of the first two compare one instant in two zones, and read the ends of a
# range such as `>10`. The others need years before 1 or after 9999, or nanoseconds.
KNOWN_FAILURES = {
    "0068-feel-equality": 2,
    "0074-feel-properties": 2,
    "0100-arithmetic": 24,
    "1115-feel-date-function": 6,
    "1117-feel-date-and-time-function": 11,
    "1121-feel-years-and-months-duration-function": 3,
}


class Unrepresentable:
    """An expected date, time or duration that this engine cannot hold. No result equals it."""


def value_of(node):
    if components := node.findall("{*}component"):
        return {component.get("name"): value_of(component) for component in components}
    if (items := node.find("{*}list")) is not None:
        return None if items.get(XSI + "nil") == "true" else [value_of(item) for item in items]
    value = node.find("{*}value")
    if value is None or value.get(XSI + "nil") == "true":
        return None
    kind, text = value.get(XSI + "type", "string").rpartition(":")[2], value.text or ""
    if kind in CONVERSIONS:
        converted = parse(f"{CONVERSIONS[kind]}(text)").evaluate({"text": text.strip()})
        return Unrepresentable if converted is None else converted
    if kind == "boolean":
        return text.strip() == "true"
    return text if kind == "string" else Decimal(text)


def agrees(actual, expected):
    if isinstance(expected, dict):
        same_keys = isinstance(actual, dict) and actual.keys() == expected.keys()
        return same_keys and all(agrees(actual[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return isinstance(actual, list) and len(actual) == len(expected) and all(map(agrees, actual, expected))
    if isinstance(expected, Decimal):  # The TCK's runners compare to eight decimal places.
        return type(actual) in (int, float) and actual == pytest.approx(float(expected), abs=1e-8, rel=1e-12)
    return expected is not Unrepresentable and actual == to_json(expected) and type(actual) is type(to_json(expected))


def needed_by(model, name):
    """The model with only one decision and what that requires, and with names that hold spaces in backticks.

    One invalid expression refuses a whole file, and the TCK has many on purpose. Zeebe does not take bare names with
    spaces, but the published results come from an engine that was set to.
    """
    by_id = {node.get("id"): node for node in model}
    kept = [node for node in model.iterfind("{*}decision") if node.get("name") == name]
    for node in kept:
        references = [*node.iterfind("*/{*}requiredDecision"), *node.iterfind("*/{*}requiredKnowledge")]
        required = [by_id.get(reference.get("href").rpartition("#")[2]) for reference in references]
        kept += [other for other in required if other is not None and other not in kept]
    part = ElementTree.Element(model.tag, model.attrib)
    part.extend(deepcopy(kept))
    part[0].set("id", "tested")
    for node in part:
        node.set("id", node.get("id") or node.get("name"))
    if pattern := spaced_names(model):
        function_names = set(part.iterfind(".//{*}invocation/{*}literalExpression/{*}text"))
        for text in set(part.iterfind(".//{*}text")) - function_names:
            text.text = re.sub(
                pattern, lambda found: found[0] if found[0][0] == '"' else f"`{found[0]}`", text.text or ""
            )
    return ElementTree.tostring(part)


@cache
def spaced_names(model):
    holders = ("variable", "formalParameter", "itemComponent", "output", "businessKnowledgeModel")
    names = {node.get("name", "") for tag in holders for node in model.iterfind(".//{*}" + tag)}
    spaced = sorted((re.escape(name) for name in names if re.search(r"\w[ -]", name)), key=len, reverse=True)
    return spaced and '"[^"]*"|' + "|".join(spaced)


def output_of(model, name, variables):
    try:
        return read_dmn(needed_by(model, name)).evaluate("tested", variables).output
    except DmnError:
        return None


def passes(model, case):
    variables = {node.get("name"): value_of(node) for node in case.iterfind("{*}inputNode")}
    for result in case.iterfind("{*}resultNode"):
        expected = result.find("{*}expected")
        if not agrees(
            output_of(model, result.get("name"), variables), None if expected is None else value_of(expected)
        ):
            return False
    return True


def passed_by_camunda():
    """The ids of the cases, by the file that holds them."""
    [results] = TCK.glob("TestResults/CamundaDmnScala/*/tck_results.csv")
    ids = defaultdict(set)
    for folder, file, case_id, outcome, *_ in csv.reader(results.read_text("utf-8").splitlines()):
        if outcome == "SUCCESS":
            ids[TCK / "TestCases" / folder / f"{file}.xml"].add(case_id)
    return {path: case_ids for path, case_ids in ids.items() if path.exists()}


def test_what_camunda_passes_passes_here():
    count, failures = 0, defaultdict(list)
    for path, case_ids in passed_by_camunda().items():
        root = ElementTree.parse(path).getroot()
        model = ElementTree.parse(path.parent / root.findtext("{*}modelName")).getroot()
        for case in root.iterfind("{*}testCase"):
            if case.get("id") in case_ids:
                count += 1
                if not passes(model, case):
                    failures[path.parent.name].append(case.get("id"))
    assert count > 2800
    assert {folder: len(case_ids) for folder, case_ids in failures.items()} == KNOWN_FAILURES, failures
