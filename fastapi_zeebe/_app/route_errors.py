"""The HTTP answers that a route gives for the client's errors, where the app neither catches nor handles them."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException
from starlette.requests import HTTPConnection

from fastapi_zeebe._model.errors import Conflict, EngineUnavailable, InvalidCursor, NotFound, ZeebeError
from fastapi_zeebe._model.job import running_job


@contextmanager
def errors_as_responses(connection: HTTPConnection) -> Iterator[None]:
    """Wraps a route, from a dependency. It does nothing in a job or a WebSocket."""
    try:
        yield
    except ZeebeError as error:
        response = _response_for(error)
        # A handler for `Exception` is meant for what is left over, and would answer 500.
        handled = any(
            kind in connection.app.exception_handlers for kind in type(error).__mro__ if kind is not Exception
        )
        if response is None or handled or running_job.get() is not None or connection.scope["type"] != "http":
            raise
        raise response from error


def _response_for(error: ZeebeError) -> HTTPException | None:
    """The engine's own text is left out, since it can name people, tenants and parts of the model."""
    if isinstance(error, EngineUnavailable):
        return HTTPException(503, "The workflow engine is unavailable", {"Retry-After": "1"})
    if isinstance(error, InvalidCursor):
        return HTTPException(400, "The cursor is not valid")
    if isinstance(error, NotFound) and error.subject:
        return HTTPException(404, f"The {error.subject} was not found")
    if isinstance(error, Conflict) and error.subject:
        return HTTPException(409, f"The {error.subject} is not in a state that allows this")
    return None
