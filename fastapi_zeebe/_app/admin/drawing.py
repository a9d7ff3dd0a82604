"""From a BPMN file to what the page needs: where it makes jobs, and a copy that holds only its picture.

This runs without the `dev` extra, and so without the engine's reader. Unlike ElementTree, minidom keeps prefixes,
which `xsi:type` values refer to.
"""

from collections.abc import Iterator
from typing import Literal
from xml.dom import XMLNS_NAMESPACE
from xml.dom.minidom import Element, Node, Text, parseString

from pydantic import BaseModel

_BPMN = "http://www.omg.org/spec/BPMN/20100524/MODEL"
_ZEEBE = "http://camunda.org/schema/zeebe/1.0"
_CAMUNDA_7 = "http://camunda.org/schema/1.0/bpmn"
_KEPT_ATTRIBUTES = (None, XMLNS_NAMESPACE, "http://www.w3.org/2001/XMLSchema-instance")
_KEPT_TEXT = ("text", "incoming", "outgoing", "flowNodeRef", "sourceRef", "targetRef", "eventDefinitionRef")
_UNDRAWN = ("extensionElements", "documentation", "import")

JobKind = Literal["task", "execution_listener", "task_listener"]
_KINDS: dict[str, JobKind] = {
    "taskDefinition": "task",
    "executionListener": "execution_listener",
    "taskListener": "task_listener",
}


class ModelJob(BaseModel):
    """A place where a model makes a job. A `computed` type is an expression, known only at run time."""

    element_id: str
    kind: JobKind
    type: str
    computed: bool


class ModelDrawing(BaseModel):
    """A model as the page needs it.

    `xml` has shapes and labels, but no mappings, headers, scripts or conditions: those may hold secrets.
    """

    xml: str
    names: dict[str, str]
    jobs: list[ModelJob]


def drawing_of(content: bytes) -> ModelDrawing:
    root = parseString(content).documentElement
    assert root is not None
    elements = root.getElementsByTagName("*")
    jobs = [job for element in elements for job in _jobs_at(element)]
    named = [element for element in elements if element.namespaceURI == _BPMN and element.getAttribute("name")]
    names = {element.getAttribute("id"): element.getAttribute("name") for element in named}
    _strip(root)
    return ModelDrawing(xml=root.toxml(), names=names, jobs=jobs)


def _jobs_at(element: Element) -> Iterator[ModelJob]:
    if element.namespaceURI == _ZEEBE and (kind := _KINDS.get(element.localName or "")):
        job_type = element.getAttribute("type")
        computed = job_type.startswith("=")
        if computed and (literal := job_type[1:].strip()).count('"') == 2 and literal[0] == literal[-1] == '"':
            job_type, computed = literal[1:-1], False
        yield ModelJob(element_id=_owner(element), kind=kind, type=job_type, computed=computed)
    elif topic := element.getAttributeNS(_CAMUNDA_7, "topic"):
        yield ModelJob(element_id=_owner(element), kind="task", type=topic, computed="${" in topic or "#{" in topic)


def _owner(node: Node | None) -> str:
    """The id of the nearest element around a node that is drawn."""
    while isinstance(node, Element):
        is_drawn = node.namespaceURI == _BPMN and not node.tagName.endswith("EventDefinition")
        if is_drawn and node.hasAttribute("id"):
            return node.getAttribute("id")
        node = node.parentNode
    return ""


def _strip(element: Element) -> None:
    for attribute in list(element.attributes.values()):
        if attribute.namespaceURI not in _KEPT_ATTRIBUTES:
            element.removeAttributeNode(attribute)
    # Replace the whole list: removing children one by one takes quadratic time in minidom.
    element.childNodes[:] = [child for child in element.childNodes if _is_drawn(child, element)]
    for child in element.childNodes:
        if isinstance(child, Element):
            _strip(child)


def _is_drawn(child: Node, parent: Element) -> bool:
    if isinstance(child, Element):
        return child.localName not in _UNDRAWN
    return isinstance(child, Text) and parent.localName in _KEPT_TEXT
