"""The rows of Camunda 8's searches, and its names for their fields."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from fastapi_zeebe._client import rows
from fastapi_zeebe._client.commands import SearchKind
from fastapi_zeebe._model.names import to_camel


class _Kind(NamedTuple):
    row_type: type[rows.Row]
    renamed: Mapping[str, str]


_KINDS: dict[SearchKind, _Kind] = {
    "process-instances": _Kind(
        rows.ProcessInstanceRow, {"key": "processInstanceKey", "version": "processDefinitionVersion"}
    ),
    "process-definitions": _Kind(rows.ProcessDefinitionRow, {"key": "processDefinitionKey"}),
    "element-instances": _Kind(rows.ElementInstanceRow, {"key": "elementInstanceKey"}),
    "variables": _Kind(rows.VariableRow, {"key": "variableKey"}),
    "incidents": _Kind(rows.IncidentRow, {"key": "incidentKey"}),
    "user-tasks": _Kind(rows.UserTaskRow, {"key": "userTaskKey"}),
    "jobs": _Kind(rows.JobRow, {"key": "jobKey"}),
    "message-subscriptions": _Kind(
        rows.MessageSubscriptionRow, {"key": "messageSubscriptionKey", "state": "messageSubscriptionState"}
    ),
}


def wire_name(kind: SearchKind, name: str) -> str:
    """Camunda's name for a row's field, a filter or a sort field."""
    return "processDefinitionId" if name == "process_id" else _KINDS[kind].renamed.get(name) or to_camel(name)


def read_row(kind: SearchKind, item: Mapping[str, Any]) -> Any:
    # The gateway writes a value that is not set as null or as an empty string.
    fields = {ours: value for ours, theirs in _fields(kind) if (value := item.get(theirs)) is not None and value != ""}
    if kind == "variables":
        fields["value"] = json.loads(item["value"])
    fields["raw"] = item
    return _KINDS[kind].row_type.model_validate(fields)


@cache
def _fields(kind: SearchKind) -> list[tuple[str, str]]:
    return [(name, wire_name(kind, name)) for name in _KINDS[kind].row_type.model_fields if name != "raw"]
