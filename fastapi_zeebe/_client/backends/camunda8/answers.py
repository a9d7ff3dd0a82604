"""Reading what a Camunda 8 gateway answers. Older gateways leave fields out, and newer ones add some."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from fastapi_zeebe._client.http.statuses import error_for, problem_of, rejection, retry_after
from fastapi_zeebe._client.results import Form, ProcessDefinition
from fastapi_zeebe._model.backend import Suspended
from fastapi_zeebe._model.errors import Backpressure, EngineUnavailable, OutcomeUnknown, ZeebeError
from fastapi_zeebe._model.job import DEFAULT_TENANT, HIDDEN, Fetch, Job, JobKind, JobVariables
from fastapi_zeebe._model.listeners import UserTask
from fastapi_zeebe._model.protocols import Response
from fastapi_zeebe._model.results import ProcessInstance

_KINDS: dict[Any, JobKind] = {
    "EXECUTION_LISTENER": "execution_listener",
    "TASK_LISTENER": "task_listener",
    "AD_HOC_SUB_PROCESS": "ad_hoc",
}
_TOO_MANY_PARTS = (
    "the gateway could not read the upload. By default it takes 50 parts, which is 49 files and the tenant: "
    "deploy fewer files at once, or raise its server.tomcat.max-part-count"
)


def interpret(response: Response) -> ZeebeError:
    problem = problem_of(response)
    title, detail = (str((problem or {}).get(name) or "") for name in ("title", "detail"))
    status = response.status
    if status == 409 and "instance is suspended" in detail:
        return Suspended(f"the process instance is suspended (409 {title})", status, title, detail)
    if status not in (500, 503):
        return error_for(response, title, detail, from_engine=bool(title or detail))
    # The gateway reports several refusals as errors of its own, though the call was surely not applied.
    if "EXCEEDED_BATCH_RECORD_SIZE" in detail:
        return rejection(status, title, "the payload is too large (EXCEEDED_BATCH_RECORD_SIZE)")
    if "Failed to parse multipart" in detail:
        return rejection(status, title, _TOO_MANY_PARTS)
    if "PROCESSING_ERROR" in detail or title == "MALFORMED_REQUEST":
        return rejection(status, title, detail)
    if "RESOURCE_EXHAUSTED" in title + detail:
        return Backpressure(f"the engine is overloaded ({status} RESOURCE_EXHAUSTED)", retry_after(response))
    if "Processing paused" in detail:
        return EngineUnavailable(f"processing is paused on a partition ({status})", "no_broker")
    if title == "UNAVAILABLE" and "search" in detail:
        return EngineUnavailable("the gateway cannot reach its search storage (503 UNAVAILABLE)", "no_search")
    if status == 503 and title == "UNAVAILABLE":
        return EngineUnavailable("the gateway cannot reach its broker (503 UNAVAILABLE)", "no_broker")
    return error_for(response, title, detail, from_engine=bool(title or detail))


@contextmanager
def expected() -> Iterator[None]:
    """An answer of the wrong shape may come from a proxy, so it says nothing of the call's outcome."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError, ValidationError):
        raise OutcomeUnknown("the answer is not what a Camunda 8 gateway sends") from None


def read_job(item: Mapping[str, Any], job_type: str, fetch: Fetch, age: float) -> Job:
    key, retries = item["jobKey"], item["retries"]
    variables, headers = item.get("variables") or {}, item.get("customHeaders") or {}
    if not (type(key) is str and key and type(retries) is int and type(variables) is type(headers) is dict):
        raise TypeError("a field of the job has the wrong type")
    kind = _KINDS.get(item.get("kind"), "task")
    return Job(
        key=key,
        type=job_type,
        retries=retries,
        variables=JobVariables(variables, fetch),
        headers=headers,
        tenant_id=item.get("tenantId") or DEFAULT_TENANT,
        business_id=item.get("businessId"),
        process_id=item.get("processDefinitionId") or "",
        process_version=item.get("processDefinitionVersion") or 0,
        process_definition_key=item.get("processDefinitionKey") or "",
        process_instance_key=item.get("processInstanceKey") or "",
        element_id=item.get("elementId") or "",
        element_instance_key=item.get("elementInstanceKey") or "",
        kind=kind,
        listener_event=_listener_event(item) if kind in ("execution_listener", "task_listener") else None,
        tags=tuple(item.get("tags") or ()),
        priority=item.get("priority"),
        root_process_instance_key=item.get("rootProcessInstanceKey") or None,
        user_task=_read_user_task(item) if kind == "task_listener" else None,
        lease_token=item.get("jobLeaseToken"),
        age=age,
    )


def _listener_event(item: Mapping[str, Any]) -> str:
    return str(item.get("listenerEventType") or "").lower()


def _read_user_task(item: Mapping[str, Any]) -> UserTask:
    task = item.get("userTask") or {}
    return UserTask(
        key=task.get("userTaskKey"),
        event=_listener_event(item),
        action=task.get("action") or None,
        assignee=task.get("assignee") or None,
        candidate_users=task.get("candidateUsers") or [],
        candidate_groups=task.get("candidateGroups") or [],
        changed_attributes=task.get("changedAttributes") or [],
        due_date=_read_moment(task.get("dueDate")),
        follow_up_date=_read_moment(task.get("followUpDate")),
        form_key=task.get("formKey"),
        priority=task.get("priority"),
    )


def _read_moment(text: str | None) -> datetime | None:
    with suppress(ValueError):
        # Java adds the zone's name: 2027-01-02T03:04+01:00[Europe/Berlin].
        return datetime.fromisoformat((text or "").partition("[")[0])
    return None


def read_instance(item: Mapping[str, Any]) -> ProcessInstance:
    return ProcessInstance(
        key=item["processInstanceKey"],
        process_id=item.get("processDefinitionId") or "",
        version=item.get("processDefinitionVersion") or 0,
        process_definition_key=item.get("processDefinitionKey") or "",
        tenant_id=item.get("tenantId") or DEFAULT_TENANT,
        business_id=item.get("businessId"),
        variables={name: value for name, value in (item.get("variables") or {}).items() if name not in HIDDEN},
        raw=item,
    )


def read_definition(item: Mapping[str, Any]) -> ProcessDefinition:
    return ProcessDefinition(
        key=item["processDefinitionKey"],
        process_id=item["processDefinitionId"],
        version=item.get("processDefinitionVersion") or item["version"],
        resource_name=item.get("resourceName") or "",
        tenant_id=item.get("tenantId") or DEFAULT_TENANT,
        raw=item,
    )


def read_form(answer: Mapping[str, Any] | None) -> Form | None:
    if answer is None:
        return None
    with expected():
        return Form(
            key=answer["formKey"],
            form_id=answer["formId"],
            version=answer["version"],
            schema=json.loads(answer["schema"]),
        )
