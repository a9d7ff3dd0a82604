"""Element templates, with which a modeller picks a handler from a list in Camunda Modeler."""

import hashlib
import html
import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from fastapi_zeebe._contract.catalogue import NOT_DECLARED, HeaderEntry, JobEntry
from fastapi_zeebe._contract.schemas import Schema, members, properties_of, type_label
from fastapi_zeebe._contract.tool_mappings import feel_name, input_mapping, result_mapping
from fastapi_zeebe._handlers.agents.definitions import DESCRIPTION_PROPERTY, TOOL_CALL_RESULT
from fastapi_zeebe._handlers.agents.state import CONTEXT, RESULTS
from fastapi_zeebe._handlers.agents.turns import OUTPUT_ELEMENT
from fastapi_zeebe._model.errors import ConfigurationError

Property: TypeAlias = dict[str, Any]

ID_PREFIX = "fastapi-zeebe."
# The Modeler takes a template for Camunda 8's by this value.
_SCHEMA = "https://unpkg.com/@camunda/zeebe-element-templates-json-schema/resources/schema.json"
_ELEMENT_TYPES = {"job": "bpmn:ServiceTask", "task_listener": "bpmn:UserTask", "agent": "bpmn:AdHocSubProcess"}
_GROUPS = {"tool": "Tool", "headers": "Headers", "inputs": "Inputs", "outputs": "Outputs", "retries": "Retries"}
_TASK_EVENTS = ("creating", "assigning", "updating", "completing", "canceling")


def file_name(entry: JobEntry, *, as_tool: bool = False) -> str:
    """A file name for the type. It has no slash, and is unique even where the file system ignores case."""
    plain = re.sub(r"[^a-z0-9_]+", "-", entry.type.lower()).strip("-")[:80]
    if plain != entry.type:
        plain = f"{plain or 'job'}.{hashlib.sha256(entry.type.encode()).hexdigest()[:8]}"
    return f"{plain}.tool.json" if as_tool else f"{plain}.json"


def template_for(entry: JobEntry, *, as_tool: bool = False) -> dict[str, Any]:
    """`as_tool` makes the task an agent's tool. Raises `ConfigurationError` for a handler that cannot be one."""
    is_listener = entry.kind == "task_listener"
    own_properties = _tool(entry) if as_tool else _listener(entry) if is_listener else _task(entry)
    properties = [*own_properties, *map(_header, entry.headers)]
    summary = " ".join(entry.description.partition("\n\n")[0].split())
    errors = f"May throw {', '.join(entry.errors)}." if entry.errors and not is_listener else ""
    used = {prop.get("group") for prop in properties}
    name = re.sub(r"[-_\s]+", " ", entry.type).strip()
    return {
        "$schema": _SCHEMA,
        "id": f"{ID_PREFIX}{file_name(entry, as_tool=as_tool).removesuffix('.json')}",
        "name": name[:1].upper() + name[1:] + (" (tool)" if as_tool else ""),
        "description": f"{summary} {errors}".strip() or f"The job type {entry.type}.",
        "appliesTo": ["bpmn:SubProcess" if entry.kind == "agent" else "bpmn:Task"],
        "elementType": {"value": _ELEMENT_TYPES[entry.kind]},
        "groups": [{"id": group, "label": label} for group, label in _GROUPS.items() if group in used],
        "properties": properties,
    }


def _task(entry: JobEntry) -> Iterator[Property]:
    yield _hidden(entry.type, {"type": "zeebe:taskDefinition", "property": "type"})
    if entry.kind == "agent":
        yield _hidden(RESULTS, {"type": "zeebe:adHoc", "property": "outputCollection"})
        yield _hidden(OUTPUT_ELEMENT, {"type": "zeebe:adHoc", "property": "outputElement"})
        # Without this mark, the Modeler's linter says that `fromAi()` has no effect.
        yield _hidden("true", {"type": "zeebe:property", "name": "io.camunda.agenticai.toolContainer"})
        yield _hidden("=null", {"type": "zeebe:input", "name": CONTEXT})
    # Mappings start empty. An input would turn an absent variable into null, and an output keep all others local.
    for name, label, description in _variables(entry.input):
        needed = "" if name in entry.input.get("required", ()) else " Optional."
        text = f"{description}{needed} Leave empty to use the variable {name}."
        binding = {"type": "zeebe:input", "name": name}
        yield _field(label, text, "inputs", binding) | {"feel": "optional", "optional": True}
    for name, label, description in _variables(entry.output):
        text = f"{description} Another variable to store it in. Once one output is named, only those named are kept."
        binding = {"type": "zeebe:output", "source": f"={feel_name(name)}"}
        yield _field(label, text, "outputs", binding) | {"optional": True}
    yield _retries()


