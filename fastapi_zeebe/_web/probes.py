"""The liveness and readiness routes."""

from collections.abc import Callable, Sequence
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from fastapi_zeebe._core.errors import ConfigurationError
from fastapi_zeebe._core.health import Health
from fastapi_zeebe._handlers.route import routes_of

_WORST_FIRST = ("failed", "stopped", "draining", "starting", "degraded", "ok")


class _Probe:
    def __init__(self, fact: str, healths: Callable[[Request], Sequence[Health]]) -> None:
        self._fact = fact
        self._healths = healths

    async def answer(self, request: Request) -> JSONResponse:
        healths = self._healths(request)
        worst = min(healths, key=lambda health: _WORST_FIRST.index(health.status))
        body = {"status": worst.status} | ({"reason": worst.reason} if worst.reason else {})
        passes = all(getattr(health, self._fact) for health in healths)
        return JSONResponse(body, 200 if passes else 503, {"cache-control": "no-store"})


def add_probes(router: APIRouter, path: str, healths: Callable[[Request], Sequence[Health]]) -> None:
    """`healths` gives that of each `Zeebe` in the app that shares these paths."""
    for fact in ("live", "ready"):
        # A plain route, unlike an API route, is exempt from the app's dependencies.
        router.add_route(f"{path.rstrip('/')}/{fact}", _Probe(fact, healths).answer, ["GET"], include_in_schema=False)


def refuse_clashes(app: Any) -> None:
    """A probe that one of the app's routes hides would go on saying 200 during a drain."""
    routes = [each for each in routes_of(app) if getattr(each, "path", None) is not None]
    is_probe = [isinstance(getattr(getattr(each, "endpoint", None), "__self__", None), _Probe) for each in routes]
    for position, probe in enumerate(routes):
        for other_position, other in enumerate(routes if is_probe[position] else ()):
            if is_probe[other_position] or "GET" not in (getattr(other, "methods", None) or ("GET",)):
                continue
            pattern = getattr(other, "path_regex", None)
            if other.path == probe.path or (other_position < position and pattern and pattern.match(probe.path)):
                raise ConfigurationError(
                    f"the app's route {other.path or '/'} also answers the probe {probe.path}: "
                    "move the probes with Zeebe(health_path=...), or include zeebe.router first"
                )
