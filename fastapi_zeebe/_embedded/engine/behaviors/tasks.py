import json

from fastapi_zeebe._embedded.engine.behaviors.base import Behavior, binding, named
from fastapi_zeebe._embedded.engine.clock import to_datetime
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.expressions import unusable
from fastapi_zeebe._embedded.engine.records import Token, Variables
from fastapi_zeebe._embedded.engine.timers import EXPECTED, parse_moment
from fastapi_zeebe._embedded.engine.user_tasks import DEFAULT_PRIORITY
from fastapi_zeebe._embedded.feel import to_json

USER_TASK_JOB_TYPE = "io.camunda.zeebe:userTask"


class JobTask(Behavior):
    def start(self, token: Token) -> None:
        self.runtime.jobs.create_for_element(token, self.runtime.complete_with_report)


class ScriptTask(JobTask):
    def start(self, token: Token) -> None:
        element = token.element
        if element.job_type:
            super().start(token)
            return
        value = self.expressions.value(element.setting("script", "expression"), token)
        self.runtime.complete(token, {element.setting("script", "resultVariable"): value})


class BusinessRuleTask(JobTask):
    def start(self, token: Token) -> None:
        element = token.element
        if element.job_type:
            super().start(token)
            return
        source = element.setting("calledDecision", "decisionId")
        decision = self.runtime.repository.decisions.bound(
            token, "calledDecision", self.expressions.string(source, token)
        )
        if decision is None:
            wanted = named(source) + binding(element, "calledDecision")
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
            external = self._optional_string(element.setting("formDefinition", "externalReference"), token)
            self.runtime.user_tasks.create(token, attributes, form_key, external)
            return
        del attributes["priority"]
        attributes["formKey"] = str(form_key) if form_key else element.setting("formDefinition", "formKey")
        headers = element.headers | {
            f"io.camunda.zeebe:{name}": value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            for name, value in attributes.items()
            if value
        }
        self.runtime.jobs.create(token, USER_TASK_JOB_TYPE, 1, headers, self.runtime.complete_with_report)

    def cancel(self, token: Token) -> None:
        if token.user_task is not None and token.user_task.ended is None:
            self.runtime.user_tasks.cancel(token.user_task)
        else:
            super().cancel(token)

    def _attributes(self, token: Token) -> Variables:
        setting, expressions = token.element.setting, self.expressions
        source = setting("priorityDefinition", "priority")
        priority = expressions.integer(source, token, DEFAULT_PRIORITY)
        if not 0 <= priority <= 100:
            raise unusable(source, "a priority from 0 to 100")
        return {
            "assignee": self._optional_string(setting("assignmentDefinition", "assignee"), token),
            "candidateGroups": expressions.strings(setting("assignmentDefinition", "candidateGroups"), token),
            "candidateUsers": expressions.strings(setting("assignmentDefinition", "candidateUsers"), token),
            "dueDate": self._date(setting("taskSchedule", "dueDate"), token),
            "followUpDate": self._date(setting("taskSchedule", "followUpDate"), token),
            "priority": priority,
        }

    def _optional_string(self, source: str, token: Token) -> str | None:
        return self.expressions.typed(source, token, str, type(None)) or None

    def _date(self, source: str, token: Token) -> str | None:
        text = self._optional_string(source.strip(), token)
        try:
            return parse_moment(text).isoformat().replace("+00:00", "Z") if text else None
        except ValueError:
            raise unusable(source, EXPECTED["timeDate"]) from None

    def _form_key(self, token: Token) -> int | None:
        form_id = token.element.setting("formDefinition", "formId")
        if not form_id:
            return None
        form = self.runtime.repository.forms.bound(token, "formDefinition", form_id)
        if form is None:
            raise Stuck(
                "FORM_NOT_FOUND",
                f"Expected to find a form with id '{form_id}'{binding(token.element, 'formDefinition')}, but no form "
                "with this id is found. To resolve the incident, deploy one.",
            )
        return form.key
