"""External tasks as jobs. A job's lease token is the worker id that its lock is in."""

import time
from contextlib import suppress
from datetime import datetime
from typing import Any

from fastapi_zeebe._client.admission import Lane
from fastapi_zeebe._client.backends.activation_age import ActivationAge
from fastapi_zeebe._client.backends.camunda7.base import Camunda7Base
from fastapi_zeebe._client.backends.camunda7.errors import OtherHolder, expected
from fastapi_zeebe._client.backends.camunda7.fetching import Batch, Fetcher
from fastapi_zeebe._client.backends.camunda7.rest import tenant_of
from fastapi_zeebe._client.backends.camunda7.variables import read_variables, write_variables
from fastapi_zeebe._client.http.channel import Channel, milliseconds, segment
from fastapi_zeebe._model.backend import JobRef, Poll
from fastapi_zeebe._model.errors import Conflict, EngineRejected, EngineUnavailable, Unauthorized, ZeebeError
from fastapi_zeebe._model.job import Job, JobVariables
from fastapi_zeebe._model.outcomes import Complete, Fail, ThrowError
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._telemetry.logs import log

# The engine cuts a failure's message here, and may keep a BPMN error's in a string variable.
_LONGEST_FAILURE = 666
_LONGEST_ERROR = 2000
_LONGEST_DETAILS = 10_000
_REPORT_LOCK_SECONDS = 5


