"""Messages, signals and conditions."""

from fastapi_zeebe._embedded.rest.routing import Call, Json, route
from fastapi_zeebe._embedded.service import bodies, commands


@route("POST /messages/publication", bodies.Publication, "PUBLISH")
def _publish(call: Call, body: bodies.Publication) -> Json:
    return commands.publish_message(call.service, body)


@route("POST /messages/correlation", bodies.Correlation, "CORRELATE")
def _correlate(call: Call, body: bodies.Correlation) -> Json:
    return commands.correlate_message(call.service, body)


@route("POST /signals/broadcast", bodies.Broadcast, "BROADCAST")
def _broadcast(call: Call, body: bodies.Broadcast) -> Json:
    return commands.broadcast_signal(call.service, body)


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
