"""Run a pydantic-ai agent as an ad-hoc sub-process, with the sub-process's elements as its tools."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import to_json

from fastapi_zeebe._handlers.agents.tools import AdHocTools, ToolCall, ToolResult
from fastapi_zeebe._model.errors import needs_extra
from fastapi_zeebe._model.listeners import AdHocResult
from fastapi_zeebe._model.outcomes import Incident, Retry

with needs_extra("ai", "fastapi_zeebe.ai"):
    from pydantic_ai import DeferredToolRequests, DeferredToolResults, ModelRetry, RunContext, ToolDefinition
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.exceptions import AgentRunError, FallbackExceptionGroup
    from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, UserContent
    from pydantic_ai.toolsets import AbstractToolset, ExternalToolset, ToolsetTool

__all__ = ["agent_turn"]

_Deps = TypeVar("_Deps")


async def agent_turn(
    agent: AbstractAgent[_Deps, Any],
    prompt: str | Sequence[UserContent],
    tools: AdHocTools,
    *,
    deps: _Deps | None = None,
    result: str | None = None,
    max_turns: int = 10,
    toolsets: Sequence[AbstractToolset[_Deps]] = (),
    **run_options: Any,
) -> AdHocResult:
    """Run the agent until it calls tools of the sub-process or has its answer. Return the result from the handler.

    The agent's own Python tools run within the turn. If a turn is lost, they run again.

    Args:
        prompt: The user's prompt. Only the first turn sends it.
        deps: The agent's dependencies, for this turn.
        result: The variable to store the answer in. By default, as with Camunda's connector, the variable `agent`
            gets `responseText` (or `responseJson` for a typed output) and `context`.
        max_turns: The most turns to take.
        toolsets: More tools for this turn.
        run_options: Other arguments of `Agent.run`, such as `model`, `instructions` or `usage_limits`.

    Raises:
        BpmnError: With the code `MAXIMUM_NUMBER_OF_MODEL_CALLS_REACHED`, if the last turn still calls tools.
        Retry: If the language model fails. The message leaves out what it said. `__context__` is the original error.
        Incident: If a Python tool asks for approval, or the memory is not a pydantic-ai history.
    """
    definitions = [
        ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.parameters)
        for tool in tools.definitions
    ]
    output_type = run_options.pop("output_type", agent.output_type)
    if output_type is not agent.output_type or not _allows_deferred_calls(output_type):
        run_options["output_type"] = [output_type, DeferredToolRequests]
    contents = {call.id: _content_of(call) for call in tools.results}
    try:
        run = await agent.run(
            _prompt_for(prompt, tools),
            message_history=_history_of(tools),
            deferred_tool_results=DeferredToolResults(calls=contents) if contents else None,
            toolsets=[_ElementToolset(definitions, max_turns), *toolsets],
            deps=deps,  # type: ignore[arg-type]  # An agent without dependencies takes None.
            **run_options,
        )
    except (AgentRunError, FallbackExceptionGroup) as error:
        # The error's text quotes the provider's answer, and would be logged.
        status = f", status {code}" if (code := getattr(error, "status_code", None)) else ""
        raise Retry(f"the language model failed ({type(error).__name__}{status})") from None
    output = run.output
    if result is not None and not isinstance(output, DeferredToolRequests):
        return tools.finish({result: output})
    # As text, the history comes back from the engine exactly as it was, and costs one copy to send.
    memory = run.all_messages_json().decode()
    if not isinstance(output, DeferredToolRequests):
        field = "responseText" if isinstance(output, str) else "responseJson"
        return tools.finish({"agent": {field: output, "context": {"memory": memory}}})
    if output.approvals:
        raise Incident(f"the tool {output.approvals[0].tool_name!r} needs approval: draw it with a user task instead")
    calls = [ToolCall(call.tool_call_id, call.tool_name, call.args) for call in output.calls]
    return tools.call(calls, memory=memory, max_turns=max_turns)


class _ElementToolset(ExternalToolset[Any]):
    """The sub-process's tools. With no retries, as is pydantic-ai's default, malformed JSON would fail the run."""

    def __init__(self, definitions: list[ToolDefinition], max_retries: int) -> None:
        super().__init__(definitions)
        self._max_retries = max_retries

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        return {name: replace(tool, max_retries=self._max_retries) for name, tool in tools.items()}


def _allows_deferred_calls(output_type: Any) -> bool:
    """An agent with output validators must say so itself, since pydantic-ai then refuses another type for a run."""
    return isinstance(output_type, Sequence) and DeferredToolRequests in output_type


def _prompt_for(prompt: str | Sequence[UserContent], tools: AdHocTools) -> str | Sequence[UserContent] | None:
    events = [event if isinstance(event, str) else to_json(event).decode() for event in tools.events if event]
    if tools.turn > 1:
        return "\n\n".join(events) or None
    return [*([prompt] if isinstance(prompt, str) else prompt), *events] if events else prompt


def _history_of(tools: AdHocTools) -> list[ModelMessage] | None:
    try:
        return None if tools.memory is None else ModelMessagesTypeAdapter.validate_json(tools.memory)
    except ValidationError:  # Its text would quote the history.
        raise Incident("the memory in agentContext is not a history that this release of pydantic-ai reads") from None


def _content_of(call: ToolResult) -> Any:
    if call.is_error:
        return ModelRetry(call.content)
    # Some providers refuse an empty result.
    return "The tool has finished, and gave no result." if call.content in (None, "") else call.content