class Camunda7Jobs(Camunda7Base):
    def __init__(self, channel: Channel, settings: ZeebeSettings) -> None:
        super().__init__(channel, settings)
        self._fetcher = Fetcher(self._rest, settings.worker_name, self._unlock)
        self._initial_retries = settings.initial_retries
        self._fencing = settings.fencing
        self._age = ActivationAge()

    async def activate(self, poll: Poll) -> list[Job]:
        batch = await self._fetcher.fetch(poll)
        definitions = {str(task.get("processDefinitionId")) for task in batch.tasks}
        versions = {definition: await self._definitions.version(definition) for definition in definitions}
        jobs = []
        for task in batch.tasks:
            try:
                jobs.append(self._read_job(task, poll, versions, batch))
            except (KeyError, TypeError, AttributeError):
                log.error("a malformed task of topic %r was left to its lock", poll.type)
        return jobs

    async def renew(self, job: JobRef, lease: float, timeout: float | None = None) -> None:
        if (holder := job.lease_token or await self._holder(job.key)) is None:
            raise Conflict("no worker holds the task, so it has no lease", 409)
        await self._send(job.key, "extendLock", holder, {"newDuration": milliseconds(lease) or 1}, timeout)

    async def update_job(self, job: JobRef, retries: int | None, lease: float | None) -> None:
        if lease is not None:
            await self.renew(job, lease)
        if retries is not None:
            await self._rest.send("PUT", f"/external-task/{segment(job.key)}/retries", {"retries": retries})

    async def report(self, job: JobRef, outcome: Complete | ThrowError | Fail) -> None:
        is_result = not isinstance(outcome, Fail)
        if isinstance(outcome, ThrowError) and not await self._is_caught(job, outcome.code):
            # The engine would end the execution and leave no sign of it. Camunda 8 raises an incident.
            outcome = Fail(0, f"the BPMN error {outcome.code!r} has no catch event in the model")
        verb, body = _write_outcome(outcome)
        if token := job.lease_token:
            try:
                return await self._send(job.key, verb, token, body)
            except OtherHolder:
                # The work is done, so without fencing the first result wins, as it does on Camunda 8.
                if not is_result or (self._fencing and job.lease_token == token):
                    raise
        holder = job.lease_token if token and self._fencing else None
        try:
            holder = holder or await self._holder(job.key) or await self._lock(job.key)
            return await self._send(job.key, verb, holder, body)
        except OtherHolder:
            raise EngineUnavailable("the task changed hands during the call") from None

    async def hand_back(self, job: Job, after: float) -> None:
        if after:
            await self.renew(job, after)  # A task is fetched again when its lock ends.
        else:
            await self._send(job.key, "unlock", job.lease_token, {})  # This wakes other workers' polls.

    async def aclose(self) -> None:
        await self._fetcher.aclose()
        await self._rest.channel.aclose()

    def _read_job(self, task: dict[str, Any], poll: Poll, versions: dict[str, int], batch: Batch) -> Job:
        age = batch.received - batch.sent  # The most that it can be, for a server with a date format of its own.
        with suppress(ValueError):
            locked_at = datetime.fromisoformat(task["lockExpirationTime"]).timestamp() - poll.lease
            age = self._age.of(locked_at, batch.sent, batch.received)
        return Job(
            key=task["id"],
            type=poll.type,
            retries=self._initial_retries if task["retries"] is None else task["retries"],
            variables=JobVariables(read_variables(task["variables"]), poll.fetch),
            headers={name: value or "" for name, value in (task.get("extensionProperties") or {}).items()},
            tenant_id=tenant_of(task),
            business_id=task.get("businessKey"),
            process_id=task["processDefinitionKey"],
            process_version=versions[task["processDefinitionId"]],
            process_definition_key=task["processDefinitionId"],
            process_instance_key=task["processInstanceId"],
            element_id=task["activityId"],
            element_instance_key=task["activityInstanceId"],
            priority=task.get("priority"),
            lease_token=task["workerId"],
            age=age + time.monotonic() - batch.received,
        )

    async def _unlock(self, batch: Batch) -> None:
        for task in batch.tasks:
            try:
                await self._send(task["id"], "unlock", None, {})
            except ZeebeError as error:
                log.warning("task %s came for a poll that had ended, and is left to its lock: %s", task["id"], error)

    async def _is_caught(self, job: JobRef, code: str) -> bool:
        try:
            with expected():
                # Not from the job: the instance may have been migrated to another model since.
                return await self._definitions.catches(code, await self._task(job.key))
        except Unauthorized as error:
            if error.status != 403:
                raise
            raise EngineRejected("a BPMN error needs the permission to read its process definition", 403) from None

    async def _holder(self, key: str) -> str | None:
        """The worker id that holds the lock. Any replica can report on a task, but must give that id."""
        with expected():
            holder: str | None = (await self._task(key))["workerId"]
        return holder

    async def _lock(self, key: str) -> str:
        await self._send(key, "lock", self._fetcher.worker_id, {"lockDuration": milliseconds(_REPORT_LOCK_SECONDS)})
        return self._fetcher.worker_id

    async def _task(self, key: str) -> Any:
        return await self._rest.read(f"/external-task/{segment(key)}")

    async def _send(
        self, key: str, verb: str, holder: str | None, body: dict[str, Any], timeout: float | None = None
    ) -> None:
        path = f"/external-task/{segment(key)}/{verb}"
        await self._rest.send("POST", path, body | {"workerId": holder}, Lane.REPORT, timeout)


def _write_outcome(outcome: Complete | ThrowError | Fail) -> tuple[str, dict[str, Any]]:
    variables = write_variables(outcome.variables)
    if isinstance(outcome, Complete):
        return "complete", {"variables": variables}
    if isinstance(outcome, ThrowError):
        message = outcome.message[:_LONGEST_ERROR] or None
        return "bpmnError", {"errorCode": outcome.code, "errorMessage": message, "variables": variables}
    return "failure", {
        "retries": outcome.retries,
        "retryTimeout": milliseconds(outcome.backoff),
        "errorMessage": outcome.message[:_LONGEST_FAILURE],
        "errorDetails": outcome.message[:_LONGEST_DETAILS] if len(outcome.message) > _LONGEST_FAILURE else None,
        # A task has a scope of its own, so parallel branches do not share these, and they end with the task.
        "localVariables": variables,
    }
