"""An agent's state between turns. All of it is in the variables of its sub-process, so any replica can go on."""

from typing import Any, NotRequired, TypedDict

from fastapi_zeebe._model.job import Job

ELEMENTS = "adHocSubProcessElements"
RESULTS = "toolCallResults"
CONTEXT = "agentContext"
AGENT_VARIABLES = (ELEMENTS, RESULTS, CONTEXT)
# Each activation gets a local list of results with only this entry. It stops the list of an inner agent, which moves
# outwards at its end. If the entry turns up in the agent's own list, a call activity has copied it over that list.
PLACEHOLDER = "local to one tool call"


class StoredCall(TypedDict):
    """A call of the last turn. One that was refused has an `error`. One that runs has the `key` of its result."""

    id: str
    name: str
    key: NotRequired[str]
    error: NotRequired[str]


class Context(TypedDict, total=False):
    """The variable `agentContext`. Running instances hold it, so later releases must be able to read it.

    Before the first turn it is null, or has only the `memory` of an earlier conversation that is to be continued.

    Attributes:
        owner: The element instance key of the sub-process that wrote it.
        turns: How many turns have been taken.
        refused_turns: How many of the latest turns in a row had only calls that were refused.
    """

    owner: str
    turns: int
    refused_turns: int
    calls: list[StoredCall]
    memory: Any


def context_of(job: Job) -> Context:
    stored: Context | None = job.variables.raw.get(CONTEXT)
    return stored if isinstance(stored, dict) else {}


def has_local_context(job: Job) -> bool:
    """Whether the sub-process has its own `agentContext`. If it has none, a write would go to an outer scope."""
    owner = context_of(job).get("owner", job.element_instance_key)
    return CONTEXT in job.variables.raw and owner == job.element_instance_key


def arrivals_of(job: Job) -> tuple[dict[str, Any], list[Any]]:
    """What has arrived since the last turn: tools' results by their call's key, and event sub-processes' results."""
    entries = [entry for entry in job.variables.raw[RESULTS] if isinstance(entry, dict)]
    results = {str(entry["id"]): entry.get("content") for entry in entries if entry.get("id")}
    return results, [entry.get("content") for entry in entries if not entry.get("id")]


def is_waiting(job: Job) -> bool:
    """Whether a tool of the last turn still runs."""
    results, _ = arrivals_of(job)
    return any("key" in call and call["key"] not in results for call in context_of(job).get("calls", ()))
