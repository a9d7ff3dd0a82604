"""Agents' tools, in the check and as element templates."""

import json
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from fastapi_zeebe import AdHocResult, AdHocTools, ConfigurationError, ToolCall
from fastapi_zeebe._cli.files import write_templates
from fastapi_zeebe.testing import Harness, assert_contract
from tests.agents.support import agent
from tests.contract.support import app_of, camunda_says, findings
from tests.support import bpmn as b

pytestmark = pytest.mark.usefixtures("in_empty_folder")


class Forecast(BaseModel):
    sky: str


def turn(tools: AdHocTools) -> AdHocResult: ...
def typed() -> Forecast: ...
def silent() -> None: ...
def untyped(): ...


def kinds(handler, *tools, agent_handler=turn, **options):
    results = findings({"agent": agent_handler, "t": handler}, b.process("p", agent(*tools, **options)))
    return [(finding.kind, finding.element_id) for finding in results]


def tool(**options):
    return b.service_task("t", **{"documentation": "Does it."} | options)


def test_a_tool_needs_a_description():
    assert kinds(untyped, tool(documentation=None, name="T"), b.task("x", documentation="X")) == [
        ("no-description", "t")
    ]
    assert kinds(untyped, [tool(), b.task("follows")]) == []


def test_a_tool_must_set_its_result():
    named, missing = (typed, {"result": "toolCallResult"}), [("no-tool-result", "t")]
    assert kinds(typed, tool()) == kinds(silent, tool()) == kinds(named, tool(outputs={"x": "=1"})) == missing
    assert kinds(typed, tool(), b.script_task("other", "=1", "toolCallResult", documentation="O")) == missing
    assert kinds(named, tool()) == kinds(untyped, tool()) == []
    assert kinds(typed, tool(outputs={"toolCallResult.sky": "=sky"})) == []
    assert kinds(silent, [tool(), b.script_task("then", '="done"', "toolCallResult")]) == []
    assert kinds(silent, [tool(), b.user_task("then")]) == []


def test_the_sub_process_must_fit_its_handler():
    invalid = [("invalid-ad-hoc", "agent")]
    assert kinds(untyped, tool(), output=(None, None)) == invalid
    assert kinds(untyped, tool(), output=("toolCallResults", "=toolCallResult")) == invalid
    assert kinds(untyped, tool(), agent_handler=silent) == invalid
    assert kinds(turn, tool()) == [("invalid-ad-hoc", "t")]
    assert kinds(untyped, tool(inputs={"x": "=fromAi(toolCall.a.b)"})) == [("invalid-ad-hoc", "t")]


def test_a_called_process_must_not_give_back_all_variables():
    def call(**options):
        return b.call_activity("call", "child", documentation="Asks.", **options)

    assert kinds(untyped, tool(), call()) == [("invalid-ad-hoc", "call")]
    assert kinds(untyped, tool(), call(outputs={"toolCallResult": "=answer"})) == []


class Stop(BaseModel):
    city_name: str
    nights: int | None = None
    then: "Stop | None" = None


def book(
    first_stop: Stop,
    day: Annotated[date, Field(description='The "first" day\\night')],
    seat: Literal["aisle", "window"] = "aisle",
    budget: Annotated[float, Field(gt=-1e-7)] | None = None,
) -> Forecast:
    """Book a trip."""
    return Forecast(sky=f"{first_stop.then.city_name} {day:%d} {seat} {budget}")


def apply_template(name, make, *arguments):
    """Sets each property as the Modeler would. Only the bindings that these templates have are known."""
    options, extensions, collect = {"inputs": {}, "outputs": {}}, [], {}
    for field in json.loads(Path("templates", name).read_text())["properties"]:
        binding, value = field["binding"], field.get("value")
        match binding["type"] if value else None:
            case "zeebe:taskDefinition":
                options[binding["property"]] = value
            case "zeebe:input":
                options["inputs"][binding["name"]] = value
            case "zeebe:output":
                options["outputs"][value] = binding["source"]
            case "zeebe:property":
                extensions.append(b.xml("zeebe:properties", b.xml("zeebe:property", name=binding["name"], value=value)))
            case "zeebe:adHoc":
                collect[binding["property"]] = value
    node = make(*arguments, **options)
    node.extensions += [*extensions, b.xml("zeebe:adHoc", **collect) if collect else None]
    return node


def test_templates_make_a_working_agent_and_tool():
    seen = []

    def plan(tools: AdHocTools) -> AdHocResult:
        seen.append(tools)
        if tools.results:
            return tools.finish()
        good = {"firstStop": {"cityName": "Oslo", "then": {"cityName": "Rome"}}, "day": "2030-01-02"}
        return tools.call([ToolCall("1", "book", good), ToolCall("2", "book", good | {"day": "soon"})])

    app = app_of({"plan": plan, "book": book}, deploy=["p.bpmn"])
    write_templates(app, Path("templates"), force=False, tools=["b*"])
    task = apply_template("book.tool.json", b.service_task, "book")
    Path("p.bpmn").write_text(b.process("p", apply_template("plan.json", b.ad_hoc, "agent", task)))
    assert_contract(app)
    with Harness(app) as h:
        h.instance(h.client.start_process("p")).assert_completed()
    (definition,) = seen[0].definitions
    assert (definition.description, definition.parameters["required"]) == ("Book a trip.", ["firstStop", "day"])
    parameters = definition.parameters["properties"]
    assert parameters["day"] == {"type": "string", "format": "date", "description": 'The "first" day\\night'}
    assert parameters["seat"] == {"type": "string", "enum": ["aisle", "window"]}
    assert parameters["budget"] == {"type": "number", "exclusiveMinimum": -1e-7}
    booked, refused = seen[1].results
    assert (booked.content, refused.is_error) == ({"sky": "Rome 02 aisle None"}, True)


def test_tool_templates_pass_camundas_schema():
    write_templates(
        app_of({"plan": turn, "book": book, "ping": silent}), Path("t"), force=False, tools=["book", "ping"]
    )
    assert camunda_says("validate.cjs", *Path("t").absolute().iterdir()) == []


@pytest.mark.parametrize(("name", "reason"), [("plan", "plain task"), ("any", "not declared"), ("x", "matches no")])
def test_what_cannot_be_a_tool_is_refused(name, reason):
    with pytest.raises(ConfigurationError, match=reason):
        write_templates(app_of({"plan": turn, "any": untyped}), Path("t"), force=False, tools=[name])
