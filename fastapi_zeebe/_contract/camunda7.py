"""Camunda 7's settings, put where Camunda 8 has its own, so that one check serves both."""

import re
from xml.etree.ElementTree import Element as Node

from defusedxml.ElementTree import fromstring

from fastapi_zeebe._embedded.bpmn import Element, Kind, Model, VariableMapping, read_bpmn
from fastapi_zeebe._embedded.bpmn.schema import BPMN

_NAMESPACE = "http://camunda.org/schema/1.0/bpmn"
_CAMUNDA = f"{{{_NAMESPACE}}}"
_EXTENSIONS = f"{BPMN}extensionElements/{_CAMUNDA}"
_TRANSACTION = re.compile(r"(</?(?:[\w.-]+:)?)transaction(?=[\s/>])")
_DECLARATION = re.compile(r"^<\?xml[^>]*>")


def in_zeebe_terms(model: Model) -> Model:
    """The model itself, unless it is made for Camunda 7."""
    if _NAMESPACE not in model.xml or "http://camunda.org/schema/zeebe/1.0" in model.xml:
        return model
    # The reader does not look inside a transaction, which to a job is a sub-process like any other.
    content = _TRANSACTION.sub(r"\1subProcess", _DECLARATION.sub("", model.xml)).encode()
    model = read_bpmn.__wrapped__(content, model.name)  # Past the cache, whose models must not be changed.
    nodes = {node.get("id"): node for node in fromstring(content).iter() if node.tag.startswith(BPMN)}
    for process in model.processes:
        for element in process.walk():
            _carry_over(nodes[element.id or None], element)
    return model


def _carry_over(node: Node, element: Element) -> None:
    properties = node.iterfind(f"{_EXTENSIONS}properties/{_CAMUNDA}property")
    element.headers = {each.get("name", ""): each.get("value", "") for each in properties}
    # Their sources are JUEL or scripts, which are not read.
    element.inputs = _parameters(node, "inputParameter")
    element.outputs = _parameters(node, "outputParameter")
    element.extensions = {"camunda7": {}}
    if element.kind is Kind.CALL_ACTIVITY:
        element.extensions["calledElement"] = {
            "processId": node.get("calledElement", ""),
            "propagateAllParentVariables": "false",
            "propagateAllChildVariables": "false",
        }
    elif element.kind is Kind.USER_TASK:
        element.extensions["userTask"] = {}


def _parameters(node: Node, tag: str) -> list[VariableMapping]:
    found = node.iterfind(f"{_EXTENSIONS}inputOutput/{_CAMUNDA}{tag}")
    return [VariableMapping("", each.get("name", "")) for each in found]
