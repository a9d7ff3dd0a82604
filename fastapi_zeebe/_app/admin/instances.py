"""The embedded engine's process instances. A real engine's are never shown."""

import json
from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal, cast

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel

from fastapi_zeebe._app.admin.view import AdminView
from fastapi_zeebe._model.job import HIDDEN

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine import Engine, Instance

_LONGEST_PATH = 200
_MOST_INCIDENTS = 50
_LONGEST_VALUE = 2000

InstanceState = Literal["active", "incident", "completed", "terminated"]


class InstanceSummary(BaseModel):
    """`started` is in milliseconds, on the engine's clock."""

    key: str
    model_key: str
    process_id: str
    business_id: str | None
    state: InstanceState
    started: int | None
    active_elements: list[str]


class InstanceList(BaseModel):
    """`counts` are by state, and take in the instances that the state and the limit left out."""

    counts: dict[InstanceState, int]
    instances: list[InstanceSummary]


class InstanceIncident(BaseModel):
    element_id: str
    error_type: str
    message: str
    active: bool


class InstanceDetail(InstanceSummary):
    """`path` has the latest of its `steps`, and `visited` every element and flow. Variables are JSON text."""

    steps: int
    path: list[str]
    visited: list[str]
    incidents: list[InstanceIncident]
    variables: dict[str, str]


def add_routes(router: APIRouter, view: AdminView) -> None:
    # These are async because the engine may be read only on the event loop.
    @router.get("/instances")
    async def list_instances(
        model_key: str | None = None,
        state: InstanceState | None = None,
        limit: Annotated[int, Query(ge=0, le=1000)] = 50,
    ) -> InstanceList:
        """The embedded engine's instances, newest first."""
        engine = _engine(view)
        found = list(engine.instances.values())
        if model_key is not None:
            model = next((each for key, each in engine.definitions.items() if str(key) == model_key), None)
            found = [each for each in found if each.definition is model]
        wanted = (each for each in reversed(found) if state is None or _state(each) == state)
        return InstanceList(counts=Counter(map(_state, found)), instances=list(map(_summary, islice(wanted, limit))))

    @router.get("/instances/{instance_key}")
    async def read_instance(instance_key: int) -> InstanceDetail:
        """The path, incidents and variables of one of the embedded engine's instances."""
        if (instance := _engine(view).instances.get(instance_key)) is None:
            raise HTTPException(404, "No instance has this key")
        return _detail(instance)


def _engine(view: AdminView) -> "Engine":
    if (engine := view.engine) is None:
        raise HTTPException(404, "Instances are shown only on the embedded engine")
    return engine


def _state(instance: "Instance") -> InstanceState:
    if instance.incidents and instance.active_incidents:
        return "incident"
    return cast(InstanceState, instance.state.lower())


def _summary(instance: "Instance") -> InstanceSummary:
    return InstanceSummary(
        key=str(instance.key),
        model_key=str(instance.definition.key),
        process_id=instance.process_id,
        business_id=instance.business_id,
        state=_state(instance),
        started=instance.root.started,
        active_elements=list(dict.fromkeys(instance.active_elements)),
    )


def _detail(instance: "Instance") -> InstanceDetail:
    entered = [each for each in instance.history if each.event == "activated"]
    path = [each.element_id for each in entered if each.kind not in ("PROCESS", "MULTI_INSTANCE_BODY")]
    incidents = sorted(instance.incidents, key=lambda each: not each.active)[:_MOST_INCIDENTS]
    return InstanceDetail(
        **dict(_summary(instance)),
        steps=len(path),
        path=path[-_LONGEST_PATH:],
        visited=list(dict.fromkeys(each.element_id for each in instance.history if each.kind != "PROCESS")),
        incidents=[InstanceIncident.model_validate(each, from_attributes=True) for each in incidents],
        variables={name: _as_text(value) for name, value in instance.variables.items() if name not in HIDDEN},
    )


def _as_text(value: object) -> str:
    """Text, since a browser would round a long integer."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
