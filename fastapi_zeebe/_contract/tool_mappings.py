"""The FEEL mappings that make a handler an agent's tool."""

import json
import re
from decimal import Decimal
from typing import Any

from fastapi_zeebe._contract.schemas import Schema, members
from fastapi_zeebe._handlers.agents.definitions import TOOL_CALL

_KEYWORDS = "and|between|else|every|false|for|function|if|in|instance|not|null|of|or|return|satisfies|some|then|true"
_PLAIN_NAME = re.compile(rf"(?!(?:{_KEYWORDS})$)[A-Za-z_]\w*")
_NOT_FOR_THE_MODEL = ("default", "discriminator", "title")


def feel_name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else f"`{name}`"


def input_mapping(name: str, schema: Schema, definitions: Schema, *, required: bool) -> str:
    """An expression that takes a handler's variable from the arguments of the tool call."""
    inlined = _inlined(schema, definitions, ())
    description, json_type = inlined.pop("description", None), inlined.pop("type", None)
    # A mapping turns an absent argument into null. So one can be left out only if the mapping knows its default.
    is_optional = not required and ("default" in schema or not schema)
    details = {
        "description": description,
        "type": json_type,
        "schema": inlined,
        "options": {"required": False} if is_optional else None,
    }
    parameter = feel_name(name.replace(".", "_"))
    arguments = [f"{label}: {_literal(value)}" for label, value in details.items() if value]
    call = f"fromAi({', '.join([f'value: {TOOL_CALL}.{parameter}', *arguments])})"
    default = schema.get("default") if is_optional else None
    return f"={call}" if default is None else f"=get or else({call}, {_literal(default)})"


def result_mapping(names: list[str]) -> str:
    """An expression for the tool's result: a context of all the variables that the handler sets."""
    entries = ", ".join(f"{_literal(name)}: {feel_name(name)}" for name in names)
    return f"={{{entries}}}" if names else '="Done."'


def _inlined(schema: Schema, definitions: Schema, enclosing: tuple[Schema, ...]) -> Schema:
    """The schema without references, which a parameter cannot have, and without null, which `fromAi()` refuses."""
    alternatives = [member for member in members(schema, definitions) if member.get("type") != "null"]
    expanded = [_expanded(member, definitions, enclosing) for member in alternatives]
    inlined: Schema = expanded[0] if len(expanded) == 1 else {"anyOf": expanded}
    if "anyOf" in inlined and len(types := {member.get("type") for member in expanded}) == 1 and None not in types:
        inlined["type"] = types.pop()
    return inlined | ({"description": schema["description"]} if "description" in schema else {})


def _expanded(member: Schema, definitions: Schema, enclosing: tuple[Schema, ...]) -> Schema:
    if any(member is outer for outer in enclosing):  # A recursive type.
        return {"type": member.get("type", "object")}

    def inline(inner: Schema) -> Schema:
        return _inlined(inner, definitions, (*enclosing, member))

    expanded = {keyword: value for keyword, value in member.items() if keyword not in _NOT_FOR_THE_MODEL}
    for keyword, value in expanded.items():
        if keyword == "properties":
            expanded[keyword] = {name: inline(inner) for name, inner in value.items()}
        elif keyword in ("items", "additionalProperties", "propertyNames") and isinstance(value, dict):
            expanded[keyword] = inline(value)
        elif keyword == "prefixItems":
            expanded[keyword] = [inline(inner) for inner in value]
        elif keyword == "enum":
            expanded[keyword] = [choice for choice in value if choice is not None]
    return expanded


def _literal(value: Any) -> str:
    """JSON as FEEL. They differ in that FEEL has no exponents."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return format(Decimal(repr(value)), "f") if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
