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
    """The base class of every error that the library raises."""


class ConfigurationError(ZeebeError, ValueError):
    """A mistake in a handler, a setting, a model, a credential or a certificate. The message names it."""


class NoCounterpart(ConfigurationError):
    """A call or an option that this engine does not have. Nothing was sent."""


class InvalidVariables(ZeebeError, ValueError):
    """Variables that are not valid, or cannot be sent intact. The message has their names, and never a value."""


class InvalidCursor(ZeebeError, ValueError):
    """The `after` of a page is not a cursor of that search. A route that does not catch this answers 400."""

    def __init__(self, message: str = "`after` is not the `next` cursor of a page of this search") -> None:
        super().__init__(message)


class VariableNotFetched(ConfigurationError, KeyError):
    """The error of reading from `job.variables` what the handler did not declare, and so was not fetched.

    Attributes:
        variable: The name that was looked up, or `None` if the handler declared no variables and iterated over them.
    """

    def __init__(self, variable: object) -> None:
        super().__init__(variable)
        self.variable = variable

    def __str__(self) -> str:
        if self.variable is None:
            return 'no variables were fetched: declare them as parameters, or set fetch_variables to a list or "all"'
        return f"variable {self.variable!r} was not fetched: declare it as a parameter, or add it to fetch_variables"


class EngineUnavailable(ZeebeError):
    """A call that did not reach the engine. It was certainly not applied, so it is safe to repeat.

    Attributes:
        reason: The cause, for code to act on: `unreachable`, `not_the_engine` (a proxy or another server answered),
            `no_broker`, `no_search`, `overloaded`, `no_credentials`, or one that begins with `tls_`.
    """

    def __init__(self, message: str = "", reason: UnavailableReason = "unreachable") -> None:
        super().__init__(message)
        self.reason = reason


class Backpressure(EngineUnavailable):
    """A refusal by an overloaded engine. `retry_after` is the seconds that it asks us to wait, or 0."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message, "overloaded")
        self.retry_after = retry_after


class TlsRefused(EngineUnavailable):
    """A failed TLS handshake, usually because one side does not accept the other's certificate."""

    def __init__(self, message: str, reason: UnavailableReason = "tls_untrusted") -> None:
        super().__init__(message, reason)


class OutcomeUnknown(ZeebeError):
    """A call that was sent but got no clear answer, so it may or may not have been applied.

    After a process start, `start_id` is what `ZeebeClient.find_process` looks for.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.start_id: str | None = None


class EngineRejected(ZeebeError):
    """A call that the engine refused, and would refuse again. `status`, `title` and `detail` are from its answer.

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
    """A refusal because the process, job, task or other resource that the call names does not exist."""


class Conflict(EngineRejected):
    """A refusal because the resource is in the wrong state, or exists already."""


class Unauthorized(EngineRejected):
    """A refusal because the credentials are wrong, or lack a permission."""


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
