"""Tool definitions, made from the engine's description of an ad-hoc sub-process's elements."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastapi_zeebe._model.errors import InvalidVariables

TOOL_CALL = "toolCall"
TOOL_CALL_RESULT = "toolCallResult"
# An element template cannot set an element's documentation, so ours put the description in this extension property.
DESCRIPTION_PROPERTY = "fastapi-zeebe.description"

_GATEWAY_PROPERTY = "io.camunda.agenticai.gateway.type"


@dataclass(frozen=True, slots=True)
class ToolDefinition:
    """A tool that an agent may call: one element of its ad-hoc sub-process.

    Attributes:
        name: The element's id.
        description: The element's documentation, or else its name.
        parameters: The JSON Schema of the arguments, from the `fromAi()` calls in the element's input mappings.
    """

    name: str
    description: str
    parameters: dict[str, Any]


def is_tool(element: Mapping[str, Any]) -> bool:
    """Whether an entry of `adHocSubProcessElements` is a tool. Camunda's MCP and A2A clients need another protocol."""
    return _GATEWAY_PROPERTY not in (element.get("properties") or ())


def documentation_of(element: Mapping[str, Any]) -> str:
    return element.get("documentation") or (element.get("properties") or {}).get(DESCRIPTION_PROPERTY) or ""


def definition_of(element: Mapping[str, Any]) -> ToolDefinition:
    """Read an entry of `adHocSubProcessElements`. Raises `InvalidVariables` for a parameter that no call can give."""
    tool = element["elementId"]
    properties: dict[str, Any] = {}
    required = []
    for parameter in element.get("parameters") or ():
        root, _, name = parameter["name"].partition(".")
        if root != TOOL_CALL or name in ("", "_meta") or "." in name:
            raise InvalidVariables(
                f"tool {tool!r} has fromAi({parameter['name']}), but a parameter must be written {TOOL_CALL}.name"
            )
        if name in properties:
            raise InvalidVariables(f"tool {tool!r} has fromAi({parameter['name']}) twice: keep one of the calls")
        schema = properties[name] = {"type": "string", **(parameter.get("schema") or {})}
        for keyword in ("type", "description"):
            if parameter.get(keyword):
                schema[keyword] = parameter[keyword]
        if (parameter.get("options") or {}).get("required") is not False:
            required.append(name)
    description = documentation_of(element) or element.get("elementName") or ""
    return ToolDefinition(tool, description, {"type": "object", "properties": properties, "required": required})
