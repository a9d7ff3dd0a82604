"""Finds the `fromAi()` calls in an expression, which declare the parameters of an agent's tool."""

from decimal import Decimal
from typing import Any

from fastapi_zeebe._embedded.feel.grammar import Node, read
from fastapi_zeebe._embedded.feel.values import to_json

_ARGUMENTS = ("value", "description", "type", "schema", "options")
_LITERAL_KINDS = {"description": "string", "type": "string", "schema": "context", "options": "context"}


def from_ai_parameters(source: str) -> list[dict[str, Any]]:
    """The parameters that an expression declares, in the order of its text.

    Each has a `name`, and those of `description`, `type`, `schema` and `options` that are not empty.
    Raises `ValueError` if a call's first argument is not a variable, or another is not a literal.
    """
    return [
        _parameter(node.children[1].children)
        for tree in read(source)
        for node in tree.iter_subtrees_topdown()  # type: ignore[no-untyped-call]
        if node.data == "call" and node.children[0] == "fromAi"
    ]


def _parameter(nodes: list[Node]) -> dict[str, Any]:
    if nodes and nodes[0].data == "entry":
        arguments = {str(entry.children[0]): entry.children[1] for entry in nodes}
    else:
        arguments = dict(zip(_ARGUMENTS, nodes, strict=False))
    parameter = {"name": _variable_path(arguments.get("value"))}
    for name, kind in _LITERAL_KINDS.items():
        if name not in arguments:
            continue
        if arguments[name].data != kind:
            raise ValueError(f"the {name} of fromAi() must be a {kind} literal")
        if value := _literal(arguments[name]):
            parameter[name] = value
    return parameter


def _variable_path(node: Node | None) -> str:
    if node is not None and node.data == "name":
        return str(node.children[0])
    if node is not None and node.data == "path":
        return f"{_variable_path(node.children[0])}.{node.children[1]}"
    raise ValueError("the value of fromAi() must be a variable, such as toolCall.city")


def _literal(node: Node) -> Any:
    match node.data, node.children:
        case "string", [text]:
            return str(text)
        case "number", [digits]:
            return to_json(Decimal(str(digits)))
        case "negation", [_, number] if number.data == "number":
            return -_literal(number)
        case "constant", ["true" | "false" as word]:
            return word == "true"
        case "list", items:
            return [_literal(item) for item in items]
        case "context", entries:
            return {str(entry.children[0]): _literal(entry.children[1]) for entry in entries}
    raise ValueError("the schema and options of fromAi() may hold only strings, numbers, booleans, lists and contexts")
