"""The part of BPMN's XML schema that editing by hand or a bad merge is likely to break.

Zeebe checks the whole file against the schema, including processes that are not executable.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element as Node

from fastapi_zeebe._embedded.bpmn.model import Problem

BPMN = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"
ZEEBE = "{http://camunda.org/schema/zeebe/1.0}"

_NEVER_EMPTY = {"id", "default", "associationDirection", "{http://www.w3.org/2001/XMLSchema-instance}type"}
_BOOLEANS = {
    *("isExecutable", "isClosed", "isSequential", "isInterrupting", "isForCompensation", "parallelMultiple"),
    *("cancelActivity", "cancelRemainingInstances", "triggeredByEvent", "instantiate", "waitForCompletion"),
}
# The order of an element's children, by the endings of their tags.
_CHILD_ORDER = (
    ("documentation",),
    ("extensionElements",),
    ("incoming",),
    ("outgoing",),
    ("EventDefinition", "LoopCharacteristics"),
    ("laneSet",),
    ("task", "Task", "Event", "Gateway", "subProcess", "SubProcess", "callActivity", "sequenceFlow"),
    ("association", "textAnnotation", "group"),
    ("completionCondition",),
)


def is_true(node: Node, attribute: str, *, default: bool) -> bool:
    value = node.get(attribute)
    return default if value is None else value.strip() in ("true", "1")


def walk_with_ids(top: Node) -> Iterator[tuple[Node, str | None]]:
    """Each XML element in document order, with the id of the diagram's element that it belongs to."""
    stack: list[tuple[Node, str | None]] = [(top, None)]
    while stack:
        node, outer_id = stack.pop()
        # An event definition has an id too, but it is the event that the user sees in the diagram.
        is_drawn = node.tag.startswith(BPMN) and not node.tag.endswith(("EventDefinition", "LoopCharacteristics"))
        element_id = (node.get("id") if is_drawn else None) or outer_id
        yield node, element_id
        stack += [(child, element_id) for child in reversed(node) if child.tag.startswith((BPMN, ZEEBE))]


def schema_problems(root: Node) -> Iterator[Problem]:
    nodes = [(node, element_id) for node, element_id in walk_with_ids(root) if node.tag.startswith(BPMN)]
    for element_id, count in Counter(node.get("id") for node, _ in nodes).items():
        if element_id and count > 1:
            yield Problem(element_id, "the id is used more than once")
    flow_ids = {node.get("id") for node, _ in nodes if node.tag == BPMN + "sequenceFlow"}
    for node, element_id in nodes:
        yield from (Problem(element_id, reason) for reason in (*_bad_values(node, flow_ids), *_bad_order(node)))


def _bad_values(node: Node, flow_ids: set[str | None]) -> Iterator[str]:
    tag = node.tag.removeprefix(BPMN)
    if tag in ("incoming", "outgoing") and (flow_id := (node.text or "").strip().rpartition(":")[2]) not in flow_ids:
        yield f"its {tag} sequence flow '{flow_id}' is not in the file"
    for name, value in node.attrib.items():
        if not value.strip() and (name in _NEVER_EMPTY or (name.endswith("Ref") and "}" not in name)):
            yield f"the attribute {name.rpartition('}')[2]} of its {tag} is empty"
        elif name in _BOOLEANS and value.strip() not in ("true", "false", "1", "0"):
            yield f"the attribute {name} must be true or false, but is '{value}'"


def _bad_order(node: Node) -> Iterator[str]:
    tags = [child.tag.removeprefix(BPMN) for child in node if child.tag.startswith(BPMN)]
    ranked = [(rank, tag) for tag in tags for rank, endings in enumerate(_CHILD_ORDER) if tag.endswith(endings)]
    for (rank, tag), (next_rank, next_tag) in pairwise(ranked):
        if next_rank < rank:
            yield f"BPMN's schema requires its {next_tag} to come before its {tag}"
