"""Activating jobs, and reporting on them."""

from pydantic_core import to_json

from fastapi_zeebe._embedded.rest.problems import unknown_property
from fastapi_zeebe._embedded.rest.routing import JSON, Answer, Call, route
from fastapi_zeebe._embedded.service import bodies, commands
from fastapi_zeebe._embedded.service.errors import InvalidRequest


@route("POST /jobs/activation", bodies.Activation, "ACTIVATE")
async def _activate(call: Call, body: bodies.Activation) -> Answer:
    deliveries = await commands.activate_jobs(call.service, body)
    # The variables are JSON already, so they are spliced in and not encoded again.
    jobs = [b'{"variables":%b,%b' % (job.variables, to_json(job.fields)[1:]) for job in deliveries]
    return Answer(200, JSON, b'{"jobs":[%b]}' % b",".join(jobs))


@route("POST /jobs/{key}/completion", bodies.Completion, "COMPLETE")
def _complete(call: Call, body: bodies.Completion) -> None:
    commands.complete_job(call.service, call.key, body)


@route("POST /jobs/{key}/failure", bodies.Failure, "FAIL")
def _fail(call: Call, body: bodies.Failure) -> None:
    commands.fail_job(call.service, call.key, body)


@route("POST /jobs/{key}/error", bodies.ThrownError, "THROW_ERROR")
def _throw_error(call: Call, body: bodies.ThrownError) -> None:
    commands.throw_error(call.service, call.key, body)


@route("PATCH /jobs/{key}", bodies.JobUpdate, "UPDATE")
def _update_job(call: Call, body: bodies.JobUpdate) -> None:
    if "priority" in body.changeset.model_fields_set and call.service.minor_version < 10:
        raise unknown_property("changeset.priority")
    changes = body.changeset.given()
    if not changes:
        raise InvalidRequest("At least one of [retries, timeout, priority] is required.")
    call.engine.update_job(call.key, **changes, lease_token=body.job_lease_token)
