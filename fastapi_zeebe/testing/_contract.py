"""The contract check as one assertion."""

import os
from collections.abc import Sequence

from fastapi import FastAPI

from fastapi_zeebe._app.inspection import findings_for


def assert_contract(
    app: FastAPI, *models: str | os.PathLike[str], external: Sequence[str] = (), ignore: Sequence[str] = ()
) -> None:
    """Fail with every finding of `fastapi-zeebe check`. The app is not started.

    Args:
        app: It includes a `Zeebe`'s router.
        models: Files, folders or patterns. Without any, the app's `deploy` patterns.
        external: Job types that other services work. `*` matches anything.
        ignore: Findings to leave out, each as `kind:name`, such as `"no-task:audit-*"`.
    """
    __tracebackhide__ = True
    if findings := findings_for(app, models, external=_listed(external), ignore=_listed(ignore)):
        raise AssertionError("\n  ".join(["handlers and models disagree:", *map(str, findings)]))


def _listed(patterns: Sequence[str]) -> Sequence[str]:
    # Taken letter by letter, "audit-*" would hold a "*" that matches everything.
    return [patterns] if isinstance(patterns, str) else patterns
