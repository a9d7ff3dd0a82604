"""The liveness and readiness routes."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from fastapi_zeebe._handlers.fastapi.apps import routes_of
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.health import Health

_WORST_FIRST = ("failed", "stopped", "draining", "starting", "degraded", "ok")


class _PassedProbes(logging.Filter):
    """Keeps probes that pass, which come every few seconds for ever, out of uvicorn's access log."""

    def __init__(self) -> None:
        super().__init__()
        self._paths: set[str] = set()

    def add(self, path: str) -> None:
        self._paths.add(path)
        logging.getLogger("uvicorn.access").addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        match record.args:
            case (_, "GET" | "HEAD", str(path), _, 200):
                return path not in self._paths
        return True


_passed_probes = _PassedProbes()


class _Probe:
    """One probe's route. `fact` is the attribute of `Health` that decides its status: `live` or `ready`."""

    def __init__(self, fact: str, healths: Callable[[Request], Sequence[Health]]) -> None:
        self._fact = fact
        self._healths = healths

    async def answer(self, request: Request) -> JSONResponse:
        _passed_probes.add(request.scope["path"])
        healths = self._healths(request)
        worst = min(healths, key=lambda health: _WORST_FIRST.index(health.status))
        body = {"status": worst.status} | ({"reason": worst.reason} if worst.reason else {})
        passes = all(getattr(health, self._fact) for health in healths)
        return JSONResponse(body, 200 if passes else 503, {"cache-control": "no-store"})


def add_probes(router: APIRouter, path: str, healths: Callable[[Request], Sequence[Health]]) -> None:
    """Add both probes. `healths` gives the health of each `Zeebe` in the app that shares these paths."""
    for fact in ("live", "ready"):
        # A plain route, unlike an API route, is exempt from the app's dependencies.
        router.add_route(f"{path.rstrip('/')}/{fact}", _Probe(fact, healths).answer, ["GET"], include_in_schema=False)


def refuse_clashes(app: Any) -> None:
    """A probe that one of the app's routes hides would go on saying 200 during a drain."""
    routes = [route for route in routes_of(app) if getattr(route, "path", None) is not None]
    endpoints = [getattr(route, "endpoint", None) for route in routes]
    is_probe = [isinstance(getattr(endpoint, "__self__", None), _Probe) for endpoint in endpoints]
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
