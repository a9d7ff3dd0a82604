"""Finds loops that never wait, which Zeebe refuses at deployment even if they have an exit."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from fastapi_zeebe._embedded.bpmn.model import Element, Kind, Model, Problem

# Zeebe looks for a loop from each of these, so it misses one of gateways and sub-processes alone.
_STEPS = {
    *(Kind.TASK, Kind.MANUAL_TASK, Kind.SCRIPT_TASK, Kind.BUSINESS_RULE_TASK),
    *(Kind.CALL_ACTIVITY, Kind.INTERMEDIATE_THROW_EVENT),
}
_NEVER_WAITING = {
    *_STEPS,
    *(Kind.EXCLUSIVE_GATEWAY, Kind.INCLUSIVE_GATEWAY, Kind.PARALLEL_GATEWAY),
    *(Kind.START_EVENT, Kind.END_EVENT, Kind.SUB_PROCESS),
}


def loop_problems(model: Model) -> Iterator[Problem]:
    """One loop without a wait state, if the file has any."""
    processes = {process.id: process for process in model.executable_processes}
    elements = [element for process in processes.values() for element in process.walk()]
    stack = [element for element in elements if element.kind in _STEPS and _never_waits(element)]
    graph: dict[Element, list[Element]] = {}
    while stack:
        element = stack.pop()
        if element not in graph:
            graph[element] = [following for following in _following(element, processes) if _never_waits(following)]
            stack += graph[element]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        loop = [element.id for element in reversed(error.args[1])]
        yield Problem(loop[0], f"Zeebe refuses a loop in which no element waits: {' > '.join(loop)}")


def _never_waits(element: Element) -> bool:
    # Zeebe does not count the job of a message throw event as a wait.
    is_job = element.job_type is not None and element.kind in (Kind.SCRIPT_TASK, Kind.BUSINESS_RULE_TASK)
    return element.kind in _NEVER_WAITING and not is_job


def _following(element: Element, processes: Mapping[str, Element]) -> list[Element]:
    if element.kind is Kind.SUB_PROCESS:
        return element.start_events
    if element.kind is Kind.CALL_ACTIVITY:
        called = processes.get(element.setting("calledElement", "processId"))
        return [called.none_start_event] if called and called.none_start_event else []
    # Where a path ends, it goes on after the sub-process around it.
    flows = element.outgoing or (element.parent.outgoing if element.parent else [])
    return [flow.target for flow in flows]
