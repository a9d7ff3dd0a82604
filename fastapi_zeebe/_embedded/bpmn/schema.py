"""The faults that BPMN's XML schema catches and that editing by hand or a bad merge brings in.

Zeebe checks the whole file against the schema, processes that are not executable too.
"""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element as Node

from fastapi_zeebe._embedded.bpmn.model import Problem

BPMN = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"

_NEVER_EMPTY = {"id", "default", "associationDirection", "{http://www.w3.org/2001/XMLSchema-instance}type"}
_BOOLEANS = {
    *("isExecutable", "isClosed", "isSequential", "isInterrupting", "isForCompensation", "parallelMultiple"),
    *("cancelActivity", "cancelRemainingInstances", "triggeredByEvent", "instantiate", "waitForCompletion"),
}


def schema_problems(root: Node) -> Iterator[Problem]:
    nodes = [node for node in root.iter() if node.tag.startswith(BPMN)]
    for element_id, count in Counter(node.get("id") for node in nodes).items():
        if element_id and count > 1:
            yield Problem(element_id, "the id is used more than once")
    flow_ids = {node.get("id") for node in nodes if node.tag == BPMN + "sequenceFlow"}
    stack: list[tuple[Node, str | None]] = [(root, None)]
    while stack:
        node, around = stack.pop()
        # An event definition has an id too, but it is the event that the user sees in the diagram.
        element_id = around if node.tag.endswith("EventDefinition") else node.get("id") or around
        yield from (Problem(element_id, reason) for reason in _reasons(node, flow_ids))
        stack += [(child, element_id) for child in reversed(node) if child.tag.startswith(BPMN)]


def _reasons(node: Node, flow_ids: set[str | None]) -> Iterator[str]:
    tag = node.tag.removeprefix(BPMN)
    if tag in ("incoming", "outgoing") and (flow_id := (node.text or "").strip().rpartition(":")[2]) not in flow_ids:
        yield f"its {tag} sequence flow '{flow_id}' is not in the file"
    for name, value in node.attrib.items():
        if not value.strip() and (name in _NEVER_EMPTY or (name.endswith("Ref") and "}" not in name)):
            yield f"the attribute {name.rpartition('}')[2]} of its {tag} is empty"
        elif name in _BOOLEANS and value.strip() not in ("true", "false", "1", "0"):
            yield f"the attribute {name} must be true or false, but is '{value}'"
