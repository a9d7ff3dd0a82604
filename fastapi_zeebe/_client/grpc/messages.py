"""The request that opens a job stream, and the jobs that it brings.

Only numbers and types travel on the wire, so each field has the name that the REST API gives it. The messages live in
a descriptor pool of their own, and so do not clash with those of another Zeebe client in the same process.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from pydantic_core import from_json

_Field = descriptor_pb2.FieldDescriptorProto
_TEXT = {"type": _Field.TYPE_STRING}
_TEXTS = {"type": _Field.TYPE_STRING, "label": _Field.LABEL_REPEATED}
_JSON = {"type": _Field.TYPE_BYTES}  # It is text, but the JSON parser reads bytes without a copy.
_INT = {"type": _Field.TYPE_INT32}
_LONG = {"type": _Field.TYPE_INT64}

_MESSAGES: dict[str, dict[str, tuple[int, dict[str, Any]]]] = {
    "StreamRequest": {
        "type": (1, _TEXT),
        "worker": (2, _TEXT),
        "timeout": (3, _LONG),
        "fetchVariable": (5, _TEXTS),
        "tenantIds": (6, _TEXTS),
        "withLease": (8, {"type": _Field.TYPE_BOOL}),
    },
    "UserTask": {
        "action": (1, _TEXT),
        "assignee": (2, _TEXT),
        "candidateGroups": (3, _TEXTS),
        "candidateUsers": (4, _TEXTS),
        "changedAttributes": (5, _TEXTS),
        "dueDate": (6, _TEXT),
        "followUpDate": (7, _TEXT),
        "formKey": (8, _LONG),
        "priority": (9, _INT),
        "userTaskKey": (10, _LONG),
    },
    "Job": {
        "jobKey": (1, _LONG),
        "processInstanceKey": (3, _LONG),
        "processDefinitionId": (4, _TEXT),
        "processDefinitionVersion": (5, _INT),
        "processDefinitionKey": (6, _LONG),
        "elementId": (7, _TEXT),
        "elementInstanceKey": (8, _LONG),
        "customHeaders": (9, _JSON),
        "retries": (11, _INT),
        "deadline": (12, _LONG),
        "variables": (13, _JSON),
        "tenantId": (14, _TEXT),
        "userTask": (15, {"type": _Field.TYPE_MESSAGE, "type_name": ".UserTask"}),
        "kind": (16, _INT),
        "listenerEventType": (17, _INT),
        "tags": (18, _TEXTS),
        "priority": (19, _INT),
        "jobLeaseToken": (21, _TEXT),
    },
}
_KINDS = dict(enumerate(("BPMN_ELEMENT", "EXECUTION_LISTENER", "TASK_LISTENER", "AD_HOC_SUB_PROCESS")))
_LISTENER_EVENTS = dict(
    enumerate(("ASSIGNING", "CANCELING", "COMPLETING", "CREATING", "END", "START", "UNSPECIFIED", "UPDATING"))
)


def _build_classes() -> dict[str, Any]:
    # In proto2 every field tells whether it is set. It reads and writes the same bytes as proto3.
    file = descriptor_pb2.FileDescriptorProto(name="job_stream.proto", syntax="proto2")
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for name, (number, kind) in fields.items():
            described.field.add(name=name, number=number, **{"label": _Field.LABEL_OPTIONAL, **kind})
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {message: message_factory.GetMessageClass(pool.FindMessageTypeByName(message)) for message in _MESSAGES}


_CLASSES = _build_classes()


def write_request(fields: dict[str, Any]) -> bytes:
    request: bytes = _CLASSES["StreamRequest"](**fields).SerializeToString()
    return request


def read_pushed_job(data: bytes) -> dict[str, Any]:
    """A job as the REST API would give it. Raises `DecodeError` or `ValueError` if it is malformed."""
    job = _CLASSES["Job"].FromString(data)
    kind = _KINDS.get(job.kind, "")
    return {
        "jobKey": _key(job.jobKey),
        "processInstanceKey": _key(job.processInstanceKey),
        "processDefinitionId": job.processDefinitionId,
        "processDefinitionVersion": job.processDefinitionVersion,
        "processDefinitionKey": _key(job.processDefinitionKey),
        "elementId": job.elementId,
        "elementInstanceKey": _key(job.elementInstanceKey),
        "customHeaders": from_json(job.customHeaders or b"{}"),
        "retries": job.retries,
        "deadline": job.deadline,
        "variables": from_json(job.variables or b"{}"),
        "tenantId": job.tenantId,
        "kind": kind,
        # An event that is not set reads as ASSIGNING, so it counts only for a listener.
        "listenerEventType": _LISTENER_EVENTS.get(job.listenerEventType) if kind.endswith("LISTENER") else None,
        "userTask": _read_user_task(job.userTask) if kind == "TASK_LISTENER" else None,
        "tags": list(job.tags),
        "priority": job.priority if job.HasField("priority") else None,
        "jobLeaseToken": job.jobLeaseToken or None,
    }


def _read_user_task(task: Any) -> dict[str, Any]:
    return {
        "action": task.action,
        "assignee": task.assignee,
        "candidateGroups": list(task.candidateGroups),
        "candidateUsers": list(task.candidateUsers),
        "changedAttributes": list(task.changedAttributes),
        "dueDate": task.dueDate,
        "followUpDate": task.followUpDate,
        "formKey": _key(task.formKey),
        "priority": task.priority if task.HasField("priority") else None,
        "userTaskKey": _key(task.userTaskKey),
    }


def _key(number: int) -> str | None:
    return str(number) if number > 0 else None
