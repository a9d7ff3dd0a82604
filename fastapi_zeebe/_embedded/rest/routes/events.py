"""Messages, signals and conditions."""

from typing import Any

from fastapi_zeebe._embedded.engine.errors import NotFound
from fastapi_zeebe._embedded.engine.messages import Message
from fastapi_zeebe._embedded.rest import bodies
from fastapi_zeebe._embedded.rest.routing import Call, Json, route


def _send(call: Call, body: bodies.Correlation, **buffering: Any) -> tuple[Message, Json]:
    tenant_id = call.service.tenant(body.tenant_id)
    message = call.engine.publish_message(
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
    tenant_id = call.service.tenant(body.tenant_id)
    key = call.engine.broadcast_signal(body.signal_name, body.variables, tenant_id=tenant_id)
    return {"signalKey": str(key), "tenantId": tenant_id}


@route("POST /conditionals/evaluation", bodies.ConditionEvaluation, "EVALUATE", since=9)
def _evaluate_conditions(call: Call, body: bodies.ConditionEvaluation) -> Json:
    tenant_id, key = call.service.tenant(body.tenant_id), body.process_definition_key
    started = call.engine.evaluate_conditions(
        body.variables, definition_key=int(key) if key else None, tenant_id=tenant_id
    )
    return {
        "conditionalEvaluationKey": str(call.engine.runtime.new_key()),
        "tenantId": tenant_id,
        "processInstances": [
            {"processDefinitionKey": str(instance.definition.key), "processInstanceKey": str(instance.key)}
            for instance in started
        ],
    }
