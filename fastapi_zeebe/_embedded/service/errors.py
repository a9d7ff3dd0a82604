"""The refusals that a gateway gives itself, without a command to the engine."""


class GatewayError(Exception):
    """A refused request. `code` is the gRPC status, which REST uses as the title of its problem."""

    code = ""


class InvalidRequest(GatewayError):
    code = "INVALID_ARGUMENT"


class TimedOut(GatewayError):
    code = "DEADLINE_EXCEEDED"

    def __init__(self, message: str = "Expected to handle request, but request timed out") -> None:
        super().__init__(message)
