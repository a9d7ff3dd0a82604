"""The calls that both REST and gRPC have. Each takes a checked body, and returns its answer as the REST API's JSON."""

from typing import Any

from fastapi_zeebe._embedded.engine.errors import NotFound
from fastapi_zeebe._embedded.engine.messages import Message
from fastapi_zeebe._embedded.service import bodies, results
from fastapi_zeebe._embedded.service.deliveries import Delivery, JobRequest
from fastapi_zeebe._embedded.service.results import Json
from fastapi_zeebe._embedded.service.service import Service

# Jobs


def job_request(service: Service, body: bodies.Activation) -> JobRequest:
    # With no authorization, every tenant is assigned to every caller.
    assigned = body.tenant_filter == "ASSIGNED"
    tenants = None if assigned else [service.tenant(tenant_id) for tenant_id in body.tenant_ids or [""]]
    return JobRequest(body.type, body.worker or "", body.timeout, body.fetch_variable, tenants, bool(body.with_lease))


async def activate_jobs(service: Service, body: bodies.Activation) -> list[Delivery]:
    wait = -1 if service.closed else body.request_timeout
    return await service.polls.poll(job_request(service, body), body.max_jobs_to_activate, wait)


def complete_job(service: Service, key: int, body: bodies.Completion) -> None:
    result = body.result.given() if body.result else None
    service.engine.complete_job(
        key, body.variables, result=result, lease_token=body.job_lease_token, business_id=body.business_id
    )


def fail_job(service: Service, key: int, body: bodies.Failure) -> None:
    service.engine.fail_job(
        key,
        body.retries or 0,
        body.error_message,
        backoff=body.retry_back_off or 0,
        variables=body.variables,
        lease_token=body.job_lease_token,
    )


def throw_error(service: Service, key: int, body: bodies.ThrownError) -> None:
    service.engine.throw_error(
        key, body.error_code, body.error_message, variables=body.variables, lease_token=body.job_lease_token
    )


# Instances and events


async def create_instance(service: Service, body: bodies.Creation) -> Json:
    instance = service.engine.create_instance(
        bodies.key_or_id("processDefinition", body.process_definition_id, body.process_definition_key),
        body.variables,
        version=body.process_definition_version or -1,
        tenant_id=service.tenant(body.tenant_id),
        business_id=body.business_id,
        tags=body.tags or (),
        start_at=[instruction.element_id for instruction in body.start_instructions or ()],
        terminate_after=[instruction.after_element_id for instruction in body.runtime_instructions or ()],
    )
    created = results.definition_ids(instance.definition)
    created |= {"processInstanceKey": str(instance.key), "variables": {}, "tags": instance.tags}
    if service.minor_version >= 9:
        created["businessId"] = instance.business_id
    if body.await_completion:
        created["variables"] = await service.result_of(instance, body.fetch_variables, body.request_timeout)
    return created


def _send(service: Service, body: bodies.Correlation, **buffering: Any) -> tuple[Message, Json]:
    tenant_id = service.tenant(body.tenant_id)
    message = service.engine.publish_message(
        body.name,
        body.correlation_key or "",
        body.variables,
        tenant_id=tenant_id,
        business_id=body.business_id,
        **buffering,
    )
    return message, {"messageKey": str(message.key), "tenantId": tenant_id}


def publish_message(service: Service, body: bodies.Publication) -> Json:
    return _send(service, body, time_to_live=body.time_to_live or 0, message_id=body.message_id)[1]


def correlate_message(service: Service, body: bodies.Correlation) -> Json:
    message, sent = _send(service, body)
    if not message.reached:
        raise NotFound(
            f"Expected to find subscription for message with name '{body.name}' "
            f"and correlation key '{body.correlation_key or ''}', but none was found."
        )
    return sent | {"processInstanceKey": str(next(iter(message.reached.values())).key)}


def broadcast_signal(service: Service, body: bodies.Broadcast) -> Json:
    tenant_id = service.tenant(body.tenant_id)
    key = service.engine.broadcast_signal(body.signal_name, body.variables, tenant_id=tenant_id)
    return {"signalKey": str(key), "tenantId": tenant_id}


# Resources and the cluster


def deploy(service: Service, files: list[tuple[str, bytes]], tenant_id: str | None) -> Json:
    return results.deployed(service.engine.deploy(files, service.tenant(tenant_id)))


def evaluate_decision(service: Service, body: bodies.DecisionEvaluation) -> Json:
    wanted = bodies.key_or_id("decisionDefinition", body.decision_definition_id, body.decision_definition_key)
    tenant_id = service.tenant(body.tenant_id)
    decision, evaluation = service.engine.evaluate_decision(wanted, body.variables, tenant_id=tenant_id)
    return results.evaluated(decision, evaluation, service.engine.runtime.new_key())


def topology(service: Service) -> Json:
    version = service.version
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
