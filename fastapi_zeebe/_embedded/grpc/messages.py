"""The gRPC messages that the engine reads and writes, and their conversion to and from the REST API's JSON.

Only numbers and types travel on the wire, so each field here has the name that the REST API gives it. The messages
live in a descriptor pool of their own, and so do not clash with those of another Zeebe client in the same process.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from pydantic_core import from_json, to_json

from fastapi_zeebe._embedded.service.errors import InvalidRequest
from fastapi_zeebe._embedded.service.numbers import with_stored_numbers

Json = dict[str, Any]

_Field = descriptor_pb2.FieldDescriptorProto
_WIRE_TYPES = {
    "text": _Field.TYPE_BYTES,  # On the wire it is the same as a string, whose UTF-8 proto2 would not check.
    "json": _Field.TYPE_BYTES,  # An object, written as JSON text.
    "bytes": _Field.TYPE_BYTES,
    "key": _Field.TYPE_INT64,  # REST writes a key as a string.
    "long": _Field.TYPE_INT64,
    "int": _Field.TYPE_INT32,
    "bool": _Field.TYPE_BOOL,
}
# Each enum's values, numbered from zero.
_ENUMS = {
    "tenantFilter": ("PROVIDED", "ASSIGNED"),
    "jobKind": ("BPMN_ELEMENT", "EXECUTION_LISTENER", "TASK_LISTENER", "AD_HOC_SUB_PROCESS"),
    "listenerEvent": ("ASSIGNING", "CANCELING", "COMPLETING", "CREATING", "END", "START", "UNSPECIFIED", "UPDATING"),
    "role": ("leader",),
    "health": ("healthy",),
}

_DEFINITION = "1 processDefinitionKey key, 2 processDefinitionId text, 3 processDefinitionVersion int"
_DECISION = """
    1 decisionDefinitionKey key, 2 decisionDefinitionId text, 3 decisionDefinitionName text,
    4 decisionDefinitionVersion int
