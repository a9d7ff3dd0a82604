"""An app's contract, read without its lifespan: for the command line and for tests."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastapi_zeebe._core.errors import ConfigurationError, needs_extra
from fastapi_zeebe._handlers.plan import Plan
from fastapi_zeebe._zeebe import Zeebe, extensions_of

if TYPE_CHECKING:
    from fastapi_zeebe._contract.findings import Finding


def extensions_in(app: Any) -> list[Zeebe]:
    if extensions := extensions_of(app):
        return extensions
    raise ConfigurationError("the app has no Zeebe: call app.include_router(zeebe.router)")


def plans_of(app: Any) -> list[Plan]:
    return [plan for zeebe in extensions_in(app) for plan in zeebe._plans(app)]


def findings_for(
    app: Any, models: Sequence[str | os.PathLike[str]], *, external: Sequence[str], ignore: Sequence[str]
) -> list["Finding"]:
    """Without `models`, those that the app deploys."""
    with needs_extra("dev", "the contract check"):
        from fastapi_zeebe._contract.check import check
        from fastapi_zeebe._contract.models import read_models

    plans = plans_of(app)
    paths = models or [pattern for zeebe in extensions_in(app) for pattern in zeebe.settings.deploy]
    return check(plans, read_models(paths), external=external, ignore=ignore)
