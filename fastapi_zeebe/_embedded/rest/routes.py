"""One function for each call. It returns the JSON of a 200, `None` for a 204, or something to await for either."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from urllib.parse import parse_qs

from fastapi_zeebe._embedded.engine.errors import InvalidState, NotFound
from fastapi_zeebe._embedded.engine.messages import Message
from fastapi_zeebe._embedded.engine.records import Instance, Transition
from fastapi_zeebe._embedded.rest import bodies, results, views
from fastapi_zeebe._embedded.rest.problems import HttpProblem, invalid, not_found, unknown_property
from fastapi_zeebe._embedded.rest.results import Json
from fastapi_zeebe._embedded.rest.uploads import read_upload

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.rest.gateway import Gateway


@dataclass(slots=True)
class Call:
    gateway: Gateway
    key: int
    query: str
    content_type: str
    content: bytes


class Route(NamedTuple):
    handle: Callable[[Call, Any], Any]
    body: type[bodies.Body] | None
    intent: str
    """The command's name in the detail of a rejection."""


class Xml(NamedTuple):
    text: str


H = TypeVar("H", bound=Callable[[Call, Any], Any])
ROUTES: dict[str, dict[str, Route]] = {}
"""By path, then by method."""


def route(call: str, body: type[bodies.Body] | None = None, intent: str = "") -> Callable[[H], H]:
    def register(handle: H) -> H:
        method, path = call.split()
        ROUTES.setdefault(f"/v2{path}", {})[method] = Route(handle, body, intent)
        return handle

    return register


def _one_of(name: str, resource_id: str | None, key: str | None) -> int | str:
    if resource_id and key:
        raise invalid(f"Only one of [{name}Id, {name}Key] is allowed.")
    if key:
        return int(key)
    if not resource_id:
        raise invalid(f"At least one of [{name}Id, {name}Key] is required.")
    return resource_id


# Jobs


@route("POST /jobs/activation", bodies.Activation, "ACTIVATE")
def _activate(call: Call, body: bodies.Activation) -> bytes | Awaitable[bytes]:
    gateway = call.gateway
    tenants = None if body.tenant_filter == "ASSIGNED" else [gateway.tenant(given) for given in body.tenant_ids or [""]]
    return gateway.polls.activate(body, tenants, may_wait=not gateway.closed)


@route("POST /jobs/{key}/completion", bodies.Completion, "COMPLETE")
def _complete(call: Call, body: bodies.Completion) -> None:
    result = body.result.given() if body.result else None
    call.gateway.engine.complete_job(
        call.key, body.variables, result=result, lease_token=body.job_lease_token, business_id=body.business_id
    )


@route("POST /jobs/{key}/failure", bodies.Failure, "FAIL")
def _fail(call: Call, body: bodies.Failure) -> None:
    call.gateway.engine.fail_job(
        call.key,
        body.retries or 0,
        body.error_message,
        backoff=body.retry_back_off or 0,
        variables=body.variables,
        lease_token=body.job_lease_token,
    )


@route("POST /jobs/{key}/error", bodies.ThrownError, "THROW_ERROR")
def _throw_error(call: Call, body: bodies.ThrownError) -> None:
    call.gateway.engine.throw_error(
        call.key, body.error_code, body.error_message, variables=body.variables, lease_token=body.job_lease_token
    )


@route("PATCH /jobs/{key}", bodies.JobUpdate, "UPDATE")
def _update_job(call: Call, body: bodies.JobUpdate) -> None:
    if "priority" in body.changeset.model_fields_set and call.gateway.minor_version < 10:
        raise unknown_property("changeset.priority")
    changes = body.changeset.given()
    if not changes:
        raise invalid("At least one of [retries, timeout, priority] is required.")
    call.gateway.engine.update_job(call.key, **changes, lease_token=body.job_lease_token)


# Instances


@route("POST /process-instances", bodies.Creation, "CREATE")
def _create(call: Call, body: bodies.Creation) -> Json | Awaitable[Json]:
    instance = call.gateway.engine.create_instance(
        _one_of("processDefinition", body.process_definition_id, body.process_definition_key),
        body.variables,
        version=body.process_definition_version or -1,
        tenant_id=call.gateway.tenant(body.tenant_id),
        business_id=body.business_id,
        tags=body.tags or (),
        start_at=[instruction.element_id for instruction in body.start_instructions or ()],
        terminate_after=[instruction.after_element_id for instruction in body.runtime_instructions or ()],
    )
    created = results.definition_ids(instance.definition)
    created |= {"processInstanceKey": str(instance.key), "variables": {}, "tags": instance.tags}
    if call.gateway.minor_version >= 9:
        created["businessId"] = instance.business_id
    return _with_result(call.gateway, instance, created, body) if body.await_completion else created


