"""Commands on user tasks. Each is answered once the task's listeners have run."""

from collections.abc import Awaitable

from fastapi_zeebe._embedded.rest.routing import Call, route
from fastapi_zeebe._embedded.service import bodies
from fastapi_zeebe._embedded.service.errors import InvalidRequest


@route("POST /user-tasks/{key}/completion", bodies.TaskCompletion, "COMPLETE")
def _complete_task(call: Call, body: bodies.TaskCompletion) -> Awaitable[None]:
    return call.service.wait_for_listeners(call.engine.complete_user_task(call.key, body.variables, action=body.action))


@route("POST /user-tasks/{key}/assignment", bodies.TaskAssignment, "ASSIGN")
def _assign_task(call: Call, body: bodies.TaskAssignment) -> Awaitable[None]:
    engine, override = call.engine, body.allow_override is not False
    return call.service.wait_for_listeners(
        engine.assign_user_task(call.key, body.assignee, allow_override=override, action=body.action)
    )


@route("DELETE /user-tasks/{key}/assignee", None, "ASSIGN")
def _unassign_task(call: Call, _: None) -> Awaitable[None]:
    return call.service.wait_for_listeners(call.engine.assign_user_task(call.key, ""))


@route("PATCH /user-tasks/{key}", bodies.TaskUpdate, "UPDATE")
def _update_task(call: Call, body: bodies.TaskUpdate) -> Awaitable[None]:
    changes = body.changeset.given() if body.changeset else {}
    if not changes and not body.action:
        raise InvalidRequest(
            "No update data provided. Provide at least an action or a value for an attribute in the changeset."
        )
    return call.service.wait_for_listeners(call.engine.update_user_task(call.key, changes, action=body.action))