"""
# Each field is its number, name and type. `*` marks a list. `?` marks a field whose zero value differs from no value.
_MESSAGES = {
    "Empty": "",
    # Jobs
    "StreamRequest": """
        1 type text, 2 worker text, 3 timeout long, 5 fetchVariable text*, 6 tenantIds text*,
        7 tenantFilter tenantFilter, 8 withLease bool
    """,
    "Activation": """
        1 type text, 2 worker text, 3 timeout long, 4 maxJobsToActivate int, 5 fetchVariable text*,
        6 requestTimeout long, 7 tenantIds text*, 8 tenantFilter tenantFilter, 9 withLease bool
    """,
    "Jobs": "1 jobs Job*",
    "Job": """
        1 jobKey key, 2 type text, 3 processInstanceKey key, 4 processDefinitionId text,
        5 processDefinitionVersion int, 6 processDefinitionKey key, 7 elementId text, 8 elementInstanceKey key,
        9 customHeaders json, 10 worker text, 11 retries int, 12 deadline long, 13 variables bytes, 14 tenantId text,
        15 userTask UserTask, 16 kind jobKind, 17 listenerEventType listenerEvent, 18 tags text*, 19 priority int,
        21 jobLeaseToken text
    """,
    "UserTask": """
        1 action text, 2 assignee text, 3 candidateGroups text*, 4 candidateUsers text*, 5 changedAttributes text*,
        6 dueDate text, 7 followUpDate text, 8 formKey key, 9 priority int, 10 userTaskKey key
    """,
    "Completion": "1 key long, 2 variables json, 3 result JobResult, 4 jobLeaseToken text",
    "JobResult": """
        1 denied bool, 2 corrections Corrections, 3 deniedReason text, 4 type text,
        5 activateElements ElementActivation*, 6 isCompletionConditionFulfilled bool, 7 isCancelRemainingInstances bool
    """,
    "Corrections": """
        1 assignee text?, 2 dueDate text?, 3 followUpDate text?, 4 candidateUsers Texts, 5 candidateGroups Texts,
        6 priority int?
    """,
    "Texts": "1 values text*",
    "ElementActivation": "1 elementId text, 2 variables json",
    "Failure": """
        1 key long, 2 retries int, 3 errorMessage text, 4 retryBackOff long, 5 variables json, 6 jobLeaseToken text
    """,
    "ThrownError": "1 key long, 2 errorCode text, 3 errorMessage text, 4 variables json, 5 jobLeaseToken text",
    "RetriesUpdate": "1 key long, 2 retries int, 4 jobLeaseToken text",
    "TimeoutUpdate": "1 key long, 2 timeout long, 4 jobLeaseToken text",
    # Instances
    "Keyed": "1 key long",
    "Creation": f"""
        {_DEFINITION}, 4 variables json, 5 startInstructions StartInstruction*, 6 tenantId text,
        8 runtimeInstructions RuntimeInstruction*, 9 tags text*, 10 businessId text
    """,
    "StartInstruction": "1 elementId text",
    "RuntimeInstruction": "1 terminate Termination",
    "Termination": "1 afterElementId text",
    "Created": f"{_DEFINITION}, 4 processInstanceKey key, 5 tenantId text, 6 tags text*, 7 businessId text",
    "AwaitedCreation": "1 creation Creation, 2 requestTimeout long, 3 fetchVariables text*",
    "Result": f"""
        {_DEFINITION}, 4 processInstanceKey key, 5 variables json, 6 tenantId text, 7 tags text*, 8 businessId text
    """,
    # Messages and signals
    "Publication": """
        1 name text, 2 correlationKey text, 3 timeToLive long, 4 messageId text, 5 variables json, 6 tenantId text
    """,
    "Published": "1 messageKey key, 2 tenantId text",
    "Broadcast": "1 signalName text, 2 variables json, 3 tenantId text",
    "Broadcasted": "1 signalKey key, 2 tenantId text",
    # Deployments
    "Upload": "1 resources File*, 2 tenantId text",
    "File": "1 name text, 2 content bytes",
    "Deployed": "1 deploymentKey key, 2 deployments Resource*, 3 tenantId text",
    "Resource": """
        1 processDefinition Process, 2 decisionDefinition Decision, 3 decisionRequirements Requirements, 4 form Form
    """,
    "Process": """
        1 processDefinitionId text, 2 processDefinitionVersion int, 3 processDefinitionKey key, 4 resourceName text,
        5 tenantId text
    """,
    "Decision": """
        1 decisionDefinitionId text, 2 name text, 3 version int, 4 decisionDefinitionKey key,
        5 decisionRequirementsId text, 6 decisionRequirementsKey key, 7 tenantId text
    """,
    "Requirements": """
        1 decisionRequirementsId text, 2 decisionRequirementsName text, 3 version int, 4 decisionRequirementsKey key,
        5 resourceName text, 6 tenantId text
    """,
    "Form": "1 formId text, 2 version int, 3 formKey key, 4 resourceName text, 5 tenantId text",
    # Decisions
    "Evaluation": "1 decisionDefinitionKey key, 2 decisionDefinitionId text, 3 variables json, 4 tenantId text",
    "Evaluated": f"""
        {_DECISION}, 5 decisionRequirementsId text, 6 decisionRequirementsKey key, 7 output text,
        8 evaluatedDecisions EvaluatedDecision*, 9 failedDecisionDefinitionId text, 10 failureMessage text,
        11 tenantId text, 12 decisionInstanceKey key, 13 decisionEvaluationKey key
    """,
    "EvaluatedDecision": f"""
        {_DECISION}, 5 decisionDefinitionType text, 6 output text, 7 matchedRules Rule*, 8 evaluatedInputs Input*,
        9 tenantId text, 10 decisionEvaluationInstanceKey text
    """,
    "Rule": "1 ruleId text, 2 ruleIndex int, 3 evaluatedOutputs Output*",
    "Input": "1 inputId text, 2 inputName text, 3 inputValue text",
    "Output": "1 outputId text, 2 outputName text, 3 outputValue text",
    # The cluster
    "Topology": """
        1 brokers Broker*, 2 clusterSize int, 3 partitionsCount int, 4 replicationFactor int, 5 gatewayVersion text,
        6 clusterId text
    """,
    "Broker": "1 nodeId int, 2 host text, 3 port int, 4 partitions Partition*, 5 version text",
    "Partition": "1 partitionId int, 2 role role, 3 health health",
    "Health": "1 status int",
}


class Field(NamedTuple):
    number: int
    name: str
    type: str
    repeated: bool
    keeps_zero: bool


def _read_fields(description: str) -> dict[str, Field]:
    rows = [row.split() for row in description.split(",") if row]
    return {name: Field(int(number), name, kind.rstrip("*?"), "*" in kind, "?" in kind) for number, name, kind in rows}


_FIELDS = {message: _read_fields(description) for message, description in _MESSAGES.items()}


def _build_classes() -> dict[str, Any]:
    # In proto2 every field tells whether it is set. It reads and writes the same bytes as proto3.
    file = descriptor_pb2.FileDescriptorProto(name="engine.proto", syntax="proto2")
    for message, fields in _FIELDS.items():
        described = file.message_type.add(name=message)
        for field in fields.values():
            label = _Field.LABEL_REPEATED if field.repeated else _Field.LABEL_OPTIONAL
            added = described.field.add(name=field.name, number=field.number, label=label)
            if field.type in _FIELDS:
                added.type, added.type_name = _Field.TYPE_MESSAGE, f".{field.type}"
            else:
                added.type = _WIRE_TYPES.get(field.type, _Field.TYPE_INT32)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {message: message_factory.GetMessageClass(pool.FindMessageTypeByName(message)) for message in _FIELDS}


_CLASSES = _build_classes()


def decode(message: str, data: bytes) -> Json:
    """A request as JSON, without the fields that are not set. Raises `InvalidRequest` if it is malformed."""
    try:
        return _to_json(message, _CLASSES[message].FromString(data))
    except (DecodeError, IndexError, UnicodeDecodeError) as error:
        raise InvalidRequest(f"Failed to read request: {error}") from None


def encode(message: str, fields: Mapping[str, Any]) -> bytes:
    """An answer from its JSON. Nulls, and fields that the message does not have, are left out."""
    encoded: bytes = _CLASSES[message](**_from_json(message, fields)).SerializeToString()
    return encoded


def _to_json(message: str, parsed: Any) -> Json:
    found: Json = {}
    for descriptor, value in parsed.ListFields():
        field = _FIELDS[message][descriptor.name]
        if field.repeated:
            found[field.name] = [_read_value(field, item) for item in value]
        elif value or field.keeps_zero or field.type in _FIELDS:
            found[field.name] = _read_value(field, value)
    return found


def _read_value(field: Field, value: Any) -> Any:
    if field.type == "Texts":
        return [text.decode() for text in value.values]
    if field.type in _FIELDS:
        return _to_json(field.type, value)
    if field.type in _ENUMS:
        return _ENUMS[field.type][value]
    if field.type == "json":
        return _read_object(field.name, value)
    if field.type == "text":
        return value.decode()
    return str(value) if field.type == "key" else value


def _read_object(name: str, text: bytes) -> Json | None:
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise InvalidRequest(f"Property '{name}' is invalid JSON: {error}") from None
    if value is not None and not isinstance(value, dict):
        raise InvalidRequest(f"Property '{name}' is invalid: Expected document to be a root level object")
    stored: Json | None = with_stored_numbers(value, text)
    return stored


def _from_json(message: str, given: Mapping[str, Any]) -> Json:
    values: Json = {}
    for name, field in _FIELDS[message].items():
        if (value := given.get(name)) is not None:
            values[name] = (
                [_write_value(field, item) for item in value] if field.repeated else _write_value(field, value)
            )
    return values


def _write_value(field: Field, value: Any) -> Any:
    if field.type in _FIELDS:
        return _from_json(field.type, value)
    if field.type in _ENUMS:
        # Listener events that came after 8.9 have no known number.
        names = _ENUMS[field.type]
        return names.index(value if value in names else "UNSPECIFIED")
    if field.type == "json":
        return to_json(value)
    if field.type == "text":
        return value.encode()
    return int(value) if field.type == "key" else value
