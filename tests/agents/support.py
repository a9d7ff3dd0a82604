"""Models of agents, drawn as for Camunda's connector."""

from tests.support import bpmn as b

COLLECT = ("toolCallResults", "={id: toolCall._meta.id, name: toolCall._meta.name, content: toolCallResult}")
TOO_MANY_TURNS = "MAXIMUM_NUMBER_OF_MODEL_CALLS_REACHED"


def weather():
    inputs = {
        "city": '=fromAi(toolCall.city, "Where")',
        "days": '=fromAi(toolCall.days, "How far ahead", "integer", {minimum: 1}, {required: false})',
    }
    return b.service_task("weather", inputs=inputs, documentation="Gives the forecast.")


def ask_person():
    return b.user_task("ask", name="Ask a person")


def agent(*tools, id="agent", **options):
    defaults = {"type": "agent", "output": COLLECT, "inputs": {"agentContext": "=null"}}
    return b.ad_hoc(id, *(tools or (weather(), ask_person())), **defaults | options)


def start(h, *elements, variables=None):
    h.deploy(b.process("p", *(elements or [agent()])))
    return h.instance(h.client.start_process("p", variables))
