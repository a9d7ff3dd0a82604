"""Jobs: their queues, leases and outcomes."""

from __future__ import annotations

import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from fastapi_zeebe._embedded.bpmn import EventKind, Listener
from fastapi_zeebe._embedded.engine import limits
from fastapi_zeebe._embedded.engine.errors import InvalidArgument, InvalidState, NotFound, Rejection
from fastapi_zeebe._embedded.engine.expressions import unusable
from fastapi_zeebe._embedded.engine.records import Job, JobState, Report, Token, Variables
from fastapi_zeebe._embedded.engine.user_tasks import check_listener_report

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime

Answer = Callable[[Job], Mapping[str, Any] | None]
Then = Callable[[Token, Report], None]

DEFAULT_RETRIES = 3
_NO_RETRIES = {
    "BPMN_ELEMENT": "JOB_NO_RETRIES",
    "EXECUTION_LISTENER": "EXECUTION_LISTENER_NO_RETRIES",
    "TASK_LISTENER": "TASK_LISTENER_NO_RETRIES",
    "AD_HOC_SUB_PROCESS": "AD_HOC_SUB_PROCESS_NO_RETRIES",
}
JOB_KINDS = tuple(_NO_RETRIES)


class Jobs:
    """The jobs of one engine."""

    def __init__(self, runtime: Runtime) -> None:
        self.by_key: dict[int, Job] = {}
        self.fresh_types: dict[str, None] = {}
        """Types that have gained an activatable job since the engine last told its observers."""
        self.waiting: defaultdict[str, set[int]] = defaultdict(set)
        """By type, the keys of the jobs that wait for a worker."""
        self.on_offer: Callable[[Job], None] = lambda job: None
        """Told of each job as it becomes activatable."""
        self._runtime = runtime
        self._clock = runtime.clock
        self._answers: dict[str, Answer] = {}
        # One heap for each type, tenant and whether the job was ever leased. Stale entries are skipped, not removed.
        self._queues: dict[str, dict[tuple[str, bool], list[tuple[int, int, int]]]] = {}
        self._places = itertools.count(1)

    def create(
        self, token: Token, job_type: str, retries: int, headers: dict[str, str], then: Then, **more: Any
    ) -> Job:
        now = self._clock.now()
        job = Job(self._runtime.new_key(), job_type, token, retries, headers, now, then, updated=now, **more)
        self.by_key[job.key] = token.job = job
        token.instance.jobs.append(job)
        self.offer(job)
        return job

    def create_for_element(self, token: Token, headers: dict[str, str], then: Then, **more: Any) -> Job:
        element, expressions = token.element, self._runtime.expressions
        job_type = self._job_type(element.job_type or "", token)
        retries = expressions.retries(element.retries, token, DEFAULT_RETRIES)
        priority = element.setting("jobPriorityDefinition", "priority")
        priority = priority or token.instance.definition.process.setting("jobPriorityDefinition", "priority")
        more["priority"] = (
            expressions.integer(priority, token, 0) if priority and self._runtime.minor_version >= 10 else 0
        )
        return self.create(token, job_type, retries, headers, then, **more)

    def create_for_listener(self, token: Token, listener: Listener, kind: str, then: Then, **more: Any) -> Job:
        job_type = self._job_type(listener.job_type, token)
        retries = self._runtime.expressions.retries(listener.retries, token, DEFAULT_RETRIES)
        event = re.sub("(?=[A-Z])", "_", listener.event_type).upper()
        headers = token.element.headers | listener.headers
        return self.create(token, job_type, retries, headers, then, kind=kind, listener_event=event, **more)

    def _job_type(self, source: str, token: Token) -> str:
        job_type = self._runtime.expressions.string(source, token)
        if not job_type:
            raise unusable(source, "a job type that is not empty")
        return job_type

    # Delivery

    def offer(self, job: Job) -> None:
        """Make a job activatable."""
        self._move(job, JobState.ACTIVATABLE)
        job.deadline, job.place = None, next(self._places)
        if job.type in self._answers:
            self._runtime.schedule(partial(self._answer, job), job.token)
            return
        lane = (job.token.instance.definition.tenant_id, job.lease_token is not None)
        queue = self._queues.setdefault(job.type, {}).setdefault(lane, [])
        heapq.heappush(queue, (-job.priority, job.key, job.place))
        self.fresh_types[job.type] = None
        self.on_offer(job)
        self.waiting[job.type].add(job.key)

    def next(self, job_type: str, tenants: Sequence[str] | None, with_lease: bool) -> Job | None:
        """The job with the highest priority that a poll may take. A job once leased goes only to polls with a lease."""
        heads = []
        for (tenant, leased), queue in self._queues.get(job_type, {}).items():
            if (tenants is None or tenant in tenants) and (with_lease or not leased):
                while queue and self._is_stale(queue[0]):
                    heapq.heappop(queue)
                if queue:
                    heads.append(queue[0])
        return self.by_key[min(heads)[1]] if heads else None

    def _is_stale(self, entry: tuple[int, int, int]) -> bool:
        job = self.by_key.get(entry[1])
        return job is None or job.state is not JobState.ACTIVATABLE or job.place != entry[2]

    def activate(self, job: Job, worker: str, timeout: int, with_lease: bool) -> None:
        job.state, job.worker = JobState.ACTIVATED, worker
        self.waiting[job.type].discard(job.key)
        job.deliveries += 1
        if with_lease:
            job.lease_token = f"{self._runtime.new_key():x}"
        self._hold(job, timeout)

    def _hold(self, job: Job, timeout: int) -> None:
        self._clock.cancel(job.alarm)
        job.deadline = min(self._clock.now() + timeout, limits.LAST_MILLISECOND)
        job.alarm = self._clock.at(job.deadline, partial(self._time_out, job))
        self._runtime.on_change(job.instance)

    def _time_out(self, job: Job) -> None:
        job.last_event = "TIMED_OUT"
        self.offer(job)

    def expire(self, key: int) -> None:
        job = self._live(key, "time out")
        if job.state is not JobState.ACTIVATED:
            raise InvalidState(f"Expected to time out job with key '{key}', but it is not activated")
        self._time_out(job)

    def refuse_oversized(self, job: Job) -> None:
        self._move(job, JobState.FAILED)
        message = f"The job with key '{job.key}' can not be activated, because it is over 4 MB or nested too deeply."
        self._runtime.raise_incident(job.token, "MESSAGE_SIZE_EXCEEDED", message, job=job)

    def set_answer(self, job_type: str, answer: Answer | None) -> None:
        if answer is None:
            self._answers.pop(job_type, None)
            return
        self._answers[job_type] = answer
        while job := self.next(job_type, None, with_lease=True):
            self.offer(job)

    def _answer(self, job: Job, _: Token) -> None:
        answer = self._answers.get(job.type)
        if job.state is not JobState.ACTIVATABLE:
            return
        if answer is None:
            self.offer(job)
            return
        if job.deliveries:
            self._runtime.count_step(job.token)
        job.state, job.lease_token, job.worker = JobState.ACTIVATED, None, "answer"
        job.deliveries += 1
        try:
            variables = answer(job)
            if job.state is JobState.ACTIVATED:
                self.complete(job.key, Report("completed", dict(variables or {})), None)
        except Exception as error:  # Raising it would leave the queue of steps half drained.
            reason = str(error) if isinstance(error, Rejection) else type(error).__name__
            if job.state is JobState.ACTIVATED:
                self.fail(job.key, Report("failed", {}, retries=0, message=f"The job's answer raised: {reason}"), None)

    # Outcomes

    def complete(self, key: int, report: Report, lease_token: str | None) -> Job:
        job = self._reportable(key, "complete", lease_token)
        if job.kind == "TASK_LISTENER":
            check_listener_report(job, report)
        if job.check is not None:
            job.check(report.result or {})
        job.report = report
        self._end(job, JobState.COMPLETED)
        job.then(job.token, report)
        return job

    def fail(self, key: int, report: Report, lease_token: str | None) -> None:
        job = self._reportable(key, "fail", lease_token)
        job.report, job.retries, job.last_event = report, report.retries or 0, "FAILED"
        job.token.set_local(report.variables)
        if job.retries <= 0:
            self._move(job, JobState.FAILED)
            message = report.message or "No more retries left."
            self._runtime.raise_incident(job.token, _NO_RETRIES[job.kind], message, job=job)
        elif report.backoff > 0:
            self._move(job, JobState.BACKING_OFF)
            job.alarm = self._clock.at(self._clock.now() + report.backoff, partial(self.offer, job))
        else:
            self.offer(job)

    def throw_error(self, key: int, report: Report, lease_token: str | None) -> None:
        job = self._reportable(key, "throw an error for", lease_token)
        if job.kind.endswith("LISTENER"):
            raise InvalidState(f"Cannot throw BPMN error from {job.kind} job with key '{key}', type '{job.type}'")
        job.report, job.last_event = report, "ERROR_THROWN"
        events = self._runtime.events
        if catcher := events.find_catcher(job.token, EventKind.ERROR, report.error_code or ""):
            self._end(job, JobState.ERROR_THROWN)
            events.catch(*catcher, report.variables)
            return
        self._move(job, JobState.ERROR_THROWN)
        said = f" with message '{report.message}'" if report.message else ""
        message = events.uncaught(job.token, f"the code '{report.error_code}'{said}")
        self._runtime.raise_incident(job.token, "UNHANDLED_ERROR_EVENT", message, job=job)

    def update(self, key: int, changes: Variables, lease_token: str | None) -> None:
        job = self._live(key, "update")
        if lease_token is not None:
            _check_lease(job, "update", lease_token)
        if changes.get("retries", 1) < 1:
            raise InvalidArgument(f"Expected to update retries for job with key '{key}' with a positive amount")
        if "timeout" in changes and job.state is not JobState.ACTIVATED:
            raise InvalidArgument(f"Expected to update the timeout of job with key '{key}', but it is not active")
        job.updated = self._clock.now()
        self._runtime.on_change(job.instance)
        if "timeout" in changes:
            self._hold(job, max(changes["timeout"], 0))
        if "retries" in changes:
            job.retries, job.last_event = changes["retries"], "RETRIES_UPDATED"
        if "priority" in changes:
            job.priority = changes["priority"]
            if job.state is JobState.ACTIVATABLE:
                self.offer(job)

    def cancel(self, job: Job) -> None:
        self._end(job, JobState.CANCELED)
        for incident in job.token.incidents:
            if incident.job is job:
                self._runtime.close_incident(incident)

    def _move(self, job: Job, state: JobState) -> None:
        self._clock.cancel(job.alarm)
        job.state, job.alarm, job.updated = state, None, self._clock.now()
        self._runtime.on_change(job.instance)
        self.waiting[job.type].discard(job.key)

    def _end(self, job: Job, state: JobState) -> None:
        self._move(job, state)
        job.ended, job.last_event, job.token.job = job.updated, state, None

    def _live(self, key: int, verb: str) -> Job:
        job = self.by_key.get(key)
        if job is None or job.ended is not None:
            raise NotFound(f"Expected to {verb} job with key '{key}', but no such job was found")
        return job

    def _reportable(self, key: int, verb: str, lease_token: str | None) -> Job:
        """The job, if it can take a report. As in Zeebe, anyone may report unless it was activated with a lease."""
        job = self._live(key, verb)
        if job.state is not JobState.ACTIVATED and job.state is not JobState.ACTIVATABLE:
            state = "ERROR_THROWN" if job.state is JobState.ERROR_THROWN else "FAILED"
            raise InvalidState(f"Expected to {verb} job with key '{key}', but it is in state '{state}'")
        _check_lease(job, verb, lease_token)
        return job


def _check_lease(job: Job, verb: str, lease_token: str | None) -> None:
    if job.lease_token is not None and lease_token != job.lease_token:
        problem = "no lease token was given" if lease_token is None else "the lease token does not match"
        raise InvalidState(f"Expected to {verb} job with key '{job.key}', but it is leased and {problem}")
