"""One instance of the embedded engine, as the page shows it."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING

from pydantic import BaseModel

from fastapi_zeebe._app.admin.index import InstanceIndex, InstanceState
from fastapi_zeebe._app.admin.waits import Traceback, Tracebacks, Wait, waits_of
from fastapi_zeebe._model.job import HIDDEN

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine import Incident, Instance
    from fastapi_zeebe._embedded.engine.records import Token

_LONGEST_PATH = 200
_LONGEST_LIST = 50
_LONGEST_VALUE = 2000
_ENCODER = json.JSONEncoder(ensure_ascii=False)


class InstanceSummary(BaseModel):
    """A row in a list of instances. `started` is in milliseconds, on the engine's clock."""

    key: str
    model_key: str
    process_id: str
    version: int
    business_id: str | None
    state: InstanceState
    started: int | None
    active_elements: list[str]


class RelatedInstance(BaseModel):
    """A parent or a called instance. `element_id` is the call activity, which is in the parent."""

    key: str
    process_id: str
    state: InstanceState
    element_id: str


class InstanceIncident(BaseModel):
    """An incident of an instance, or of one that it called. An active one has the variables that its element sees."""

    key: str
    instance_key: str
    process_id: str
    element_id: str
    element_name: str
    element_key: str
    error_type: str
    message: str
    active: bool
    variables: dict[str, str]
    traceback: Traceback | None


class InstanceDetail(InstanceSummary):
    """All that the page shows of an instance. Variables are JSON text.

    Attributes:
        path: The latest of its `steps`.
        visited: Every element and sequence flow that it has reached.
        stuck_elements: Those with an incident, and the call activities and sub-processes around them.
    """

    steps: int
    path: list[str]
    visited: list[str]
    stuck_elements: list[str]
    waits: list[Wait]
    incidents: list[InstanceIncident]
    parent: RelatedInstance | None
    called: list[RelatedInstance]
    variables: dict[str, str]


def summarise(instance: "Instance", index: InstanceIndex) -> InstanceSummary:
    return InstanceSummary(
        key=str(instance.key),
        model_key=str(instance.definition.key),
        process_id=instance.process_id,
        version=instance.definition.version,
        business_id=instance.business_id,
        state=index.state_of(instance),
        started=instance.root.started,
        active_elements=list(dict.fromkeys(instance.active_elements)),
    )


def describe(instance: "Instance", index: InstanceIndex, tracebacks: Tracebacks) -> InstanceDetail:
    entered = [step for step in instance.history if step.event == "activated"]
    path = [step.element_id for step in entered if step.kind not in ("PROCESS", "MULTI_INSTANCE_BODY")]
    active = [incident for stuck in (instance, *index.stuck_below(instance)) for incident in stuck.active_incidents]
    resolved = [incident for incident in reversed(instance.incidents) if not incident.active]
    around = (token for incident in active for token in _with_enclosing(incident.token) if token.instance is instance)
    called = sorted(index.called_by(instance), key=lambda child: index.state_of(child) != "incident")
    return InstanceDetail(
        **dict(summarise(instance, index)),
        steps=len(path),
        path=path[-_LONGEST_PATH:],
        visited=list(dict.fromkeys(step.element_id for step in instance.history if step.kind != "PROCESS")),
        stuck_elements=list(dict.fromkeys(token.element.id for token in around if token is not instance.root)),
        waits=list(islice(waits_of(instance, tracebacks), _LONGEST_LIST)),
        incidents=[_incident(incident, tracebacks) for incident in (*active, *resolved)[:_LONGEST_LIST]],
        parent=_related(instance.caller.instance, instance.caller, index) if instance.caller else None,
        called=[
            related
            for child in called[:_LONGEST_LIST]
            if child.caller and (related := _related(child, child.caller, index))
        ],
        variables=_as_texts(instance.variables),
    )


def _with_enclosing(token: "Token | None") -> Iterator["Token"]:
    """A token and those around it, on into the calling processes."""
    while token is not None:
        yield token
        token = token.parent


def _related(other: "Instance", call: "Token", index: InstanceIndex) -> RelatedInstance | None:
    if other.key not in index.engine.instances:  # The engine keeps only so many ended instances.
        return None
    return RelatedInstance(
        key=str(other.key), process_id=other.process_id, state=index.state_of(other), element_id=call.element.id
    )


def _incident(incident: "Incident", tracebacks: Tracebacks) -> InstanceIncident:
    token, job = incident.token, incident.job
    return InstanceIncident(
        key=str(incident.key),
        instance_key=str(token.instance.key),
        process_id=token.instance.process_id,
        element_id=incident.element_id,
        element_name=token.element.name or incident.element_id,
        element_key=str(token.key),
        error_type=incident.error_type,
        message=incident.message,
        active=incident.active,
        variables=_as_texts(token.copy_variables()) if incident.active else {},
        traceback=tracebacks.get(job.key) if job and incident.active else None,
    )


def _as_texts(variables: Mapping[str, object]) -> dict[str, str]:
    """Each value as JSON text, since a browser would round a long integer."""
    return {name: _start_of(value) for name, value in variables.items() if name not in HIDDEN}


def _start_of(value: object) -> str:
    """Encodes no more than is shown, since a value may have megabytes and the page asks twice a second."""
    text = ""
    for piece in _ENCODER.iterencode(value[:_LONGEST_VALUE] if isinstance(value, str) else value):
        text += piece
        if len(text) > _LONGEST_VALUE:
            return f"{text[:_LONGEST_VALUE]}…"
    return text
