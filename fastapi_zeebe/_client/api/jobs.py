"""Calls that report on a job from outside its handler."""

from dataclasses import dataclass
from typing import Any

from fastapi_zeebe._client.api.base import BaseCalls
from fastapi_zeebe._model.clock import Duration, seconds
from fastapi_zeebe._model.outcomes import BpmnError, Complete, Fail, ThrowError


@dataclass(frozen=True, slots=True)
class _JobRef:
    key: str
    lease_token: str | None


class JobCalls(BaseCalls):
    """The part of the client for jobs."""

    async def complete_job(self, key: str, variables: Any = None, *, lease_token: str | None = None) -> None:
        """Complete a job, such as one that a handler deferred. With `fencing`, pass its `job.lease_token`.

        Raises `NotFound` if the job has ended.
        """
        await self._report("complete_job", key, lease_token, Complete(self._encode(variables)))

    async def fail_job(
        self,
        key: str,
        *,
        retries: int,
        message: str = "",
        backoff: Duration = 0,
        variables: Any = None,
        lease_token: str | None = None,
    ) -> None:
        """Fail a job. `retries` is how many are left, so 0 raises an incident. Raises `NotFound` if it has ended."""
        failure = Fail(retries, message, seconds(backoff, "backoff"), self._encode(variables))
        await self._report("fail_job", key, lease_token, failure)

    async def throw_error(
        self, key: str, code: str, message: str = "", variables: Any = None, *, lease_token: str | None = None
    ) -> None:
        """End a job with a BPMN error. Raises `NotFound` if the job has ended."""
        error = BpmnError(code, message)
        await self._report("throw_error", key, lease_token, ThrowError(error.code, message, self._encode(variables)))

    async def update_job(
        self, key: str, *, retries: int | None = None, lease: Duration | None = None, lease_token: str | None = None
    ) -> None:
        """Set a job's retries, or make its lease end `lease` from now. Raises `NotFound` if the job has ended."""
        if retries is None and lease is None:
            raise ValueError("update_job needs retries, lease or both")
        job, length = _JobRef(str(key), lease_token), None if lease is None else seconds(lease, "lease")
        await self._call("update_job", lambda backend: backend.update_job(job, retries, length), idempotent=True)

    async def _report(
        self, operation: str, key: str, lease_token: str | None, outcome: Complete | ThrowError | Fail
    ) -> None:
        job = _JobRef(str(key), lease_token)
        # A failure that is sent twice could reach the job while another worker has it.
        await self._call(operation, lambda backend: backend.report(job, outcome), idempotent=type(outcome) is not Fail)
