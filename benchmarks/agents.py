"""What one turn of an agent costs in CPU time, with 50 tools and a language model that answers at once.

A turn is timed from the job's variables as JSON to the report's as JSON. It takes in two results and makes two calls.
For `agent_turn`, the time inside pydantic-ai's `Agent.run` is shown apart. Each figure is a median.
"""

import asyncio
import statistics
import time

from fastapi import FastAPI
from pydantic_ai import Agent
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models.function import FunctionModel
from pydantic_core import from_json, to_json

from fastapi_zeebe import AdHocResult, AdHocTools, Job, ToolCall, Zeebe
from fastapi_zeebe._handlers.handler import JobHandler
from fastapi_zeebe._handlers.plan import Host
from fastapi_zeebe._model.job import JobVariables
from fastapi_zeebe._model.options import JobOptions
from fastapi_zeebe._variables.encoding import Encoder
from fastapi_zeebe.ai import agent_turn

TEXT = "A sentence of the conversation, with a few words. " * 4
ARGUMENTS = {"city": "Oslo", "days": 3, "units": "metric"}
PARAMETERS = [
    {"name": "toolCall.city", "description": "The name of the city"},
    {"name": "toolCall.days", "type": "integer", "schema": {"minimum": 1}},
    {"name": "toolCall.units", "schema": {"enum": ["metric", "imperial"]}, "options": {"required": False}},
]
ELEMENTS = [{"elementId": f"tool-{number}", "documentation": TEXT, "parameters": PARAMETERS} for number in range(50)]
CALLS = [{"id": f"call-{number}", "name": f"tool-{number}", "key": f"call-{number}"} for number in range(2)]


class TimedAgent(Agent):
    seconds = 0

    async def run(self, *arguments, **options):
        began = time.process_time()
        try:
            return await super().run(*arguments, **options)
        finally:
            self.seconds += time.process_time() - began


async def reply(messages, info):
    return ModelResponse([ToolCallPart(call["name"], ARGUMENTS) for call in CALLS])


agent, zeebe = TimedAgent(FunctionModel(reply)), Zeebe()


@zeebe.job("AdHocTools")
async def own_turn(tools: AdHocTools) -> AdHocResult:
    calls = [ToolCall(f"next-{tool.name}", tool.name, ARGUMENTS) for tool in tools.definitions[:2]]
    return tools.call(calls, memory=[*tools.memory, *(result.content for result in tools.results)])


@zeebe.job("agent_turn")
async def pydantic_ai_turn(tools: AdHocTools) -> AdHocResult:
    return await agent_turn(agent, "", tools)


def memory_of(job_type, messages):
    if job_type == "AdHocTools":
        return [{"role": "user", "content": TEXT}] * messages
    history = [ModelRequest([UserPromptPart(TEXT)]), ModelResponse([TextPart(TEXT)])] * (messages // 2)
    history[-1] = ModelResponse([ToolCallPart(call["name"], ARGUMENTS, call["id"]) for call in CALLS])
    return ModelMessagesTypeAdapter.dump_json(history).decode()


async def measure(job_type, messages, runs):
    host = Host(app=FastAPI(), encoder=Encoder(camel=True), job_overrides={})
    handler = JobHandler(zeebe._declarations[job_type], JobOptions(), host)
    context = {"owner": "1", "turns": 1, "calls": CALLS, "memory": memory_of(job_type, messages)}
    results = [{"id": call["id"], "name": call["name"], "content": TEXT} for call in CALLS]
    sent = to_json({"adHocSubProcessElements": ELEMENTS, "agentContext": context, "toolCallResults": results})
    names = "key tenant_id process_id process_definition_key process_instance_key element_id element_instance_key"
    facts = dict.fromkeys(names.split(), "1") | {"retries": 3, "headers": {}, "business_id": None, "process_version": 1}
    ours, theirs = [], []
    for _ in range(runs):
        agent.seconds, began = 0, time.process_time()
        job = Job(type=job_type, kind="ad_hoc", variables=JobVariables(from_json(sent), handler.fetch()), **facts)
        outcome = await handler.run(job)
        to_json(outcome.variables)
        ours.append((time.process_time() - began - agent.seconds) * 1000)
        theirs.append(agent.seconds * 1000)
        assert len(outcome.result.activate) == 2
    inside = f"{statistics.median(theirs):9.2f} ms in Agent.run" if any(theirs) else ""
    print(f"{job_type:<12}{messages:>6,} messages{len(sent) / 1000:7.0f} kB{statistics.median(ours):9.2f} ms{inside}")


async def main():
    for job_type in ("AdHocTools", "agent_turn"):
        for messages in (10, 100, 1000):
            await measure(job_type, messages, 31)


if __name__ == "__main__":
    asyncio.run(main())
