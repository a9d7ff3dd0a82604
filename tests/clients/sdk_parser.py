"""Parses a gateway's answers with Camunda's Python SDK, whose models are generated from Camunda's OpenAPI file."""

import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

PACKAGE = "camunda_orchestration_sdk"
ROUTE = re.compile(r'"method": "(\w+)",\s*"url": "([^"]+)"')


@cache
def operations():
    """The SDK's module for each `(method, path template)`."""
    folder = Path(find_spec(PACKAGE).origin).parent / "api"
    routes = {path: ROUTE.search(path.read_text(encoding="utf-8")) for path in folder.glob("*/[a-z]*.py")}
    return {
        (route[1].upper(), route[2]): f"{PACKAGE}.api.{path.parent.name}.{path.stem}"
        for path, route in sorted(routes.items())
        if route
    }


@cache
def _operation(method, path):
    matches = [
        (template.count("{"), module)
        for (verb, template), module in operations().items()
        if verb == method and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path)
    ]
    assert matches, f"Camunda's API has no {method} {path}"
    return import_module(min(matches)[1])


def parse_with_sdk(response):
    """An httpx response hook. Raises if a field is missing, or has a value or a form that the SDK does not know."""
    response.read()
    path = re.sub(r"/\d+", "/1", response.request.url.path.removeprefix("/v2"))
    # Camunda's file omits some refusals that the gateway gives, but no success.
    client = SimpleNamespace(raise_on_unexpected_status=response.is_success)
    return _operation(response.request.method, path)._parse_response(client=client, response=response)
