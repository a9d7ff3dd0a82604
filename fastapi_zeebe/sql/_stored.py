"""The stored format: typed values, results, and the digests of keys and inputs. Rows outlive releases, so it is fixed.

A value that JSON has no type for is an object with one key, such as `{"$decimal": "9.90"}`. A key of the user's own
that begins with `$` gets a second one.
"""

import base64
import dataclasses
import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from fastapi_zeebe._model.listeners import AdHocResult, UserTaskResult
from fastapi_zeebe._model.outcomes import Complete, Defer

_READERS: dict[str, Callable[[str], Any]] = {
    "$decimal": Decimal,
    "$datetime": datetime.fromisoformat,
    "$date": date.fromisoformat,
    "$bytes": base64.b64decode,
}

_compact = json.JSONEncoder(separators=(",", ":")).encode
_canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True, default=str).encode


class HoldsIterator(Exception):
    """The value has no digest, since reading it would use up an iterator that the handler is still to get."""


def dump(value: Any) -> str:
    """Encoded values as ASCII text, which any database and any connection encoding keeps intact."""
    return _compact(_tagged(value))


def load(text: str) -> Any:
    return json.loads(text, object_hook=_untagged) if '"$' in text else json.loads(text)


def dump_result(outcome: Complete | Defer) -> str:
    if isinstance(outcome, Defer):
        return dump({"defer": outcome.within})
    stored: dict[str, Any] = {"variables": outcome.variables}
    if isinstance(result := outcome.result, UserTaskResult):
        stored["user_task"] = {"denied_reason": result.denied_reason, "corrections": dict(result.corrections)}
    elif result is not None:
        stored["ad_hoc"] = {
            "activate": result.activate,
            "completed": result.completed,
            "cancel_remaining": result.cancel_remaining,
        }
    return dump(stored)


def load_result(text: str) -> Complete | Defer:
    stored = load(text)
    if "defer" in stored:
        return Defer(stored["defer"])
    if task := stored.get("user_task"):
        return Complete(stored["variables"], UserTaskResult(**task))
    if ad_hoc := stored.get("ad_hoc"):
        ad_hoc["activate"] = [item if isinstance(item, str) else tuple(item) for item in ad_hoc["activate"]]
        return Complete(stored["variables"], AdHocResult(**ad_hoc))
    return Complete(stored["variables"])


def digest(value: Any) -> str:
    """A hash that is the same for values that mean the same, in every process and release. Raises `HoldsIterator`."""
    return digest_of_json(_meaning(value))


def digest_of_json(value: Any) -> str:
    return hashlib.sha256(_canonical(value).encode()).hexdigest()


def _tagged(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {"$" + key if key[:1] == "$" else key: _tagged(item) for key, item in value.items()}
    if isinstance(value, Decimal):
        return {"$decimal": str(value)}
    if isinstance(value, date):
        return {"$datetime" if isinstance(value, datetime) else "$date": value.isoformat()}
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    return [_tagged(item) for item in value]


def _untagged(value: dict[str, Any]) -> Any:
    if len(value) == 1 and (tag := next(iter(value))) in _READERS:
        return _READERS[tag](value[tag])
    return {key.removeprefix("$"): item for key, item in value.items()}


def _meaning(value: Any) -> Any:
    """The value as plain JSON, written in one way however it was spelt."""
    if value is None or type(value) in (str, bool, int):
        return value
    if isinstance(value, float | Decimal):
        return int(value) if float(value).is_integer() else float(value)
    if isinstance(value, BaseModel):
        # A release of the app that adds a field with a default has not changed what the engine sent.
        return {name: _meaning(item) for name, item in value if name in value.model_fields_set}
    if dataclasses.is_dataclass(value):
        return {field.name: _meaning(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _meaning(item) for key, item in value.items()}
    if isinstance(value, Set):  # Its order differs from one process to the next.
        return sorted(map(_meaning, value), key=_canonical)
    if isinstance(value, list | tuple | deque):
        return [_meaning(item) for item in value]
    if isinstance(value, Iterator):
        raise HoldsIterator
    if isinstance(value, SecretStr | SecretBytes | Secret):
        return _meaning(value.get_secret_value())
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat()
    return to_jsonable_python(value, bytes_mode="hex", fallback=str)
