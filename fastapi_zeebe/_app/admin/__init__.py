"""The admin routes and the jobs page. They need no extra.

`fastapi-zeebe dev` and `engine` serve the same page. The routes with which it acts there are in `_cli/page`, so that
an app cannot include them.
"""

from collections.abc import Sequence
from functools import lru_cache

from fastapi import APIRouter, Depends, params

from fastapi_zeebe._app.admin import catalogue, cluster, instances, models, page, state
from fastapi_zeebe._app.admin.browsers import keep_private, refuse_other_sites
from fastapi_zeebe._app.admin.index import InstanceIndex
from fastapi_zeebe._app.admin.view import AdminView

__all__ = ["AdminView", "admin_router"]


def admin_router(
    view: AdminView, *, dependencies: Sequence[params.Depends], prefix: str, bpmn_js_url: str | None = None
) -> APIRouter:
    """The router that `Zeebe.admin_router` returns."""
    index_of = lru_cache(maxsize=1)(InstanceIndex)  # Each lifespan has a new embedded engine.

    def current_index() -> InstanceIndex | None:
        engine = view.engine
        return index_of(engine) if engine else None

    guards = [Depends(refuse_other_sites), *dependencies, Depends(keep_private)]
    router = APIRouter(prefix=prefix.rstrip("/"), dependencies=guards, tags=["jobs"])
    page.add_routes(router, bpmn_js_url)
    catalogue.add_routes(router, view)
    state.add_routes(router, view, current_index)
    cluster.add_routes(router, view)
    models.add_routes(router, lambda: view.engine, lambda: view.settings.deploy if view.settings else ())
    instances.add_routes(router, current_index, tracebacks={})
    return router
