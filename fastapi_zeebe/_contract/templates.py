"""Element templates, with which a modeller picks a handler from a list in Camunda Modeler."""

import hashlib
import html
import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from fastapi_zeebe._contract.catalogue import HeaderEntry, JobEntry
from fastapi_zeebe._contract.schemas import Schema, members, properties_of, type_label

Property: TypeAlias = dict[str, Any]

ID_PREFIX = "fastapi-zeebe."
# The Modeler takes a template for Camunda 8's by this value.
_SCHEMA = "https://unpkg.com/@camunda/zeebe-element-templates-json-schema/resources/schema.json"
_GROUPS = {"headers": "Headers", "inputs": "Inputs", "outputs": "Outputs", "retries": "Retries"}
_TASK_EVENTS = ("creating", "assigning", "updating", "completing", "canceling")
_FEEL_KEYWORDS = (
    "and|between|else|every|false|for|function|if|in|instance|not|null|of|or|return|satisfies|some|then|true"
)
_FEEL_NAME = re.compile(rf"(?!(?:{_FEEL_KEYWORDS})$)[A-Za-z_]\w*")


def file_name(entry: JobEntry) -> str:
    """A file name for the type. It has no slash, and is unique even where the file system ignores case."""
    plain = re.sub(r"[^a-z0-9_]+", "-", entry.type.lower()).strip("-")[:80]
    if plain != entry.type:
        plain = f"{plain or 'job'}.{hashlib.sha256(entry.type.encode()).hexdigest()[:8]}"
    return f"{plain}.json"


def template_for(entry: JobEntry) -> dict[str, Any]:
    is_listener = entry.kind == "task_listener"
    properties = [*(_listener(entry) if is_listener else _task(entry)), *map(_header, entry.headers)]
    summary = " ".join(entry.description.partition("\n\n")[0].split())
    errors = f"May throw {', '.join(entry.errors)}." if entry.errors and not is_listener else ""
    used = {prop.get("group") for prop in properties}
    name = re.sub(r"[-_\s]+", " ", entry.type).strip()
    return {
        "$schema": _SCHEMA,
        "id": f"{ID_PREFIX}{file_name(entry).removesuffix('.json')}",
        "name": name[:1].upper() + name[1:],
        "description": f"{summary} {errors}".strip() or f"The job type {entry.type}.",
        "appliesTo": ["bpmn:Task"],
        "elementType": {"value": "bpmn:UserTask" if is_listener else "bpmn:ServiceTask"},
        "groups": [{"id": group, "label": label} for group, label in _GROUPS.items() if group in used],
        "properties": properties,
    }


def _task(entry: JobEntry) -> Iterator[Property]:
    yield {"type": "Hidden", "value": entry.type, "binding": {"type": "zeebe:taskDefinition", "property": "type"}}
    # Mappings start empty. An input would turn an absent variable into null, and an output keep all others local.
    for name, label, description in _variables(entry.input):
        needed = "" if name in entry.input.get("required", ()) else " Optional."
        text = f"{description}{needed} Leave empty to use the variable {name}."
        binding = {"type": "zeebe:input", "name": name}
        yield _field(label, text, "inputs", binding) | {"feel": "optional", "optional": True}
    for name, label, description in _variables(entry.output):
        text = f"{description} Another variable to store it in. Once one output is named, only those named are kept."
        binding = {"type": "zeebe:output", "source": f"={name}" if _FEEL_NAME.fullmatch(name) else f"=`{name}`"}
        yield _field(label, text, "outputs", binding) | {"optional": True}
    binding = {"type": "zeebe:taskDefinition", "property": "retries"}
    yield _field("Retries", "Attempts before an incident.", "retries", binding) | {"value": "3", "feel": "optional"}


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
        yield {
            "type": "Hidden",
            "value": entry.type,
            "binding": binding,
            "condition": {"property": "event", "equals": event},
        }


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
