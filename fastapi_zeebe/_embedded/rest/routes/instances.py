"""Commands on process instances, their elements and their incidents."""

from collections.abc import Awaitable

from fastapi_zeebe._embedded.engine.modification import Activation
from fastapi_zeebe._embedded.rest.problems import unknown_property
from fastapi_zeebe._embedded.rest.routing import Call, Json, route
from fastapi_zeebe._embedded.service import bodies, commands
from fastapi_zeebe._embedded.service.errors import InvalidRequest


@route("POST /process-instances", bodies.Creation, "CREATE")
async def _create(call: Call, body: bodies.Creation) -> Json:
    return await commands.create_instance(call.service, body)


@route("POST /process-instances/{key}/cancellation", bodies.Operation, "CANCEL")
def _cancel(call: Call, _: bodies.Operation) -> None:
    call.engine.cancel_instance(call.key)


@route("POST /process-instances/{key}/migration", bodies.Migration, "MIGRATE")
def _migrate(call: Call, body: bodies.Migration) -> None:
    mapping = [(pair.source_element_id, pair.target_element_id) for pair in body.mapping_instructions]
    call.engine.migrate_instance(call.key, int(body.target_process_definition_key), mapping)


@route("POST /process-instances/{key}/modification", bodies.Modification, "MODIFY")
def _modify(call: Call, body: bodies.Modification) -> None:
    if body.move_instructions:
        raise InvalidRequest("The embedded engine does not implement moveInstructions. Activate and terminate instead.")
    activate = [_activation(instruction) for instruction in body.activate_instructions or ()]
    terminate = [_to_terminate(call, instruction) for instruction in body.terminate_instructions or ()]
    call.engine.modify_instance(call.key, activate, terminate)


def _activation(instruction: bodies.ActivateInstruction) -> Activation:
    variables = [(given.scope_id or "", given.variables) for given in instruction.variable_instructions or ()]
    ancestor_key = int(instruction.ancestor_element_instance_key or -1)
    return Activation(instruction.element_id, variables, ancestor_key if ancestor_key > 0 else None)


def _to_terminate(call: Call, instruction: bodies.TerminateElementInstruction) -> int | str:
    if instruction.element_id and call.service.minor_version < 9:
        raise unknown_property("terminateInstructions.elementId")
    if bool(instruction.element_id) == bool(instruction.element_instance_key):
        raise InvalidRequest("A terminate instruction needs exactly one of [elementInstanceKey, elementId].")
    return instruction.element_id or int(instruction.element_instance_key or 0)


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
