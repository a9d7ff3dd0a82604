"""The elements of an ad-hoc sub-process that can be activated, and how they are described to its worker."""

from functools import lru_cache
from typing import Any

from fastapi_zeebe._embedded.bpmn import Element, Kind
from fastapi_zeebe._embedded.feel import from_ai_parameters


@lru_cache(maxsize=256)
def activatable_elements(sub_process: Element) -> dict[str, Element]:
    """By id, the children that no sequence flow leads to."""
    return {
        child.id: child
        for child in sub_process.children
        if not child.incoming and child.kind not in (Kind.BOUNDARY_EVENT, Kind.EVENT_SUB_PROCESS)
    }


@lru_cache(maxsize=1024)
def describe_element(element: Element) -> dict[str, Any]:
    """An entry of the variable `adHocSubProcessElements`. Raises `ValueError` for an invalid `fromAi()` call."""
    inputs = element.inputs or element.ignored_inputs
    expressions = [source[1:] for source, _ in inputs if source.startswith("=") and "fromAi" in source]
    details = {
        "elementName": element.name,
        "documentation": element.documentation,
        "properties": {name: value or None for name, value in element.properties.items()},
        "parameters": [parameter for expression in expressions for parameter in from_ai_parameters(expression)],
    }
    return {"elementId": element.id} | {name: value for name, value in details.items() if value}
