"""Camunda user tasks: each change to one is a transition that its task listeners may correct or deny."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from fastapi_zeebe._embedded.bpmn import Listener
from fastapi_zeebe._embedded.engine.errors import InvalidArgument, InvalidState, NotFound, Stuck
from fastapi_zeebe._embedded.engine.records import Job, Report, Token, Transition, UserTask, Variables, appended

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime

DEFAULT_PRIORITY = 50
_DENIABLE = ("ASSIGNING", "UPDATING", "COMPLETING")


def _given(changes: Variables | None) -> Variables:
    """The attributes to change. Null leaves an attribute alone, and an empty string clears it."""
    return {name: None if value == "" else value for name, value in (changes or {}).items() if value is not None}


def check_listener_report(job: Job, report: Report) -> None:
    result = report.result or {}
    refusal = f"Expected to complete the task listener job with key '{job.key}', but"
    if report.variables:
        raise InvalidArgument(f"{refusal} variables were given, which task listeners do not support")
    if result.get("denied") and _given(result.get("corrections")):
        raise InvalidArgument(f"{refusal} it both denies the transition and corrects the task")
    if result.get("denied") and job.listener_event not in _DENIABLE:
        raise InvalidArgument(f"{refusal} denying is not supported for {job.listener_event} listeners")


class UserTasks:
    """The Camunda user tasks of one engine."""

    def __init__(self, runtime: Runtime) -> None:
        self.by_key: dict[int, UserTask] = {}
        self._runtime = runtime

    def create(self, token: Token, attributes: Variables, form_key: int | None, external_form: str | None) -> None:
        runtime, assignee = self._runtime, attributes["assignee"]
        task = UserTask(runtime.new_key(), token, runtime.clock.now(), attributes, form_key, external_form, assignee)
        self.by_key[task.key] = token.user_task = task
        token.instance.user_tasks = appended(token.instance.user_tasks, task)
        # The model's assignee arrives in a transition of its own, which an assigning listener can deny.
        task.attributes["assignee"] = None

        def assign() -> None:
            if assignee:
                self._begin(task, "assigning", "", {"assignee": assignee})

        self._begin(task, "creating", "", {}, assign)

    def assign(self, key: int, assignee: str, allow_override: bool, action: str | None) -> Transition:
        task = self._idle(key, "assign")
        if not allow_override and task.attributes["assignee"] not in (None, assignee):
            raise InvalidState(f"Expected to claim user task with key '{key}', but it has already been assigned")
        action = action or ("unassign" if not assignee else "assign" if allow_override else "claim")
        return self._begin(task, "assigning", action, {"assignee": assignee})

    def update(self, key: int, changes: Variables, action: str | None) -> Transition:
        return self._begin(self._idle(key, "update"), "updating", action or "update", changes)

    def update_variables(self, key: int, variables: Variables, write: Callable[[], None]) -> Transition:
        transition = self._begin(self._idle(key, "update"), "updating", "", {}, write)
        transition.variables = variables
        return transition

    def complete(self, key: int, variables: Variables, action: str | None) -> Transition:
        task = self._idle(key, "complete")

        def finish() -> None:
            task.state, task.ended = "COMPLETED", self._runtime.clock.now()
            self._runtime.complete(task.token, variables)

        transition = self._begin(task, "completing", action or "complete", {}, finish)
        transition.variables = variables
        return transition

    def cancel(self, task: UserTask) -> None:
        self._abandon_transition(task)

        def finish() -> None:
            self.discard(task)
            self._runtime.terminated(task.token)

        self._begin(task, "canceling", "", {}, finish)

    def discard(self, task: UserTask) -> None:
        """Cancel a task at once, without its listeners."""
        self._abandon_transition(task)
        task.state, task.ended = "CANCELED", self._runtime.clock.now()

    def _abandon_transition(self, task: UserTask) -> None:
        if task.transition is not None:
            self._close(task, f"The user task with key '{task.key}' was canceled")

    def _idle(self, key: int, verb: str) -> UserTask:
        task = self.by_key.get(key)
        if task is None or task.ended is not None:
            raise NotFound(f"Expected to {verb} user task with key '{key}', but no such user task was found")
        if task.state != "CREATED":
            raise InvalidState(f"Expected to {verb} user task with key '{key}', but it is in state '{task.state}'")
        return task

    def _begin(
        self, task: UserTask, event: str, action: str, changes: Variables, apply: Callable[[], None] = lambda: None
    ) -> Transition:
        task.state = event.upper()
        task.transition = Transition(event, action, task.attributes | _given(changes), apply)
        listeners = [listener for listener in task.token.element.task_listeners if listener.event_type == event]
        self._runtime.schedule(partial(self._run_listener, task, listeners, 0), task.token)
        return task.transition

    def _run_listener(self, task: UserTask, listeners: Sequence[Listener], index: int, token: Token) -> None:
        transition = task.transition
        assert transition is not None
        if index == len(listeners):
            task.attributes = transition.attributes
            self._close(task, None)
            transition.apply()
            return

        def done(token: Token, report: Report) -> None:
            result = report.result or {}
            if result.get("denied"):
                reason = result.get("deniedReason") or ""
                self._close(
                    task, f"A task listener denied {transition.event} user task '{task.key}'. Reason: '{reason}'"
                )
                return
            transition.attributes = transition.attributes | _given(result.get("corrections"))
            self._runtime.schedule(partial(self._run_listener, task, listeners, index + 1), token)

        check = _keep_assignee if transition.event == "creating" and task.modelled_assignee else None
        try:
            self._runtime.jobs.create_for_listener(
                token, listeners[index], "TASK_LISTENER", done, user_task=_describe(task, transition), check=check
            )
        except Stuck as stuck:
            stuck.retry = partial(self._run_listener, task, listeners, 0)
            raise

    def _close(self, task: UserTask, rejection: str | None) -> None:
        transition = task.transition
        assert transition is not None
        task.state, task.transition = "CREATED", None
        transition.open, transition.rejection = False, rejection
        for callback in transition.on_end:
            callback()


def _keep_assignee(result: Variables) -> None:
    if "assignee" in _given(result.get("corrections")):
        raise InvalidArgument("A creating listener cannot correct the assignee of a task that the model assigns")


def _describe(task: UserTask, transition: Transition) -> Variables:
    changed = [name for name, value in transition.attributes.items() if value != task.attributes[name]]
    return {
        **transition.attributes,
        "action": transition.action,
        "changedAttributes": sorted(changed + ["variables"] * bool(transition.variables)),
        "formKey": str(task.form_key) if task.form_key else None,
        "userTaskKey": str(task.key),
    }