async def _with_result(gateway: Gateway, instance: Instance, created: Json, body: bodies.Creation) -> Json:
    if instance.state == "ACTIVE":
        instance.on_end = waiters = list(instance.on_end)
        await gateway.wait_for(waiters, body.request_timeout)
    if instance.state != "COMPLETED":
        # No result will come, which a cluster reports only when the request's time is up.
        raise HttpProblem(504, "Expected the process instance to complete, but it was terminated", "DEADLINE_EXCEEDED")
    return created | {"variables": instance.root.copy_variables(body.fetch_variables)}


@route("POST /process-instances/{key}/cancellation", bodies.Operation, "CANCEL")
def _cancel(call: Call, _: bodies.Operation) -> None:
    call.gateway.engine.cancel_instance(call.key)


@route("PUT /element-instances/{key}/variables", bodies.VariableUpdate, "UPDATE")
def _set_variables(call: Call, body: bodies.VariableUpdate) -> Awaitable[None] | None:
    transition = call.gateway.engine.set_variables(call.key, body.variables, local=bool(body.local))
    return _settled(call, transition) if transition else None


@route("POST /element-instances/ad-hoc-activities/{key}/activation", bodies.AdHocActivation, "ACTIVATE")
def _activate_ad_hoc(call: Call, body: bodies.AdHocActivation) -> None:
    activations = [element.given() for element in body.elements]
    call.gateway.engine.activate_ad_hoc(call.key, activations, cancel_others=bool(body.cancel_remaining_instances))


@route("POST /incidents/{key}/resolution", bodies.Operation, "RESOLVE")
def _resolve(call: Call, _: bodies.Operation) -> None:
    call.gateway.engine.resolve_incident(call.key)


# Messages and signals


def _send(call: Call, body: bodies.Correlation, **buffering: Any) -> tuple[Message, Json]:
    tenant_id = call.gateway.tenant(body.tenant_id)
    message = call.gateway.engine.publish_message(
        body.name,
        body.correlation_key or "",
        body.variables,
        tenant_id=tenant_id,
        business_id=body.business_id,
        **buffering,
    )
    return message, {"messageKey": str(message.key), "tenantId": tenant_id}


@route("POST /messages/publication", bodies.Publication, "PUBLISH")
def _publish(call: Call, body: bodies.Publication) -> Json:
    return _send(call, body, time_to_live=body.time_to_live or 0, message_id=body.message_id)[1]


@route("POST /messages/correlation", bodies.Correlation, "CORRELATE")
def _correlate(call: Call, body: bodies.Correlation) -> Json:
    message, sent = _send(call, body)
    if not message.reached:
        raise NotFound(
            f"Expected to find subscription for message with name '{body.name}' "
            f"and correlation key '{body.correlation_key or ''}', but none was found."
        )
    return sent | {"processInstanceKey": str(next(iter(message.reached.values())).key)}


@route("POST /signals/broadcast", bodies.Broadcast, "BROADCAST")
def _broadcast(call: Call, body: bodies.Broadcast) -> Json:
    tenant_id = call.gateway.tenant(body.tenant_id)
    key = call.gateway.engine.broadcast_signal(body.signal_name, body.variables, tenant_id=tenant_id)
    return {"signalKey": str(key), "tenantId": tenant_id}


# User tasks


async def _settled(call: Call, transition: Transition) -> None:
    if transition.open:
        await call.gateway.wait_for(transition.on_end, None)
    if transition.rejection:
        raise InvalidState(transition.rejection)


@route("POST /user-tasks/{key}/completion", bodies.TaskCompletion, "COMPLETE")
def _complete_task(call: Call, body: bodies.TaskCompletion) -> Awaitable[None]:
    return _settled(call, call.gateway.engine.complete_user_task(call.key, body.variables, action=body.action))


@route("POST /user-tasks/{key}/assignment", bodies.TaskAssignment, "ASSIGN")
def _assign_task(call: Call, body: bodies.TaskAssignment) -> Awaitable[None]:
    engine, override = call.gateway.engine, body.allow_override is not False
    return _settled(call, engine.assign_user_task(call.key, body.assignee, allow_override=override, action=body.action))


@route("DELETE /user-tasks/{key}/assignee", None, "ASSIGN")
def _unassign_task(call: Call, _: None) -> Awaitable[None]:
    return _settled(call, call.gateway.engine.assign_user_task(call.key, ""))


