"""How a run can end: what a handler raises or returns on purpose, and the reports that a backend sends."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from fastapi_zeebe._model.clock import Duration, seconds
from fastapi_zeebe._model.listeners import AdHocResult, UserTaskResult


class BpmnError(Exception):
    """A business error. Raise it in a handler to take the model's error path for `code`.

    The message and the variables go to the engine as they are. A boundary event passes the variables on to the
    process only through its output mappings. Raises `ValueError` if `code` is empty.

    ```python
    from fastapi_zeebe import BpmnError, JobRouter

    jobs = JobRouter()


    @jobs.job("charge-payment", errors=["PAYMENT_DECLINED"])
    async def charge(amount: int) -> None:
        if amount > 500:
            raise BpmnError("PAYMENT_DECLINED", variables={"reason": "limit"})
    ```
    """

    def __init__(self, code: str, message: str = "", variables: Any = None) -> None:
        if not isinstance(code, str) or not code.strip():
            raise ValueError("a BPMN error needs a code")
        super().__init__(f"{code}: {message}" if message else code)
        self.code = code
        self.message = message
        self.variables = variables


class Retry(Exception):
    """A temporary failure. Raise it in a handler to fail the job with one retry fewer.

    ```python
    from fastapi_zeebe import JobRouter, Retry

    jobs = JobRouter()


    @jobs.job("import-pages")
    async def import_pages(next_page: int = 0) -> None:
        raise Retry("the source is busy", after=30, variables={"nextPage": next_page + 1})
    ```

    Args:
        message: Goes to the engine as it is.
        after: The delay before the next attempt, in place of the back-off.
        variables: Set as local variables of the task, for its next attempt to read. They end with the task. Give them
            names that the result does not use.

    Raises:
        ConfigurationError: `after` is negative.
    """

    variables: Any = None  # For a subclass whose `__init__` does not call ours.

    def __init__(self, message: str = "", after: Duration | None = None, variables: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.after = None if after is None else seconds(after, "Retry's after")
        self.variables = variables


class Snooze(Exception):
    """A request to try again later. Raise it in a handler to get the job again with its retries unchanged.

    ```python
    from fastapi_zeebe import JobRouter, Snooze

    jobs = JobRouter()


    @jobs.job("fetch-report")
    async def fetch_report(is_ready: bool) -> None:
        if not is_ready:
            raise Snooze(60)
    ```

    Args:
        after: The delay before the next attempt.
        variables: Set as local variables of the task, as those of `Retry` are.

    Raises:
        ConfigurationError: `after` is negative.
    """

    variables: Any = None  # For a subclass whose `__init__` does not call ours.

    def __init__(self, after: Duration, variables: Any = None) -> None:
        super().__init__(after)
        self.after = seconds(after, "Snooze's after")
        self.variables = variables


class Incident(Exception):
    """A permanent failure. Raise it in a handler to fail the job with no retries, so that a person looks at it.

    ```python
    from fastapi_zeebe import Incident, JobRouter

    jobs = JobRouter()


    @jobs.job("pay-out")
    async def pay_out(iban: str | None = None) -> None:
        if iban is None:
            raise Incident("the customer has no bank account")
    ```
    """

    def __init__(self, message: str = "") -> None:
        super().__init__(message)
        self.message = message


# The outcomes that a handler raises on purpose.
CHOSEN = (BpmnError, Retry, Snooze, Incident)


class Defer:
    """A result that leaves the job open, for any replica to finish later with `client.complete_job(job.key)`.

    A job that nobody completes `within` that time is delivered again. Raises `ValueError` if the time is zero.

    ```python
    from fastapi_zeebe import Defer, Job, JobRouter

    jobs = JobRouter()


    @jobs.job("ship-order")
    async def ship(job: Job) -> Defer:
        print("the carrier's webhook completes job", job.key)
        return Defer(within=3600)
    ```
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
    """A completion report. Its variables are encoded already, as are those of the other reports."""

    variables: dict[str, Any]
    result: UserTaskResult | AdHocResult | None = None


@dataclass(slots=True)
class ThrowError:
    """A report of a BPMN error."""

    code: str
    message: str
    variables: dict[str, Any]


@dataclass(slots=True)
class Fail:
    """A failure report.

    A permanent failure, such as invalid variables, would come again at a retry. It does not count towards the circuit
    breaker, since it says nothing about the services that the handler calls.
    """

    retries: int
    message: str
    backoff: float = 0
    variables: dict[str, Any] | None = None
    error_type: str | None = None
    is_permanent: bool = False


@dataclass(slots=True)
class HandBack:
    """A report that returns the job with its retries intact.

    It may be activated again `after` that many seconds. `variables` are set as local variables of its element.
    """

    after: float = 0
    variables: dict[str, Any] | None = None

    def as_failure(self, retries: int) -> Fail:
        """The failure that frees a job with these retries and spends none. With no retries, it would be an incident."""
        message = "handed back by the worker, with its retries intact"
        return Fail(max(retries, 1), message, self.after, self.variables)


Outcome: TypeAlias = Complete | ThrowError | Fail | HandBack | Defer
