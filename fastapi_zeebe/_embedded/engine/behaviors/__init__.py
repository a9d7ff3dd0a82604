"""One behaviour for each kind of element. To add a kind, write its class and name it here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fastapi_zeebe._embedded.bpmn import Element, EventKind, Kind
from fastapi_zeebe._embedded.engine.behaviors import ad_hoc, events, gateways, multi_instance, scopes, tasks
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine.runtime import Runtime

_BY_KIND: dict[Kind, type[Behavior]] = {
    Kind.PROCESS: scopes.Process,
    Kind.SUB_PROCESS: scopes.SubProcess,
    Kind.EVENT_SUB_PROCESS: scopes.EventSubProcess,
    Kind.CALL_ACTIVITY: scopes.CallActivity,
    Kind.AD_HOC_SUB_PROCESS: ad_hoc.AdHocSubProcess,
    Kind.AD_HOC_SUB_PROCESS_INNER_INSTANCE: ad_hoc.InnerInstance,
    Kind.MULTI_INSTANCE_BODY: multi_instance.Body,
    Kind.TASK: Behavior,
    Kind.MANUAL_TASK: Behavior,
    Kind.SERVICE_TASK: tasks.JobTask,
    Kind.SEND_TASK: tasks.JobTask,
    Kind.SCRIPT_TASK: tasks.ScriptTask,
    Kind.BUSINESS_RULE_TASK: tasks.BusinessRuleTask,
    Kind.USER_TASK: tasks.UserTask,
    Kind.RECEIVE_TASK: events.Catch,
    Kind.EXCLUSIVE_GATEWAY: gateways.Exclusive,
    Kind.INCLUSIVE_GATEWAY: gateways.Inclusive,
    Kind.PARALLEL_GATEWAY: gateways.Parallel,
    Kind.EVENT_BASED_GATEWAY: gateways.EventBased,
    Kind.START_EVENT: events.Start,
    Kind.INTERMEDIATE_CATCH_EVENT: events.Catch,
    Kind.BOUNDARY_EVENT: events.Boundary,
}
_THROWN: dict[EventKind, type[Behavior]] = {
    EventKind.NONE: Behavior,
    EventKind.MESSAGE: tasks.JobTask,
    EventKind.SIGNAL: events.SignalThrow,
    EventKind.ERROR: events.ErrorThrow,
    EventKind.ESCALATION: events.EscalationThrow,
    EventKind.LINK: events.LinkThrow,
    EventKind.TERMINATE: events.Terminate,
    EventKind.COMPENSATION: events.CompensationThrow,
}


class Behaviors:
    """The behaviours of one runtime."""

    def __init__(self, runtime: Runtime) -> None:
        self._by_kind = {kind: behavior(runtime) for kind, behavior in _BY_KIND.items()}
        self._thrown = {kind: behavior(runtime) for kind, behavior in _THROWN.items()}

    def of(self, kind: Kind, element: Element) -> Behavior:
        return self._by_kind.get(kind) or self._thrown[element.event.kind]