@route("PATCH /user-tasks/{key}", bodies.TaskUpdate, "UPDATE")
def _update_task(call: Call, body: bodies.TaskUpdate) -> Awaitable[None]:
    changes = body.changeset.given() if body.changeset else {}
    if not changes and not body.action:
        raise invalid(
            "No update data provided. Provide at least an action or a value for an attribute in the changeset."
        )
    return _settled(call, call.gateway.engine.update_user_task(call.key, changes, action=body.action))


# Resources


@route("POST /deployments", None, "CREATE")
def _deploy(call: Call, _: None) -> Json:
    files, tenant_id = read_upload(call.content_type, call.content)
    return results.deployed(call.gateway.engine.deploy(files, call.gateway.tenant(tenant_id)))


@route("POST /resources/{key}/deletion", bodies.Deletion, "DELETE")
def _delete(call: Call, body: bodies.Deletion) -> Json | bytes:
    minor_version = call.gateway.minor_version
    call.gateway.engine.delete_resource(call.key, drain=minor_version >= 9, history=bool(body.delete_history))
    return {"resourceKey": str(call.key), "batchOperation": None} if minor_version >= 9 else b""


@route("POST /decision-definitions/evaluation", bodies.DecisionEvaluation, "EVALUATE")
def _evaluate(call: Call, body: bodies.DecisionEvaluation) -> Json:
    engine, wanted = (
        call.gateway.engine,
        _one_of("decisionDefinition", body.decision_definition_id, body.decision_definition_key),
    )
    decision, evaluation = engine.evaluate_decision(
        wanted, body.variables, tenant_id=call.gateway.tenant(body.tenant_id)
    )
    return results.evaluated(decision, evaluation, engine.runtime.new_key())


# The cluster


@route("GET /topology")
def _topology(call: Call, _: None) -> Json:
    version = call.gateway.version
    partition = {"partitionId": 1, "role": "leader", "health": "healthy", "state": "active"}
    broker = {
        "nodeId": 0,
        "brokerId": "0",
        "host": "embedded",
        "port": 0,
        "version": version,
        "partitions": [partition],
    }
    sizes = dict.fromkeys(("clusterSize", "partitionsCount", "replicationFactor"), 1)
    return {
        "brokers": [broker],
        "clusterId": "embedded",
        "gatewayVersion": version,
        "lastCompletedChangeId": "-1",
        **sizes,
    }


@route("GET /status")
def _status(call: Call, _: None) -> None:
    pass


@route("PUT /clock", bodies.ClockPin, "PIN")
def _pin_clock(call: Call, body: bodies.ClockPin) -> None:
    call.gateway.engine.pin_clock(body.timestamp)


@route("POST /clock/reset", None, "RESET")
def _reset_clock(call: Call, _: None) -> None:
    call.gateway.engine.reset_clock()


# Queries


def _search(view: views.View, call: Call, body: bodies.Query) -> Json:
    call.gateway.engine.tick()
    found = call.gateway.searches.run(view, body)
    if view is views.VARIABLES:
        whole = parse_qs(call.query).get("truncateValues") == ["false"]
        for item in found["items"]:
            item["isTruncated"] = not whole and len(item["value"]) > views.PREVIEW_LENGTH
            item["value"] = item["value"] if whole else item["value"][: views.PREVIEW_LENGTH]
    return found


def _find(view: views.View, call: Call) -> Any:
    engine = call.gateway.engine
    engine.tick()
    if view.by_key:
        record = view.by_key(engine).get(call.key)
    else:
        record = next((found for found in view.everything(engine) if found.key == call.key), None)
    if record is None:
        raise not_found(view.name, call.key)
    return record


def _get(view: views.View, call: Call, _: None) -> Json:
    return view.render(_find(view, call))


for _path, _view in views.VIEWS.items():
    route(f"POST /{_path}/search", bodies.Query)(partial(_search, _view))
    if _view not in (views.JOBS, views.SUBSCRIPTIONS):
        route(f"GET /{_path}/{{key}}")(partial(_get, _view))


@route("GET /process-definitions/{key}/xml")
def _xml(call: Call, _: None) -> Xml:
    return Xml(_find(views.DEFINITIONS, call).xml)


@route("GET /process-instances/{key}/sequence-flows")
def _sequence_flows(call: Call, _: None) -> Json:
    instance = _find(views.INSTANCES, call)
    shown = views.INSTANCES.render(instance)
    names = ("processInstanceKey", "rootProcessInstanceKey", "processDefinitionKey", "processDefinitionId", "tenantId")
    place = {name: shown[name] for name in names}
    taken = dict.fromkeys(entry.element_id for entry in instance.history if entry.event == "taken")
    return {"items": [place | {"sequenceFlowId": f"{instance.key}_{flow}", "elementId": flow} for flow in taken]}
