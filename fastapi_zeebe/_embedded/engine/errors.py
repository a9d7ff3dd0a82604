"""The two ways in which the engine says no."""

from collections.abc import Callable


class Rejection(Exception):
    """A command was refused, and changed nothing."""

    code = ""


class InvalidArgument(Rejection):
    code = "INVALID_ARGUMENT"


class NotFound(Rejection):
    code = "NOT_FOUND"


class InvalidState(Rejection):
    code = "INVALID_STATE"


class AlreadyExists(Rejection):
    code = "ALREADY_EXISTS"


class Stuck(Exception):
    """A step of a token cannot be done. It becomes an incident, whose resolution runs the step (or `retry`) again.

    The message may quote the model, but never a variable's value.
    """

    def __init__(self, error_type: str, message: str) -> None:
        super().__init__(message)
        self.error_type = error_type
        self.retry: Callable[..., None] | None = None
