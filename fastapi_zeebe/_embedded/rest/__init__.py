"""Camunda's REST API v2, in front of an `Engine`.

`Gateway(engine, version="8.10.0")` speaks REST v2. It is an ASGI app, and
`await gateway.handle(method, target, content_type, body)` gives `(status, content type, body)` without HTTP. It fires
due timers on the running loop. `parked_polls` counts waiting polls, and drops within the command that gives one a
job; a poll whose caller has gone stays parked. `release_polls()` answers them all empty, and `close()` also cancels
the gateway's timers.
"""

from fastapi_zeebe._embedded.rest.gateway import Gateway

__all__ = ["Gateway"]
