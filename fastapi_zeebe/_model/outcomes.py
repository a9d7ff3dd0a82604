"""How a run can end: what a handler raises or returns on purpose, and the reports that a backend sends."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from fastapi_zeebe._model.clock import Duration, seconds
from fastapi_zeebe._model.listeners import AdHocResult, UserTaskResult


class BpmnError(Exception):
    """Raise it to take the error path of the model. The message and variables go to the engine as they are."""

    def __init__(self, code: str, message: str = "", variables: Any = None) -> None:
        if not isinstance(code, str) or not code.strip():
            raise ValueError("a BPMN error needs a code")
        super().__init__(f"{code}: {message}" if message else code)
        self.code = code
        self.message = message
        self.variables = variables


class Retry(Exception):
    """Raise it to fail the job with one retry fewer. `after` replaces the back-off."""

    def __init__(self, message: str = "", after: Duration | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.after = None if after is None else seconds(after, "Retry's after")


class Snooze(Exception):
    """Raise it to get the job again later, with its retries unchanged."""

    def __init__(self, after: Duration) -> None:
        super().__init__(after)
        self.after = seconds(after, "Snooze's after")


class Incident(Exception):
    """Raise it to fail the job with no retries, so that a person looks at it."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message)
        self.message = message


CHOSEN = (BpmnError, Retry, Snooze, Incident)


class Defer:
    """Return it to leave the job open for a later `client.complete_job(job.key)`, from any replica.

    A job that nobody completes `within` that time is delivered again.
    """

    __slots__ = ("within",)

    def __init__(self, within: Duration) -> None:
        self.within = seconds(within, "Defer's within")
        if not self.within:
            raise ValueError("Defer needs some time, or the job would be delivered again at once")

    def __repr__(self) -> str:
        return f"Defer({self.within})"


@dataclass(slots=True)
class Complete:
    variables: dict[str, Any]
    result: UserTaskResult | AdHocResult | None = None


@dataclass(slots=True)
class ThrowError:
    code: str
    message: str
    variables: dict[str, Any]


@dataclass(slots=True)
class Fail:
    """One that `is_about_the_job` would come again at a retry, and says nothing of the downstream."""

    retries: int
    message: str
    backoff: float = 0
    variables: dict[str, Any] | None = None
    error_type: str | None = None
    is_about_the_job: bool = False


@dataclass(slots=True)
class HandBack:
    """A report that returns the job with its retries intact.

    It may be activated again `after` that many seconds. `variables` are set as local variables of its element.
    """

    after: float = 0
    variables: dict[str, Any] | None = None


Outcome: TypeAlias = Complete | ThrowError | Fail | HandBack | Defer
