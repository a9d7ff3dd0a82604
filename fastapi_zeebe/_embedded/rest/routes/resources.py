"""Deploying and deleting resources, and evaluating decisions."""

from fastapi_zeebe._embedded.engine.limits import MAX_MESSAGE_BYTES
from fastapi_zeebe._embedded.rest.problems import too_large
from fastapi_zeebe._embedded.rest.routing import JSON, Answer, Call, Json, route
from fastapi_zeebe._embedded.rest.uploads import read_parts
from fastapi_zeebe._embedded.service import bodies, commands
from fastapi_zeebe._embedded.service.errors import InvalidRequest


@route("POST /deployments", None, "CREATE")
async def _deploy(call: Call, _: None) -> Json:
    parts = await read_parts(call.content_type, call.chunks(), MAX_MESSAGE_BYTES, too_large("CREATE"))
    files = [
        (part.file_name, part.content) for part in parts if part.name == "resources" and part.file_name is not None
    ]
    if not files:
        raise InvalidRequest("Required part 'resources' is not present.")
    tenant_id = next((part.content.decode(errors="replace") for part in parts if part.name == "tenantId"), None)
    return commands.deploy(call.service, files, tenant_id)


@route("POST /resources/{key}/deletion", bodies.Deletion, "DELETE")
def _delete(call: Call, body: bodies.Deletion) -> Json | Answer:
    minor_version = call.service.minor_version
    call.engine.delete_resource(call.key, drain=minor_version >= 9, history=bool(body.delete_history))
    return {"resourceKey": str(call.key), "batchOperation": None} if minor_version >= 9 else Answer(200, JSON, b"")


@route("POST /decision-definitions/evaluation", bodies.DecisionEvaluation, "EVALUATE")
def _evaluate(call: Call, body: bodies.DecisionEvaluation) -> Json:
    return commands.evaluate_decision(call.service, body)
