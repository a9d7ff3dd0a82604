"""Translates a Camunda 7 model's settings to their Camunda 8 equivalents, so that one check serves both."""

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


def is_for_camunda_7(model: Model) -> bool:
    return _NAMESPACE in model.xml and "http://camunda.org/schema/zeebe/1.0" not in model.xml


def as_camunda_8(model: Model) -> Model:
    """A translated copy of a Camunda 7 model. Any other model is returned as it is."""
    if not is_for_camunda_7(model):
        return model
    # The reader does not look inside a transaction. For jobs it is an ordinary sub-process, so rename it to one.
    content = _TRANSACTION.sub(r"\1subProcess", _DECLARATION.sub("", model.xml)).encode()
    model = read_bpmn.__wrapped__(content, model.name)  # Bypass the cache, since this copy is changed below.
    nodes = {node.get("id"): node for node in fromstring(content).iter() if node.tag.startswith(BPMN)}
    for process in model.processes:
        for element in process.walk():
            _copy_settings(nodes[element.id or None], element)
    return model


def _copy_settings(node: Node, element: Element) -> None:
    properties = node.iterfind(f"{_EXTENSIONS}properties/{_CAMUNDA}property")
    element.headers = {prop.get("name", ""): prop.get("value", "") for prop in properties}
    # Only the parameters' names are kept. Their values are JUEL or scripts, which the check does not read.
    element.inputs = _parameters(node, "inputParameter")
    element.outputs = _parameters(node, "outputParameter")
    implementation = next(node.iterfind(f"{BPMN}messageEventDefinition"), node).get(f"{_CAMUNDA}type", "")
    element.extensions = {"camunda7": {"type": implementation}}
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
    return [VariableMapping("", parameter.get("name", "")) for parameter in found]
