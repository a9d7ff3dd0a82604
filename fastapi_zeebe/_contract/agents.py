"""Findings about ad-hoc sub-processes: their own handlers, and the tools of those that are agents."""

from collections.abc import Iterator, Mapping

from fastapi_zeebe._contract.catalogue import NOT_DECLARED, JobEntry
from fastapi_zeebe._contract.data_flow import DataFlow
from fastapi_zeebe._contract.expressions import paths_read
from fastapi_zeebe._contract.findings import Finding
from fastapi_zeebe._contract.models import Models
from fastapi_zeebe._contract.order import propagates_all
from fastapi_zeebe._contract.spelling import nearest
from fastapi_zeebe._embedded.bpmn import Element, Kind
from fastapi_zeebe._embedded.engine.ad_hoc_elements import activatable_elements, describe_element
from fastapi_zeebe._handlers.agents.definitions import TOOL_CALL, definition_of, documentation_of, is_tool
from fastapi_zeebe._handlers.agents.state import RESULTS
from fastapi_zeebe._handlers.agents.turns import HOW_TO_CALL, HOW_TO_COLLECT
from fastapi_zeebe._model.errors import InvalidVariables


def ad_hoc_findings(flow: DataFlow) -> Iterator[Finding]:
    models = flow.models
    handlers = {site.element: entry for site, entry in flow.handlers.items() if site.kind == "task"}
    for element, entry in handlers.items():
        if problem := _handler_problem(element, entry):
            yield models.finding_at(element, "invalid-ad-hoc", entry.type, f"the handler of {entry.type!r} {problem}")
    for agent in models.elements:
        # The agent itself may be Camunda's connector, or run in another service.
        if agent.job_type and agent.setting("adHoc", "outputCollection") == RESULTS:
            for tool in activatable_elements(agent).values():
                yield from _definition_findings(models, tool)
                yield from _result_findings(flow, handlers, agent, tool)
            for call in filter(_overwrites_results, agent.walk()):
                message = f"the call gives back a stale copy of {RESULTS}, which loses other tools' results"
                yield models.finding_at(call, "invalid-ad-hoc", call.id, f"{message}: {HOW_TO_CALL}")


def _definition_findings(models: Models, tool: Element) -> Iterator[Finding]:
    try:
        description = describe_element(tool)
    except ValueError:
        return  # That is an `invalid-model` already.
    if not is_tool(description):
        return
    try:
        definition_of(description)
    except InvalidVariables as error:
        yield models.finding_at(tool, "invalid-ad-hoc", tool.id, str(error))
    if not documentation_of(description):
        message = "the tool has no description: write its documentation, by which the agent chooses it"
        yield models.finding_at(tool, "no-description", tool.id, message)


def _result_findings(
    flow: DataFlow, handlers: Mapping[Element, JobEntry], agent: Element, tool: Element
) -> Iterator[Finding]:
    wanted = sorted({path[0] for path in paths_read(agent.setting("adHoc", "outputElement"))} - {TOOL_CALL})
    # The tool is its first element and all that follows from it, short of the rest of the sub-process.
    moments = flow.order.after([(tool, "entered")], stop_at={(agent, "inside"), (agent, "done")})
    job_types = sorted({handlers[element].type for element, _ in moments if element in handlers})
    if not wanted or not job_types or not moments.isdisjoint(flow.unknown_writes.all):
        return
    written = {write.path[0] for write in flow.uses.writes if write.moment in moments and not write.is_local}
    if written.isdisjoint(wanted):
        message = (
            f"neither the handler of {job_types[0]!r} nor a mapping sets {wanted[0]!r}, so the agent gets no result: "
            f"add result={wanted[0]!r} to the handler, or an output mapping to the task"
        )
        yield flow.models.finding_at(tool, "no-tool-result", tool.id, message, nearest(wanted[0], sorted(written)))


def _handler_problem(element: Element, entry: JobEntry) -> str | None:
    if element.kind is not Kind.AD_HOC_SUB_PROCESS:
        return "takes AdHocTools, but this is not an ad-hoc sub-process" if entry.kind == "agent" else None
    if entry.output.get("description") != NOT_DECLARED and not entry.defers:
        return "does not return an AdHocResult, so it starts nothing and never ends the sub-process"
    if entry.kind == "agent" and not _collects_results(element):
        return f"takes AdHocTools, but the sub-process does not collect its tools' results: {HOW_TO_COLLECT}"
    return None


def _collects_results(agent: Element) -> bool:
    has_call_id = any(path[:2] == (TOOL_CALL, "_meta") for path in paths_read(agent.setting("adHoc", "outputElement")))
    return has_call_id and agent.setting("adHoc", "outputCollection") == RESULTS


def _overwrites_results(element: Element) -> bool:
    is_call = element.kind is Kind.CALL_ACTIVITY and not element.outputs
    return is_call and propagates_all(element, "Parent") and propagates_all(element, "Child")
