"""Camunda's REST API v2, in front of an `Engine`.

`Gateway(engine)` is an ASGI app. `await gateway.handle(method, target, content_type, body)` answers a request without
HTTP. See `routes/` for the calls, and `search/` for searches and reads by key.
"""

from fastapi_zeebe._embedded.rest.gateway import Gateway

__all__ = ["Gateway"]
