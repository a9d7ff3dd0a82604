"""Mocks of jobs: the test answers them in the place of another service, a connector or the app's own handler."""

import copy
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi_zeebe._client.backends.camunda8.jobs import write_result
from fastapi_zeebe._client.http.channel import milliseconds
from fastapi_zeebe._embedded.engine import Engine, Job
from fastapi_zeebe._model.job import HIDDEN
from fastapi_zeebe._model.listeners import AdHocResult, UserTaskResult
from fastapi_zeebe._model.outcomes import CHOSEN, BpmnError, Incident, Retry, Snooze
from fastapi_zeebe._variables.encoding import Encoder
from fastapi_zeebe._variables.writing import to_json
from fastapi_zeebe.testing._connectors import ConnectorError, ConnectorTask, JobFailure
from fastapi_zeebe.testing._errors import HarnessError
from fastapi_zeebe.testing._runs import Settling


def as_sent(encoder: Encoder, variables: Any) -> dict[str, Any]:
    """Variables as the engine would get them from the client."""
    sent: dict[str, Any] = json.loads(to_json(encoder.variables(variables)))
    return sent


def _completion(encoder: Encoder, returned: Any) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Its variables, and the answer of a listener or of an ad-hoc sub-process's job."""
    if not isinstance(returned, UserTaskResult | AdHocResult):
        return as_sent(encoder, returned), None
    return as_sent(encoder, getattr(returned, "variables", None)), as_sent(encoder, write_result(returned))


def as_shown(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Variables as a test sees them: without the library's own, and copied, since the engine's scopes share values."""
    return copy.deepcopy({name: value for name, value in variables.items() if name not in HIDDEN})


def refuse_async(result: Any) -> None:
    if inspect.iscoroutinefunction(result):
        raise HarnessError("a mock answers at once, so its function cannot be async: use `def`")


@dataclass(frozen=True, kw_only=True)
class MockedJob:
    """One delivery to a mock. `variables` are all that the job could see, by the engine's names."""

    key: str
    type: str
    variables: dict[str, Any]
    headers: dict[str, str]
    retries: int
    tenant_id: str
    element_id: str
    process_instance_key: str


class MockJob(Settling):
    """A mock of a job type, from `mock_job`, `mock_connector` or `mock_process`.

    Attributes:
        calls: Each delivery so far, the oldest first.
    """

    def __init__(
        self,
        result: Any,
        error: str | Exception | None,
        *,
        engine: Engine,
        encoder: Encoder,
        settle: Callable[[], Awaitable[None]],
        on_error: Callable[[int, BaseException, bool], None],
    ) -> None:
        if result is not None and error is not None:
            raise HarnessError("a mock takes a result or an error, not both")
        refuse_async(result)
        self.calls: list[MockedJob] = []
        self._result = result if callable(result) else _completion(encoder, result)
        self._error = BpmnError(error) if isinstance(error, str) else error() if isinstance(error, type) else error
        self._engine = engine
        self._encoder = encoder
        self._settle = settle
        self._on_error = on_error

    def _answer(self, job: Job) -> None:
        call = MockedJob(
            key=str(job.key),
            type=job.type,
            variables=as_shown(job.variables),
            headers=dict(job.headers),
            retries=job.retries,
            tenant_id=job.instance.tenant_id,
            element_id=job.element_id,
            process_instance_key=str(job.instance.key),
        )
        self.calls.append(call)
        error: BaseException | None = self._error
        if error is None:
            try:
                given = self._result
                variables, result = _completion(self._encoder, given(call)) if callable(given) else given
            except BaseException as raised:  # What pytest.fail raises is no Exception.
                error = raised
            else:
                self._engine.complete_job(job.key, variables, result=result)
                return
        is_intended = error is self._error or isinstance(error, (*CHOSEN, JobFailure))
        self._on_error(job.key, error, is_intended)
        self._report(job, error if is_intended else Incident(f"the mock raised {type(error).__name__}"))

    def _report(self, job: Job, error: BaseException) -> None:
        if isinstance(error, BpmnError):
            variables = as_sent(self._encoder, error.variables)
            self._engine.throw_error(job.key, error.code, error.message, variables=variables)
        elif isinstance(error, JobFailure):
            backoff = milliseconds(error.backoff)
            self._engine.fail_job(job.key, error.retries, error.message, backoff=backoff, variables=error.variables)
        elif isinstance(error, Incident):
            self._engine.fail_job(job.key, 0, str(error) or type(error).__name__)
        elif isinstance(error, Retry | Snooze):
            retries, message = (
                (job.retries, None) if isinstance(error, Snooze) else (job.retries - 1, str(error) or "Retry")
            )
            variables = as_sent(self._encoder, error.variables)
            self._engine.fail_job(
                job.key, retries, message, backoff=milliseconds(error.after or 0), variables=variables
            )
        else:
            self._engine.fail_job(job.key, job.retries - 1, str(error) or type(error).__name__)


def as_connector(
    response: Any, error: str | ConnectorError | None, encoder: Encoder, now: Callable[[], datetime]
) -> Callable[[MockedJob], dict[str, Any]]:
    """A mock's function that treats a response, or a failure, as the connector runtime would."""
    if response is not None and error is not None:
        raise HarnessError("a mock takes a response or an error, not both")
    refuse_async(response)

    def answer(job: MockedJob) -> dict[str, Any]:
        task = ConnectorTask(job.headers, job.retries, now())
        if error is not None:
            return task.failed(error if isinstance(error, ConnectorError) else ConnectorError(error))
        try:
            given = response(job) if callable(response) else response
        except ConnectorError as raised:
            return task.failed(raised)
        return task.succeeded(as_sent(encoder, {"response": given})["response"])

    return answer
