"""The job catalogue's route."""

from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Request

from fastapi_zeebe._app.admin.view import AdminView
from fastapi_zeebe._handlers.plan import Plan


def add_routes(router: APIRouter, view: AdminView) -> None:
    # Not async: making the schemas would hold up the event loop.
    @router.get("/catalogue")
    def read_job_catalogue(request: Request) -> list[dict[str, Any]]:
        """Each job type's description, input and output JSON Schema, headers, errors and limits."""
        return outlined_catalogue(view.plans(request.app))


def outlined_catalogue(plans: Iterable[Plan]) -> list[dict[str, Any]]:
    """The catalogue's entries, each with an `outline` of its schemas for the page."""
    from fastapi_zeebe._app.admin.outline import outline_of
    from fastapi_zeebe._contract.catalogue import catalogue

    return [entry.model_dump(mode="json") | {"outline": outline_of(entry)} for entry in catalogue(plans)]
