"""What `dev` and `engine` serve on the engine's port: its REST API under `/v2`, and the jobs page under `/`."""

from typing import Any, Protocol

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.types import ASGIApp, Receive, Scope, Send

from fastapi_zeebe._app.admin import instances, models, page
from fastapi_zeebe._app.admin.browsers import keep_private, refuse_other_sites, require_loopback_name
from fastapi_zeebe._app.admin.index import InstanceIndex
from fastapi_zeebe._app.admin.state import JobSwitch, WorkerState
from fastapi_zeebe._app.admin.waits import Tracebacks
from fastapi_zeebe._cli.page import actions, samples
from fastapi_zeebe._cli.page.samples import Schemas
from fastapi_zeebe._embedded.engine import Rejection
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._model.health import Health


class Notice(BaseModel):
    """A problem that stays at the top of the page until it is fixed: a refused model, or an app that did not start."""

    title: str
    text: str


class Development(BaseModel):
    """What only the page of `dev` and `engine` is told. Without `app_address`, there is no app."""

    can_act: bool
    app_address: str | None
    notices: list[Notice]


class PageState(WorkerState):
    development: Development


class DevelopedApp(Protocol):
    """The app that `dev` runs, as the page sees it."""

    address: str
    catalogue: list[dict[str, Any]]
    schemas: Schemas

    @property
    def tracebacks(self) -> Tracebacks: ...

    def state(self) -> WorkerState: ...

    def notices(self) -> list[Notice]: ...

    async def switch(self, job_type: str, *, paused: bool) -> JobSwitch: ...


def engine_site(
    gateway: Gateway, *, on_loopback: bool, app: DevelopedApp | None = None, bpmn_js_url: str | None = None
) -> ASGIApp:
    """The ASGI app for the engine's port. Unless it is `on_loopback`, the page has no action and no traceback."""
    index = InstanceIndex(gateway.engine)
    local_only = [Depends(require_loopback_name)] if on_loopback else []
    router = APIRouter(dependencies=[Depends(refuse_other_sites), *local_only, Depends(keep_private)])
    page.add_routes(router, bpmn_js_url)
    models.add_routes(router, lambda: gateway.engine, tuple)
    instances.add_routes(router, lambda: index, app.tracebacks if app and on_loopback else {})
    _add_state_routes(router, index, app, can_act=on_loopback)
    if on_loopback:
        actions.add_routes(router, gateway.engine)
        samples.add_routes(router, gateway.engine, lambda: (app.catalogue, app.schemas) if app else ([], {}))
        if app:
            _add_pause_routes(router, app)
    site = FastAPI(openapi_url=None, exception_handlers={Rejection: _answer_rejection})
    site.include_router(router)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        answering: ASGIApp = gateway
        if scope["type"] == "http" and not scope["path"].startswith("/v2/"):
            answering = site
        elif scope["type"] == "http":
            try:  # The REST API can do all that the page can, so other sites must not reach it through a browser.
                await refuse_other_sites(Request(scope))
            except HTTPException as refusal:
                answering = JSONResponse({"detail": refusal.detail}, refusal.status_code)
        await answering(scope, receive, send)

    return dispatch


def _add_state_routes(router: APIRouter, index: InstanceIndex, app: DevelopedApp | None, *, can_act: bool) -> None:
    engine_alone = WorkerState(health=Health("ok", live=True, ready=True), engine="embedded")

    @router.get("/state")
    async def read_state() -> PageState:
        development = Development(
            can_act=can_act, app_address=app.address if app else None, notices=app.notices() if app else []
        )
        state = PageState(**dict(app.state() if app else engine_alone), development=development)
        state.add_engine_facts(index)
        return state

    @router.get("/catalogue")
    async def read_catalogue() -> list[dict[str, Any]]:
        return app.catalogue if app else []


def _add_pause_routes(router: APIRouter, app: DevelopedApp) -> None:
    @router.post("/jobs/{job_type:path}/pause")
    async def pause_job_type(job_type: str) -> JobSwitch:
        return await app.switch(job_type, paused=True)

    @router.post("/jobs/{job_type:path}/resume")
    async def resume_job_type(job_type: str) -> JobSwitch:
        return await app.switch(job_type, paused=False)


async def _answer_rejection(request: Request, rejection: Rejection) -> JSONResponse:
    return JSONResponse({"detail": str(rejection)}, 409)
