"""Jobs that the test answers, in the place of another service or of the app's own handler."""

import copy
import inspect
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from fastapi_zeebe._client.backends.camunda8.jobs import write_result
from fastapi_zeebe._client.http.channel import milliseconds, to_json
from fastapi_zeebe._embedded.engine import Engine, Job
from fastapi_zeebe._model.job import HIDDEN
from fastapi_zeebe._model.listeners import AdHocResult, UserTaskResult
from fastapi_zeebe._model.outcomes import CHOSEN, BpmnError, Incident, Retry, Snooze
from fastapi_zeebe._variables.encoding import Encoder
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


def as_shown(variables: dict[str, Any]) -> dict[str, Any]:
    """A copy, since the engine's scopes share their values, without the library's own variables."""
    return copy.deepcopy({name: value for name, value in variables.items() if name not in HIDDEN})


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
    """What `mock_job` returns.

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
            raise HarnessError("mock_job takes a result or an error, not both")
        if inspect.iscoroutinefunction(result):
            raise HarnessError("a mock answers at once, so its function cannot be async: use `def`")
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
        meant = error is self._error or isinstance(error, CHOSEN)
        self._on_error(job.key, error, meant)
        self._report(job, error if meant else Incident(f"the mock raised {type(error).__name__}"))

    def _report(self, job: Job, error: BaseException) -> None:
        if isinstance(error, BpmnError):
            variables = as_sent(self._encoder, error.variables)
            self._engine.throw_error(job.key, error.code, error.message, variables=variables)
        elif isinstance(error, Snooze):
            self._engine.fail_job(job.key, job.retries, backoff=milliseconds(error.after))
        else:
            retries = 0 if isinstance(error, Incident) else job.retries - 1
            after = error.after if isinstance(error, Retry) else None
            self._engine.fail_job(
                job.key, retries, str(error) or type(error).__name__, backoff=milliseconds(after or 0)
            )
