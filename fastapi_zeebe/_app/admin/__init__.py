"""The admin routes and the jobs page. They need no extra."""

from collections.abc import Sequence

from fastapi import APIRouter, Depends, params

from fastapi_zeebe._app.admin import catalogue, instances, models, page, state
from fastapi_zeebe._app.admin.browsers import keep_private, refuse_other_sites
from fastapi_zeebe._app.admin.view import AdminView

__all__ = ["AdminView", "admin_router"]


def admin_router(
    view: AdminView, *, dependencies: Sequence[params.Depends], prefix: str, bpmn_js_url: str | None = None
) -> APIRouter:
    guards = [Depends(refuse_other_sites), *dependencies, Depends(keep_private)]
    router = APIRouter(prefix=prefix.rstrip("/"), dependencies=guards, tags=["jobs"])
    page.add_routes(router, bpmn_js_url)
    for part in (catalogue, state, models, instances):
        part.add_routes(router, view)
    return router
