"""Job activation and long polls."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.engine.limits import MAX_MESSAGE_BYTES
from fastapi_zeebe._embedded.engine.records import Job
from fastapi_zeebe._embedded.rest.bodies import Activation

NO_JOBS = b'{"jobs":[]}'
_DEFAULT_WAIT = 10_000
_JOB_OVERHEAD = 600
_FIELDS_SINCE = {
    "rootProcessInstanceKey": 9,
    "businessId": 10,
    "priority": 10,
    "physicalTenantId": 10,
    "jobLeaseToken": 10,
}


@dataclass(eq=False, slots=True)
class _Poll:
    request: Activation
    tenant_ids: list[str] | None
    answer: asyncio.Future[bytes]
    timeout: asyncio.TimerHandle | None = None


class Polls:
    def __init__(self, engine: Engine, minor_version: int) -> None:
        self.parked = 0
        self._engine = engine
        self._unknown_fields = [name for name, since in _FIELDS_SINCE.items() if since > minor_version]
        self._by_type: dict[str, dict[_Poll, None]] = {}
        self._serving = False

    def activate(
        self, request: Activation, tenant_ids: list[str] | None, *, may_wait: bool
    ) -> bytes | asyncio.Future[bytes]:
        batch, wait = self._take(request, tenant_ids), request.request_timeout or _DEFAULT_WAIT
        if batch or wait < 0 or not may_wait:
            return batch or NO_JOBS
        # The poll is not the caller's task: if that is cancelled it stays here, and strands the jobs that it takes.
        loop = asyncio.get_running_loop()
        poll = _Poll(request, tenant_ids, loop.create_future())
        poll.timeout = loop.call_later(wait / 1000, self._answer, poll, NO_JOBS)
        self._by_type.setdefault(request.type, {})[poll] = None
        self.parked += 1
        return poll.answer

    def serve(self) -> None:
        """Give new jobs to the polls that have waited longest."""
        jobs = self._engine.runtime.jobs
        if self._serving:  # Taking jobs is a command too, and so calls this again.
            return
        self._serving = True
        try:
            while jobs.fresh_types:
                job_type, _ = jobs.fresh_types.popitem()
                for poll in list(self._by_type.get(job_type, ())):
                    if jobs.next(job_type, poll.tenant_ids, bool(poll.request.with_lease)) and (
                        batch := self._take(poll.request, poll.tenant_ids)
                    ):
                        self._answer(poll, batch)
        finally:
            self._serving = False

    def release(self) -> None:
        for poll in [poll for polls in self._by_type.values() for poll in polls]:
            self._answer(poll, NO_JOBS)

    def _answer(self, poll: _Poll, body: bytes) -> None:
        polls = self._by_type[poll.request.type]
        del polls[poll]
        if not polls:
            del self._by_type[poll.request.type]
        self.parked -= 1
        if poll.timeout is not None:
            poll.timeout.cancel()
        if not poll.answer.done():
            poll.answer.set_result(body)

    def _take(self, request: Activation, tenant_ids: list[str] | None) -> bytes | None:
        payloads: dict[int, bytes] = {}
        room = MAX_MESSAGE_BYTES

        def fits(job: Job) -> bool:
            nonlocal room
            try:
                payload = to_json(job.fetch(request.fetch_variable))
            except PydanticSerializationError:  # Mappings have nested a value too deeply.
                return False
            size = len(payload) + _JOB_OVERHEAD
            if size > room:
                return False
            payloads[job.key], room = payload, room - size
            return True

        jobs = self._engine.activate_jobs(
            request.type,
            request.max_jobs_to_activate,
            request.timeout,
            worker=request.worker or "",
            tenant_ids=tenant_ids,
            with_lease=bool(request.with_lease),
            fits=fits,
        )
        if not jobs:
            return None
        # The variables were encoded to measure them, so they are spliced in rather than encoded again.
        encoded = [b'{"variables":%b,%b' % (payloads[job.key], to_json(self._describe(job))[1:]) for job in jobs]
        return b'{"jobs":[%b]}' % b",".join(encoded)

    def _describe(self, job: Job) -> dict[str, Any]:
        instance = job.token.instance
        definition = instance.definition
        fields = {
            "jobKey": str(job.key),
            "type": job.type,
            "processInstanceKey": str(instance.key),
            "rootProcessInstanceKey": str(instance.root_key),
            "processDefinitionKey": str(definition.key),
            "processDefinitionId": definition.id,
            "processDefinitionVersion": definition.version,
            "elementId": job.token.element.id,
            "elementInstanceKey": str(job.token.key),
            "customHeaders": job.headers,
            "worker": job.worker,
            "retries": job.retries,
            "deadline": job.deadline,
            "tenantId": definition.tenant_id,
            "physicalTenantId": "default",
            "tags": instance.tags,
            "businessId": instance.business_id,
            "kind": job.kind,
            "listenerEventType": job.listener_event,
            "userTask": job.user_task,
            "priority": job.priority,
            "jobLeaseToken": job.lease_token,
        }
        for name in self._unknown_fields:
            del fields[name]
        return fields
