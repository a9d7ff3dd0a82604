"""The errors that the library raises. What a handler raises on purpose is in `outcomes`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias

UnavailableReason: TypeAlias = Literal[
    "unreachable",
    "not_the_engine",
    "no_broker",
    "no_search",
    "overloaded",
    "no_credentials",
    "tls_untrusted",
    "tls_hostname",
    "tls_expired",
    "tls_not_spoken",
    "tls_client_certificate",
]


class ZeebeError(Exception):
    """The base of every error that the library raises."""


class ConfigurationError(ZeebeError, ValueError):
    """A handler, setting, model, credential or certificate is wrong. The message names it."""


class NoCounterpart(ConfigurationError):
    """This engine has no such call or option, so nothing was sent."""


class InvalidVariables(ZeebeError, ValueError):
    """Variables do not validate, or cannot be sent intact. The message names them, and never a value."""


class InvalidCursor(ZeebeError, ValueError):
    """The `after` of a page is not a cursor of that search. A route that does not catch this answers 400."""

    def __init__(self, message: str = "`after` is not the `next` cursor of a page of this search") -> None:
        super().__init__(message)


class VariableNotFetched(ConfigurationError, KeyError):
    """`job.variables` was asked for a name that is not on the handler's fetch list."""

    def __init__(self, variable: object) -> None:
        super().__init__(variable)
        self.variable = variable

    def __str__(self) -> str:
        return f"variable {self.variable!r} was not fetched: declare it as a parameter, or add it to fetch_variables"


class EngineUnavailable(ZeebeError):
    """The call was surely not applied, so it is safe to make again.

    Attributes:
        reason: The cause, for code to act on: `unreachable`, `not_the_engine` (a proxy or another server answered),
            `no_broker`, `no_search`, `overloaded`, `no_credentials`, or one that begins with `tls_`.
    """

    def __init__(self, message: str = "", reason: UnavailableReason = "unreachable") -> None:
        super().__init__(message)
        self.reason = reason


class Backpressure(EngineUnavailable):
    """The engine is overloaded, and asks for fewer calls."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message, "overloaded")
        self.retry_after = retry_after


class TlsRefused(EngineUnavailable):
    """One side does not accept the other's certificate."""

    def __init__(self, message: str, reason: UnavailableReason = "tls_untrusted") -> None:
        super().__init__(message, reason)


class OutcomeUnknown(ZeebeError):
    """The call may or may not have been applied.

    After a process start, `start_id` is what `ZeebeClient.find_process` looks for.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.start_id: str | None = None


class EngineRejected(ZeebeError):
    """The engine refused the call, and would refuse it again. `status`, `title` and `detail` are its own.

    Attributes:
        subject: "process instance", "user task" or "document", if this is a `NotFound` or a `Conflict` about one of
            these. A route that does not catch such an error answers 404 or 409.
    """

    subject: str | None = None

    def __init__(self, message: str, status: int = 400, title: str = "", detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.title = title
        self.detail = detail


class NotFound(EngineRejected):
    """The process, job, task or other thing that the call names does not exist."""


class Conflict(EngineRejected):
    """The thing is in the wrong state, or exists already."""


class Unauthorized(EngineRejected):
    """The credentials are refused, or lack a permission."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigurationError(
            f"{feature} needs the `{extra}` extra, since `{error.name}` is not installed: "
            f"install fastapi-zeebe[{extra}]"
        ) from error
