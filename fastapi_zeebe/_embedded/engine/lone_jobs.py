"""Jobs with no model, for testing one handler by itself."""

from collections.abc import Mapping
from typing import Any

from fastapi_zeebe._embedded.bpmn import Element, Kind
from fastapi_zeebe._embedded.engine.errors import InvalidArgument
from fastapi_zeebe._embedded.engine.jobs import JOB_KINDS
from fastapi_zeebe._embedded.engine.records import Definition, Phase, Token, Variables
from fastapi_zeebe._embedded.engine.runtime import Runtime
from fastapi_zeebe._embedded.engine.user_tasks import DEFAULT_PRIORITY

_PROCESS = Element("lone-job", Kind.PROCESS)
_TASK = Element("lone-task", Kind.SERVICE_TASK, parent=_PROCESS)


def lone_token(runtime: Runtime, variables: Variables, tenant_id: str, business_id: str | None, kind: str) -> Token:
    """Create a token that waits at a task, in an instance of its own whose process is not deployed."""
    if kind not in JOB_KINDS:
        raise InvalidArgument(f"Expected a job kind out of {list(JOB_KINDS)}, but got '{kind}'")
    no_file: dict[str, Any] = {"resource_name": "", "content": b"", "xml": ""}
    definition = Definition(
        key=runtime.new_key(), id=_PROCESS.id, version=1, tenant_id=tenant_id, process=_PROCESS, **no_file
    )
    instance = runtime.instances.create(definition, variables)
    instance.business_id = business_id
    token = runtime.new_token(_TASK, instance.root)
    instance.root.phase = token.phase = Phase.ACTIVE
    runtime.record_start(token)
    return token


def listener_facts(kind: str, event: str | None, user_task: Mapping[str, Any], task_key: int) -> dict[str, Any]:
    """The extra fields of a listener's job, with defaults for those that a test leaves out."""
    if kind == "EXECUTION_LISTENER":
        return {"listener_event": (event or "start").upper()}
    if kind != "TASK_LISTENER":
        return {}
    blank: Variables = {
        **dict.fromkeys(("assignee", "dueDate", "followUpDate", "formKey")),
        **{name: [] for name in ("candidateGroups", "candidateUsers", "changedAttributes")},
        "action": "",
        "priority": DEFAULT_PRIORITY,
        "userTaskKey": str(task_key),
    }
    return {"listener_event": (event or "completing").upper(), "user_task": {**blank, **user_task}}
