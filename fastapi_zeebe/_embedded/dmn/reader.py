"""Reads a DMN file into a graph of decisions."""

import re
from graphlib import CycleError, TopologicalSorter
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from fastapi_zeebe._embedded.dmn.graph import Decision, DecisionGraph, Definition
from fastapi_zeebe._embedded.dmn.logic import Place, compile_function, compile_logic, logic_in
from fastapi_zeebe._embedded.feel.errors import MAX_DMN_BYTES, DmnError

_ROOT = r"(\{https?://www\.omg\.org/spec/DMN/\d{8}/(?:dmn\.xsd|MODEL/?)\})definitions"
_VERSION_TAG = "extensionElements/{http://camunda.org/schema/zeebe/1.0}versionTag"
_KNOWLEDGE = "businessKnowledgeModel"
_REQUIREMENTS = {
    "informationRequirement/requiredDecision": "decision",
    "knowledgeRequirement/requiredKnowledge": _KNOWLEDGE,
}


def read_dmn(content: bytes) -> DecisionGraph:
    """Compile every decision of a DMN 1.1 to 1.5 file. Raises `DmnError`, which names the element at fault."""
    root = _document(content)
    elements = _by_id(root)
    definitions = {key: _definition(element, elements) for key, element in elements.items()}
    try:
        TopologicalSorter({key: definition.requires for key, definition in definitions.items()}).prepare()
    except CycleError as error:
        raise DmnError(f"Cyclic dependencies detected: {' -> '.join(map(repr, error.args[1]))}") from None
    return DecisionGraph(root.get("id", ""), root.get("name", ""), root.get("namespace", ""), definitions)


def _document(content: bytes) -> Element:
    """The root, with DMN's own namespace taken off every tag so that all versions read alike."""
    if len(content) > MAX_DMN_BYTES:
        raise DmnError(f"The file is larger than the limit of {MAX_DMN_BYTES:,} bytes")
    try:
        root: Element = fromstring(content, forbid_dtd=True)
    except DefusedXmlException:
        raise DmnError("XML entities and document type declarations are not allowed") from None
    except (ParseError, ValueError, LookupError) as error:
        raise DmnError(f"The file is not well-formed XML: {error}") from None
    if not (found := re.fullmatch(_ROOT, root.tag)):
        raise DmnError(f"The file is not DMN: its root element is '{root.tag}'")
    for element in root.iter():
        element.tag = element.tag.removeprefix(found[1])
    return root


def _by_id(root: Element) -> dict[str, Element]:
    seen: set[str] = set()
    for element in root.iterfind(".//*[@id]"):
        if element.attrib["id"] in seen and not element.tag.startswith("{"):
            raise DmnError(f"The id '{element.attrib['id']}' is used twice")
        seen.add(element.attrib["id"])
    elements = [element for element in root if element.tag in _REQUIREMENTS.values()]
    for element in elements:
        if not element.get("id"):
            raise DmnError(f"{element.tag} named '{element.get('name', '')}': it has no id")
    return {element.attrib["id"]: element for element in elements}


def _required(element: Element, elements: dict[str, Element], place: Place) -> list[str]:
    required = []
    for path, tag in _REQUIREMENTS.items():
        for reference in element.findall(path):
            key = reference.get("href", "").rpartition("#")[2]
            if key not in elements or elements[key].tag != tag:
                raise place.error(element, f"it requires the {tag} '{key}', which is not in this file")
            required.append(key)
    return required


def _definition(element: Element, elements: dict[str, Element]) -> Definition:
    key = element.attrib["id"]
    place = Place(f"{element.tag} '{key}'")
    name, requires = place.name_of(element), _required(element, elements, place)
    knowledge = [elements[other].get("name", "") for other in requires if elements[other].tag == _KNOWLEDGE]
    place = Place(place.owner, frozenset(knowledge))
    if element.tag == _KNOWLEDGE:
        return Definition(key, name, name, requires, compile_function(element.find("encapsulatedLogic"), place))
    logic = logic_in(element, place)
    variable = _attributes(element, "variable")
    return Decision(
        id=key,
        name=name,
        variable=variable.get("name", key),
        requires=requires,
        logic=compile_logic(logic, place),
        kind=re.sub(r"(?=[A-Z])", "_", logic.tag).upper(),
        type_ref=variable.get("typeRef", ""),
        version_tag=_attributes(element, _VERSION_TAG).get("value"),
    )


def _attributes(element: Element, path: str) -> dict[str, str]:
    found = element.find(path)
    return {} if found is None else found.attrib
