"""The job catalogue's route."""

from typing import Any

from fastapi import APIRouter, Request

from fastapi_zeebe._app.admin.view import AdminView


def add_routes(router: APIRouter, view: AdminView) -> None:
    # Not async: making schemas would hold up the event loop.
    @router.get("/catalogue")
    def read_job_catalogue(request: Request) -> list[dict[str, Any]]:
        """Each job type's description, input and output JSON Schema, headers, errors and limits."""
        from fastapi_zeebe._app.admin.outline import outline_of
        from fastapi_zeebe._contract.catalogue import catalogue

        entries = catalogue(view.plans(request.app))
        return [entry.model_dump(mode="json") | {"outline": outline_of(entry)} for entry in entries]
