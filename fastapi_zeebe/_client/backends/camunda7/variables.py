"""Typed variables, both ways. What is read has the form that Camunda 8 would give, so handlers see no difference."""

import base64
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from fastapi_zeebe._model.errors import InvalidVariables
from fastapi_zeebe._model.job import MESSAGE_TRACE
from fastapi_zeebe._variables.writing import to_json

_INT32 = range(-(2**31), 2**31)
_LONGEST_STRING = 4000
_JSON = "application/json"
_STRING_AS_JSON = {"serializationDataFormat": _JSON, "objectTypeName": "java.lang.String"}
# The output of a decision may have no type.
_AS_THEY_ARE = frozenset({None, "String", "Integer", "Long", "Short", "Double", "Boolean", "Null", "Xml"})
# Earlier, some zones had offsets with seconds, which the engine's format drops.
_EXACT_YEARS = range(1973, 9999)


class _Unreadable(Exception):
    pass


class PartlyReadable(dict[str, Any]):
    """Variables of which some cannot be read. Only one who asks for such a variable gets the error."""

    def __init__(self, values: dict[str, Any], reasons: dict[str, str]) -> None:
        super().__init__(values | dict.fromkeys(reasons))
        self._reasons = reasons

    def __getitem__(self, name: str) -> Any:
        if name in self._reasons:
            raise InvalidVariables(f"variable {name!r} cannot be read: {self._reasons[name]}")
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        return super().__iter__()  # With this defined, dict(self) copies through __getitem__.


def write_variables(variables: Mapping[str, Any] | None) -> dict[str, Any]:
    # The library's own variables must not need the Spin plugin.
    return {
        name: _write(to_json(value) if name == MESSAGE_TRACE else value) for name, value in (variables or {}).items()
    }


def read_variables(typed: Mapping[str, Mapping[str, Any]] | None) -> dict[str, Any]:
    values, reasons = {}, {}
    for name, variable in (typed or {}).items():
        try:
            values[name] = _read(variable)
        except _Unreadable as reason:
            reasons[name] = str(reason)
        except (ValueError, TypeError, KeyError, RecursionError):
            reasons[name] = "its content does not fit its type"
    if isinstance(trace := values.get(MESSAGE_TRACE), str):
        with suppress(ValueError, RecursionError):
            values[MESSAGE_TRACE] = json.loads(trace)
    return PartlyReadable(values, reasons) if reasons else values


def write_moment(moment: datetime) -> str:
    """An instant in the engine's date format, which has milliseconds."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "+0000")


def _write(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return _write_string(value)
    if value is None:
        return {"type": "Null", "value": None}
    if isinstance(value, bool):
        return {"type": "Boolean", "value": value}
    if isinstance(value, int):
        return {"type": "Integer" if value in _INT32 else "Long", "value": value}
    if isinstance(value, float):
        return {"type": "Double", "value": value}
    if isinstance(value, Decimal):
        return _write(json.loads(to_json(value)))
    if isinstance(value, date):
        return _write_date(value)
    if isinstance(value, bytes):
        return {"type": "Bytes", "value": base64.b64encode(value).decode()}
    return {"type": "Json", "value": to_json(value)}


def _write_string(value: str) -> dict[str, Any]:
    # PostgreSQL has no NUL in text, and Java counts a character beyond the basic plane as two.
    if "\0" not in value and len(value.encode("utf-16-le", "surrogatepass")) <= 2 * _LONGEST_STRING:
        return {"type": "String", "value": value}
    return {"type": "Object", "value": to_json(value), "valueInfo": _STRING_AS_JSON}


def _write_date(value: date) -> dict[str, Any]:
    """A Date is an instant in whole milliseconds. Finer digits are cut off, or they would decide the type."""
    if isinstance(value, datetime) and value.utcoffset() is not None and value.year in _EXACT_YEARS:
        instant = value.astimezone(UTC).isoformat(timespec="milliseconds")
        return {"type": "Date", "value": instant.replace("+00:00", "+0000")}
    return {"type": "String", "value": value.isoformat()}


def _read(variable: Mapping[str, Any]) -> Any:
    kind, value = variable["type"], variable.get("value")
    if kind in _AS_THEY_ARE:
        # Jackson writes a Double that is not finite as text.
        return float(value) if kind == "Double" and value is not None else value
    if kind == "File":
        raise _Unreadable("it is a File, which the engine does not send with a task: store it as Bytes")
    if value is None:
        return None
    if kind == "Date":
        return datetime.fromisoformat(value).isoformat()
    if kind == "Bytes":
        return base64.b64decode(value)
    data_format = (variable.get("valueInfo") or {}).get("serializationDataFormat")
    if kind == "Json" or data_format == _JSON:
        return json.loads(value)
    what = "a Java-serialised object" if data_format == "application/x-java-serialized-object" else "not JSON"
    raise _Unreadable(f"it is {what}: have the engine store it as {_JSON}")