def _tool(entry: JobEntry) -> Iterator[Property]:
    if entry.kind != "job" or entry.output.get("description") == NOT_DECLARED:
        reason = "its result is not declared: annotate it" if entry.kind == "job" else "it does not work a plain task"
        raise ConfigurationError(f"the handler of {entry.type!r} cannot be written as a tool, as {reason}")
    yield _hidden(entry.type, {"type": "zeebe:taskDefinition", "property": "type"})
    text = "What the agent is told about the tool, unless the task has documentation."
    binding = {"type": "zeebe:property", "name": DESCRIPTION_PROPERTY}
    yield _field("Description", text, "tool", binding) | {"type": "Text", "value": entry.description}
    definitions, required = entry.input.get("$defs", {}), entry.input.get("required", ())
    for name, schema in properties_of(entry.input).items():
        text = (
            f"The agent gives this value. Leave empty to use the variable {name}, as for one that it must not choose."
        )
        source = input_mapping(name, schema, definitions, required=name in required)
        field = _field(schema.get("title", name), text, "inputs", {"type": "zeebe:input", "name": name})
        yield field | {"value": source, "feel": "optional", "optional": True}
    results = list(properties_of(entry.output))
    source = f"={TOOL_CALL_RESULT}" if TOOL_CALL_RESULT in results else result_mapping(results)
    yield _hidden(TOOL_CALL_RESULT, {"type": "zeebe:output", "source": source})
    yield _retries()


def _retries() -> Property:
    binding = {"type": "zeebe:taskDefinition", "property": "retries"}
    return _field("Retries", "Attempts before an incident.", "retries", binding) | {"value": "3", "feel": "optional"}


def _hidden(value: str, binding: dict[str, str]) -> Property:
    return {"type": "Hidden", "value": value, "binding": binding}


def _listener(entry: JobEntry) -> Iterator[Property]:
    """A binding fixes its listener's event, so there is one for each event, and a drop-down enables one."""
    yield {"type": "Hidden", "binding": {"type": "zeebe:userTask"}}
    yield {
        "id": "event",
        "label": "Event",
        "type": "Dropdown",
        "value": "completing",
        "choices": [{"name": event, "value": event} for event in _TASK_EVENTS],
        "binding": {"type": "zeebe:property", "name": "listenerEvent"},
    }
    for event in _TASK_EVENTS:
        binding = {"type": "zeebe:taskListener", "eventType": event}
        yield _hidden(entry.type, binding) | {"condition": {"property": "event", "equals": event}}


def _header(header: HeaderEntry) -> Property:
    schema = header.json_schema
    definitions = schema.get("$defs", {})
    binding = {"type": "zeebe:taskHeader", "key": header.name}
    field = _field(schema.get("title", header.name), _describe(schema, definitions), "headers", binding)
    kinds = [member for member in members(schema, definitions) if member.get("type") != "null"]
    choices = [True, False] if [kind.get("type") for kind in kinds] == ["boolean"] else _choices(kinds)
    if choices:
        unset = [] if header.required else [{"name": "(default)", "value": ""}]
        field |= {
            "type": "Dropdown",
            "choices": unset + [{"name": text, "value": text} for text in map(_text, choices)],
        }
    return field | ({"constraints": {"notEmpty": True}} if header.required else {"optional": True})


def _choices(kinds: list[Schema]) -> list[Any]:
    if not all("enum" in kind or "const" in kind for kind in kinds):
        return []
    return [choice for kind in kinds for choice in kind.get("enum") or [kind["const"]]]


def _variables(whole: Schema) -> Iterator[tuple[str, str, str]]:
    for name, schema in properties_of(whole).items():
        yield name, schema.get("title", name), _describe(schema, whole.get("$defs", {}))


def _describe(schema: Schema, definitions: Schema) -> str:
    description = " ".join(schema.get("description", "").split()).removesuffix(".")
    default = f", by default {_text(schema['default'])}" if schema.get("default") is not None else ""
    return f"{description}. " * bool(description) + f"Type: {type_label(schema, definitions)}{default}."


def _field(label: str, description: str, group: str, binding: dict[str, str]) -> Property:
    # The Modeler shows a description as HTML.
    shown = html.escape(description, quote=False)
    return {"label": label, "description": shown, "group": group, "type": "String", "binding": binding}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
