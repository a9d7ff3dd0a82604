"""What an agent's handler is given for a turn, and how it answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fastapi_zeebe._handlers.agents.definitions import (
    TOOL_CALL,
    TOOL_CALL_RESULT,
    ToolDefinition,
    definition_of,
    is_tool,
)
from fastapi_zeebe._handlers.agents.state import (
    CONTEXT,
    ELEMENTS,
    PLACEHOLDER,
    RESULTS,
    Context,
    StoredCall,
    arrivals_of,
    context_of,
)
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.listeners import AdHocResult
from fastapi_zeebe._model.outcomes import BpmnError

# Camunda's connector uses this code, so a model that was drawn for it may already catch it.
TOO_MANY_TURNS = "MAXIMUM_NUMBER_OF_MODEL_CALLS_REACHED"
_MAX_REFUSED_TURNS = 10


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A language model's request to run a tool. `arguments` are a mapping, or its JSON text."""

    id: str
    name: str
    arguments: Mapping[str, Any] | str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The result of a `ToolCall`, with that call's `id` and `name`.

    Attributes:
        content: What the tool set `toolCallResult` to, or `""` if it set nothing.
        is_error: The call was refused and nothing ran. `content` then tells the language model why.
    """

    id: str
    name: str
    content: Any = field(repr=False)
    is_error: bool = False


class AdHocTools:
    """One turn of an agent. A handler that takes this parameter works the job of an ad-hoc sub-process.

    The handler is called once when the sub-process begins, and again whenever all the tools that it called have
    answered. It returns `tools.call(...)` or `tools.finish(...)`.

    ```python
    from fastapi_zeebe import AdHocResult, AdHocTools, ToolCall, Zeebe

    zeebe = Zeebe()


    @zeebe.job("support-agent")
    async def turn(order_id: str, tools: AdHocTools) -> AdHocResult:
        if not tools.results:
            return tools.call([ToolCall(id="1", name="look-up-order", arguments={"orderId": order_id})])
        return tools.finish({"answer": tools.results[0].content})
    ```

    Attributes:
        turn: The number of this turn, from 1.
        memory: What the last turn passed to `call`, as plain JSON. It is `None` at first.
        results: A result for each of the last turn's calls, in their order.
        events: The `toolCallResult` of each event sub-process that has ended since the last turn.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._context = context_of(job)
        self.turn: int = self._context.get("turns", 0) + 1
        self.memory: Any = self._context.get("memory")
        contents, events = arrivals_of(job)
        self.events: list[Any] = events
        self.results: list[ToolResult] = [
            ToolResult(call["id"], call["name"], contents[call["key"]])
            if "key" in call
            else ToolResult(call["id"], call["name"], call["error"], is_error=True)
            for call in self._context.get("calls", ())
        ]

    @cached_property
    def definitions(self) -> list[ToolDefinition]:
        """The tools that may be called. Raises `InvalidVariables` if one has a `fromAi()` that no call can satisfy."""
        return [definition_of(element) for element in self._job.variables.raw[ELEMENTS] if is_tool(element)]

    def call(self, calls: Iterable[ToolCall], *, memory: Any = None, max_turns: int | None = None) -> AdHocResult:
        """Run these tools in parallel, and then take another turn.

        A call of an unknown tool, or with arguments that do not fit its parameters, runs nothing. Its result in the
        next turn is an error for the language model to read.

        Args:
            memory: Whatever the next turn needs, such as the messages so far. It is stored as a variable is.
            max_turns: The most turns to take. Without it, only ten turns in a row with no valid call are a limit.

        Raises:
            BpmnError: With the code `MAXIMUM_NUMBER_OF_MODEL_CALLS_REACHED`, if no turn is left to read the results.
            ValueError: If there are no calls.
        """
        stored, activations = self._prepare(calls)
        if not stored:
            raise ValueError("tools.call() needs at least one call: use tools.finish() to end the agent")
        refused_turns = 0 if activations else self._context.get("refused_turns", 0) + 1
        if max_turns is not None and self.turn >= max_turns:
            raise BpmnError(TOO_MANY_TURNS, f"the agent has not finished in {max_turns} turns")
        if max_turns is None and refused_turns >= _MAX_REFUSED_TURNS:
            raise BpmnError(TOO_MANY_TURNS, f"the agent has made no valid tool call in {refused_turns} turns")
        owner = self._job.element_instance_key
        context = Context(owner=owner, turns=self.turn, refused_turns=refused_turns, calls=stored, memory=memory)
        # Zeebe passes a value that is unchanged on to the outer scopes, where it could empty another agent's results.
        emptied: dict[str, Any] = {RESULTS: []} if self._job.variables.raw[RESULTS] else {}
        return AdHocResult(activations, variables={CONTEXT: context, **emptied})

    def finish(self, variables: Any = None) -> AdHocResult:
        """End the sub-process, and set these variables as any handler's result would."""
        return AdHocResult(completed=True, variables=variables)

    def _prepare(self, calls: Iterable[ToolCall]) -> tuple[list[StoredCall], list[tuple[str, Any]]]:
        """Each call as it is remembered, and an activation for each one that is valid."""
        # Not at the top, since jsonschema would add to the start-up time of every app.
        from fastapi_zeebe._handlers.agents.arguments import BadArguments, validated_arguments

        tools = {tool.name: tool for tool in self.definitions}
        stored: list[StoredCall] = []
        activations: list[tuple[str, Any]] = []
        keys = {""}  # A result without an id is an event's.
        for call in calls:
            entry = StoredCall(id=call.id, name=call.name)
            stored.append(entry)
            if call.name not in tools:
                entry["error"] = f"There is no such tool. The tools are: {', '.join(tools)}"
                continue
            try:
                arguments = validated_arguments(tools[call.name], call.arguments)
            except BadArguments as refusal:
                entry["error"] = str(refusal)
                continue
            key = str(call.id or "")
            while key in keys:  # Some models give several calls the same id, or none.
                key += f"#{len(stored)}"
            keys.add(key)
            entry["key"] = key
            tool_call = arguments | {"_meta": {"id": key, "name": call.name}}
            # Setting the result here makes it local to this activation, so that parallel tools do not share it.
            activations.append((call.name, {TOOL_CALL: tool_call, TOOL_CALL_RESULT: "", RESULTS: [PLACEHOLDER]}))
        return stored, activations

    def __repr__(self) -> str:
        return f"AdHocTools(turn={self.turn}, results={self.results})"
