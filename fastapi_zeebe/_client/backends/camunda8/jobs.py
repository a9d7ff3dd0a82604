"""Activating, renewing and reporting jobs on Camunda 8."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from fastapi_zeebe._client.admission import Lane
from fastapi_zeebe._client.backends.activation_age import ActivationAge
from fastapi_zeebe._client.backends.camunda8.answers import expected, read_job
from fastapi_zeebe._client.backends.camunda8.base import Camunda8Base, given
from fastapi_zeebe._client.http.channel import Channel, milliseconds, segment
from fastapi_zeebe._model.backend import JobRef, Poll
from fastapi_zeebe._model.errors import Conflict, EngineRejected
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.listeners import AdHocResult, UserTaskResult
from fastapi_zeebe._model.names import to_camel
from fastapi_zeebe._model.outcomes import Complete, Fail, HandBack, ThrowError
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._telemetry.logs import log

_OVERDUE_AFTER = 10
# The gateway asks its partitions in turn, and waits 15 s for each silent one before `requestTimeout` even starts.
_SILENT_PARTITIONS_TIME = 30
_LONGEST_MESSAGE = 10_000


class Camunda8Jobs(Camunda8Base):
    def __init__(self, channel: Channel, settings: ZeebeSettings) -> None:
        super().__init__(channel, settings)
        self._worker_name = settings.worker_name
        self.activation_age = ActivationAge()

    async def activate(self, poll: Poll) -> list[Job]:
        body: dict[str, Any] = {
            "type": poll.type,
            "worker": self._worker_name,
            "timeout": milliseconds(poll.lease),
            "maxJobsToActivate": poll.count,
            "requestTimeout": milliseconds(poll.wait) or -1,
            "tenantIds": poll.tenants,
        }
        if poll.fetch.names is not None:
            body["fetchVariable"] = poll.fetch.names
        if self._fencing:
            body["withLease"] = True
        sent = time.monotonic()
        due_in = poll.wait + min(_OVERDUE_AFTER, self._channel.timeout)
        overdue = asyncio.get_running_loop().call_later(due_in, poll.on_overdue)
        try:
            timeout = due_in + _SILENT_PARTITIONS_TIME
            answer = await self._channel.send("POST", "/jobs/activation", body, Lane.WAIT, timeout, job_traffic=True)
        finally:
            overdue.cancel()
        received = time.monotonic()
        jobs = []
        with expected():
            for item in answer["jobs"] or ():
                try:
                    age = self.activation_age.of((item.get("deadline") or 0) / 1000 - poll.lease, sent, received)
                    jobs.append(read_job(item, poll.type, poll.fetch, age))
                except (KeyError, TypeError, AttributeError):
                    log.error("a malformed job of type %r was left to its lease", poll.type)
        return jobs

    async def renew(self, job: JobRef, lease: float, timeout: float | None = None) -> None:
        try:
            await self._send("PATCH", job, "", {"changeset": {"timeout": milliseconds(lease)}}, timeout)
        except EngineRejected as error:
            # For a job that is not active, the spec says 409 and the gateway answers 400.
            if error.status == 400:
                raise Conflict(str(error), error.status, error.title, error.detail) from None
            raise

    async def update_job(self, job: JobRef, retries: int | None, lease: float | None) -> None:
        changes = given(retries=retries, timeout=None if lease is None else milliseconds(lease))
        await self._send("PATCH", job, "", {"changeset": changes})

    def report(self, job: JobRef, outcome: Complete | ThrowError | Fail) -> Coroutine[Any, Any, None]:
        if isinstance(outcome, Complete):
            verb, body = "/completion", {"variables": outcome.variables}
            if outcome.result is not None:
                body["result"] = write_result(outcome.result)
        elif isinstance(outcome, ThrowError):
            verb = "/error"
            message = outcome.message[:_LONGEST_MESSAGE]
            body = given(errorCode=outcome.code, errorMessage=message or None, variables=outcome.variables or None)
        else:
            verb = "/failure"
            body = given(
                retries=outcome.retries,
                errorMessage=outcome.message[:_LONGEST_MESSAGE],
                retryBackOff=milliseconds(outcome.backoff),
                variables=outcome.variables or None,
            )
        return self._send("POST", job, verb, body)

    async def hand_back(self, job: Job, after: float) -> None:
        await self.report(job, HandBack(after).as_failure(job.retries))

    def _send(
        self, method: str, job: JobRef, verb: str, body: dict[str, Any], timeout: float | None = None
    ) -> Coroutine[Any, Any, None]:
        if job.lease_token is not None:
            body["jobLeaseToken"] = job.lease_token
        lane = Lane.REPORT if verb in ("/completion", "/failure") else Lane.JOB_UPDATE
        return self._channel.send(method, f"/jobs/{segment(job.key)}{verb}", body, lane, timeout, job_traffic=True)


def write_result(result: UserTaskResult | AdHocResult) -> dict[str, Any]:
    if isinstance(result, AdHocResult):
        pairs: list[tuple[str, Any]] = [(item, {}) if isinstance(item, str) else item for item in result.activate]
        return {
            "type": "adHocSubProcess",
            "activateElements": [{"elementId": element, "variables": variables} for element, variables in pairs],
            "isCompletionConditionFulfilled": result.completed,
            "isCancelRemainingInstances": result.cancel_remaining,
        }
    if result.denied_reason is not None:
        return {"type": "userTask", "denied": True, "deniedReason": result.denied_reason}
    return {"type": "userTask", "corrections": {to_camel(name): value for name, value in result.corrections.items()}}
