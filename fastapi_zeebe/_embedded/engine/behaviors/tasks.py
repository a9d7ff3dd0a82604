"""Tasks: jobs, scripts, decisions and user tasks."""

import json
from datetime import datetime
from typing import Any

from fastapi_zeebe._embedded.bpmn import Kind
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior, describe_binding, named
from fastapi_zeebe._embedded.engine.clock import to_datetime
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.expressions import unusable
from fastapi_zeebe._embedded.engine.records import Token, Variables
from fastapi_zeebe._embedded.engine.timers import EXPECTED, to_moment
from fastapi_zeebe._embedded.engine.user_tasks import DEFAULT_PRIORITY
from fastapi_zeebe._embedded.feel import temporal, to_json

USER_TASK_JOB_TYPE = "io.camunda.zeebe:userTask"


class JobTask(Behavior):
    """An element whose work is a job."""

    def start(self, token: Token) -> None:
        headers = token.element.headers
        if token.element.linked_resources and token.kind in (Kind.SERVICE_TASK, Kind.SEND_TASK):
            links = [self._link(settings, token) for settings in token.element.linked_resources]
            headers = headers | {"linkedResources": json.dumps(links, separators=(",", ":"))}
        self.runtime.jobs.create_for_element(token, headers, self.runtime.complete_with_report)

    def _link(self, settings: dict[str, str], token: Token) -> Variables:
        repository, resource_id = self.runtime.repository, settings["resourceId"]
        file = repository.bound(repository.files, resource_id, settings, token)
        if file is None:
            wanted = f"'{resource_id}'{describe_binding(settings)}"
            raise Stuck("RESOURCE_NOT_FOUND", f"Expected to link a resource with id {wanted}, but none is deployed.")
        return {
            "resourceKey": str(file.key),
            "resourceType": settings["resourceType"],
            "linkName": settings.get("linkName") or None,
        }


class ScriptTask(JobTask):
    """A FEEL script, or a job."""

    def start(self, token: Token) -> None:
        element = token.element
        if element.job_type:
            super().start(token)
            return
        value = self.expressions.value(element.setting("script", "expression"), token)
        self.runtime.complete(token, {element.setting("script", "resultVariable"): value})


class BusinessRuleTask(JobTask):
    """A DMN decision, or a job."""

    def start(self, token: Token) -> None:
        element = token.element
        if element.job_type:
            super().start(token)
            return
        repository, settings = self.runtime.repository, element.extensions["calledDecision"]
        source = settings["decisionId"]
        decision = repository.bound(repository.decisions, self.expressions.string(source, token), settings, token)
        if decision is None:
            wanted = named(source) + describe_binding(settings)
            raise Stuck("CALLED_DECISION_ERROR", f"Expected to evaluate decision {wanted}, but no decision found")
        now = to_datetime(self.runtime.clock.now())
        evaluation = decision.requirements.graph.evaluate(decision.id, token.visible_variables(), now=now)
        if evaluation.failure:
            raise Stuck("DECISION_EVALUATION_ERROR", evaluation.failure)
        self.runtime.complete(token, {element.setting("calledDecision", "resultVariable"): to_json(evaluation.output)})


class UserTask(Behavior):
    """A Camunda user task with `zeebe:userTask`, and otherwise a job."""

    def start(self, token: Token) -> None:
        element, attributes, form_key = token.element, self._attributes(token), self._form_key(token)
        if "userTask" in element.extensions:
            attributes = {name: _iso_text(value) for name, value in attributes.items()}
            attributes["priority"] = self._priority(token)
            reference = element.setting("formDefinition", "externalReference")
            self.runtime.user_tasks.create(token, attributes, form_key, self.expressions.text(reference, token) or None)
            return
        attributes["formKey"] = str(form_key) if form_key else element.setting("formDefinition", "formKey")
        headers = {f"io.camunda.zeebe:{name}": _header(value) for name, value in attributes.items() if value}
        self.runtime.jobs.create(
            token, USER_TASK_JOB_TYPE, 1, element.headers | headers, self.runtime.complete_with_report
        )

    def cancel(self, token: Token) -> None:
        if token.user_task is not None and token.user_task.ended is None:
            self.runtime.user_tasks.cancel(token.user_task)
        else:
            super().cancel(token)

    def _attributes(self, token: Token) -> Variables:
        setting, expressions = token.element.setting, self.expressions
        assignee = setting("assignmentDefinition", "assignee")
        return {
            "assignee": expressions.text(assignee, token) or None if assignee.strip() else None,
            "candidateGroups": expressions.strings(setting("assignmentDefinition", "candidateGroups"), token),
            "candidateUsers": expressions.strings(setting("assignmentDefinition", "candidateUsers"), token),
            "dueDate": self._date(setting("taskSchedule", "dueDate"), token),
            "followUpDate": self._date(setting("taskSchedule", "followUpDate"), token),
        }

    def _priority(self, token: Token) -> int:
        source = token.element.setting("priorityDefinition", "priority")
        priority = self.expressions.integer(source, token, DEFAULT_PRIORITY)
        if not 0 <= priority <= 100:
            raise unusable(source, "a priority from 0 to 100")
        return priority

    def _date(self, source: str, token: Token) -> datetime | None:
        value = self.expressions.typed(source, token, "DATE_TIME", "STRING", "NULL")
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        try:
            return to_moment(value)
        except ValueError:
            raise unusable(source, EXPECTED["timeDate"]) from None

    def _form_key(self, token: Token) -> int | None:
        source, repository = token.element.setting("formDefinition", "formId"), self.runtime.repository
        if not source.strip():
            return None
        settings = token.element.extensions["formDefinition"]
        form = repository.bound(repository.forms, self.expressions.string(source, token), settings, token)
        if form is None:
            raise Stuck(
                "FORM_NOT_FOUND",
                f"Expected to find a form with id {named(source)}{describe_binding(settings)}, but no form "
                "with this id is found. To resolve the incident, deploy one.",
            )
        return form.key


def _iso_text(value: Any) -> Any:
    return to_json(value) if isinstance(value, datetime) else value


def _header(value: str | datetime | list[str]) -> str:
    if isinstance(value, datetime):
        return temporal.java_text(value)
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
