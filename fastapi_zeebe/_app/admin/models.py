"""The models: all that the embedded engine has, or else the files that the `deploy` setting names."""

from xml.parsers.expat import ExpatError

from fastapi import APIRouter, HTTPException
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from fastapi_zeebe._app.admin.drawing import ModelDrawing, drawing_of
from fastapi_zeebe._app.admin.view import AdminView
from fastapi_zeebe._client.resources import read_resources
from fastapi_zeebe._model.errors import ConfigurationError


class DeployedModel(BaseModel):
    """Only the embedded engine tells the process, version and tenant."""

    key: str
    resource_name: str
    process_id: str | None = None
    version: int | None = None
    tenant_id: str | None = None
    latest: bool = True


def add_routes(router: APIRouter, view: AdminView) -> None:
    @router.get("/models")
    async def list_models() -> list[DeployedModel]:
        """The BPMN models that this app deploys."""
        if (engine := view.engine) is None:
            return [DeployedModel(key=name, resource_name=name) for name in await _files(view)]
        return [
            DeployedModel(
                key=str(each.key),
                resource_name=each.resource_name,
                process_id=each.id,
                version=each.version,
                tenant_id=each.tenant_id,
                latest=each.latest,
            )
            for each in engine.definitions.values()
            if each.running or not each.deleted
        ]

    @router.get("/models/{model_key}")
    async def read_model(model_key: str) -> ModelDrawing:
        """A model's diagram, and each place where it makes a job."""
        if engine := view.engine:
            contents = {str(key): each.content for key, each in engine.definitions.items()}
        else:
            contents = await _files(view)
        if model_key not in contents:
            raise HTTPException(404, "No model has this key")
        try:
            return await run_in_threadpool(drawing_of, contents[model_key])
        except (ExpatError, LookupError, ValueError, RecursionError) as error:
            raise HTTPException(422, f"{model_key} cannot be read as XML: {error}") from None


async def _files(view: AdminView) -> dict[str, bytes]:
    try:
        files = await run_in_threadpool(read_resources, view.settings.deploy if view.settings else ())
    except ConfigurationError:  # Its text names folders.
        raise HTTPException(404, "The files that the deploy setting names cannot be read on this replica") from None
    return {name: content for name, content in files.items() if name.endswith((".bpmn", ".xml"))}
