"""Ad-hoc sub-processes."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from fastapi_zeebe._embedded.bpmn import Element, Kind
from fastapi_zeebe._embedded.engine.ad_hoc_elements import activatable_elements, describe_element
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior
from fastapi_zeebe._embedded.engine.behaviors.multi_instance import declare_output
from fastapi_zeebe._embedded.engine.behaviors.scopes import SubProcess
from fastapi_zeebe._embedded.engine.errors import InvalidArgument, NotFound
from fastapi_zeebe._embedded.engine.expressions import unusable
from fastapi_zeebe._embedded.engine.records import Report, Token, Variables


@lru_cache(maxsize=256)
def _inner_element(sub_process: Element) -> Element:
    return Element(f"{sub_process.id}#innerInstance", Kind.AD_HOC_SUB_PROCESS_INNER_INSTANCE, parent=sub_process)


def check_activations(token: Token, activations: Sequence[Variables]) -> None:
    known = activatable_elements(token.element)
    unknown = [activation["elementId"] for activation in activations if activation["elementId"] not in known]
    if unknown:
        raise NotFound(
            f"Expected to activate activities for ad-hoc sub-process with key '{token.key}', "
            f"but the given elements {unknown} do not exist or cannot be activated"
        )


def _check_result(token: Token, result: Variables) -> None:
    activations = result.get("activateElements") or []
    check_activations(token, activations)
    if activations and result.get("isCompletionConditionFulfilled"):
        raise InvalidArgument("An ad-hoc sub-process cannot both fulfil its completion condition and activate elements")


class AdHocSubProcess(Behavior):
    """Runs the elements that an expression, a worker or the API picks.

    Its token's `progress` is whether the completion condition has been fulfilled.
    """

    def start(self, token: Token) -> None:
        element, activatable = token.element, activatable_elements(token.element)
        token.variables["adHocSubProcessElements"] = [describe_element(child) for child in activatable.values()]
        if name := element.setting("adHoc", "outputCollection"):
            token.variables[name] = []
        source = element.setting("adHoc", "activeElementsCollection")
        wanted = self.expressions.strings(source, token)
        if not activatable.keys() >= set(wanted):
            raise unusable(source, f"a list of ids out of {list(activatable)}")
        self.runtime.events.watch_scope(token)
        if element.job_type:
            self._ask_worker(token)
        self.activate(token, [{"elementId": element_id} for element_id in wanted])

    def activate(self, token: Token, activations: Sequence[Variables], cancel_others: bool = False) -> None:
        for child in token.children.values() if cancel_others else ():
            self.runtime.terminate(child)
        for activation in activations:
            inner = self.runtime.enter(_inner_element(token.element), token)
            inner.progress = activatable_elements(token.element)[activation["elementId"]]
            inner.variables.update(activation.get("variables") or {})
            declare_output(inner, token.element.setting("adHoc", "outputElement"))

    def _ask_worker(self, token: Token) -> None:
        if token.job is not None:
            self.runtime.jobs.cancel(token.job)
        check = partial(_check_result, token)
        self.runtime.jobs.create_for_element(
            token, token.element.headers, self._apply_result, kind="AD_HOC_SUB_PROCESS", check=check
        )

    def _apply_result(self, token: Token, report: Report) -> None:
        result: dict[str, Any] = report.result or {}
        token.propagate(report.variables)
        token.progress = bool(result.get("isCompletionConditionFulfilled"))
        self.activate(token, result.get("activateElements") or [], bool(result.get("isCancelRemainingInstances")))
        if token.progress and not token.children:
            self.runtime.complete(token)

    def before_child_leaves(self, token: Token, child: Token) -> None:
        element = token.element
        name = element.setting("adHoc", "outputCollection")
        collected: Variables = {}
        if name:
            output = self.expressions.value(element.setting("adHoc", "outputElement"), child)
            collected[name] = [*self.expressions.typed(f"={name}", token, "ARRAY"), output]
        if element.completion_condition and not token.progress:
            token.progress = self.expressions.boolean(element.completion_condition, token, collected)
        token.set_local(collected)

    def child_ended(self, token: Token, child: Token) -> None:
        element = token.element
        if child.compensations:
            self.runtime.events.add_compensations(token, child.element, [event for _, event in child.compensations])
        if token.progress and element.cancel_remaining_instances and not element.job_type:
            self.runtime.events.close_event_sub_processes(token)
            self.runtime.clear(token, self.runtime.complete)
        elif token.progress or not (element.job_type or element.completion_condition):
            if not token.children:
                self.runtime.complete(token)
        elif element.job_type and child.state == "COMPLETED":
            self.runtime.schedule(self._ask_worker, token)

    def before_leaving(self, token: Token) -> None:
        if name := token.element.setting("adHoc", "outputCollection"):
            token.scope.propagate({name: token.variables[name]})


class InnerInstance(SubProcess):
    """The scope of one activation, and of the flow that follows from it."""

    def start(self, token: Token) -> None:
        self.runtime.enter(token.progress, token)

    def leave(self, token: Token) -> None:
        pass
