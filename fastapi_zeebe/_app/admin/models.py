"""The routes for models: all that the embedded engine has, or else the files that the `deploy` setting names."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from xml.parsers.expat import ExpatError

from fastapi import APIRouter, HTTPException
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from fastapi_zeebe._app.admin.drawing import ModelDrawing, drawing_of
from fastapi_zeebe._app.admin.waits import Wait, event_wait, is_awaited
from fastapi_zeebe._client.resources import read_resources
from fastapi_zeebe._model.errors import ConfigurationError

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine import Definition, Engine


class DeployedModel(BaseModel):
    """A model in the list. With a cluster it is a file, and only `key` and `resource_name` are known.

    Attributes:
        plain_start: It has a start event without a trigger, so a client can start it.
        start_events: The messages, signals and timers that start it.
    """

    key: str
    resource_name: str
    process_id: str | None = None
    version: int | None = None
    tenant_id: str | None = None
    latest: bool = True
    plain_start: bool | None = None
    start_events: list[Wait] = []


def add_routes(
    router: APIRouter, current_engine: Callable[[], "Engine | None"], deploy_patterns: Callable[[], Sequence[str]]
) -> None:
    @router.get("/models")
    async def list_models() -> list[DeployedModel]:
        """The BPMN models that this app deploys."""
        if (engine := current_engine()) is None:
            return [DeployedModel(key=name, resource_name=name) for name in await _read_files(deploy_patterns())]
        return [_describe(model) for model in engine.definitions.values() if model.running or not model.deleted]

    @router.get("/models/{model_key}")
    async def read_model(model_key: str) -> ModelDrawing:
        """A model's diagram, and each place where it makes a job."""
        if engine := current_engine():
            contents = {str(key): model.content for key, model in engine.definitions.items()}
        else:
            contents = await _read_files(deploy_patterns())
        if model_key not in contents:
            raise HTTPException(404, "No model has this key")
        try:
            return await run_in_threadpool(drawing_of, contents[model_key])
        except (ExpatError, LookupError, ValueError, RecursionError) as error:
            raise HTTPException(422, f"{model_key} cannot be read as XML: {error}") from None


def _describe(model: "Definition") -> DeployedModel:
    return DeployedModel(
        key=str(model.key),
        resource_name=model.resource_name,
        process_id=model.id,
        version=model.version,
        tenant_id=model.tenant_id,
        latest=model.latest,
        plain_start=model.process.none_start_event is not None,
        start_events=[event_wait(start) for start in model.start_subscriptions if is_awaited(start)],
    )


async def _read_files(patterns: Sequence[str]) -> dict[str, bytes]:
    try:
        files = await run_in_threadpool(read_resources, patterns)
    except ConfigurationError:  # Its text names folders on the server, which the page must not show.
        raise HTTPException(404, "The files that the deploy setting names cannot be read on this replica") from None
    return {name: content for name, content in files.items() if name.endswith((".bpmn", ".xml"))}
