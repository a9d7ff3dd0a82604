"""Commands on process instances, their elements and their incidents."""

from collections.abc import Awaitable

from fastapi_zeebe._embedded.rest import bodies, results
from fastapi_zeebe._embedded.rest.bodies import key_or_id
from fastapi_zeebe._embedded.rest.routing import Call, Json, route


@route("POST /process-instances", bodies.Creation, "CREATE")
async def _create(call: Call, body: bodies.Creation) -> Json:
    instance = call.engine.create_instance(
        key_or_id("processDefinition", body.process_definition_id, body.process_definition_key),
        body.variables,
        version=body.process_definition_version or -1,
        tenant_id=call.service.tenant(body.tenant_id),
        business_id=body.business_id,
        tags=body.tags or (),
        start_at=[instruction.element_id for instruction in body.start_instructions or ()],
        terminate_after=[instruction.after_element_id for instruction in body.runtime_instructions or ()],
    )
    created = results.definition_ids(instance.definition)
    created |= {"processInstanceKey": str(instance.key), "variables": {}, "tags": instance.tags}
    if call.service.minor_version >= 9:
        created["businessId"] = instance.business_id
    if body.await_completion:
        created["variables"] = await call.service.result_of(instance, body.fetch_variables, body.request_timeout)
    return created


@route("POST /process-instances/{key}/cancellation", bodies.Operation, "CANCEL")
def _cancel(call: Call, _: bodies.Operation) -> None:
    call.engine.cancel_instance(call.key)


@route("PUT /element-instances/{key}/variables", bodies.VariableUpdate, "UPDATE")
def _set_variables(call: Call, body: bodies.VariableUpdate) -> Awaitable[None] | None:
    transition = call.engine.set_variables(call.key, body.variables, local=bool(body.local))
    return call.service.wait_for_listeners(transition) if transition else None


@route("POST /element-instances/ad-hoc-activities/{key}/activation", bodies.AdHocActivation, "ACTIVATE")
def _activate_ad_hoc(call: Call, body: bodies.AdHocActivation) -> None:
    activations = [element.given() for element in body.elements]
    call.engine.activate_ad_hoc(call.key, activations, cancel_others=bool(body.cancel_remaining_instances))


@route("POST /incidents/{key}/resolution", bodies.Operation, "RESOLVE")
def _resolve(call: Call, _: bodies.Operation) -> None:
    call.engine.resolve_incident(call.key)
