"""Models that Camunda drew for its own connector run to their end, with only the agent's job type changed."""

import json
import re

import pytest
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from fastapi_zeebe import AdHocResult, AdHocTools
from fastapi_zeebe.ai import agent_turn
from tests.support.needs import ROOT

REST = "io.camunda:http-json:1"
SAMPLES = {"string": "text", "number": 1, "integer": 1, "boolean": True, "array": [], "object": {}}


@pytest.fixture
def run(zeebe, harness):
    """Opens a harness on a model. The language model calls the named tools at once, and answers with their results."""

    def run(name, *wanted):
        path = ROOT / ".cache/agent-models" / f"{name}.bpmn"
        if not path.exists():
            pytest.skip("run tests/agents/download-models, which needs GitHub")

        async def reply(messages, info):
            results = {part.tool_name: part.content for part in messages[-1].parts if isinstance(part, ToolReturnPart)}
            if results:
                return ModelResponse([TextPart(json.dumps(results))])
            schemas = {tool.name: tool.parameters_json_schema["properties"] for tool in info.function_tools}
            arguments = {tool: {key: SAMPLES[kind["type"]] for key, kind in schemas[tool].items()} for tool in wanted}
            return ModelResponse([ToolCallPart(tool, given) for tool, given in arguments.items()])

        @zeebe.job("agent")
        async def turn(data: dict, tools: AdHocTools) -> AdHocResult:
            prompt, instructions = data["userPrompt"]["prompt"], data["systemPrompt"]["prompt"]
            return await agent_turn(Agent(FunctionModel(reply)), prompt, tools, instructions=instructions)

        model = path.read_text(encoding="utf-8").replace("io.camunda.agenticai:aiagent-job-worker:1", "agent")
        forms = {f"{id}.form": json.dumps({"id": id}) for id in re.findall(r'formId="([^"]+)"', model)}
        return harness(deploy=[{"model.bpmn": model, **forms}])

    return run


def results_in(instance):
    return json.loads(instance.variables["agent"]["responseText"])


@pytest.mark.parametrize("name", ["tutorials-chat-with-tools", "connectors-chat-with-tools"])
def test_chat_with_a_follow_up_question(run, name):
    with run(name, "ListUsers", "Search_Recipe", "Jokes_API") as h:
        bodies = {
            "users": [{"id": 1, "name": "Kim", "username": "kim"}],
            "recipes": {"recipes": ["soup"]},
            "joke": "ha",
        }
        requests = h.mock_connector(
            REST, lambda job: {"body": next(body for word, body in bodies.items() if word in job.variables["url"])}
        )
        chat = h.instance(h.client.start_process("ai-agent-chat-with-tools", {"inputText": "Hello"}))
        assert results_in(chat) == {"ListUsers": bodies["users"], "Search_Recipe": ["soup"], "Jokes_API": "ha"}
        assert {"q": "text"} in [call.variables.get("queryParameters") for call in requests.calls]
        h.complete_user_task("User_Feedback", {"userSatisfied": False, "followUpInput": "And more?"})
        h.complete_user_task("User_Feedback", {"userSatisfied": True})
        memory = chat.assert_completed().variables["agent"]["context"]["memory"]
        assert memory.index('"Hello"') < memory.index('"And more?"')


@pytest.mark.parametrize(("is_fraud", "end"), [(False, "Event_0vgcvn8"), (True, "Event_1sxkleb")])
def test_fraud_detection(run, is_fraud, end):
    with run("connectors-fraud-detection", "CallOnExternalAdvisor", "EmailInquiry") as h:
        h.mock_connector(REST, {"body": {"choices": [{"message": {"content": "yes"}}]}})
        h.mock_user_task("Activity_087ozlu", {"userResponse": "All is true."})
        case = h.instance(h.client.start_process("fraud-detection-process", {"taxSubmission": {"income": 1}}))
        h.complete_user_task("CallOnExternalAdvisor", {"fraudDetected": is_fraud})
        case.assert_completed().assert_passed(end)
        assert is_fraud or results_in(case)["EmailInquiry"] == {"userResponse": "All is true."}


def test_email_support(run):
    with run("tutorials-email", "query_knowledge_base", "Ask_a_specialist") as h:
        h.mock_connector("io.camunda:embeddings-vector-database:1", {"chunks": []})
        h.mock_connector("io.camunda:email:1", {})
        h.mock_job("io.camunda.agenticai:aiagent:1", {"decision": "AGENT_SUCCESS"})
        h.mock_user_task("Activity_1647ldd")
        h.mock_user_task("Activity_132636m")
        email = {"plainTextBody": "Hello", "fromAddress": "kim@example.org", "subject": "Loan", "messageId": "1"}
        case = h.instance(
            h.client.start_process("Process_0j5qzil", {"currentEmail": email}, start_at=["Activity_0kce977"])
        )
        answer = {"responseToRequest": "Yes.", "taking_full_control": False, "knowledgeBaseDecision": "no"}
        h.complete_user_task("Ask_a_specialist", answer)
        assert set(results_in(case.assert_completed())) == {"query_knowledge_base", "Ask_a_specialist"}
