"""Activating jobs, and describing them as a worker receives them."""

from typing import Any, NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.engine.limits import MAX_MESSAGE_BYTES
from fastapi_zeebe._embedded.engine.records import Job

# An estimate of a job's size in bytes, without its variables.
JOB_OVERHEAD = 600
_FIELDS_SINCE = {
    "rootProcessInstanceKey": 9,
    "businessId": 10,
    "priority": 10,
    "physicalTenantId": 10,
    "jobLeaseToken": 10,
}


class JobRequest(NamedTuple):
    """The jobs that a poll or a stream asks for."""

    job_type: str
    worker: str
    timeout: int
    """The length of each job's lease, in milliseconds."""
    variable_names: list[str] | None
    tenant_ids: list[str] | None
    """None stands for every tenant."""
    with_lease: bool = False


class Delivery(NamedTuple):
    """A job as it was when it was activated."""

    fields: dict[str, Any]
    """All but its variables, with the REST API's names."""
    variables: bytes
    """A JSON object."""


class Activator:
    """Activates jobs, and gives them only the fields that the gateway's version has."""

    def __init__(self, engine: Engine, minor_version: int) -> None:
        self._engine = engine
        self._newer_fields = [name for name, since in _FIELDS_SINCE.items() if since > minor_version]

    def has_job_for(self, request: JobRequest) -> bool:
        return self._engine.runtime.jobs.next(request.job_type, request.tenant_ids, request.with_lease) is not None

    def activate(self, request: JobRequest, limit: int, among: list[Job] | None = None) -> list[Delivery]:
        """Activate up to `limit` jobs, or as many as fit in one message. With `among`, only those jobs."""
        variables: dict[int, bytes] = {}
        room = MAX_MESSAGE_BYTES

        def fits(job: Job) -> bool:
            nonlocal room
            try:
                encoded = to_json(job.fetch(request.variable_names))
            except PydanticSerializationError:  # Mappings have nested a value too deeply.
                return False
            size = len(encoded) + JOB_OVERHEAD
            if size > room:
                return False
            variables[job.key], room = encoded, room - size
            return True

        jobs = self._engine.activate_jobs(
            request.job_type,
            limit,
            request.timeout,
            worker=request.worker,
            tenant_ids=request.tenant_ids,
            with_lease=request.with_lease,
            fits=fits,
            among=among,
        )
        return [Delivery(self._describe(job), variables[job.key]) for job in jobs]

    def _describe(self, job: Job) -> dict[str, Any]:
        instance = job.token.instance
        definition = instance.definition
        fields = {
            "jobKey": str(job.key),
            "type": job.type,
            "processInstanceKey": str(instance.key),
            "rootProcessInstanceKey": str(instance.root_key),
            "processDefinitionKey": str(definition.key),
            "processDefinitionId": definition.id,
            "processDefinitionVersion": definition.version,
            "elementId": job.token.element.id,
            "elementInstanceKey": str(job.token.key),
            "customHeaders": job.headers,
            "worker": job.worker,
            "retries": job.retries,
            "deadline": job.deadline,
            "tenantId": definition.tenant_id,
            "physicalTenantId": "default",
            "tags": instance.tags,
            "businessId": instance.business_id,
            "kind": job.kind,
            "listenerEventType": job.listener_event,
            "userTask": job.user_task,
            "priority": job.priority,
            "jobLeaseToken": job.lease_token,
        }
        for name in self._newer_fields:
            del fields[name]
        return fields
