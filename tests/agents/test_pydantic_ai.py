import logging

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, RunContext
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from fastapi_zeebe import AdHocResult, AdHocTools
from fastapi_zeebe.ai import agent_turn
from tests.agents.support import agent, start
from tests.support import bpmn as b


def call(name, **arguments):
    return ToolCallPart(name, arguments)


def model_saying(*replies):
    """Gives each reply in turn. Its `heard` has the parts of each request."""
    heard = []

    async def reply(messages, info):
        heard.append(messages[-1].parts)
        parts = replies[sum(isinstance(message, ModelResponse) for message in messages)]
        return ModelResponse([TextPart(parts)] if isinstance(parts, str) else parts)

    model = FunctionModel(reply)
    model.heard = heard
    return model


def declare(zeebe, llm_agent, **options):
    @zeebe.job("agent")
    async def turn(tools: AdHocTools, question: str = "Hello") -> AdHocResult:
        return await agent_turn(llm_agent, question, tools, **{"result": "answer"} | options)


class Trip(BaseModel):
    best_city: str


def test_python_tools_and_typed_output_work_beside_elements(zeebe, harness, forecasts):
    model = model_saying(
        [call("home"), call("weather", city="Oslo"), call("weather", city="Rome")],
        [call("final_result", best_city="Rome")],
    )
    llm_agent, runs = Agent(model, output_type=Trip, deps_type=str), []

    @llm_agent.tool
    async def home(context: RunContext[str]) -> str:
        runs.append(context.deps)
        return context.deps

    declare(zeebe, llm_agent, deps="Bern")
    with harness() as h:
        start(h).assert_completed().assert_variables(answer={"bestCity": "Rome"})
    assert (runs, sorted(forecasts)) == (["Bern"], ["Oslo", "Rome"])
    assert sorted(part.content for part in model.heard[1]) == ["Bern", "sun in Oslo", "sun in Rome"]


def test_an_agent_with_an_output_validator_declares_deferred_calls_itself(zeebe, harness):
    llm_agent = Agent(model_saying([call("weather", city="Oslo")], "sunny"), output_type=[str, DeferredToolRequests])
    llm_agent.output_validator(lambda text: text.upper())
    declare(zeebe, llm_agent)
    with harness() as h:
        start(h).assert_variables(answer="SUNNY")


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (lambda: call("wether"), "Unknown tool"),
        (lambda: call("weather", town="Oslo"), "required property"),
        (lambda: ToolCallPart("weather", '{"city": '), "JSON"),
    ],
)
@pytest.mark.parametrize("beside", [0, 1])
def test_bad_calls_go_back_to_the_model(zeebe, harness, forecasts, bad, complaint, beside):
    model = model_saying([bad(), *[call("weather", city="Rome")] * beside], [bad()], [bad()], "sorry")
    declare(zeebe, Agent(model, retries=3))  # pydantic-ai itself answers an unknown tool, this often in a row.
    with harness() as h:
        start(h).assert_completed().assert_variables(answer="sorry")
    assert [complaint in str(parts) for parts in model.heard] == [False, True, True, True]
    assert forecasts == ["Rome"] * beside


def test_a_conversation_goes_on_through_the_connectors_variable(zeebe, harness):
    declare(zeebe, Agent(model_saying([call("weather", city="Oslo")], "first", "second")), result=None)
    options = {"inputs": {"agentContext": "=agent.context"}, "outputs": {"agent": "=agent"}}
    with harness() as h:
        instance = start(h, agent(**options), b.user_task("read"), agent(b.task("idle"), id="again", **options))
        assert instance.variables["agent"]["responseText"] == "first"
        h.complete_user_task("read")
        assert instance.assert_completed().variables["agent"]["responseText"] == "second"


def test_a_failure_of_the_model_is_retried_without_its_text(zeebe, harness, caplog):
    async def refuse(messages, info):
        raise ModelHTTPError(429, "some-model", {"echo": messages[0].parts[0].content})

    declare(zeebe, Agent(FunctionModel(refuse)))
    caplog.set_level(logging.DEBUG)
    with harness() as h:
        start(h, variables={"question": "my secret"})
        outcome = h.outcome("agent")
    assert outcome.status == "failed"
    assert "status 429" in outcome.message
    assert "my secret" not in caplog.text + outcome.message


def test_a_python_tool_that_needs_approval_is_an_incident(zeebe, harness):
    llm_agent = Agent(model_saying([call("pay")]), output_type=[str, DeferredToolRequests])

    @llm_agent.tool_plain(requires_approval=True)
    async def pay() -> None: ...

    declare(zeebe, llm_agent)
    with harness() as h:
        start(h).assert_incident("agent", message="'pay' needs approval")
