"""One function for each gRPC call. Each reshapes its request, and runs the command that REST runs."""

from collections.abc import AsyncIterator, Callable
from inspect import isasyncgenfunction
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from fastapi_zeebe._embedded.grpc.messages import Json
from fastapi_zeebe._embedded.service import bodies, commands
from fastapi_zeebe._embedded.service.deliveries import Delivery
from fastapi_zeebe._embedded.service.errors import InvalidRequest
from fastapi_zeebe._embedded.service.service import Service

_SERVING = 1
# The fields of a job's result that each type of result uses. A gateway ignores the others.
_RESULT_FIELDS = {
    "userTask": ("denied", "deniedReason", "corrections"),
    "adHocSubProcess": ("activateElements", "isCompletionConditionFulfilled", "isCancelRemainingInstances"),
}


class Call(NamedTuple):
    handle: Callable[[Service, Json], Any]
    """Returns JSON or None, an awaitable of one of these, or an async iterator of JSON for a stream."""
    request: str
    response: str
    intent: str
    """The command's name in the message of a rejection."""

    @property
    def is_stream(self) -> bool:
        return isasyncgenfunction(self.handle)


_Handler = TypeVar("_Handler", bound=Callable[[Service, Json], Any])
_Body = TypeVar("_Body", bound=bodies.Body)
CALLS: dict[str, Call] = {}
"""By the method's path."""


def _call(method: str, request: str, response: str = "Empty", intent: str = "") -> Callable[[_Handler], _Handler]:
    def register(handle: _Handler) -> _Handler:
        path = method if method.startswith("/") else f"/gateway_protocol.Gateway/{method}"
        CALLS[path] = Call(handle, request, response, intent)
        return handle

    return register


def _body(model: type[_Body], service: Service, fields: Json) -> _Body:
    """Unlike REST, an older gateway ignores the fields that it does not know."""
    known = {name: value for name, value in fields.items() if model.since.get(name, 0) <= service.minor_version}
    try:
        return model.model_validate(known)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        raise InvalidRequest(f"The value for {'.'.join(map(str, first['loc']))} is invalid: {first['msg']}.") from None


def _job(delivery: Delivery) -> Json:
    return delivery.fields | {"variables": delivery.variables}


# Jobs


@_call("ActivateJobs", "Activation", "Jobs", "ACTIVATE")
async def _activate(service: Service, request: Json) -> AsyncIterator[Json]:
    if deliveries := await commands.activate_jobs(service, _body(bodies.Activation, service, request)):
        yield {"jobs": [_job(delivery) for delivery in deliveries]}


@_call("StreamActivatedJobs", "StreamRequest", "Job")
async def _stream(service: Service, request: Json) -> AsyncIterator[Json]:
    body = _body(bodies.Activation, service, request | {"maxJobsToActivate": 1})
    with service.streams.open(commands.job_request(service, body)) as stream:
        while delivery := await stream.next():
            yield _job(delivery)


@_call("CompleteJob", "Completion", intent="COMPLETE")
def _complete(service: Service, request: Json) -> None:
    if result := request.pop("result", None):
        kind = result.get("type", "userTask")
        request["result"] = {"type": kind} | {name: result.get(name) for name in _RESULT_FIELDS.get(kind, ())}
    commands.complete_job(service, request.pop("key", 0), _body(bodies.Completion, service, request))


@_call("FailJob", "Failure", intent="FAIL")
def _fail(service: Service, request: Json) -> None:
    commands.fail_job(service, request.pop("key", 0), _body(bodies.Failure, service, request))


@_call("ThrowError", "ThrownError", intent="THROW_ERROR")
def _throw_error(service: Service, request: Json) -> None:
    commands.throw_error(service, request.pop("key", 0), _body(bodies.ThrownError, service, request))


@_call("UpdateJobRetries", "RetriesUpdate", intent="UPDATE_RETRIES")
def _update_retries(service: Service, request: Json) -> None:
    key, retries = request.get("key", 0), request.get("retries", 0)
    service.engine.update_job(key, retries=retries, lease_token=request.get("jobLeaseToken"))


@_call("UpdateJobTimeout", "TimeoutUpdate", intent="UPDATE_TIMEOUT")
def _update_timeout(service: Service, request: Json) -> None:
    key, timeout = request.get("key", 0), request.get("timeout", 0)
    service.engine.update_job(key, timeout=timeout, lease_token=request.get("jobLeaseToken"))


@_call("ResolveIncident", "Keyed", intent="RESOLVE")
def _resolve(service: Service, request: Json) -> None:
    service.engine.resolve_incident(request.get("key", 0))


# Instances


@_call("CreateProcessInstance", "Creation", "Created", "CREATE")
async def _create(service: Service, request: Json) -> Json:
    _prefer_id(request, "processDefinition")
    request["runtimeInstructions"] = [given.get("terminate", {}) for given in request.get("runtimeInstructions", ())]
    return await commands.create_instance(service, _body(bodies.Creation, service, request))


@_call("CreateProcessInstanceWithResult", "AwaitedCreation", "Result", "CREATE_WITH_AWAITING_RESULT")
async def _create_and_wait(service: Service, request: Json) -> Json:
    return await _create(service, request.pop("creation", {}) | request | {"awaitCompletion": True})


@_call("CancelProcessInstance", "Keyed", intent="CANCEL")
def _cancel(service: Service, request: Json) -> None:
    service.engine.cancel_instance(request.get("key", 0))


def _prefer_id(request: Json, name: str) -> None:
    """REST refuses a request with both an id and a key. Over gRPC, the id wins."""
    if f"{name}Id" in request:
        request.pop(f"{name}Key", None)


# Messages and signals


@_call("PublishMessage", "Publication", "Published", "PUBLISH")
def _publish(service: Service, request: Json) -> Json:
    return commands.publish_message(service, _body(bodies.Publication, service, request))


@_call("BroadcastSignal", "Broadcast", "Broadcasted", "BROADCAST")
def _broadcast(service: Service, request: Json) -> Json:
    return commands.broadcast_signal(service, _body(bodies.Broadcast, service, request))


# Resources and the cluster


@_call("DeployResource", "Upload", "Deployed", "CREATE")
def _deploy(service: Service, request: Json) -> Json:
    files = [(file.get("name", ""), file.get("content", b"")) for file in request.get("resources", ())]
    return commands.deploy(service, files, request.get("tenantId"))


@_call("EvaluateDecision", "Evaluation", "Evaluated", "EVALUATE")
def _evaluate(service: Service, request: Json) -> Json:
    _prefer_id(request, "decisionDefinition")
    return commands.evaluate_decision(service, _body(bodies.DecisionEvaluation, service, request))


@_call("Topology", "Empty", "Topology")
def _topology(service: Service, _: Json) -> Json:
    return commands.topology(service)


@_call("/grpc.health.v1.Health/Check", "Empty", "Health")
def _health(service: Service, _: Json) -> Json:
    return {"status": _SERVING}
