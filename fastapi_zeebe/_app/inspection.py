"""An app's contract, read without its lifespan: for the command line and for tests."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastapi_zeebe._app.extension import Zeebe, extensions_of
from fastapi_zeebe._handlers.fastapi.apps import apps_in
from fastapi_zeebe._handlers.plan import Plan
from fastapi_zeebe._handlers.router import handles_of
from fastapi_zeebe._model.errors import ConfigurationError, needs_extra

if TYPE_CHECKING:
    from fastapi_zeebe._contract.findings import Finding


def extensions_in(app: Any) -> dict[Zeebe, Any]:
    """Each `Zeebe`, with the app that includes it: this one, or one that is mounted in it."""
    extensions: dict[Zeebe, Any] = {}
    for inner_app in apps_in(app):
        for zeebe in extensions_of(inner_app):
            extensions.setdefault(zeebe, inner_app)
    if extensions:
        return extensions
    raise ConfigurationError("the app has no Zeebe: call app.include_router(zeebe.router)")


def plans_of(app: Any) -> list[Plan]:
    return [plan for zeebe, its_app in extensions_in(app).items() for plan in zeebe._plans(its_app)]


def findings_for(
    app: Any, models: Sequence[str | os.PathLike[str]], *, external: Sequence[str], ignore: Sequence[str]
) -> list["Finding"]:
    """Without `models`, those that the app deploys."""
    with needs_extra("dev", "the contract check"):
        from fastapi_zeebe._contract.check import Service, check
        from fastapi_zeebe._contract.models import read_models

    services = [
        Service(
            plans=zeebe._plans(its_app),
            handles=handles_of(zeebe),
            camel=zeebe.settings.variable_case == "camel",
            is_on_camunda_8=zeebe.settings.api == "camunda8",
            deploy=() if models else zeebe.settings.deploy,
        )
        for zeebe, its_app in extensions_in(app).items()
    ]
    paths = models or [pattern for service in services for pattern in service.deploy]
    return check(services, read_models(paths), external=external, ignore=ignore)
