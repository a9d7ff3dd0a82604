"""Activating jobs, and reporting on them."""

from pydantic_core import to_json

from fastapi_zeebe._embedded.rest import bodies
from fastapi_zeebe._embedded.rest.problems import unknown_property
from fastapi_zeebe._embedded.rest.routing import JSON, Answer, Call, route
from fastapi_zeebe._embedded.service.deliveries import JobRequest
from fastapi_zeebe._embedded.service.errors import InvalidRequest


@route("POST /jobs/activation", bodies.Activation, "ACTIVATE")
async def _activate(call: Call, body: bodies.Activation) -> Answer:
    tenants = call.service.tenants(body.tenant_ids, assigned=body.tenant_filter == "ASSIGNED")
    request = JobRequest(
        body.type, body.worker or "", body.timeout, body.fetch_variable, tenants, bool(body.with_lease)
    )
    deliveries = await call.service.poll(request, body.max_jobs_to_activate, body.request_timeout)
    # The variables are JSON already, so they are spliced in and not encoded again.
    jobs = [b'{"variables":%b,%b' % (job.variables, to_json(job.fields)[1:]) for job in deliveries]
    return Answer(200, JSON, b'{"jobs":[%b]}' % b",".join(jobs))


@route("POST /jobs/{key}/completion", bodies.Completion, "COMPLETE")
def _complete(call: Call, body: bodies.Completion) -> None:
    result = body.result.given() if body.result else None
    call.engine.complete_job(
        call.key, body.variables, result=result, lease_token=body.job_lease_token, business_id=body.business_id
    )


@route("POST /jobs/{key}/failure", bodies.Failure, "FAIL")
def _fail(call: Call, body: bodies.Failure) -> None:
    call.engine.fail_job(
        call.key,
        body.retries or 0,
        body.error_message,
        backoff=body.retry_back_off or 0,
        variables=body.variables,
        lease_token=body.job_lease_token,
    )


@route("POST /jobs/{key}/error", bodies.ThrownError, "THROW_ERROR")
def _throw_error(call: Call, body: bodies.ThrownError) -> None:
    call.engine.throw_error(
        call.key, body.error_code, body.error_message, variables=body.variables, lease_token=body.job_lease_token
    )


@route("PATCH /jobs/{key}", bodies.JobUpdate, "UPDATE")
def _update_job(call: Call, body: bodies.JobUpdate) -> None:
    if "priority" in body.changeset.model_fields_set and call.service.minor_version < 10:
        raise unknown_property("changeset.priority")
    changes = body.changeset.given()
    if not changes:
        raise InvalidRequest("At least one of [retries, timeout, priority] is required.")
    call.engine.update_job(call.key, **changes, lease_token=body.job_lease_token)
