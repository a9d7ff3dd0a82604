"""The part of BPMN's XML schema that editing by hand or a bad merge is likely to break.

Zeebe checks the whole file against the schema, including processes that are not executable.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from xml.etree.ElementTree import Element as Node

from fastapi_zeebe._embedded.bpmn.model import Problem

BPMN = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"
ZEEBE = "{http://camunda.org/schema/zeebe/1.0}"
EXTENSIONS = BPMN + "extensionElements"

_NEVER_EMPTY = {"id", "default", "associationDirection", "{http://www.w3.org/2001/XMLSchema-instance}type"}
_BOOLEANS = {
    *("isExecutable", "isClosed", "isSequential", "isInterrupting", "isForCompensation", "parallelMultiple"),
    *("cancelActivity", "cancelRemainingInstances", "triggeredByEvent", "instantiate", "waitForCompletion"),
}
# These have an id too, but it is the element around them that the user sees in the diagram.
_NOT_DRAWN = ("EventDefinition", "LoopCharacteristics")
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


def find_all(node: Node, *path: str) -> list[Node]:
    """The elements at a path of tags, in which `*` is any tag. ElementTree's own paths take several times as long."""
    found = [node]
    for tag in path:
        found = [child for parent in found for child in (parent if tag == "*" else parent.findall(tag))]
    return found


def walk_with_ids(top: Node) -> Iterator[tuple[Node, str | None]]:
    """Each XML element in document order, with the id of the diagram's element that it belongs to."""
    stack: list[tuple[Node, str | None]] = [(top, None)]
    while stack:
        node, outer_id = stack.pop()
        element_id = node.get("id")
        if not element_id or not node.tag.startswith(BPMN) or node.tag.endswith(_NOT_DRAWN):
            element_id = outer_id
        yield node, element_id
        if len(node):
            stack += [(child, element_id) for child in reversed(node) if child.tag.startswith((BPMN, ZEEBE))]


def schema_problems(root: Node) -> Iterator[Problem]:
    nodes = [(node, element_id) for node, element_id in walk_with_ids(root) if node.tag.startswith(BPMN)]
    for element_id, count in Counter(node.get("id") for node, _ in nodes).items():
        if element_id and count > 1:
            yield Problem(element_id, "the id is used more than once")
    flow_ids = {node.get("id") for node, _ in nodes if node.tag == BPMN + "sequenceFlow"}
    for node, element_id in nodes:
        for reason in _bad_values(node, flow_ids):
            yield Problem(element_id, reason)
        for reason in _bad_order(node) if len(node) > 1 else ():
            yield Problem(element_id, reason)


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
    ranked = filter(None, [_ranked(child.tag) for child in node])
    for (rank, name), (next_rank, next_name) in pairwise(ranked):
        if next_rank < rank:
            yield f"BPMN's schema requires its {next_name} to come before its {name}"


@lru_cache(maxsize=256)
def _ranked(tag: str) -> tuple[int, str] | None:
    """A tag's place in `_CHILD_ORDER` and its local name, if it has a place."""
    for rank, endings in enumerate(_CHILD_ORDER):
        if tag.startswith(BPMN) and tag.endswith(endings):
            return rank, tag.removeprefix(BPMN)
    return None
