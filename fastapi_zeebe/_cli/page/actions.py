"""The routes with which the page acts on the embedded engine. They are async, since it runs on the event loop."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import BaseModel
from pydantic_core import from_json

from fastapi_zeebe._app.admin.waits import is_awaited
from fastapi_zeebe._embedded.bpmn import EventKind
from fastapi_zeebe._embedded.engine import Engine, Instance, JobState
from fastapi_zeebe._embedded.engine.limits import MAX_MESSAGE_BYTES
from fastapi_zeebe._embedded.engine.records import Subscription
from fastapi_zeebe._embedded.service.errors import InvalidRequest
from fastapi_zeebe._embedded.service.numbers import with_stored_numbers

_Record = TypeVar("_Record")


class Done(BaseModel):
    """The answer to an action: a sentence for the developer, and the instance to show next, if that is another."""

    detail: str
    instance_key: str | None = None


class JsonText(BaseModel):
    """A value as text, since a browser would round a long integer."""

    text: str


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_MESSAGE_BYTES:
            raise HTTPException(413, "The engine takes at most 4 MB")
    return bytes(body)


async def _read_value(body: Annotated[bytes, Depends(_read_body)]) -> Any:
    try:
        return with_stored_numbers(from_json(body, allow_inf_nan=False), body)
    except (ValueError, InvalidRequest) as error:
        raise HTTPException(422, f"This is not valid JSON: {error}") from None


Value = Annotated[Any, Depends(_read_value)]


async def _read_variables(body: Annotated[bytes, Depends(_read_body)]) -> dict[str, Any]:
    value = await _read_value(body.strip() or b"{}")
    if not isinstance(value, dict):
        raise HTTPException(422, 'Variables must be a JSON object, such as {"amount": 5}')
    return value


Variables = Annotated[dict[str, Any], Depends(_read_variables)]


def add_routes(router: APIRouter, engine: Engine) -> None:
    _add_instance_routes(router, engine)
    _add_wait_routes(router, engine)


def _add_instance_routes(router: APIRouter, engine: Engine) -> None:
    @router.post("/models/{model_key}/start")
    async def start_instance(
        model_key: int, variables: Variables, business_id: Annotated[str | None, Query(max_length=256)] = None
    ) -> Done:
        model = _find(engine.definitions, model_key, "model")
        instance = engine.create_instance(model.key, variables, tenant_id=model.tenant_id, business_id=business_id)
        return _started(instance)

    @router.post("/instances/{instance_key}/cancel")
    async def cancel_instance(instance_key: int) -> Done:
        engine.cancel_instance(instance_key)
        return Done(detail="The instance was cancelled.")

    @router.get("/elements/{element_key}/variable")
    async def read_variable(element_key: int, name: str) -> JsonText:
        visible = _find(engine.runtime.tokens, element_key, "element").copy_variables([name])
        return JsonText(text=json.dumps(_find(visible, name, "variable"), indent=2, ensure_ascii=False))

    @router.post("/elements/{element_key}/variable")
    async def set_variable(element_key: int, name: Annotated[str, Query(min_length=1)], value: Value) -> Done:
        """Set it in the nearest scope that has it, or else in the process."""
        engine.set_variables(element_key, {name: value})
        return Done(detail=f"{name} was saved.")

    @router.post("/incidents/{incident_key}/retry")
    async def retry_incident(incident_key: int) -> Done:
        """A job gets one attempt, so that a failure shows at once."""
        incident = _find(engine.incidents, incident_key, "incident")
        if incident.active and incident.job is not None and incident.job.retries <= 0:
            engine.update_job(incident.job.key, retries=1)
        engine.resolve_incident(incident_key)
        return Done(detail="The step is tried again.")


def _add_wait_routes(router: APIRouter, engine: Engine) -> None:
    @router.post("/waiting-jobs/{job_key}/answer")
    async def answer_job(job_key: int, variables: Variables, error_code: str | None = None) -> Done:
        lease_token = _find(engine.jobs, job_key, "job").lease_token
        if error_code:
            engine.throw_error(job_key, error_code, variables=variables, lease_token=lease_token)
            return Done(detail=f"The BPMN error {error_code} was thrown.")
        engine.complete_job(job_key, variables, lease_token=lease_token)
        return Done(detail="The job was completed.")

    @router.post("/waiting-jobs/{job_key}/retry")
    async def end_backoff(job_key: int) -> Done:
        job = _find(engine.jobs, job_key, "job")
        if job.state is not JobState.BACKING_OFF or job.alarm is None:
            raise HTTPException(409, "The job no longer waits for its next attempt")
        engine.ring_early(job.alarm)
        return Done(detail="The job is tried again.")

    @router.post("/user-tasks/{task_key}/complete")
    async def complete_user_task(task_key: int, variables: Variables) -> Done:
        transition = engine.complete_user_task(task_key, variables)
        return Done(detail="The task's listeners run first." if transition.open else "The task was completed.")

    @router.post("/events/{owner_key}/{subscription_key}")
    async def trigger_event(owner_key: int, subscription_key: int, variables: Variables) -> Done:
        """Send the message, broadcast the signal or skip the timer that an element, or a model's start, waits for."""
        if model := engine.definitions.get(owner_key):
            subscriptions = tuple(model.start_subscriptions)
        else:
            subscriptions = _find(engine.runtime.tokens, owner_key, "element").subscriptions
        awaited = {subscription.key: subscription for subscription in subscriptions if is_awaited(subscription)}
        done = _trigger(engine, _find(awaited, subscription_key, "waiting event"), variables)
        newest = (found for found in reversed(list(engine.instances.values())) if found.definition is model)
        return _started(instance) if model and (instance := next(newest, None)) else done


def _trigger(engine: Engine, subscription: Subscription, variables: dict[str, Any]) -> Done:
    model, token, kind = subscription.definition, subscription.token, subscription.element.event.kind
    if subscription.alarm is not None:
        engine.ring_early(subscription.alarm)
        return Done(detail="The timer was skipped.")
    if kind is EventKind.SIGNAL:
        engine.broadcast_signal(subscription.name, variables, tenant_id=model.tenant_id)
        return Done(detail="The signal was broadcast.")
    if kind is not EventKind.MESSAGE:
        raise HTTPException(409, f"The page cannot trigger a {kind} event")
    message = engine.publish_message(
        subscription.name, subscription.correlation_key, variables, tenant_id=model.tenant_id
    )
    # As on a cluster, a message reaches only one instance of a process.
    if token is not None and (reached := message.reached.get(model.id, token.instance)) is not token.instance:
        detail = "The message went to this other instance, which has waited longer with the same key."
        return Done(detail=detail, instance_key=str(reached.key))
    return Done(detail="The message was sent.")


def _started(instance: Instance) -> Done:
    return Done(detail=f"An instance of {instance.process_id} was started.", instance_key=str(instance.key))


def _find(records: Mapping[Any, _Record], key: object, what: str) -> _Record:
    if key not in records:
        raise HTTPException(404, f"The {what} is no longer there")
    return records[key]
