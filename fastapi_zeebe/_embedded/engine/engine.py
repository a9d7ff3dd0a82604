"""The commands that the engine takes. Each runs until every token waits again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from fastapi_zeebe._embedded.dmn import Evaluation
from fastapi_zeebe._embedded.engine import limits
from fastapi_zeebe._embedded.engine.behaviors.ad_hoc import AdHocSubProcess, check_activations
from fastapi_zeebe._embedded.engine.clock import Alarm, to_datetime
from fastapi_zeebe._embedded.engine.cluster_variables import ClusterVariable
from fastapi_zeebe._embedded.engine.errors import InvalidArgument, InvalidState, NotFound
from fastapi_zeebe._embedded.engine.instances import find_element
from fastapi_zeebe._embedded.engine.jobs import DEFAULT_RETRIES, Answer
from fastapi_zeebe._embedded.engine.lone_jobs import listener_facts, lone_token
from fastapi_zeebe._embedded.engine.messages import Message
from fastapi_zeebe._embedded.engine.migration import migrate
from fastapi_zeebe._embedded.engine.modification import Activation, modify
from fastapi_zeebe._embedded.engine.records import (
    DEFAULT_TENANT,
    Decision,
    Definition,
    Incident,
    Instance,
    Job,
    JobState,
    Phase,
    Report,
    Transition,
    UserTask,
    Variables,
)
from fastapi_zeebe._embedded.engine.repository import Deployment
from fastapi_zeebe._embedded.engine.runtime import Runtime

P = ParamSpec("P")
T = TypeVar("T")
Given = Mapping[str, Any] | None


def _command(method: Callable[Concatenate[Engine, P], T]) -> Callable[Concatenate[Engine, P], T]:
    @functools.wraps(method)
    def run(self: Engine, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if self._busy:  # Called by a job's answer: the outer command drains the queue.
            return method(self, *args, **kwargs)
        self._busy = True
        try:
            self._ring_alarms()
            result = method(self, *args, **kwargs)
            self.runtime.drain()
            self._ring_alarms()
            return result
        finally:
            self._busy = False
            for observer in self.observers:
                observer()

    return run


def _copy(variables: Given) -> Variables:
    if not variables:
        return {}
    if max(map(len, variables)) > limits.MAX_VARIABLE_NAME:
        raise InvalidArgument(f"Expected variable names of at most {limits.MAX_VARIABLE_NAME} characters")
    return dict(variables)


def _shortened(message: str | None) -> str | None:
    too_long = message and len(message) > limits.MAX_ERROR_MESSAGE
    return f"{message[: limits.MAX_ERROR_MESSAGE]}..." if message and too_long else message


def _check_assignable(instance: Instance, business_id: str) -> None:
    if instance.caller is not None or instance.business_id not in (None, business_id):
        problem = "it is not a root instance" if instance.caller else "it has another"
        raise InvalidState(f"Expected to assign a business id to process instance '{instance.key}', but {problem}")


class Engine:
    """An in-memory Zeebe. It is synchronous, and not safe to use from two threads at once.

    A refused command raises a `Rejection`. Variables are plain JSON values, keys are integers and times milliseconds.
    """

    def __init__(self, *, multi_tenancy: bool = False) -> None:
        self.multi_tenancy = multi_tenancy
        self.runtime = runtime = Runtime()
        self.observers: list[Callable[[], None]] = []
        """Called after each command."""
        self.definitions: Mapping[int, Definition] = runtime.repository.processes.by_key
        self.instances: Mapping[int, Instance] = runtime.instances.by_key
        self.jobs: Mapping[int, Job] = runtime.jobs.by_key
        self.incidents: Mapping[int, Incident] = runtime.incidents
        self.user_tasks: Mapping[int, UserTask] = runtime.user_tasks.by_key
        self.doubts: Sequence[str] = runtime.doubts
        """Those of `warnings` that say where a cluster may act otherwise."""
        self.warnings: Sequence[str] = runtime.warnings
        """Things in the models that their author is unlikely to want, each once. They are also logged."""
        self._clock = runtime.clock
        self._busy = False

    # Time

    def now(self) -> int:
        return self._clock.now()

    def next_due(self) -> int | None:
        """When the next timer, lease, back-off or buffered message runs out."""
        return self._clock.next_due()

    @_command
    def advance(self, milliseconds: int) -> None:
        """Move the clock on. What falls due happens in order, each at its own time."""
        if not 0 <= milliseconds <= limits.LAST_MILLISECOND - self.now():
            raise InvalidArgument("Expected to move the clock forward, to no later than the year 9999")
        self._clock.shift(milliseconds)

    @_command
    def pin_clock(self, timestamp: int) -> None:
        if not 0 <= timestamp <= limits.LAST_MILLISECOND:
            raise InvalidArgument("Expected a timestamp between the years 1970 and 9999")
        self._clock.pinned = timestamp

    @_command
    def reset_clock(self) -> None:
        self._clock.pinned, self._clock.offset = None, 0

    @_command
    def ring_early(self, alarm: Alarm) -> None:
        """End one timer or back-off now. The clock does not move, so nothing else falls due."""
        if action := alarm.action:
            self._clock.cancel(alarm)
            action()

    def tick(self) -> None:
        """Let what is due happen. Every command does this first."""
        due = self.next_due()
        if due is not None and due <= self.now():
            self.advance(0)

    def _ring_alarms(self) -> None:
        clock = self._clock
        due = clock.next_due()
        if due is None or due > (now := clock.now()):
            return
        allowed = len(clock) + limits.MAX_TIMERS_PER_ADVANCE
        while due is not None and due <= now:
            allowed -= 1
            if allowed < 0:
                clock.shift(due - 1 - now)
                raise InvalidArgument(
                    f"Moving the clock fired {limits.MAX_TIMERS_PER_ADVANCE} repeating timers, which is the limit. "
                    f"It has stopped at {to_datetime(due).isoformat()}."
                )
            clock.ringing = due
            try:
                clock.pop()()
                self.runtime.drain()
            finally:
                clock.ringing = None
            due = clock.next_due()

    # Resources

    @_command
    def deploy(self, files: Iterable[tuple[str, bytes]], tenant_id: str = DEFAULT_TENANT) -> Deployment:
        """Deploy files, each a name and its content: all of them, or none."""
        self.runtime.on_change(None)
        return self.runtime.repository.deploy(list(files), tenant_id)

    @_command
    def delete_resource(self, key: int, *, drain: bool = True, history: bool = False) -> None:
        """Without `drain`, a process with running instances is not deleted. `history` forgets its ended instances."""
        self.runtime.repository.delete(key, drain)
        self.runtime.on_change(None)
        if history:
            self.runtime.instances.forget_ended(key)

    def evaluate_decision(
        self, key_or_id: int | str, variables: Given = None, *, tenant_id: str = DEFAULT_TENANT
    ) -> tuple[Decision, Evaluation]:
        decision = self.runtime.repository.decisions.find("decision", tenant_id, key_or_id)
        return decision, decision.requirements.graph.evaluate(decision.id, variables or {}, now=to_datetime(self.now()))

    # Cluster variables. Those without a tenant are global.

    @_command
    def create_cluster_variable(
        self, tenant_id: str | None, name: str, value: Any, metadata: Given = None
    ) -> ClusterVariable:
        variable = ClusterVariable(self.runtime.new_key(), tenant_id, name, value, dict(metadata or {}))
        self.runtime.cluster_variables.add(variable)
        self.runtime.on_change(None)
        return variable

    @_command
    def update_cluster_variable(
        self, tenant_id: str | None, name: str, value: Any, metadata: Given = None
    ) -> ClusterVariable:
        variable = self.runtime.cluster_variables.find(tenant_id, name)
        variable.value, variable.metadata = value, dict(metadata or {})
        self.runtime.on_change(None)
        return variable

    @_command
    def delete_cluster_variable(self, tenant_id: str | None, name: str) -> None:
        self.runtime.cluster_variables.delete(tenant_id, name)
        self.runtime.on_change(None)

    # Instances

    @_command
    def create_instance(
        self,
        key_or_id: int | str,
        variables: Given = None,
        *,
        version: int = -1,
        tenant_id: str = DEFAULT_TENANT,
        business_id: str | None = None,
        tags: Sequence[str] = (),
        start_at: Sequence[str] = (),
        terminate_after: Sequence[str] = (),
    ) -> Instance:
        instances = self.runtime.instances
        definition = self.runtime.repository.processes.find("process definition", tenant_id, key_or_id, version)
        last = tuple(find_element(definition, element_id).id for element_id in terminate_after)
        instance = instances.start(definition, _copy(variables), instances.entry_points(definition, start_at))
        instance.business_id, instance.tags, instance.terminate_after = business_id, tuple(tags), last
        return instance

    @_command
    def cancel_instance(self, key: int) -> None:
        self.runtime.instances.cancel(key)

    @_command
    def migrate_instance(self, key: int, definition_key: int, mapping: Sequence[tuple[str, str]]) -> None:
        """Move an instance to another definition. `mapping` pairs its element ids with those of the target."""
        migrate(self.runtime, key, definition_key, mapping)

    @_command
    def modify_instance(self, key: int, activate: Sequence[Activation], terminate: Sequence[int | str]) -> None:
        """Activate elements, and then terminate element instances, given by key or by their element's id."""
        checked = [
            activation._replace(variables=[(scope, _copy(given)) for scope, given in activation.variables])
            for activation in activate
        ]
        modify(self.runtime, key, checked, terminate)

    @_command
    def set_variables(self, key: int, variables: Given, *, local: bool = False) -> Transition | None:
        """On a user task, this is a transition that its `updating` listeners see."""
        token, given = self.runtime.tokens.get(key), _copy(variables)
        if token is None or token.ended is not None:
            raise NotFound(f"Expected to update variables for element with key '{key}', but no such element was found")
        write = functools.partial(token.set_local if local else token.propagate, given)
        if token.user_task is not None and token.user_task.ended is None and token.user_task.transition is None:
            return self.runtime.user_tasks.update_variables(token.user_task.key, given, write)
        write()
        self.runtime.on_change(token.instance)
        return None

    @_command
    def resolve_incident(self, key: int) -> None:
        incident = self.incidents.get(key)
        if incident is None or not incident.active:
            raise NotFound(f"Expected to resolve incident with key '{key}', but no such incident was found")
        if incident.job is not None and incident.job.retries <= 0:
            raise InvalidState(
                f"Expected to resolve incident with key '{key}', but job with key '{incident.job.key}' has no retries "
                "left. Please update the job retries and retry resolving the incident"
            )
        self.runtime.close_incident(incident)
        if incident.job is not None:
            self.runtime.jobs.offer(incident.job)
        elif incident.retry is not None:
            self.runtime.schedule(incident.retry, incident.token)

    @_command
    def activate_ad_hoc(self, key: int, activations: Sequence[Variables], *, cancel_others: bool = False) -> None:
        """Activate elements of an ad-hoc sub-process. Each activation has an `elementId`, and may have `variables`."""
        token = self.runtime.tokens.get(key)
        if token is None or token.ended is not None or not isinstance(token.behavior, AdHocSubProcess):
            raise NotFound(f"Expected to find an ad-hoc sub-process instance with key '{key}', but none was found")
        if token.phase is not Phase.ACTIVE:
            raise InvalidState(f"Expected the ad-hoc sub-process instance with key '{key}' to be active, but it is not")
        check_activations(token, activations)
        token.behavior.activate(token, activations, cancel_others)

    # Messages, signals and conditions

    @_command
    def publish_message(
        self,
        name: str,
        correlation_key: str = "",
        variables: Given = None,
        *,
        time_to_live: int = 0,
        message_id: str | None = None,
        tenant_id: str = DEFAULT_TENANT,
        business_id: str | None = None,
    ) -> Message:
        """The message's `reached` holds the instances that it has reached so far."""
        address = (tenant_id, name, correlation_key)
        message = Message(self.runtime.new_key(), address, _copy(variables), message_id, business_id)
        self.runtime.messages.publish(message, time_to_live)
        return message

    @_command
    def broadcast_signal(self, name: str, variables: Given = None, *, tenant_id: str = DEFAULT_TENANT) -> int:
        self.runtime.events.broadcast(tenant_id, name, _copy(variables))
        return self.runtime.new_key()

    @_command
    def evaluate_conditions(
        self, variables: Given, *, definition_key: int | None = None, tenant_id: str = DEFAULT_TENANT
    ) -> list[Instance]:
        """Start an instance at each conditional start event that the variables satisfy, in one process or in all."""
        if definition_key is not None:
            self.runtime.repository.processes.find("process definition", tenant_id, definition_key)
        return self.runtime.conditions.start_instances(_copy(variables), tenant_id, definition_key)

    # Jobs

    @_command
    def activate_jobs(
        self,
        job_type: str,
        limit: int,
        timeout: int,
        *,
        worker: str = "",
        tenant_ids: Sequence[str] | None = None,
        with_lease: bool = False,
        fits: Callable[[Job], bool] | None = None,
        among: Sequence[Job] | None = None,
    ) -> list[Job]:
        """Take up to `limit` jobs, of any tenant by default. The batch ends before the first job that `fits` refuses;
        if that is the very first, it is too large ever to be delivered, and gets an incident.

        A stream names its jobs in `among`. Otherwise the most urgent ones are taken.
        """
        jobs, batch = self.runtime.jobs, list[Job]()
        most_urgent = iter(lambda: jobs.next(job_type, tenant_ids, with_lease), None)
        named = (job for job in among or () if job.state is JobState.ACTIVATABLE)
        candidates = most_urgent if among is None else named
        while len(batch) < limit and (job := next(candidates, None)):
            if fits is None or fits(job):
                jobs.activate(job, worker, timeout, with_lease)
                batch.append(job)
            elif batch:
                break
            else:
                jobs.refuse_oversized(job)
        return batch

    @_command
    def complete_job(
        self,
        key: int,
        variables: Given = None,
        *,
        result: Variables | None = None,
        lease_token: str | None = None,
        business_id: str | None = None,
    ) -> None:
        job = self.jobs.get(key)
        if business_id and job and job.ended is None:
            _check_assignable(job.instance, business_id)
        job = self.runtime.jobs.complete(key, Report("completed", _copy(variables), result), lease_token)
        job.instance.business_id = job.instance.business_id or business_id

    @_command
    def fail_job(
        self,
        key: int,
        retries: int = 0,
        message: str | None = None,
        *,
        backoff: int = 0,
        variables: Given = None,
        lease_token: str | None = None,
    ) -> None:
        report = Report("failed", _copy(variables), retries=retries, message=_shortened(message), backoff=backoff)
        self.runtime.jobs.fail(key, report, lease_token)

    @_command
    def throw_error(
        self,
        key: int,
        code: str,
        message: str | None = None,
        *,
        variables: Given = None,
        lease_token: str | None = None,
    ) -> None:
        report = Report("error", _copy(variables), message=_shortened(message), error_code=code)
        self.runtime.jobs.throw_error(key, report, lease_token)

    @_command
    def update_job(
        self,
        key: int,
        *,
        retries: int | None = None,
        timeout: int | None = None,
        priority: int | None = None,
        lease_token: str | None = None,
    ) -> None:
        changes = {"retries": retries, "timeout": timeout, "priority": priority}
        self.runtime.jobs.update(key, {name: new for name, new in changes.items() if new is not None}, lease_token)

    @_command
    def expire_job(self, key: int) -> None:
        """End an activated job's lease now, as if its deadline had passed."""
        self.runtime.jobs.expire(key)

    @_command
    def answer_jobs(self, job_type: str, answer: Answer | None) -> None:
        """Have each job of a type, waiting ones too, answered at once instead of delivered. `None` ends that.

        The job is completed with what `answer(job)` returns, unless it has called `complete_job`, `fail_job` or
        `throw_error` itself. If it raises, the job gets an incident.
        """
        self.runtime.jobs.set_answer(job_type, answer)

    @_command
    def create_job(
        self,
        job_type: str,
        variables: Given = None,
        *,
        headers: Mapping[str, str] | None = None,
        retries: int = DEFAULT_RETRIES,
        tenant_id: str = DEFAULT_TENANT,
        kind: str = "BPMN_ELEMENT",
        listener_event: str | None = None,
        user_task: Given = None,
        business_id: str | None = None,
    ) -> Job:
        """A job with no model. It has an instance to itself, which ends with it.

        For a `TASK_LISTENER`, `user_task` overrides what the job says about its task, by the REST API's field names.
        """
        token = lone_token(self.runtime, _copy(variables), tenant_id, business_id, kind)
        more = listener_facts(kind, listener_event, user_task or {}, self.runtime.new_key())
        return self.runtime.jobs.create(
            token, job_type, retries, dict(headers or {}), self.runtime.complete_with_report, kind=kind, **more
        )

    # User tasks. A transition stays open while its listeners' jobs are.

    @_command
    def complete_user_task(self, key: int, variables: Given = None, *, action: str | None = None) -> Transition:
        return self.runtime.user_tasks.complete(key, _copy(variables), action)

    @_command
    def assign_user_task(
        self, key: int, assignee: str, *, allow_override: bool = True, action: str | None = None
    ) -> Transition:
        """An empty assignee unassigns."""
        return self.runtime.user_tasks.assign(key, assignee, allow_override, action)

    @_command
    def update_user_task(self, key: int, changes: Given, *, action: str | None = None) -> Transition:
        return self.runtime.user_tasks.update(key, dict(changes or {}), action)
