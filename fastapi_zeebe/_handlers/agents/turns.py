"""The protocol around an agent's handler: which jobs are a turn, and what the engine is told after one.

The engine makes a job when the sub-process begins and whenever a tool ends, and a newer job replaces an older one.
One completion stores the memory, empties the results and starts the next tools. So either all of a turn takes effect
or none of it, and a turn that is lost is simply taken again.
"""

from collections.abc import Awaitable, Callable

from pydantic_core import to_json

from fastapi_zeebe._handlers.agents.state import CONTEXT, ELEMENTS, PLACEHOLDER, RESULTS, has_local_context, is_waiting
from fastapi_zeebe._model.job import TRACEPARENT, Job
from fastapi_zeebe._model.listeners import AdHocResult
from fastapi_zeebe._model.outcomes import Complete, HandBack, Incident, Outcome
from fastapi_zeebe._telemetry.tracing import carrier

# Zeebe's limit is 4 MB for all the records of one command, and those hold a completion's variables twice. The next
# job must then carry the memory together with the tools' results.
MAX_TURN_BYTES = 1_500_000

OUTPUT_ELEMENT = "={id: toolCall._meta.id, name: toolCall._meta.name, content: toolCallResult}"
HOW_TO_COLLECT = f"set its output collection to {RESULTS}, and its output element to {OUTPUT_ELEMENT}"
HOW_TO_CALL = "turn off its propagation of all child variables, and map its result instead"


async def take_turn(job: Job, call_handler: Callable[[], Awaitable[Outcome]]) -> Outcome:
    """Call the handler if this job is a turn. Raises `Incident` if the model or the handler breaks the protocol."""
    variables = job.variables.raw
    if job.kind != "ad_hoc" or ELEMENTS not in variables:
        raise Incident("the handler takes AdHocTools, so its job type must be that of an ad-hoc sub-process")
    if not isinstance(variables.get(RESULTS), list):
        raise Incident(f"the ad-hoc sub-process does not collect its tools' results: {HOW_TO_COLLECT}")
    if not has_local_context(job):
        # The model has no input mapping for it. The variables of a hand-back are local, unlike a completion's.
        return HandBack(variables={CONTEXT: None})
    if is_waiting(job):
        if PLACEHOLDER in variables[RESULTS]:
            # The missing results may never come. If they do, the newer job takes this incident with it.
            raise Incident(f"a call activity has overwritten {RESULTS}, so results may be lost: {HOW_TO_CALL}")
        return Complete({}, AdHocResult())
    return end_turn(job, await call_handler())


def end_turn(job: Job, turn: Outcome) -> Outcome:
    """What to report for a turn's outcome. Raises `Incident` for one that would leave the agent stuck."""
    if not isinstance(turn, Complete):
        return turn
    if (size := len(to_json(turn.variables, fallback=str))) > MAX_TURN_BYTES:
        raise Incident(
            f"the agent's memory and variables take {size} bytes, and the limit is {MAX_TURN_BYTES}, to stay within "
            "the engine's message size: shorten the history, or keep large results outside the process"
        )
    result = turn.result
    if isinstance(result, AdHocResult) and result.completed:
        return turn
    if TRACEPARENT not in job.variables.raw:  # The instance was started without a trace, so this turn begins one.
        turn.variables |= carrier()
    if isinstance(result, AdHocResult) and result.activate:
        return turn
    if CONTEXT not in turn.variables:
        raise Incident("the handler takes AdHocTools, so it must return tools.call(...) or tools.finish(...)")
    # Every call was refused. No tool will end and bring a new job, so this one comes again, with the errors.
    return HandBack(variables=turn.variables)
