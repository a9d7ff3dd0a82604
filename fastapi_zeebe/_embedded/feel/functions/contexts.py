"""Functions on contexts."""

from typing import Any

from fastapi_zeebe._embedded.feel.errors import Failure
from fastapi_zeebe._embedded.feel.functions.registry import built_in

Context = dict[str, Any]


def _path(keys: str | list[Any]) -> list[str]:
    path = [keys] if isinstance(keys, str) else keys
    if not path or any(type(key) is not str for key in path):
        raise Failure("The keys must be a list of one or more strings")
    return path


@built_in("get value(context/m: context, key/keys: string|list)")
def _get_value(context: Context, keys: str | list[Any]) -> Any:
    value: Any = context
    for key in _path(keys):
        value = value.get(key) if type(value) is dict else None
    return value


@built_in("get entries(context/m: context)")
def _get_entries(context: Context) -> list[Context]:
    return [{"key": key, "value": value} for key, value in context.items()]


@built_in("context put/put(context: context, key/keys: string|list, value: any)")
def _context_put(context: Context, keys: str | list[Any], value: Any) -> Context:
    *parents, last = _path(keys)
    result = inner = dict(context)
    for key in parents:
        child = dict(inner[key]) if type(inner.get(key)) is dict else {}
        inner[key] = child
        inner = child
    inner[last] = value
    return result


@built_in("context merge/put all(contexts: list...)")
def _context_merge(contexts: list[Any]) -> Context | None:
    merged: Context = {}
    for context in contexts:
        if type(context) is not dict:
            return None
        merged |= context
    return merged


@built_in("context(entries: list)")
def _context(entries: list[Any]) -> Context | None:
    if all(type(entry) is dict and type(entry.get("key")) is str and "value" in entry for entry in entries):
        return {entry["key"]: entry["value"] for entry in entries}
    return None
