"""The HTTP answers that a route gives for the client's errors, where the app neither catches nor handles them."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager

from fastapi import HTTPException
from starlette.requests import HTTPConnection
from starlette.routing import Router
from starlette.types import Message, Receive, Scope, Send

from fastapi_zeebe._model.errors import Conflict, EngineUnavailable, InvalidCursor, NotFound, ZeebeError
from fastapi_zeebe._model.job import running_job


@contextmanager
def errors_as_responses_in(router: Router) -> Iterator[None]:
    """Wraps all the routes of a running app, however they get their client.

    An exception handler would be simpler, but Starlette has copied those by the time that a lifespan starts.
    """
    routes = router.middleware_stack

    async def call_routes(scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        def note_answer(message: Message) -> Awaitable[None]:
            nonlocal has_answered
            has_answered = True
            return send(message)

        try:
            await routes(scope, receive, note_answer)
        except ZeebeError as error:
            if not has_answered:  # A stream or a background task can fail later.
                _raise_response(error, scope)
            raise

    router.middleware_stack = call_routes
    try:
        yield
    finally:
        router.middleware_stack = routes


@contextmanager
def errors_as_responses(connection: HTTPConnection) -> Iterator[None]:
    """Wraps one route, from a dependency. This also reaches a mounted app, which has no lifespan and its own 500."""
    try:
        yield
    except ZeebeError as error:
        _raise_response(error, connection.scope)
        raise


def _raise_response(error: ZeebeError, scope: Scope) -> None:
    """Raise the `HTTPException` for an error, if it has one. It does nothing in a job or a WebSocket."""
    response = _response_for(error)
    if response is None or running_job.get() is not None or scope["type"] != "http":
        return
    # A handler for `Exception` is meant for what is left over, and would answer 500.
    if not any(kind in scope["app"].exception_handlers for kind in type(error).__mro__ if kind is not Exception):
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
