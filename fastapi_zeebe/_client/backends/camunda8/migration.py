"""Works out a migration's instructions from the two models. The engine maps nothing by itself.

The models are compared, and not the instance's active elements, because the search that tells those lags.
"""

from collections.abc import Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

from fastapi_zeebe._model.errors import EngineUnavailable

_BPMN = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"
_NODE_TAG_ENDINGS = ("task", "event", "gateway", "subprocess", "callactivity")


class _Node(NamedTuple):
    """An element of a process. `owner` is the element whose instance waits for it, if it is a catch event."""

    triggers: frozenset[str]
    owner: str | None


class Outline(NamedTuple):
    """One process of a model: its elements by id, and the source and target of each sequence flow."""

    nodes: dict[str, _Node]
    flows: dict[str, tuple[str, str]]


def read_outline(model: bytes, process_id: str) -> Outline:
    try:
        # The file may declare another encoding, but the gateway sends its text as UTF-8.
        root = fromstring(model.decode("utf-8-sig"))
    except (ParseError, UnicodeError):
        raise EngineUnavailable("the answer is not a BPMN model", "not_the_engine") from None
    outline = Outline({}, {})
    for process in root.iterfind(f"{_BPMN}process"):
        if process.get("id") == process_id:
            _add_children(outline, process, "", "")
    return outline


def instructions(source: Outline, target: Outline, given: Mapping[str, str]) -> list[dict[str, str]]:
    """`given`, and each other element that both models have, mapped to itself."""
    mapping = {element_id: element_id for element_id in source.nodes if element_id in target.nodes} | dict(given)
    taken = set(given.values())
    for element_id in mapping.keys() - given.keys():
        old, new = source.nodes[element_id], target.nodes[element_id]
        # The engine refuses to map a catch event that has moved or changed its type, or two of them to one. Left
        # unmapped, its subscription is closed, and the new event opens its own.
        if old.owner is not None and (
            old.triggers != new.triggers or new.owner != mapping.get(old.owner, old.owner) or element_id in taken
        ):
            del mapping[element_id]
    # A join that waits needs the flows that have reached it. A flow that was drawn again has a new id.
    flow_between = {ends: flow_id for flow_id, ends in target.flows.items()}
    for flow_id, (start, end) in source.flows.items():
        new_id = (
            flow_id if flow_id in target.flows else flow_between.get((mapping.get(start, ""), mapping.get(end, "")))
        )
        if new_id is not None:
            mapping.setdefault(flow_id, new_id)
    return [{"sourceElementId": old_id, "targetElementId": new_id} for old_id, new_id in mapping.items()]


def _add_children(outline: Outline, scope: Element, scope_id: str, outer_scope_id: str) -> None:
    gateways = {gateway.get("id") for gateway in scope.iterfind(f"{_BPMN}eventBasedGateway")}
    gateway_before = {}
    for flow in scope.iterfind(f"{_BPMN}sequenceFlow[@id]"):
        start, end = outline.flows[flow.attrib["id"]] = flow.get("sourceRef", ""), flow.get("targetRef", "")
        if start in gateways:
            gateway_before[end] = start
    for child in scope.iterfind(f"{_BPMN}*[@id]"):
        tag, element_id = child.tag.removeprefix(_BPMN).lower(), child.attrib["id"]
        if tag.endswith(_NODE_TAG_ENDINGS):
            owner = child.get("attachedToRef") or gateway_before.get(element_id)
            if tag == "startevent" and scope.get("triggeredByEvent") == "true":
                owner = outer_scope_id
            triggers = frozenset(part.tag for part in child if part.tag.endswith("EventDefinition"))
            outline.nodes[element_id] = _Node(triggers, owner)
            if tag.endswith("subprocess"):
                _add_children(outline, child, element_id, scope_id)
